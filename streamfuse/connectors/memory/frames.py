"""Data frames and Arrow tables, in whichever layout, as input batches."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.build import make_batch
from streamfuse.batch.gallery import gallery_text, named_field
from streamfuse.batch.ids import id_array, id_text
from streamfuse.batch.schema import DIRECTION_KEY, is_dense, is_score, matcher_names
from streamfuse.connectors.files.readers.table import comparisons_of, holds_comparisons
from streamfuse.connectors.files.tables.headings import CANDIDATE, ID_HEADING, PROBE, key
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile

ID_COLUMNS = {key(name) for name in (*PROBE, *CANDIDATE, "truth")}

# Columns that are no candidate. Most show a row for each comparison, under names for ids that are not known.
NOT_CANDIDATES = {
    key(name) for name in ("score", "distance", "similarity", "rank", "enrolled", "time", "label")
}


def is_frame(value: object) -> bool:
    try:
        wrapped = nw.from_native(value, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(
            "The frame has two columns of one name. If they are images of one person, give its values as a "
            "matrix, and its headings as gallery=."
        ) from error
    return isinstance(wrapped, pa.RecordBatch | nw.DataFrame | nw.LazyFrame)


def table_of(frame: Any) -> pa.Table:
    """A pandas index that has a name becomes a column. Ids that a gap turned into floats are ids again."""
    table = pa.table(frame) if isinstance(frame, pa.Table | pa.RecordBatch) else _converted(frame)
    for place, field in enumerate(table.schema):
        if key(field.name) in ID_COLUMNS and pa.types.is_floating(field.type):
            table = table.set_column(place, field.name, id_array(table[place].to_numpy()))
    return table


def all_matchers(frame: Any, gallery: Any) -> LoadedFile:
    """A frame with a row for each comparison, or with a row for each probe and lists of scores."""
    table = table_of(frame)
    if holds_comparisons(table.schema):
        return _comparisons(table, "score")
    from_arrow = isinstance(frame, pa.Table | pa.RecordBatch)
    fields, columns = [], []
    for field, chunks in zip(table.schema, table.columns, strict=True):
        column = chunks.combine_chunks() if chunks.num_chunks != 1 else chunks.chunk(0)
        column = column if from_arrow else _dense_again(column)
        field = field.with_type(column.type)
        if is_dense(column.type):
            ids = gallery.get(field.name) if isinstance(gallery, Mapping) else gallery
            if ids is not None:
                field = named_field(field, ids)
            elif not from_arrow and gallery_text(table.schema, field.name) is None:
                raise InputError(
                    f"A data frame does not say whose scores the rows of {field.name!r} hold. Give their ids "
                    f"as gallery=[...], or as gallery=range({column.type.list_size}) if they are positions."
                )
        fields.append(field)
        columns.append(column)
    schema = pa.schema(fields, table.schema.metadata if from_arrow else None)
    if not matcher_names(schema) and not from_arrow:
        raise InputError(
            "A frame of all matchers needs the columns probe_id and candidate_id, beside the scores. This "
            f"one has {table.column_names!s:.200}. Give one matcher's matrix as {{name: frame}}."
        )
    return LoadedFile(pa.RecordBatch.from_arrays(columns, schema=schema))


def one_matcher(name: str, frame: Any) -> LoadedFile:
    """A frame with a row for each comparison, or a matrix with a column for each candidate."""
    table = table_of(frame)
    if not len(table):
        return LoadedFile(make_batch([], {name: []}))
    if not holds_comparisons(table.schema):
        return _matrix(name, table, _index_of(frame))
    loaded = _comparisons(table, name)
    found = matcher_names(loaded.batch.schema)
    if len(found) > 1:
        raise InputError(
            f"It has several columns of scores: {', '.join(found)}. Select one, or give the frame by itself "
            "to fuse them all."
        )
    batch, place = loaded.batch, loaded.batch.schema.names.index(found[0])
    field = batch.field(place).with_name(name)
    if "distance" in key(found[0]):  # under its new name, nothing else would show it
        field = field.with_metadata({**(field.metadata or {}), DIRECTION_KEY: b"distance"})
    return replace(loaded, batch=batch.set_column(place, field, batch[place]))


def _comparisons(table: pa.Table, name: str) -> LoadedFile:
    try:
        return comparisons_of(table, name)
    except InputError as error:
        # The remedy for a file is an option of its reader.
        raise InputError(
            re.sub(r"Choose with --format.*", "Drop it, or give each matcher a frame of its own.", str(error))
        ) from error


def _converted(frame: Any) -> pa.Table:
    wrapped = nw.from_native(frame)
    eager = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
    try:
        if (index := nw.maybe_get_index(eager)) is not None:
            eager = nw.from_native(frame.reset_index(drop=not any(index.names)).rename(columns=id_text))
        return eager.to_arrow()
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"The frame cannot be read: {error}") from error


def _index_of(frame: Any) -> Any:
    """None for a frame whose rows are only numbered."""
    index = None if isinstance(frame, pa.RecordBatch) else nw.maybe_get_index(nw.from_native(frame))
    return None if index is None or (not index.name and list(index) == list(range(len(index)))) else index


def _matrix(name: str, table: pa.Table, index: Any) -> LoadedFile:
    labels = [
        own for own in table.column_names if key(own) in map(key, PROBE) or ID_HEADING.fullmatch(key(own))
    ]
    labels = labels or ([str(index.name)] if index is not None and index.name else [])
    if len(labels) > 1:
        raise InputError(f"Its columns {labels[0]!r} and {labels[1]!r} could both name the probes. Keep one.")
    ids = table[labels[0]] if labels else index
    truth = table["truth"] if "truth" in table.column_names else None
    scores = table.drop_columns(labels if truth is None else [*labels, "truth"])
    if not scores.num_columns or any(
        not is_score(field.type) or key(field.name) in NOT_CANDIDATES for field in scores.schema
    ):
        raise InputError(
            "Expected the columns probe_id, candidate_id and score, or a column of numbers for each "
            f"candidate. The columns are {table.column_names!s:.200}."
        )
    matrix = np.column_stack([column.to_numpy() for column in scores.columns])
    batch = make_batch(
        range(len(table)) if ids is None else ids, {name: matrix}, gallery=scores.column_names, truth=truth
    )
    return LoadedFile(batch, positional=ids is None)


def _dense_again(column: pa.Array) -> pa.Array:
    """pandas holds a dense row as a list of any length."""
    listed = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    if not listed or not is_score(column.type.value_type):
        return column
    lengths = pc.unique(pc.list_value_length(column)).drop_null()
    return column.cast(pa.list_(column.type.value_type, lengths[0].as_py())) if len(lengths) == 1 else column

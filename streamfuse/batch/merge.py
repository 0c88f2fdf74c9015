"""The one join policy: what files or requests say about the same probes is pooled, and must agree."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.gallery import gallery_text
from streamfuse.batch.plain import plain_column, plain_type
from streamfuse.batch.schema import GALLERY_KEY, PROBE_FIELDS, is_dense
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import ConflictError

_REMEDIES = {"truth": "A probe has one mate."}


def merge_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Batches with the same probes in the same order, and other matchers, side by side.

    Any of them may give a probe's label, time or context, and null says nothing. Two different values are
    a ConflictError, except that each may stamp its own time: the probe's is the earliest. A probe is
    enrolled if it has a mate in any matcher's gallery.
    """
    schema = merge_schemas([batch.schema for batch in batches])
    given = [
        dict(zip(each.schema.names, each.columns, strict=True)) | probe_columns(each) for each in batches
    ]
    ids = pc.coalesce(*(columns["probe_id"] for columns in given))
    merged = {"probe_id": ids}
    if "enrolled" in schema.names:
        has_mate = np.any(
            [pc.or_(own["truth"].is_valid(), _is_true(own["enrolled"])) for own in given], axis=0
        )
        merged["enrolled"] = pc.if_else(has_mate, True, pc.coalesce(*(own["enrolled"] for own in given)))
    if "time" in schema.names:
        earliest = pc.min_element_wise(*(own["time"].cast(pa.int64()) for own in given))
        merged["time"] = earliest.cast(schema.field("time").type)
    for field in schema:
        if field.name not in merged:
            columns = [own[field.name] for own in given if field.name in own]
            merged[field.name] = columns[0] if len(columns) == 1 else _agreed(field, columns, ids)
    return pa.RecordBatch.from_arrays([merged[name] for name in schema.names], schema=schema)


def merge_schemas(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The schema that `merge_batches` gives."""
    fields = {own.name: own for own in PROBE_FIELDS if any(own.name in schema.names for schema in schemas)}
    for schema in schemas:
        for field in schema:
            if field.name in PROBE_FIELDS.names:
                continue
            # One batch's gallery must not come to stand for the other batches' matchers.
            gallery = gallery_text(schema, field.name) if is_dense(field.type) else None
            kind = _common_type(field, fields[field.name].type) if field.name in fields else field.type
            metadata = (field.metadata or {}) | ({GALLERY_KEY: gallery} if gallery else {})
            fields[field.name] = pa.field(field.name, kind, metadata=metadata or None)
    return pa.schema(fields.values())


def _common_type(field: pa.Field, earlier: pa.DataType) -> pa.DataType:
    both = [pa.schema([(field.name, plain_type(kind))]) for kind in (earlier, field.type)]
    try:
        return pa.unify_schemas(both, promote_options="permissive").field(0).type
    except pa.ArrowException as error:
        raise ConflictError(
            f"The column {field.name!r} holds {earlier} beside one matcher and {field.type} beside another. "
            "If each has its own, give the columns different names."
        ) from error


def _is_true(flags: pa.Array) -> pa.Array:
    return flags.fill_null(False)


def _agreed(field: pa.Field, columns: Sequence[pa.Array], ids: pa.Array) -> pa.Array:
    known, *others = (plain_column(column).cast(field.type, safe=False) for column in columns)
    for more in others:
        if more.null_count == len(more) or more.equals(known):
            continue
        for row in np.flatnonzero(pc.and_(known.is_valid(), more.is_valid())):
            one, other = known[row], more[row]
            if not one.equals(other) and (one.equals(one) or other.equals(other)):  # NaN equals nothing
                remedy = _REMEDIES.get(
                    field.name, "If each matcher has its own, name the columns differently."
                )
                raise ConflictError(
                    f"Probe '{ids[row]}' is given two values of {field.name!r}: {_shown(one)} and "
                    f"{_shown(other)}. {remedy}"
                )
        # Unlike coalesce, this works for every type.
        known = pa.concat_arrays([known, more]).take(
            np.arange(len(ids)) + len(ids) * np.asarray(known.is_null())
        )
    return known


def _shown(value: pa.Scalar) -> str:
    return f"'{value.cast(pa.string()) if pa.types.is_temporal(value.type) else value!s:.100}'"

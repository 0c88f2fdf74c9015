"""The Parquet files in results/."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamfuse.errors import InputError, StorageError
from streamfuse.runtime.store.files import replacing
from streamfuse.runtime.store.format1.tables import renamed

# Looking up one old answer reads one row group.
ROW_GROUP_BYTES = 2**21

MAX_COLUMNS = 256


def part_path(directory: Path, first: int) -> Path:
    return directory / f"part-{first:015d}.parquet"


def write_columns(directory: Path, schema: pa.Schema) -> None:
    """No rows: readers take a folder's schema from its first file, and later parts may add columns."""
    with replacing(directory / "columns.parquet") as file:
        pq.write_table(schema.empty_table(), file)


def write_part(directory: Path, first: int, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
    """Named for its first probe, so a part that is written again after a crash replaces itself."""
    # Scores hardly ever repeat, so building dictionaries of them would be wasted work.
    with (
        replacing(part_path(directory, first)) as file,
        pq.ParquetWriter(
            file, schema, use_dictionary=False, write_statistics=["sequence", "probe_id", "time"]
        ) as writer,
    ):
        for group in _row_groups(batches):
            writer.write_table(pa.Table.from_batches([conformed(batch, schema) for batch in group]))


def rename_columns(directory: Path, schema: pa.Schema) -> None:
    """Write again any part of format 1 with a column under a name that results have since taken."""
    for path in sorted(directory.glob("part-*.parquet")):
        first = int(path.stem.removeprefix("part-"))
        with open_part(directory, first) as part:
            nothing = pa.RecordBatch.from_pylist([], part.schema_arrow)
            if renamed(nothing).schema.names != nothing.schema.names:
                write_part(directory, first, part.iter_batches(), schema)


def open_part(directory: Path, first: int) -> pq.ParquetFile:
    path = part_path(directory, first)
    try:
        return pq.ParquetFile(path)
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise StorageError(f"{path} is missing or damaged. Put a copy of it back.") from error


def read_rows(directory: Path, first: int, sequences: list[int]) -> Iterator[pa.RecordBatch]:
    """These probes of one part, in order, without any that were deleted from it by hand."""
    with open_part(directory, first) as part:
        for group in range(part.num_row_groups):
            held = part.metadata.row_group(group).column(0).statistics
            if held is None or bisect_left(sequences, held.min) < bisect_right(sequences, held.max):
                rows = part.read_row_group(group)
                yield from rows.filter(pc.is_in(rows["sequence"], pa.array(sequences))).to_batches()


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema.equals(schema):
        return batch
    batch = renamed(batch)
    known = {field.name for field in batch.schema if field.type != pa.null()}
    columns = [
        batch[field.name].cast(field.type) if field.name in known else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def widened(schema: pa.Schema, fields: Iterable[pa.Field]) -> pa.Schema:
    """The results' schema with these columns in it. Whatever would make the folder unreadable is refused."""
    for field in fields:
        place = schema.get_field_index(field.name)
        stored = schema.field(place).type if place >= 0 else None
        if stored is not None and field.type in (stored, pa.null()):
            continue
        if stored is not None and field.name == "matchers":  # a stream keeps every matcher that it has had
            if new := [own for own in field.type if own.name not in stored.names]:
                schema = schema.set(place, field.with_type(pa.struct([*stored, *new])))
            continue
        if stored not in (None, pa.null()):
            raise InputError(
                f"The column {field.name!r} holds {field.type}, but held {stored} earlier in the stream."
            )
        _check_storable(field)
        schema = schema.append(field) if stored is None else schema.set(place, field)
        if len(schema) > MAX_COLUMNS:
            raise InputError(
                f"The column {field.name!r} would give the results more than {MAX_COLUMNS} columns."
            )
    return schema


def _check_storable(field: pa.Field) -> None:
    try:
        buffer = pa.BufferOutputStream()
        pq.write_table(pa.table([pa.nulls(1, field.type)], schema=pa.schema([field])), buffer)
        pq.ParquetFile(buffer.getvalue()).read()[0].cast(field.type)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"The column {field.name!r} holds {field.type}, which Parquet cannot store."
        ) from error


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group

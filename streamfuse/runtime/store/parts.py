"""The Parquet files in results/."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamfuse.errors import InputError, StorageError
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.folder import Folder
from streamfuse.runtime.store.format1.tables import renamed

# Looking up one old answer reads one row group.
ROW_GROUP_BYTES = 2**21

MAX_COLUMNS = 256


class Part(NamedTuple):
    """A file holds these sequences. During a merge it holds later ones too, which do not count yet."""

    first: int
    size: int

    @property
    def end(self) -> int:
        return self.first + self.size


class BadPartError(StorageError):
    pass


class MissingPartError(BadPartError):
    pass


def part_name(first: int) -> str:
    return f"part-{first:015d}.parquet"


def listed(database: Database) -> list[Part]:
    return [Part(*row) for row in database.query("SELECT first, size FROM parts ORDER BY first")]


def discard(database: Database, first: int, end: int) -> None:
    """In a transaction. The files go afterwards, so that no listed part is ever without one."""
    database.change(
        "INSERT INTO discarded SELECT first FROM parts WHERE first >= ? AND first < ?", first, end
    )
    database.change("DELETE FROM parts WHERE first >= ? AND first < ?", first, end)


def write_columns(folder: Folder, schema: pa.Schema) -> None:
    """No rows: readers take a folder's schema from its first file, and later parts may add columns."""
    with folder.replacing("columns.parquet") as file:
        pq.write_table(schema.empty_table(), file)


def write_part(folder: Folder, first: int, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
    """Named for its first probe, so a part that is written again after a crash replaces itself."""
    # Scores hardly ever repeat, so building dictionaries of them would be wasted work.
    with (
        folder.replacing(part_name(first)) as file,
        pq.ParquetWriter(
            file, schema, use_dictionary=False, write_statistics=["sequence", "probe_id", "time"]
        ) as writer,
    ):
        for group in _row_groups(batches):
            writer.write_table(pa.Table.from_batches([conformed(batch, schema) for batch in group]))


def rename_columns(folder: Folder, schema: pa.Schema) -> None:
    """Write again any part of format 1 with a column under a name that results have since taken."""
    for name in sorted(name for name in folder.sizes() if fnmatch(name, "part-*.parquet")):
        first = int(name.removeprefix("part-").removesuffix(".parquet"))
        with open_part(folder, first) as part:
            nothing = pa.RecordBatch.from_pylist([], part.schema_arrow)
            if renamed(nothing).schema.names != nothing.schema.names:
                write_part(folder, first, part.iter_batches(), schema)


@contextmanager
def open_part(folder: Folder, first: int) -> Iterator[pq.ParquetFile]:
    path = f"{folder}/{part_name(first)}"
    try:
        with folder.open(part_name(first)) as file:
            yield pq.ParquetFile(file, pre_buffer=not folder.local)
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        kind = MissingPartError if isinstance(error, FileNotFoundError) else BadPartError
        raise kind(f"{path} is missing or damaged. Put a copy of it back.") from error
    except OSError as error:
        raise BadPartError(f"Cannot read {path}: {error}") from error


def read_rows(folder: Folder, first: int, sequences: Sequence[int]) -> Iterator[pa.RecordBatch]:
    """These probes of one part, in order, without any that were deleted from it by hand."""
    with open_part(folder, first) as file:
        for group in range(file.num_row_groups):
            held = file.metadata.row_group(group).column(0).statistics
            wanted = sequences
            if held is not None:
                wanted = sequences[bisect_left(sequences, held.min) : bisect_right(sequences, held.max)]
            if wanted:
                rows = file.read_row_group(group)
                yield from rows.filter(pc.is_in(rows["sequence"], pa.array(wanted))).to_batches()


def search(folder: Folder, part: Part, probe_id: str) -> list[pa.RecordBatch]:
    with open_part(folder, part.first) as file:
        found = pc.equal(file.read(["probe_id"], use_threads=False)[0], probe_id)
        if not pc.any(found).as_py():
            return []
        sequences = file.read(["sequence"])[0].filter(found).to_pylist()
    return list(read_rows(folder, part.first, [own for own in sequences if own < part.end]))


def reaches_beyond(folder: Folder, part: Part) -> bool:
    with suppress(MissingPartError), open_part(folder, part.first) as file:
        return bool((pc.max(file.read(["sequence"])[0]).as_py() or 0) >= part.end)
    return False


def joined(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    return pa.concat_batches(
        [conformed(batch, schema) for batch in batches] or [pa.RecordBatch.from_pylist([], schema)]
    )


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

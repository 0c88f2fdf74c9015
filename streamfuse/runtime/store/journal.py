"""The results that are committed but not yet in Parquet."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import pyarrow as pa

from streamfuse.runtime.store import parts
from streamfuse.runtime.store.database import Database

PAGE_BYTES, MOST_ENTRIES = 4 * 2**20, 10_000
# For the journal and the parts: the rows that hold the sequence given twice, or a later one.
FROM_SEQUENCE = "first >= (SELECT coalesce(max(first), 0) FROM {} WHERE first <= ?) AND first + size > ?"


class Entry(NamedTuple):
    first: int
    time: float  # of its commit
    results: pa.RecordBatch

    @property
    def end(self) -> int:
        return self.first + len(self.results)


def write(database: Database, batches: Sequence[pa.RecordBatch]) -> None:
    database.put("journal", [(own["sequence"][0].as_py(), len(own), _serialized(own)) for own in batches])


def page(database: Database, start: int, end: int = 2**62, size: int = PAGE_BYTES) -> list[Entry]:
    """The entries from the one that holds `start`, until they pass `size` bytes or reach `end`."""
    with database.reading():
        found = database.query(
            f"SELECT first, length(results) FROM journal WHERE {FROM_SEQUENCE.format('journal')} "
            "AND first < ? ORDER BY first LIMIT ?",
            *(start, start, end, min(MOST_ENTRIES, size // 1000 + 1)),
        )
        before = accumulate((length for _, length in found), initial=0)
        firsts = [first for (first, _), total in zip(found, before, strict=False) if total < size]
        return entries(database, firsts)


def pages(database: Database) -> Iterator[list[Entry]]:
    """All of it, if the caller is `reading`."""
    start = 0
    while found := page(database, start):
        yield found
        start = found[-1].end


def entries(database: Database, firsts: Sequence[int]) -> list[Entry]:
    committed = "SELECT time FROM commits WHERE first <= journal.first ORDER BY first DESC LIMIT 1"
    rows = database.query_among(
        f"SELECT first, ({committed}), results FROM journal WHERE first IN (?) ORDER BY first", firsts
    )
    return [Entry(first, time, pa.ipc.open_stream(stored).read_next_batch()) for first, time, stored in rows]


def by_minute(found: Sequence[Entry], schema: pa.Schema) -> Iterator[tuple[float, pa.RecordBatch]]:
    for minute, own in groupby(found, lambda entry: entry.time // 60 * 60):
        yield minute, parts.joined([entry.results for entry in own], schema)


def _serialized(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue()).cast("B")

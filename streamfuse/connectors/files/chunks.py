"""Runs of probes that can be cut and put side by side before their scores are read."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from streamfuse.batch.schema import MAX_BATCH_BYTES, TARGET_BATCH_BYTES

BATCH_BYTES = 2 * TARGET_BATCH_BYTES

# Results and evidence outweigh a very short row of scores.
BATCH_PROBES = 8192

# A trip to another process takes as long as scoring tens of MiB, and costs the same for any length of a
# file that is read there. So such a chunk grows towards this many probes, as far as this many bytes.
REMOTE_PROBES, REMOTE_BYTES = 1024, 16 * TARGET_BATCH_BYTES


class FileChunk(ABC):
    """A `Chunk` whose length, schema and probe ids are cheap to ask for."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def place(self) -> str: ...

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly, once loaded."""

    @abstractmethod
    def ids(self) -> pa.Array: ...

    @abstractmethod
    def cut(self, start: int, stop: int) -> "FileChunk": ...

    @abstractmethod
    def load(self) -> pa.RecordBatch: ...


@dataclass(frozen=True)
class MemoryChunk(FileChunk):
    """Probes that are in memory already. `first` counts those before them in the file."""

    file: str
    batch: pa.RecordBatch
    first: int = 0

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def place(self) -> str:
        return place_of(self.file, self.first, len(self))

    @property
    def schema(self) -> pa.Schema:
        return self.batch.schema

    @property
    def nbytes(self) -> int:
        return int(self.batch.nbytes)

    def ids(self) -> pa.Array:
        return self.batch["probe_id"].cast(pa.string())

    def cut(self, start: int, stop: int) -> "MemoryChunk":
        if stop - start == len(self):
            return self
        # A copy, because a slice is pickled with the whole of its parent.
        return MemoryChunk(self.file, pa.concat_batches([self.batch[start:stop]]), self.first + start)

    def load(self) -> pa.RecordBatch:
        return self.batch


def place_of(file: object, first: int, count: int) -> str:
    return f"{file}, probes {first:,} to {first + count - 1:,}"


def overlaps(starts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The blocks that hold probes `start` to `stop`, each with a range within it. `starts` ends the last."""
    while start < stop:
        block = bisect_right(starts, start) - 1
        end = min(starts[block + 1], stop)
        yield block, start - starts[block], end - starts[block]
        start = end


def batch_probes(row_bytes: float, wanted: int | None = None) -> int:
    row_bytes = max(row_bytes, 1)
    size = wanted or min(BATCH_BYTES // row_bytes, BATCH_PROBES)
    return int(max(1, min(size, MAX_BATCH_BYTES // 2 // row_bytes)))


def resized(
    chunks: Iterable[FileChunk], wanted: int | None = None, skip: int = 0, remote: bool = False
) -> Iterator[FileChunk]:
    """Cut long chunks and merge short ones, after passing over `skip` probes."""
    waiting: list[FileChunk] = []
    count = 0
    for chunk in chunks:
        start = min(skip, len(chunk))
        skip -= start
        if start == len(chunk):
            continue
        size = batch_probes(chunk.nbytes / len(chunk), wanted)
        if remote and not wanted and not isinstance(chunk, MemoryChunk):
            size = max(size, min(REMOTE_PROBES, REMOTE_BYTES * len(chunk) // max(chunk.nbytes, 1)))
        if waiting and (count >= size or not _continues(waiting[-1], chunk)):
            yield _merged(waiting)
            waiting, count = [], 0
        while start < len(chunk):
            stop = min(start + size - count, len(chunk))
            waiting.append(chunk.cut(start, stop))
            count, start = count + stop - start, stop
            if count == size:
                yield _merged(waiting)
                waiting, count = [], 0
    if waiting:
        yield _merged(waiting)


def zip_chunks(streams: Sequence[Iterable[FileChunk]]) -> Iterator[list[FileChunk]]:
    """A chunk of each stream at a time, all of one length, until any stream ends."""
    sources = [filter(len, stream) for stream in streams]
    current = [next(source, None) for source in sources]
    starts = [0] * len(sources)
    while len(chunks := [chunk for chunk in current if chunk is not None]) == len(sources):
        size = min(len(chunk) - start for chunk, start in zip(chunks, starts, strict=True))
        yield [chunk.cut(start, start + size) for chunk, start in zip(chunks, starts, strict=True)]
        for number, chunk in enumerate(chunks):
            starts[number] += size
            if starts[number] == len(chunk):
                current[number], starts[number] = next(sources[number], None), 0


def _continues(earlier: FileChunk, later: FileChunk) -> bool:
    return (
        isinstance(earlier, MemoryChunk)
        and isinstance(later, MemoryChunk)
        and earlier.file == later.file
        and earlier.schema.equals(later.schema, check_metadata=True)
    )


def _merged(chunks: list[FileChunk]) -> FileChunk:
    first = chunks[0]
    if len(chunks) == 1:
        return first
    assert isinstance(first, MemoryChunk)
    return replace(first, batch=pa.concat_batches([chunk.load() for chunk in chunks]))

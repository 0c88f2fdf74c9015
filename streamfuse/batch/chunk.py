"""Input that is read where it is scored, so that a file's scores need not pass through the driver."""

from typing import Protocol, TypeAlias

import pyarrow as pa


class Chunk(Protocol):
    """A small, picklable pointer to some probes of a file. Loading it twice gives the same batch."""

    @property
    def place(self) -> str:
        """The file and the part of it, for error messages."""

    def __len__(self) -> int: ...

    def cut(self, start: int, stop: int) -> "Chunk": ...

    def load(self) -> pa.RecordBatch: ...


Work: TypeAlias = "pa.RecordBatch | Chunk"


def load(work: Work) -> pa.RecordBatch:
    return work if isinstance(work, pa.RecordBatch) else work.load()


def cut(work: Work, start: int, stop: int) -> Work:
    stop = min(stop, len(work))
    if stop - start == len(work):
        return work
    return work[start:stop] if isinstance(work, pa.RecordBatch) else work.cut(start, stop)

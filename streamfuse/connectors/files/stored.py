"""Files that any process can read from any probe on, so that scores go straight to where they are scored."""

import mmap
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar
from uuid import UUID, uuid4
from weakref import WeakSet

import pyarrow as pa

from streamfuse.batch.plain import plain_batch
from streamfuse.batch.schema import MAX_MATCHERS
from streamfuse.connectors.files.files import reading, stamp
from streamfuse.connectors.files.part import Part, checked_matchers
from streamfuse.connectors.files.pieces import Piece, place_of
from streamfuse.errors import InputError


class Stored(ABC):
    """An open file made of blocks of probes. Block b holds probes `starts[b]` to `starts[b + 1]`."""

    schema: pa.Schema
    starts: Sequence[int]
    nbytes: int

    def __init__(self, path: Path, ids_only: bool) -> None:
        self.path, self.ids_only, self.stamp = path, ids_only, stamp(path)

    @abstractmethod
    def block_rows(self, block: int, start: int, stop: int) -> pa.RecordBatch: ...

    def rows(self, start: int, stop: int) -> pa.RecordBatch:
        batches = []
        while start < stop:
            block = bisect_right(self.starts, start) - 1
            first, end = self.starts[block], min(self.starts[block + 1], stop)
            batch = self.block_rows(block, start - first, end - first)
            batch.validate(full=True)
            if len(batch) != end - start:
                raise InputError("The file holds fewer probes than its index says.")
            batches.append(plain_batch(batch))
            start = end
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


class Mapped:
    """A file mapped into memory. Pages that were read count as the process's own until they are released."""

    _all: ClassVar["WeakSet[Mapped]"] = WeakSet()

    def __init__(self, path: Path) -> None:
        if not path.stat().st_size:
            raise InputError("The file is empty.")
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.buffer = pa.py_buffer(self._map)
        self._all.add(self)

    @classmethod
    def release(cls) -> None:
        """Safe at any time: a page that is still in use is mapped again when it is next read."""
        for mapped in list(cls._all):
            mapped._map.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True)
class StoredFile:
    kind: type[Stored]
    path: Path
    size: int

    # Tells runs apart, since a process may outlive one and have an older file of this name open.
    token: UUID

    @classmethod
    def at(cls, kind: type[Stored], path: Path) -> "StoredFile":
        return cls(kind, path.absolute(), path.stat().st_size, uuid4())

    def open(self, ids_only: bool = False) -> Stored:
        # Only sizes are compared with the driver's: a copy on another machine has another time.
        now = stamp(self.path)
        if now[0] != self.size or now != (opened := _opened(self, ids_only)).stamp:
            raise InputError("The file has changed since the run began.")
        return opened

    def part(self, file: Path) -> Part:
        opened = self.open()
        span = Span(self, 0, opened.starts[-1], opened.nbytes / max(opened.starts[-1], 1))
        return Part(str(file), checked_matchers(opened.schema), len(span), lambda: [span])


# A footer or a gallery can take longer to parse than a batch takes to score.
@lru_cache(maxsize=2 * MAX_MATCHERS)
def _opened(file: StoredFile, ids_only: bool) -> Stored:
    return file.kind(file.path, ids_only)


@dataclass(frozen=True)
class Span(Piece):
    file: StoredFile
    start: int
    stop: int
    row_bytes: float

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def place(self) -> str:
        return place_of(self.file.path, self.start, len(self))

    @property
    def schema(self) -> pa.Schema:
        with reading(self.place):
            return self.file.open().schema

    @property
    def nbytes(self) -> int:
        return round(self.row_bytes * len(self))

    def ids(self) -> pa.Array:
        with reading(self.place):
            return self.file.open(ids_only=True).rows(self.start, self.stop)["probe_id"].cast(pa.string())

    def cut(self, start: int, stop: int) -> "Span":
        return replace(self, start=self.start + start, stop=self.start + stop)

    def load(self) -> pa.RecordBatch:
        with reading(self.place):
            return self.file.open().rows(self.start, self.stop)

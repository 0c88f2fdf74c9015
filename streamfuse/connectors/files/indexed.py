"""Chunks that point into an IndexedFile, so that scores go straight to the process that scores them."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import cast
from uuid import UUID, uuid4

import pyarrow as pa

from streamfuse.batch.plain import plain_batch
from streamfuse.batch.schema import MAX_MATCHERS
from streamfuse.connectors.files.chunks import FileChunk, place_of
from streamfuse.connectors.files.paths import reading_with, stamp
from streamfuse.errors import InputError
from streamfuse.plugin import IndexedFile, Reader


@dataclass(frozen=True)
class FileReference:
    """All that another process needs to open the file."""

    path: Path
    reader: Reader = field(compare=False)
    size: int

    # Tells runs apart, since a process may outlive one and have an older file of this name open.
    token: UUID = field(default_factory=uuid4)

    def open(self, opened: IndexedFile | None = None) -> IndexedFile:
        # Only sizes are compared with the driver's: a copy on another machine has another time.
        now, files = stamp(self.path), _open_files(self)
        if now[0] != self.size or (files and now not in files):
            raise InputError("The file has changed since the run began.")
        if not files:
            files[now] = opened or cast(IndexedFile, self.reader.read(self.path))
        return files[now]


@lru_cache(maxsize=2 * MAX_MATCHERS)
def _open_files(_: FileReference) -> dict[tuple[int, int], IndexedFile]:
    """By size and time. A footer or a gallery can take longer to parse than a batch takes to score."""
    return {}


@dataclass(frozen=True)
class IndexedChunk(FileChunk):
    file: FileReference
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
        with reading_with(self.file.reader, self.place):
            return self.file.open().schema

    @property
    def nbytes(self) -> int:
        return round(self.row_bytes * len(self))

    def ids(self) -> pa.Array:
        return self.load(ids_only=True)["probe_id"].cast(pa.string()) if self else pa.array([], pa.string())

    def cut(self, start: int, stop: int) -> "IndexedChunk":
        return replace(self, start=self.start + start, stop=self.start + stop)

    def load(self, ids_only: bool = False) -> pa.RecordBatch:
        with reading_with(self.file.reader, self.place):
            batches = []
            for batch in self.file.open().rows(self.start, self.stop, ids_only):
                batch.validate(full=True)
                batches.append(plain_batch(batch))
            if sum(map(len, batches)) != len(self):
                raise InputError("The file does not hold as many probes as its index says.")
            return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def whole_chunk(path: Path, reader: Reader, file: IndexedFile) -> IndexedChunk:
    reference = FileReference(path.absolute(), reader, path.stat().st_size)
    reference.open(file)
    return IndexedChunk(reference, 0, file.probes, file.nbytes / max(file.probes, 1))

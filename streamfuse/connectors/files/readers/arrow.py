"""Arrow IPC files and streams, read in place."""

import mmap
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar
from weakref import WeakSet

import pyarrow as pa

from streamfuse.batch.schema import is_dense
from streamfuse.connectors.files.chunks import BATCH_BYTES, overlaps
from streamfuse.connectors.files.paths import begins_with, check_loadable
from streamfuse.connectors.files.readers.table import TableOptions, holds_comparisons
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.errors import InputError
from streamfuse.plugin import IndexedFile

FILE, STREAM = b"ARROW1", b"\xff\xff\xff\xff"


class ArrowReader(TableOptions):
    """Arrow IPC, as a file or a stream: input batches, or a comparison table."""

    name: ClassVar[str] = "arrow"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, FILE, STREAM)

    def read(self, path: Path) -> Iterable[pa.RecordBatch]:
        ipc = Ipc(path)
        if holds_comparisons(ipc.schema):
            check_loadable(ipc.buffer.size)
            table = pa.Table.from_batches(ipc.batches(), ipc.schema)
            return self.comparisons(Cells.of_table(table), path)
        if not ipc.is_compressed():
            return MappedIpc(ipc)
        return CompressedIpc(ipc) if ipc.file else ipc.batches()


class Ipc:
    """A file mapped into memory. Pages that were read count as the process's own until they are released."""

    _all: ClassVar["WeakSet[Ipc]"] = WeakSet()

    def __init__(self, path: Path) -> None:
        if not path.stat().st_size:
            raise InputError("The file is empty.")
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._all.add(self)
        self.buffer = pa.py_buffer(self._map)
        self.file = pa.ipc.open_file(self.buffer) if begins_with(path, FILE) else None
        self.schema = (self.file or pa.ipc.open_stream(self.buffer)).schema

    @classmethod
    def release(cls) -> None:
        """Safe at any time: a page that is still in use is mapped again when it is next read."""
        for ipc in list(cls._all):
            ipc._map.madvise(mmap.MADV_DONTNEED)

    def batches(self) -> Iterator[pa.RecordBatch]:
        if self.file:
            batches = map(self.file.get_batch, range(self.file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(self.buffer)
        passed = 0
        for batch in batches:
            yield batch
            passed += batch.get_total_buffer_size()
            if passed > BATCH_BYTES:
                self.release()
                passed = 0

    def is_compressed(self) -> bool:
        """Whether reading a batch leaves its scores anywhere but in the file."""
        whole, first = self.buffer, next(filter(len, self.batches()), None)
        columns = [] if first is None else first.columns
        buffers = [buffer for column in columns for buffer in column.buffers() if buffer and buffer.size]
        return any(not 0 <= buffer.address - whole.address < whole.size for buffer in buffers)


class CompressedIpc(IndexedFile):
    """Part of a compressed batch cannot be decoded alone, so one process decodes each batch once."""

    seekable = False

    def __init__(self, ipc: Ipc) -> None:
        assert ipc.file
        self._ipc, self.schema, self.nbytes = ipc, ipc.schema, ipc.buffer.size
        self.probes = ipc.file.count_rows()

    def rows(self, start: int, stop: int, ids_only: bool = False) -> Iterator[pa.RecordBatch]:
        return self._ipc.batches()


class MappedIpc(IndexedFile):
    def __init__(self, ipc: Ipc) -> None:
        self._ipc, self.schema, self.nbytes = ipc, ipc.schema, ipc.buffer.size
        self._starts = array("q", [0])
        for batch in ipc.batches():
            batch.validate()
            self._starts.append(self._starts[-1] + len(batch))
        self.probes = self._starts[-1]
        # Ids are read ahead of scores, so each has a place of its own in a stream.
        self._cursors: dict[bool, tuple[int, pa.RecordBatch, Iterator[pa.RecordBatch]]] = {}

    def rows(self, start: int, stop: int, ids_only: bool = False) -> Iterator[pa.RecordBatch]:
        Ipc.release()
        for block, first, end in overlaps(self._starts, start, stop):
            batch = self._ipc.file.get_batch(block) if self._ipc.file else self._seek(block, ids_only)
            batch = batch.select(["probe_id"]) if ids_only else batch
            if end - first < len(batch):
                columns = [_alone(column[first:end]) for column in batch.columns]
                batch = pa.RecordBatch.from_arrays(columns, schema=batch.schema)
            yield batch

    def _seek(self, block: int, ids_only: bool) -> pa.RecordBatch:
        """A stream has no index, and its dictionaries come as it goes. Passing over a batch costs little."""
        cursor = self._cursors.pop(ids_only, None)
        at, batch, rest = cursor if cursor and cursor[0] <= block else (-1, None, self._ipc.batches())
        for _ in range(at, block):
            batch = next(rest)
        self._cursors[ids_only] = block, batch, rest
        return batch


def _alone(column: pa.Array) -> pa.Array:
    """Checking a sliced list would read the whole of its parent. Dense scores still stay where they are."""
    if not is_dense(column.type):
        return pa.concat_arrays([column])
    size = column.type.list_size
    values = column.values.slice(column.offset * size, len(column) * size)
    mask = column.is_null() if column.null_count else None
    return pa.FixedSizeListArray.from_arrays(values, type=column.type, mask=mask)

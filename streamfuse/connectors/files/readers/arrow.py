"""Arrow IPC files and streams, read in place."""

from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from streamfuse.batch.schema import is_dense
from streamfuse.connectors.files.files import begins_with, check_loadable
from streamfuse.connectors.files.part import Part, loaded, streamed
from streamfuse.connectors.files.pieces import BATCH_BYTES
from streamfuse.connectors.files.readers.table import comparison_table, holds_comparisons
from streamfuse.connectors.files.stored import Mapped, Stored, StoredFile
from streamfuse.connectors.files.text.sheet import Sheet
from streamfuse.plugin import Reader

FILE, STREAM = b"ARROW1", b"\xff\xff\xff\xff"


class ArrowReader(Reader):
    """Arrow IPC, as a file or a stream: input batches, or a comparison table."""

    name: ClassVar[str] = "arrow"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, FILE, STREAM)

    def read(self, path: Path) -> Part:
        ipc = Ipc(path)
        if holds_comparisons(ipc.schema):
            check_loadable(ipc.mapped.buffer.size)
            sheet = Sheet.of_table(pa.Table.from_batches(ipc.batches(), ipc.schema))
            return loaded(path, comparison_table(sheet, path))
        if ipc.is_compressed():
            # Part of a compressed batch cannot be decoded alone, so one process decodes each batch once.
            probes = ipc.file.count_rows() if ipc.file else None
            return streamed(path, ipc.schema, lambda: Ipc(path).batches(), probes)
        return StoredFile.at(StoredIpc, path).part(path)


class Ipc:
    def __init__(self, path: Path) -> None:
        self.mapped = Mapped(path)
        self.file = pa.ipc.open_file(self.mapped.buffer) if begins_with(path, FILE) else None
        self.schema = (self.file or pa.ipc.open_stream(self.mapped.buffer)).schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        if self.file:
            batches = map(self.file.get_batch, range(self.file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(self.mapped.buffer)
        passed = 0
        for batch in batches:
            yield batch
            passed += batch.get_total_buffer_size()
            if passed > BATCH_BYTES:
                Mapped.release()
                passed = 0

    def is_compressed(self) -> bool:
        """Whether reading a batch leaves its scores anywhere but in the file."""
        whole, first = self.mapped.buffer, next(filter(len, self.batches()), None)
        columns = [] if first is None else first.columns
        buffers = [buffer for column in columns for buffer in column.buffers() if buffer and buffer.size]
        return any(not 0 <= buffer.address - whole.address < whole.size for buffer in buffers)


class StoredIpc(Stored):
    def __init__(self, path: Path, ids_only: bool) -> None:
        super().__init__(path, ids_only)
        self._ipc = Ipc(path)
        self.schema, self.nbytes = self._ipc.schema, self._ipc.mapped.buffer.size
        self.starts = starts = array("q", [0])
        for batch in self._ipc.batches():
            batch.validate()
            starts.append(starts[-1] + len(batch))
        self._rewind()

    def rows(self, start: int, stop: int) -> pa.RecordBatch:
        Mapped.release()
        return super().rows(start, stop)

    def block_rows(self, block: int, start: int, stop: int) -> pa.RecordBatch:
        batch = self._ipc.file.get_batch(block) if self._ipc.file else self._seek(block)
        if self.ids_only:
            batch = batch.select(["probe_id"])
        if stop - start == len(batch):
            return batch
        return pa.RecordBatch.from_arrays(
            [_alone(column[start:stop]) for column in batch.columns], schema=batch.schema
        )

    def _rewind(self) -> None:
        self._cursor, self._block, self._batch = self._ipc.batches(), -1, None

    def _seek(self, block: int) -> pa.RecordBatch:
        """A stream has no index, and its dictionaries come as it goes. Passing over a batch costs little."""
        if block < self._block:
            self._rewind()
        while self._block < block:
            self._batch, self._block = next(self._cursor), self._block + 1
        return self._batch


def _alone(column: pa.Array) -> pa.Array:
    """Checking a sliced list would read the whole of its parent. Dense scores still stay where they are."""
    if not is_dense(column.type):
        return pa.concat_arrays([column])
    size = column.type.list_size
    values = column.values.slice(column.offset * size, len(column) * size)
    mask = column.is_null() if column.null_count else None
    return pa.FixedSizeListArray.from_arrays(values, type=column.type, mask=mask)

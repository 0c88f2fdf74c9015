"""Parquet files, read a few pages at a time."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from streamfuse.batch.schema import is_dense, is_shortlist
from streamfuse.connectors.files.chunks import BATCH_BYTES, batch_probes, overlaps
from streamfuse.connectors.files.paths import begins_with, check_loadable
from streamfuse.connectors.files.readers.table import TableOptions, holds_comparisons
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.plugin import IndexedFile, LoadedFile

SAMPLE_ROWS = 64

# How many steps decode one batch of a large row group.
STEPS = 8


class ParquetReader(TableOptions):
    """Parquet: input batches, or a comparison table."""

    name: ClassVar[str] = "parquet"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, b"PAR1")

    def read(self, path: Path) -> LoadedFile | IndexedFile:
        file = ParquetFile(path)
        if not holds_comparisons(file.schema):
            return file
        check_loadable(file.nbytes)
        return self.comparisons(Cells.of_table(file.open().read()), path)


class ParquetFile(IndexedFile):
    def __init__(self, path: Path) -> None:
        self._path, self._footer = path.absolute(), pq.read_metadata(path)
        groups = [self._footer.row_group(number) for number in range(self._footer.num_row_groups)]
        self._file = self.open()
        self.schema = self._file.schema_arrow
        self._starts = [0, *accumulate(max(group.num_rows, 0) for group in groups)]
        row_bytes = self._row_bytes()
        self._group_bytes = [max(group.total_byte_size, group.num_rows * row_bytes, 0) for group in groups]
        self.probes, self.nbytes = self._starts[-1], sum(self._group_bytes)
        # A row group can only be decoded from its beginning, so one process goes through a large one.
        self.seekable = max(self._group_bytes, default=0) <= BATCH_BYTES
        self._unfinished: dict[bool, tuple[int, pa.RecordBatch]] = {}

    def open(self) -> pq.ParquetFile:
        # By default a column's whole share of a row group is read at once.
        return pq.ParquetFile(
            self._path,
            metadata=self._footer,
            buffer_size=2**20,
            pre_buffer=False,
            page_checksum_verification=True,
        )

    def _row_bytes(self) -> int:
        """Measured, since repeated values take next to no room in the file.

        The footer counts each column's values too, but asking a damaged one for them ends the process.
        """
        dense = sum(
            kind.list_size * kind.value_type.byte_width for kind in self.schema.types if is_dense(kind)
        )
        if not any(map(is_shortlist, self.schema.types)) and dense:
            return int(dense)
        sample = next(
            self.open().iter_batches(min(SAMPLE_ROWS, batch_probes(dense)), use_threads=False), None
        )
        return int(sample.nbytes // len(sample)) if sample else 0

    def rows(self, start: int, stop: int, ids_only: bool = False) -> Iterator[pa.RecordBatch]:
        columns = ["probe_id"] if ids_only else None
        if not self.seekable:
            yield from self._in_steps(columns)
            return
        for group, first, end in overlaps(self._starts, start, stop):
            kept, batch = self._unfinished.pop(ids_only, (-1, None))
            if batch is None or kept != group:
                table = self._file.read_row_group(group, columns, use_threads=False)
                batch = next(iter(table.combine_chunks().to_batches()), pa.RecordBatch.from_pylist([]))
            if end < len(batch):
                self._unfinished[ids_only] = group, batch
            yield batch if end - first == len(batch) else pa.concat_batches([batch[first:end]])

    def _in_steps(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        file = self.open()
        for group, nbytes in enumerate(self._group_bytes):
            size = batch_probes(nbytes / max(self._starts[group + 1] - self._starts[group], 1))
            # Decoding needs several times the size of its result, and the allocator would keep it all.
            for batch in file.iter_batches(max(size // STEPS, 1), [group], columns, use_threads=False):
                pa.default_memory_pool().release_unused()
                yield batch

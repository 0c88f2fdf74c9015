"""Parquet files, read a few pages at a time."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from streamfuse.batch.schema import is_dense, is_shortlist
from streamfuse.connectors.files.files import begins_with, check_loadable
from streamfuse.connectors.files.part import Part, loaded, streamed
from streamfuse.connectors.files.pieces import BATCH_BYTES, batch_probes
from streamfuse.connectors.files.readers.table import comparison_table, holds_comparisons
from streamfuse.connectors.files.stored import Stored, StoredFile
from streamfuse.connectors.files.text.sheet import Sheet
from streamfuse.plugin import Reader

SAMPLE_ROWS = 64

# How many steps decode one batch of a large row group.
STEPS = 8


class ParquetReader(Reader):
    """Parquet: input batches, or a comparison table."""

    name: ClassVar[str] = "parquet"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, b"PAR1")

    def read(self, path: Path) -> Part:
        stored = StoredFile.at(StoredParquet, path)
        file = stored.open()
        assert isinstance(file, StoredParquet)
        if holds_comparisons(file.schema):
            check_loadable(file.nbytes)
            return loaded(path, comparison_table(Sheet.of_table(file.open().read()), path))
        if max(file.group_bytes, default=0) <= BATCH_BYTES:
            return stored.part(path)
        # A row group can only be decoded from its beginning, so one process goes through a large one.
        return streamed(path, file.schema, file.batches, file.starts[-1], lambda: file.batches(["probe_id"]))


class StoredParquet(Stored):
    def __init__(self, path: Path, ids_only: bool) -> None:
        super().__init__(path, ids_only)
        self._footer = pq.read_metadata(path)
        groups = [self._footer.row_group(number) for number in range(self._footer.num_row_groups)]
        self.schema = self.open().schema_arrow
        self.starts = [0, *accumulate(max(group.num_rows, 0) for group in groups)]
        row_bytes = self._row_bytes()
        self.group_bytes = [max(group.total_byte_size, group.num_rows * row_bytes, 0) for group in groups]
        self.nbytes = sum(self.group_bytes)
        self._file: pq.ParquetFile | None = None
        self._unfinished: tuple[int, pa.RecordBatch] | None = None

    def open(self) -> pq.ParquetFile:
        # By default a column's whole share of a row group is read at once.
        return pq.ParquetFile(
            self.path,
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

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        file = self.open()
        for group, nbytes in enumerate(self.group_bytes):
            size = batch_probes(nbytes / max(self.starts[group + 1] - self.starts[group], 1))
            # Decoding needs several times the size of its result, and the allocator would keep it all.
            for batch in file.iter_batches(max(size // STEPS, 1), [group], columns, use_threads=False):
                pa.default_memory_pool().release_unused()
                yield batch

    def block_rows(self, block: int, start: int, stop: int) -> pa.RecordBatch:
        if self._unfinished and self._unfinished[0] == block:
            batch = self._unfinished[1]
        else:
            self._file = self._file or self.open()
            table = self._file.read_row_group(
                block, ["probe_id"] if self.ids_only else None, use_threads=False
            )
            batch = next(iter(table.combine_chunks().to_batches()), pa.RecordBatch.from_pylist([]))
        self._unfinished = (block, batch) if stop < len(batch) else None
        return batch if stop - start == len(batch) else pa.concat_batches([batch[start:stop]])

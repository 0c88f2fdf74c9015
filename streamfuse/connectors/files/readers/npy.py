"""A matrix saved by NumPy. Its ids are positions: "0", "1" and so on."""

from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray
from streamfuse.batch.build import dense_column
from streamfuse.connectors.files.files import begins_with, matcher_name
from streamfuse.connectors.files.part import Part
from streamfuse.connectors.files.stored import Stored, StoredFile
from streamfuse.errors import InputError
from streamfuse.plugin import Reader


class NpyReader(Reader):
    """A NumPy .npy matrix, for one matcher that is named after the file."""

    name: ClassVar[str] = "npy"

    probes: Literal["rows", "columns"] = "rows"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, b"\x93NUMPY")

    def read(self, path: Path) -> Part:
        kind = StoredRows if self.probes == "rows" else StoredColumns
        return replace(StoredFile.at(kind, path).part(path), shape=kind.matrix(path).shape)


class StoredRows(Stored):
    def __init__(self, path: Path, ids_only: bool) -> None:
        super().__init__(path, ids_only)
        matrix = self.matrix(path)
        self._type = np.float32 if matrix.dtype.kind == "f" and matrix.itemsize <= 4 else np.float64
        self.starts, self.nbytes = [0, len(matrix)], matrix.size * np.dtype(self._type).itemsize
        scores = pa.list_(pa.from_numpy_dtype(self._type), matrix.shape[1])
        self.schema = pa.schema([("probe_id", pa.string()), (matcher_name(path), scores)])

    @classmethod
    def matrix(cls, path: Path) -> AnyArray:
        """Mapped anew each time, so that the pages of earlier batches are let go."""
        try:
            matrix = np.lib.format.open_memmap(path, "r")
        except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
            raise InputError(f"It is not a whole .npy array of numbers: {error}.") from error
        if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "fiu":
            raise InputError(f"It must be a matrix of numbers, not {matrix.dtype} of shape {matrix.shape}.")
        return matrix

    def block_rows(self, block: int, start: int, stop: int) -> pa.RecordBatch:
        ids = pa.array(np.arange(start, stop)).cast(pa.string())
        if self.ids_only:
            return pa.record_batch({"probe_id": ids})
        scores = np.asarray(self.matrix(self.path)[start:stop], self._type)
        return pa.RecordBatch.from_arrays([ids, dense_column(scores)], schema=self.schema)


class StoredColumns(StoredRows):
    @classmethod
    def matrix(cls, path: Path) -> AnyArray:
        return super().matrix(path).T

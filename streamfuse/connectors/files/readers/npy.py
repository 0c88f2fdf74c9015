"""A matrix saved by NumPy. Its ids are positions: "0", "1" and so on."""

from pathlib import Path
from tokenize import TokenError
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray
from streamfuse.batch.build import dense_column
from streamfuse.connectors.files.paths import begins_with, matcher_name
from streamfuse.errors import InputError
from streamfuse.plugin import IndexedFile, Reader


class NpyReader(Reader):
    """A NumPy .npy matrix, for one matcher that is named after the file."""

    name: ClassVar[str] = "npy"
    fallback: ClassVar[bool] = True

    probes: Literal["rows", "columns"] = "rows"

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, b"\x93NUMPY")

    def read(self, path: Path) -> IndexedFile:
        return NpyFile(path, self.probes == "columns")


class NpyFile(IndexedFile):
    positional = True

    def __init__(self, path: Path, transposed: bool) -> None:
        self._path, self._transposed = path.absolute(), transposed
        matrix = self._matrix()
        self._type = np.float32 if matrix.dtype.kind == "f" and matrix.itemsize <= 4 else np.float64
        self.probes, self.nbytes = len(matrix), matrix.size * np.dtype(self._type).itemsize
        scores = pa.list_(pa.from_numpy_dtype(self._type), matrix.shape[1])
        self.schema = pa.schema([("probe_id", pa.string()), (matcher_name(path), scores)])

    def rows(self, start: int, stop: int, ids_only: bool = False) -> list[pa.RecordBatch]:
        ids = pa.array(np.arange(start, stop)).cast(pa.string())
        if ids_only:
            return [pa.record_batch({"probe_id": ids})]
        scores = np.asarray(self._matrix()[start:stop], self._type)
        return [pa.RecordBatch.from_arrays([ids, dense_column(scores)], schema=self.schema)]

    def _matrix(self) -> AnyArray:
        """Mapped anew each time, so that the pages of earlier batches are let go."""
        try:
            matrix = np.lib.format.open_memmap(self._path, "r")
        except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
            raise InputError(f"It is not a whole .npy array of numbers: {error}.") from error
        if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "fiu":
            raise InputError(f"It must be a matrix of numbers, not {matrix.dtype} of shape {matrix.shape}.")
        return matrix.T if self._transposed else matrix

"""The base class of file readers, and two things that a reader may return in place of plain batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from streamfuse.plugin.method import Method


class Reader(Method):
    """Turns one kind of file into input batches. Its options come from `--format NAME:key=value`.

    Joining files by probe id, labels, batch sizes and resuming are done for it.
    """

    kind: ClassVar[str] = "reader"

    # Fallbacks are offered only the files that no other reader claims, and the first to claim one gets it.
    fallback: ClassVar[bool] = False

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        """Whether this file or folder is of its kind. Every input is offered, so look at little of it."""
        return False

    @abstractmethod
    def read(self, path: Path) -> Iterable[pa.RecordBatch]:
        """Yield batches of any size, as `streamfuse.make_batch` builds them, all with the same matchers.

        It may be called several times, and must give the same probes in the same order each time. For a
        fault in the file, raise `streamfuse.InputError` with the line and the cause; the path is added.
        """


@dataclass(frozen=True)
class LoadedFile:
    """A file that was read whole. It is read once, and kept."""

    batch: pa.RecordBatch

    # For a file that labels comparisons: probe_id, candidate_id and grade, which is above 0 for a mate.
    labels: pa.Table | None = None

    # Its ids are positions, so it can be joined only to such files of the same shape.
    positional: bool = False

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield self.batch


class IndexedFile(ABC):
    """An open file whose length is known. Each process that needs it calls `Reader.read` once."""

    schema: pa.Schema
    probes: int

    # Roughly, once all of it is loaded.
    nbytes: int

    # If so, workers read their own probes. If not, `rows` is only ever asked for the whole file.
    seekable: bool = True

    # As for a LoadedFile.
    positional: bool = False

    @abstractmethod
    def rows(self, start: int, stop: int, ids_only: bool = False) -> Iterable[pa.RecordBatch]:
        """Probes `start` to `stop`, in batches of any size. With `ids_only`, probe_id is enough."""

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return iter(self.rows(0, self.probes))

"""Any score files, as one stream of probes."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamfuse.batch.chunk import Work
from streamfuse.batch.direction import shown_directions
from streamfuse.batch.validate import check_batch
from streamfuse.connectors.files.chunks import FileChunk, MemoryChunk, resized
from streamfuse.connectors.files.join.chunks import EditedChunk, JoinedChunk
from streamfuse.connectors.files.join.combine import combine
from streamfuse.connectors.files.join.naming import named_after_folders
from streamfuse.connectors.files.paths import check_path, identity, reading
from streamfuse.connectors.files.recognition import choose_reader
from streamfuse.connectors.files.score_file import ScoreFile, open_file
from streamfuse.connectors.files.truth import SameId, TruthTable, from_label_columns, open_truth
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin import Reader
from streamfuse.plugin.method import describe
from streamfuse.plugin.registry import Registry

log = logging.getLogger(__name__)

# Stored runs and models hold fingerprints, so an option that a reader gains counts only where it is set.
ALWAYS_COUNTED = {
    "arrow": (),
    "parquet": (),
    "jsonl": ("scores",),
    "table": ("decimal", "scores"),
    "trials": ("decimal", "matchers"),
}


@dataclass(frozen=True, repr=False)
class Source:
    """Iterate over it for batches. It gives the same probes in the same order every time."""

    _readers: Mapping[Path, Reader]
    _whole: ScoreFile
    _truth: SameId | TruthTable | None
    _replaces_labels: bool
    _batch_size: int | None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.batches()

    def __repr__(self) -> str:
        count = "" if self.probes is None else f"{self.probes:,} probes, "
        return f"<Source: {count}matchers {', '.join(self.matchers)}>"

    @property
    def matchers(self) -> tuple[str, ...]:
        return self._whole.matchers

    @property
    def probes(self) -> int | None:
        """How many, if that is known before they are read."""
        return self._whole.probes

    @property
    def mates(self) -> dict[str, dict[str, float]] | None:
        """Every judged probe's mates and their grades, unless the truth column says it all."""
        return self._truth.mates if self._truth else None

    @property
    def judged(self) -> dict[str, dict[str, float]] | None:
        """The probes that the labels name, whether or not the input has them."""
        return self._truth.judged if self._truth else None

    @property
    def task(self) -> str | None:
        """What the form of the labels says that they are for."""
        return self._truth.task if self._truth else None

    @cached_property
    def schema(self) -> pa.Schema:
        """Of its first probes."""
        return next(iter(self._whole.chunks(False))).schema

    @property
    def directions(self) -> dict[str, str]:
        """Those that the order of the files shows."""
        return shown_directions(self.schema)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the files and with how they are read, but not with their folder or the batch size."""
        inputs = [(identity(path), _options(reader)) for path, reader in self._readers.items()]
        facts = [inputs, self.matchers, self._truth and self._truth.identity()]
        return sha256(json.dumps(facts).encode()).hexdigest()

    def chunks(self, skip: int = 0, remote: bool = False) -> Iterator[Work]:
        """`remote` says that other processes will load them."""
        return self._chunks(skip, remote)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Loaded and checked."""
        for chunk in self._chunks():
            batch = chunk.load()
            with reading(chunk.place):
                check_batch(batch, self.matchers)
            yield batch

    def _chunks(self, skip: int = 0, remote: bool = False) -> Iterator[FileChunk]:
        for chunk in resized(self._whole.chunks(False), self._batch_size, skip, remote):
            if self._truth is None:
                yield chunk
            elif self._replaces_labels:
                yield EditedChunk(chunk, self._truth.labels(chunk))
            else:
                labels = self._truth.labels(chunk).append_column("probe_id", chunk.ids())
                yield JoinedChunk([chunk, MemoryChunk("the labels", labels)])


def read(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    truth: str | os.PathLike[str] | None = None,
    probes: str | None = None,
    format: str | None = None,
    batch_size: int | None = None,
    ids: str | None = None,
    plugins: Iterable[object] = (),
) -> Source:
    """Open one score file or several, as the commands do. The options are their flags.

    Give the result to `Scorer.score_all`, `fuse`, `evaluate` or `fit`, or iterate over it for batches.
    """
    files = [paths] if isinstance(paths, str | os.PathLike) else paths
    registry = Registry(plugins)
    return open_source(
        files, registry, probes=probes, truth=truth, batch_size=batch_size, format=format, ids=ids
    )


def open_source(
    paths: Iterable[str | os.PathLike[str]],
    registry: Registry,
    *,
    probes: str | None = None,
    truth: str | os.PathLike[str] | None = None,
    batch_size: int | None = None,
    format: str | None = None,
    ids: str | None = None,
) -> Source:
    """Text is read and checked now. Of Arrow, Parquet and .npy files, only the index and first batch are."""
    if batch_size is not None and batch_size < 1:
        raise SettingsError(f"The batch size must be at least 1, not {batch_size}.")
    if ids not in (None, "same", "different"):
        raise SettingsError(f"ids must be 'same' or 'different', not {ids!r}.")
    readers: dict[Path, Reader] = {}
    files: dict[Path, ScoreFile] = {}
    for path in map(Path, paths):
        with reading(path):
            check_path(path)
            if path.resolve() in map(Path.resolve, files):
                raise InputError("It is given twice.")
            readers[path] = choose_reader(path, registry, format, probes)
            files[path] = open_file(path, readers[path])
    if not files:
        raise InputError("There is no input file.")
    if probes and not any("probes" in type(reader).model_fields for reader in readers.values()):
        log.warning("--probes has no effect: no input is a matrix.")
    whole = combine(named_after_folders(files), ids)
    if whole.probes == 0:
        raise InputError(f"{whole.name}: There are no probes.")

    labels = None if truth is None else open_truth(truth)
    if labels:
        labels.check(resized(whole.chunks(False)))
        _check_apart(labels, files)
    elif columns := [file.labels for file in files.values() if file.labels is not None]:
        with reading(whole.name):
            labels = from_label_columns(columns)
    source = Source(readers, whole, labels, truth is not None, batch_size)
    for _ in source.batches():
        # Files that disagree on a label are refused before any output is written.
        if not whole.in_memory or len(files) == 1:
            break
    return source


def _check_apart(labels: SameId | TruthTable, files: Mapping[Path, ScoreFile]) -> None:
    """Judgements have the form of scores, so `runs/*.json` may take them in."""
    if isinstance(labels, TruthTable) and labels.path and labels.task == "retrieval":
        for path, file in files.items():
            if path.samefile(labels.path) and file.labels is None:
                raise InputError(f"{path}: It is given as scores and as their judgements.")


def _options(reader: Reader) -> dict[str, Any]:
    options = describe(reader)
    if reader.name not in ALWAYS_COUNTED:
        return options
    given = {name: value for name, value in options.items() if value is not None}
    return {"name": reader.name, **dict.fromkeys(ALWAYS_COUNTED[reader.name]), **given}

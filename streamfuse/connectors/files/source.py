"""The input of a command: any files, as one stream of probes."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path

import pyarrow as pa

from streamfuse.batch.chunk import Work
from streamfuse.batch.validate import check_batch
from streamfuse.connectors.files.chunks import FileChunk, resized
from streamfuse.connectors.files.doubts import warn_of_claims, warn_of_edges, warn_of_settings
from streamfuse.connectors.files.join.chunks import EditedChunk
from streamfuse.connectors.files.join.combine import combine
from streamfuse.connectors.files.paths import check_path, identity, reading
from streamfuse.connectors.files.recognition import recognize
from streamfuse.connectors.files.score_file import ScoreFile, open_file
from streamfuse.connectors.files.spelling import warn_of_spelling
from streamfuse.connectors.files.truth import Truth, open_truth
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin import Reader
from streamfuse.plugin.method import describe
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import parse_spec
from streamfuse.scoring.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """It can be read any number of times, and gives the same probes in the same order."""

    _inputs: Sequence[tuple[Path, Reader]]
    _whole: ScoreFile
    _truth: Truth | None
    _batch_size: int | None

    @property
    def matchers(self) -> tuple[str, ...]:
        return self._whole.matchers

    @property
    def probes(self) -> int | None:
        """How many, if that is known before they are read."""
        return self._whole.probes

    @property
    def mates(self) -> dict[str, set[str]] | None:
        """Each judged probe's mates, where a probe can have several."""
        return self._truth.mates if self._truth else None

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the files and with how they are read, but not with their folder or the batch size."""
        inputs = [(identity(path), describe(reader)) for path, reader in self._inputs]
        facts = [inputs, self.matchers, self._truth and self._truth.identity()]
        return sha256(json.dumps(facts).encode()).hexdigest()

    def chunks(self, skip: int = 0, remote: bool = False) -> Iterator[Work]:
        """`remote` says that other processes will load them."""
        return self._chunks(skip, remote)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Loaded and checked."""
        for chunk in self._chunks(0):
            batch = chunk.load()
            with reading(chunk.place):
                check_batch(batch, self.matchers)
            yield batch

    def _chunks(self, skip: int, remote: bool = False) -> Iterator[FileChunk]:
        for chunk in resized(self._whole.chunks(False), self._batch_size, skip, remote):
            yield EditedChunk(chunk, self._truth.labels(chunk)) if self._truth else chunk


def open_source(
    paths: Iterable[str | Path],
    registry: Registry,
    *,
    probes: str | None = None,
    truth: str | Path | None = None,
    batch_size: int | None = None,
    format: str | None = None,
    settings: Settings | None = None,
    searches: bool = False,
) -> Source:
    """Text is read and checked now. Of Arrow, Parquet and .npy files, only the index and first batch are.

    The last two change nothing that is read. They bring a warning if the input seems not to suit the
    `settings`, or not to be `searches`.
    """
    if batch_size is not None and batch_size < 1:
        raise SettingsError(f"The batch size must be at least 1, not {batch_size}.")
    inputs: list[tuple[Path, Reader]] = []
    parts = []
    for path in map(Path, paths):
        with reading(path):
            check_path(path)
            if any(path.resolve() == earlier.resolve() for earlier, _ in inputs):
                raise InputError("It is given twice.")
            reader = _reader(format or recognize(path, registry), registry, probes)
            inputs.append((path, reader))
            parts.append(open_file(path, reader))
    if not parts:
        raise InputError("There is no input file.")
    matrices = [
        (part, reader)
        for part, (_, reader) in zip(parts, inputs, strict=True)
        if "probes" in type(reader).model_fields
    ]
    if probes and not matrices:
        log.warning("--probes has no effect: no input is a matrix.")
    whole = combine(parts)
    if whole.probes == 0:
        raise InputError(f"{whole.name}: There are no probes.")
    warn_of_edges([part for part, reader in matrices if "probes" not in reader.model_fields_set])
    if whole.in_memory and len(parts) > 1:
        for chunk in resized(whole.chunks(False)):
            chunk.load()  # files that disagree on a label are refused before any output is written
    # Scores are looked at only if they are in memory already.
    sample = next(resized(whole.chunks(False))).load() if whole.in_memory else None
    if settings:
        warn_of_settings(whole.matchers, sample, settings)
    if searches:
        warn_of_claims(whole.matchers, sample)
    labels = None if truth is None else open_truth(truth)
    if labels:
        labels.check(resized(whole.chunks(False)))
    source = Source(inputs, whole, labels, batch_size)
    for batch in islice(source.batches(), 1):
        warn_of_spelling(batch)
    return source


def _reader(spec: str, registry: Registry, probes: str | None) -> Reader:
    name, options = parse_spec(spec)
    entry = registry.entries(Reader).get(name)
    is_matrix = entry is not None and "probes" in entry.method.model_fields
    if probes and is_matrix and options.setdefault("probes", str(probes)) != probes:
        raise SettingsError(f"--probes {probes} contradicts --format {spec}.")
    return registry.make(Reader, {**options, "name": name})

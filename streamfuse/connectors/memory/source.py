"""Scores from Python, with the face of scores from files."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import count, islice
from typing import Any, TypeAlias

import pyarrow as pa

from streamfuse.batch.direction import shown_directions
from streamfuse.batch.ids import id_array
from streamfuse.batch.schema import matcher_names
from streamfuse.batch.validate import check_arrow, check_batch, check_schema, find_matchers
from streamfuse.connectors.files.chunks import BATCH_BYTES, BATCH_PROBES
from streamfuse.connectors.files.source import Source
from streamfuse.connectors.files.truth import from_label_columns
from streamfuse.connectors.memory import Gallery, Runs
from streamfuse.connectors.memory.labels import Grades, LabelledBatches, with_table, with_truth
from streamfuse.connectors.memory.runs import load_runs
from streamfuse.errors import InputError


@dataclass(frozen=True)
class MemorySource:
    _labelled: LabelledBatches
    matchers: tuple[str, ...]

    @property
    def probes(self) -> int:
        return sum(map(len, self._labelled.batches))

    @property
    def mates(self) -> Mapping[str, Grades] | None:
        return self._labelled.truth.mates if self._labelled.truth else None

    @property
    def judged(self) -> Mapping[str, Grades] | None:
        return self._labelled.truth.judged if self._labelled.truth else None

    @property
    def task(self) -> str | None:
        return self._labelled.truth.task if self._labelled.truth else None

    @property
    def schema(self) -> pa.Schema:
        return self._labelled.batches[0].schema

    @property
    def directions(self) -> dict[str, str]:
        return shown_directions(self.schema)

    @cached_property
    def fingerprint(self) -> str:
        digest = sha256()
        for batch in self.batches():
            digest.update(batch.schema.serialize())
            digest.update(batch.serialize())
        return digest.hexdigest()

    def batches(self) -> Iterator[pa.RecordBatch]:
        for whole in self._labelled.batches:
            step = min(max(len(whole) * BATCH_BYTES // max(whole.nbytes, 1), 1), BATCH_PROBES)
            for start in range(0, len(whole), step):
                batch = whole.slice(start, step)
                check_batch(batch, self.matchers)
                yield batch


Scores: TypeAlias = Source | MemorySource


def open_runs(
    runs: Runs, truth: Any = None, probe_ids: Iterable[Any] | None = None, gallery: Gallery = None
) -> Scores:
    """All the input of `fuse`, `evaluate`, `fit` or `drill`."""
    if isinstance(runs, Source):
        if probe_ids is not None or gallery is not None:
            raise InputError("Files name their own probes and candidates: leave out probe_ids and gallery.")
        if truth is None:
            return runs
        return MemorySource(with_truth(list(runs.batches()), truth, by_row=False), runs.matchers)
    labelled = convert(runs, truth, probe_ids, gallery, numbers=count())
    if not len(labelled.batches[0]):
        raise InputError("There are no probes.")
    return MemorySource(labelled, find_matchers(labelled.batches[0].schema))


def convert(
    runs: Runs, truth: Any, probe_ids: Iterable[Any] | None, gallery: Gallery, numbers: Iterator[int] | None
) -> LabelledBatches:
    if isinstance(runs, Source):
        raise InputError("Files may hold many batches. Give them to score_all.")
    loaded = load_runs(runs, probe_ids, gallery)
    batch = check_arrow(loaded.batch)
    if loaded.positional:
        if numbers is None:
            raise InputError("The rows have no ids, and a service needs them. Give them as probe_ids=[...].")
        batch = batch.set_column(0, "probe_id", id_array(islice(numbers, len(batch))))
    if truth is None:
        return (
            LabelledBatches([batch])
            if loaded.labels is None
            else with_table([batch], from_label_columns([loaded.labels]))
        )
    check_schema(batch.schema, matcher_names(batch.schema))
    return with_truth([batch], truth, by_row=loaded.positional or probe_ids is not None)

"""The Python front door."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import wraps
from itertools import chain, count
from pathlib import Path
from threading import RLock
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import pyarrow as pa

from streamfuse.batch.validate import find_matchers
from streamfuse.connectors.memory import Gallery, Runs, to_batch
from streamfuse.connectors.memory.single import Query, single_batch
from streamfuse.connectors.memory.template import Template
from streamfuse.errors import InputError
from streamfuse.formatting import printable
from streamfuse.plugin import Alert
from streamfuse.plugin.chain import NormalizerSpec
from streamfuse.plugin.correction import Correction
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import Spec
from streamfuse.runtime.arguments import read_arguments
from streamfuse.runtime.backlog import Backlog
from streamfuse.runtime.checkpoint import Snapshot
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.configuration import ModelSource
from streamfuse.runtime.engine import Engine, LocalEngine
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.erasure.settings import erased_configuration
from streamfuse.runtime.outline import outline
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.saved import Saved, read_saved, write_saved
from streamfuse.runtime.store.memory import MemoryStore
from streamfuse.scoring.answer import Answer
from streamfuse.scoring.model import Model, frozen_model

log = logging.getLogger("streamfuse.alerts")

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Method = Callable[Concatenate["Scorer", Arguments], Returned]


def _in_turn(method: Method[Arguments, Returned]) -> Method[Arguments, Returned]:
    """One thread at a time, and after the probes that `score_one` has answered."""

    @wraps(method)
    def call(scorer: "Scorer", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with scorer._lock:
            if scorer._backlog:
                scorer._backlog.flush()
            return method(scorer, *args, **kwargs)

    return call


class Scorer:
    """Scores one stream, batch after batch. Statistics, alerts and quarantines carry over.

    `settings` are the other keys of the TOML file, such as `threshold`, `by`, `matchers` and `rules`.
    Arguments override `config`, which is such a file. `distance` names the matchers whose lower scores are
    better, and `weights` maps names to weights. `model` is what `fit` gives, or its file. `plugins` takes
    paths of Python files, classes, and modules or objects with hooks.

    The stream starts with the matchers of its first batch. A batch that raises changes nothing. Threads
    may share a scorer, and take turns, but `score_all` must not run beside another thread that changes it.

    >>> from streamfuse import make_batch
    >>> batch = make_batch(["p"], {"face": [{"ann": 0.9, "bo": 0.2}], "finger": [{"ann": 40, "cy": 3}]})
    >>> Scorer().score(batch)["candidates"].to_pylist()[0][0]
    'ann'
    """

    def __init__(
        self,
        normalizer: NormalizerSpec | None = None,
        fusion: Spec | None = None,
        top: int | None = None,
        *,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        model: ModelSource | None = None,
        plugins: Sequence[object] | Registry = (),
        **settings: Any,
    ) -> None:
        methods: dict[str, Any] = {"normalizer": normalizer, "fusion": fusion, "top": top}
        arguments = read_arguments(config=config, model=model, plugins=plugins, **methods, **settings)
        self._configuration = arguments.configuration()
        self._partition: Partition | None = None
        self._numbers = count()  # ids for rows that have none
        self._alerts: list[Alert] = []
        self._corrections: list[Correction] = []
        self._backlog: Backlog | None = None
        self._lock = RLock()

    @property
    @_in_turn
    def alerts(self) -> list[Alert]:
        return self._alerts

    @property
    @_in_turn
    def corrections(self) -> list[Correction]:
        return self._corrections

    @_in_turn
    def score(
        self,
        batch: Runs,
        truth: Any = None,
        *,
        probe_ids: Iterable[Any] | None = None,
        gallery: Gallery = None,
    ) -> pa.RecordBatch:
        """One row of results per probe. It takes scores and labels in every form that `evaluate` does."""
        first = next(self._numbers)
        self._numbers, numbers = count(first), count(first)  # a refused batch uses up none
        (results,) = self._score([to_batch(batch, truth, probe_ids, gallery, numbers)])
        self._numbers = numbers
        return results

    def score_one(
        self,
        scores: Mapping[str, Any],
        truth: Any = None,
        *,
        probe_id: Any = None,
        gallery: Gallery = None,
        time: datetime | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Answer:
        """The answer to one probe. Each matcher has `{candidate: score}`, or a row of scores for `gallery`.

        >>> Scorer().score_one({"face": {"ann": 0.9, "bo": 0.2}, "finger": {"ann": 40}}).candidates[0]
        'ann'
        """
        with self._lock:
            if probe_id is not None:
                return self._answer(Query(scores, truth, probe_id, gallery, time, context))
            self._numbers = count(number := next(self._numbers))
            answer = self._answer(Query(scores, truth, number, gallery, time, context))
            next(self._numbers)
            return answer

    def _answer(self, query: Query) -> Answer:
        if self._backlog and (probe := self._backlog.template.read(query)):
            return self._backlog.answer(probe) or Answer.of(
                self.score(self._backlog.template.batch_of([probe]))
            )
        answer = Answer.of(self.score(batch := single_batch(query)))
        self._backlog = Backlog(self._running("answer"), Template(query, batch))
        return answer

    def score_all(self, batches: Iterable[Runs]) -> Iterator[pa.RecordBatch]:
        """The results of each batch, in order. On Ray, later batches are scored meanwhile."""
        return self._score(map(self._next_batch, batches))

    @_in_turn
    def _next_batch(self, batch: Runs) -> pa.RecordBatch:
        return to_batch(batch, numbers=self._numbers)

    def _score(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        checked = iter(batches)
        if (first := next(checked, None)) is None:
            return
        partition = self._partition or self._start(first.schema)
        for results in partition.process(chain([first], checked)):
            self._partition = partition
            yield results

    @_in_turn
    def label(self, labels: Mapping[Any, Truth]) -> dict[str, Any]:
        """Give earlier probes their mates' ids, False for "not enrolled", or None to withdraw a label.

        Returns how many were `applied` and `unchanged`, and the probes that are `unknown`.
        """
        return self._running("label").label(labels)

    @_in_turn
    def erase(self, ids: Iterable[Any]) -> dict[str, int]:
        """Take people or probes out of all that it keeps and has learned. Returns where they were, as counts.

        Files that `save` wrote earlier, and results that it has returned, stay as they are.
        """
        erasure = Erasure(ids, self._partition.store.snapshot.plan if self._partition else None)
        self._configuration, self._backlog = erased_configuration(self._configuration, erasure), None
        self._corrections[:] = filter(None, map(erasure.correction, self._corrections))
        return self._partition.erase(erasure) if self._partition else erasure.counts

    @_in_turn
    def configure(self, /, *, reason: str | None = None, **changes: Any) -> dict[str, Any]:
        """Change settings from the next probe on. None puts one back to its default.

        Returns the new `plan`, its first `sequence`, the matchers `added`, and the figures that were `reset`.
        """
        if self._partition:
            return self._partition.configure(changes, reason)
        self._configuration = self._configuration.patched(changes)
        nothing: dict[str, Any] = {"added": [], "reset": [], "alerts": []}
        return {"plan": 0, "sequence": 0, "changed": True, **nothing, "settings": self.settings()}

    @_in_turn
    def settings(self) -> dict[str, Any]:
        """Those in force, in the shape of the TOML file."""
        running = self._partition and self._partition.store.snapshot.configuration
        return (running or self._configuration).shown()

    @_in_turn
    def accept(self, matcher: str) -> None:
        """Take this matcher's present scores as normal, after a deliberate change such as an upgrade."""
        self._running("accept").accept(matcher)

    @_in_turn
    def summary(self) -> dict[str, Any]:
        """The figures of summary.json, so far."""
        if self._partition is None:
            return {"probes": 0, "labelled": 0, "rank1": None, "matchers": {}, "open_alerts": [], "rules": {}}
        return self._partition.summary()

    @_in_turn
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and all that it has seen and learned to one file, for its owner's eyes only."""
        store = cast(MemoryStore, self._partition.store) if self._partition else None
        configuration = store.snapshot.configuration if store else self._configuration
        self._numbers = count(number := next(self._numbers))
        write_saved(Path(path), Saved(configuration, store, self.alerts, self.corrections, number))

    @classmethod
    def load(cls, path: str | os.PathLike[str], plugins: Sequence[object] | Registry = ()) -> Self:
        """A scorer that goes on exactly as the saved one would. The file holds no code: give its plugins."""
        return cls._load(path, plugins)

    @classmethod
    def _load(cls, path: str | os.PathLike[str], plugins: Sequence[object] | Registry, **where: Any) -> Self:
        registry = plugins if isinstance(plugins, Registry) else Registry(plugins)
        saved = read_saved(Path(path), registry)
        scorer = cls(plugins=registry, **where)
        scorer._configuration, scorer._numbers = saved.configuration, count(saved.next_number)
        scorer._alerts, scorer._corrections = saved.alerts, saved.corrections
        scorer._partition = scorer._open(saved.store) if saved.store else None
        return scorer

    @_in_turn
    def __repr__(self) -> str:
        snapshot = self._partition.store.snapshot if self._partition else None
        return f"<{type(self).__name__}: {outline(self._configuration, snapshot)}>"

    @_in_turn
    def model(self) -> Model:
        """The methods in force, with all that they have learned, as a model that learns no more."""
        snapshot = self._running("export").store.snapshot
        return frozen_model(snapshot.plan, snapshot.probes)

    def _running(self, verb: str) -> Partition:
        if self._partition is None:
            raise InputError(f"No probe has been scored yet, so there is nothing to {verb}.")
        return self._partition

    def _start(self, schema: pa.Schema) -> Partition:
        configuration = self._configuration.for_input(find_matchers(schema), schema)
        return self._open(MemoryStore(Snapshot.of(configuration)))

    def _open(self, store: MemoryStore) -> Partition:
        partition = Partition(store, self._engine())
        alerts, corrections = self._alerts, self._corrections
        partition.listeners.append(lambda checkpoint: _report(checkpoint.alerts, alerts))
        partition.listeners.append(lambda checkpoint: corrections.extend(checkpoint.corrections))
        return partition

    def _engine(self) -> Engine:
        return LocalEngine()


def _report(alerts: Sequence[Alert], kept: list[Alert]) -> None:
    kept.extend(alerts)
    for alert in alerts:
        log.warning(
            "%s %s at probe %d: %s", alert.state.upper(), alert.rule, alert.sequence, printable(alert.message)
        )

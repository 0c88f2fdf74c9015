"""The Python front door."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamfuse.batch.validate import check_arrow, find_matchers, require_batch
from streamfuse.errors import InputError
from streamfuse.plugin import Alert
from streamfuse.plugin.chain import NormalizerSpec
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import Spec
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.configuration import Configuration, ModelSource
from streamfuse.runtime.engine import Engine, LocalEngine
from streamfuse.runtime.partition import Partition
from streamfuse.scoring.settings import read_config


class Scorer:
    """Scores one stream, batch after batch. Statistics, alerts and quarantines carry over.

    `settings` are the other keys of the TOML file, such as `threshold`, `by`, `matchers` and `rules`.
    Arguments override `config`, which is such a file. `model` is a file from `streamfuse fit`. `plugins`
    takes paths of Python files, and modules or objects with hooks.

    The stream starts with the matchers of its first batch. A batch that raises changes nothing.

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
        config: str | os.PathLike[str] | None = None,
        model: ModelSource | None = None,
        plugins: Sequence[object] = (),
        **settings: Any,
    ) -> None:
        self._configuration = Configuration.of(
            read_config(Path(config)) if config else {},
            {"normalizer": normalizer, "fusion": fusion, "top": top, **settings},
            model=model,
            registry=Registry(plugins),
        )
        self._partition: Partition | None = None
        self.alerts: list[Alert] = []

    def score(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """One row of results per probe."""
        (results,) = self.score_all([batch])
        return results

    def score_all(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The results of each batch, in order. On Ray, later batches are scored meanwhile."""
        checked = (check_arrow(require_batch(batch)) for batch in batches)
        if (first := next(checked, None)) is None:
            return
        partition = self._partition or self._start(first.schema)
        for results in partition.process(chain([first], checked)):
            self._partition = partition
            yield results

    def label(self, labels: Mapping[Any, Truth]) -> dict[str, Any]:
        """Give earlier probes their mates' ids, False for "not enrolled", or None to withdraw a label.

        Returns how many were `applied` and `unchanged`, and the probes that are `unknown`.
        """
        return self._running("label").label(labels)

    def configure(self, *, reason: str | None = None, **changes: Any) -> dict[str, Any]:
        """Change settings from the next probe on. None puts one back to its default.

        Returns the new `plan`, its first `sequence`, the matchers `added`, and the figures that were `reset`.
        """
        if self._partition:
            return self._partition.configure(changes, reason)
        self._configuration = self._configuration.patched(changes)
        nothing: dict[str, Any] = {"added": [], "reset": [], "alerts": []}
        return {"plan": 0, "sequence": 0, "changed": True, **nothing, "settings": self.settings()}

    def settings(self) -> dict[str, Any]:
        """Those in force, in the shape of the TOML file."""
        running = self._partition and self._partition.store.snapshot.configuration
        return (running or self._configuration).shown()

    def accept(self, matcher: str) -> None:
        """Take this matcher's present scores as normal, after a deliberate change such as an upgrade."""
        self._running("accept").accept(matcher)

    def summary(self) -> dict[str, Any]:
        """The figures of summary.json, so far."""
        if self._partition is None:
            return {"probes": 0, "labelled": 0, "rank1": None, "matchers": {}, "open_alerts": [], "rules": {}}
        return self._partition.summary()

    def _running(self, verb: str) -> Partition:
        if self._partition is None:
            raise InputError(f"No probe has been scored yet, so there is nothing to {verb}.")
        return self._partition

    def _start(self, schema: pa.Schema) -> Partition:
        configuration = self._configuration.for_input(find_matchers(schema), schema)
        partition = Partition.in_memory(configuration, self._engine())
        alerts = self.alerts
        partition.listeners.append(lambda checkpoint: alerts.extend(checkpoint.alerts))
        return partition

    def _engine(self) -> Engine:
        return LocalEngine()

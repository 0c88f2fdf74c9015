"""The one way of a batch: scored wherever there is room, then folded into the monitor in order."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.batch.chunk import Work
from streamfuse.errors import PluginError
from streamfuse.monitor import alerts, fold
from streamfuse.monitor.labels import late_labels
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import Alert, State
from streamfuse.runtime.engine import Engine, Ticket


@dataclass(frozen=True)
class Step:
    """What has to be committed together."""

    results: pa.RecordBatch | None
    alerts: list[Alert]
    state: State


class Pipeline:
    """Results and alerts depend on the order of the probes alone, not on batches, workers or timing.

    A step that raises leaves `state` as it was. To undo steps that could not be committed, assign the last
    committed state to `state`; work in flight stays valid.
    """

    def __init__(self, engine: Engine, state: State | None = None) -> None:
        self.engine = engine
        self.plan = engine.plan
        self.state = fold.start(self.plan) if state is None else state
        self._in_flight: deque[tuple[Work, Ticket]] = deque()

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def full(self) -> bool:
        return self.in_flight >= self.engine.capacity

    def submit(self, work: Work) -> None:
        self._in_flight.append((work, self.engine.score(work, alerts.quarantined(self.plan, self.state))))

    def collect(self) -> Step:
        """Finish the oldest batch in flight."""
        work, ticket = self._in_flight.popleft()
        # Scoring assumed that the quarantine would stay as it was. If it moved, the monitor has said where,
        # and a second pass settles it: rules that quarantine do not look at fused results.
        for first_pass in (True, False):
            scored = ticket.result().starting_at(self.state["probes"])
            folded = self.engine.monitor(fold.observe, self.state, scored.evidence)
            assert folded.quarantined is not None
            if np.array_equal(folded.quarantined, scored.evidence.quarantined):
                return self._advance(folded, scored.results)
            if first_pass:
                ticket = self.engine.score(work, folded.quarantined)
        rules = ", ".join(repr(rule.name) for rule in self.plan.rules if rule.quarantines)
        raise PluginError(
            f"A rule that quarantines must not depend on fused results, but one of {rules} does."
        )

    def process(self, works: Iterable[Work]) -> Iterator[Step]:
        """One step per batch, with a bounded number in flight."""
        try:
            for work in works:
                self.submit(work)
                if self.full:
                    yield self.collect()
            while self.in_flight:
                yield self.collect()
        finally:
            self._in_flight.clear()

    def relabel(self, results: pa.RecordBatch, truth: pa.Array) -> Step:
        """Give earlier probes new labels. `results["truth"]` must hold the labels in force until now."""
        labels = late_labels(results, truth, self.state["probes"] - 1)
        return self._advance(self.engine.monitor(fold.relabel, self.state, labels))

    def accept(self, matcher: str) -> Step:
        return self._advance(self.engine.monitor(fold.accept, self.state, matcher))

    def summary(self) -> dict[str, Any]:
        return summarize(self.plan, self.state)

    def _advance(self, folded: fold.Folded, results: pa.RecordBatch | None = None) -> Step:
        self.state = folded.state
        return Step(results, folded.alerts, folded.state)

"""The one way of a batch: scored wherever there is room, then folded into the monitor in order."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from streamfuse.batch.chunk import Work, cut
from streamfuse.monitor import fold
from streamfuse.monitor.labels import late_labels
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import Alert, State
from streamfuse.runtime.engine import Engine, Ticket
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import numbered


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
        folded = fold.resume(engine.plan, state or fold.start(engine.plan))
        self.plan, self.state = folded.plan, folded.state
        self._in_flight: deque[tuple[Work, Plan, Ticket]] = deque()

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def full(self) -> bool:
        return self.in_flight >= self.engine.capacity

    def submit(self, work: Work) -> None:
        self._in_flight.append((work, self.plan, self.engine.score(work, self.plan)))

    def collect(self) -> Step:
        """Finish the oldest batch in flight."""
        work, plan, ticket = self._in_flight.popleft()
        folded, first, results, raised = fold.Folded(self.plan, self.state), self.state["probes"], [], []
        while not results or folded.state["probes"] - first < len(work):
            start = folded.state["probes"]
            if plan is not folded.plan:
                ticket = self.engine.score(cut(work, start - first, len(work)), plan := folded.plan)
            scored = ticket.result()
            folded = fold.observe(plan, folded.state, scored.evidence)
            results.append(numbered(scored.results[: folded.state["probes"] - start], start))
            raised += folded.alerts
        return self._advance(fold.Folded(folded.plan, folded.state, raised), pa.concat_batches(results))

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
        labels = late_labels(self.plan, self.state, results, truth, pa.nulls(len(truth), pa.bool_()))
        return self._advance(fold.relabel(self.plan, self.state, labels))

    def accept(self, matcher: str) -> Step:
        return self._advance(fold.accept(self.plan, self.state, matcher))

    def summary(self) -> dict[str, Any]:
        return summarize(self.plan, self.state)

    def _advance(self, folded: fold.Folded, results: pa.RecordBatch | None = None) -> Step:
        self.plan, self.state = folded.plan, folded.state
        return Step(results, folded.alerts, folded.state)

"""Runs a method in a whole stream, as the monitor would, and checks all that keeps state."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamfuse.batch.validate import find_matchers
from streamfuse.monitor import fold, learning
from streamfuse.monitor.changes import change_plan
from streamfuse.monitor.labels import late_labels
from streamfuse.monitor.observers import observers_of, started
from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import AlertRule, Fuser, Normalizer, Observer, State
from streamfuse.plugin.method import Method
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import draft_plan
from streamfuse.scoring.results import numbered
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import make_settings
from streamfuse.testing.checks import check, require, restored

NEWCOMER = "newcomer"


class Outcome(NamedTuple):
    alerts: list[tuple[Any, ...]]  # what each is about, and at which probe
    results: list[pa.RecordBatch]
    end: fold.Folded

    def agrees(self, other: "Outcome") -> bool:
        answers = (
            pa.Table.from_batches(own.results).select(["candidates", "scores"]) for own in (self, other)
        )
        return self.alerts == other.alerts and bool(next(answers).equals(next(answers)))


@dataclass(frozen=True)
class Stream:
    method: Method
    batch: pa.RecordBatch
    settings: Mapping[str, Any]  # besides the method

    @cached_property
    def plan(self) -> Plan:
        return self.plan_for(find_matchers(self.batch.schema))

    @cached_property
    def pieces(self) -> list[pa.RecordBatch]:
        size = len(self.batch)
        cuts = np.unique([0, size, *np.random.default_rng(0).integers(size, size=40), 1])
        return [self.batch[start:stop] for start, stop in pairwise(cuts.tolist())]

    def plan_for(self, matchers: Sequence[str], retired: Sequence[str] = ()) -> Plan:
        """No rule runs but the method itself."""
        layer = {**self.settings, "matchers": {name: {"mode": "off"} for name in retired}}
        if isinstance(self.method, Normalizer | Fuser):
            layer["fusion" if isinstance(self.method, Fuser) else "normalizer"] = self.method
        plan = draft_plan(make_settings(layer), matchers, Registry())
        return plan.with_rules([self.method] if isinstance(self.method, AlertRule) else [])

    def run(
        self, batches: Sequence[pa.RecordBatch], begun: fold.Folded | None = None, restart: bool = False
    ) -> Outcome:
        now, alerts, results = begun or fold.resume(self.plan, fold.start(self.plan)), [], []
        for batch in batches:
            if restart:
                plan = replace(self, method=restored(self.method)).plan
                now = fold.resume(plan, decode_state(encode_state(now.state)))
            while len(batch):
                scored = score(batch[: learning.room(now.plan, now.state)], now.plan)
                first, now = now.state["probes"], fold.observe(now.plan, now.state, scored.evidence)
                taken = now.state["probes"] - first
                results.append(numbered(scored.results[:taken], first))
                alerts += [(a.rule, a.state, a.matcher, a.segment, a.key, a.sequence) for a in now.alerts]
                batch = batch[taken:]
        return Outcome(alerts, results, now)


def check_stream(stream: Stream) -> Plan:
    """The checks of a rule or a learner. Returns the plan with what was learned."""
    method, batch = stream.method, stream.batch
    gives = "alerts" if isinstance(method, AlertRule) else "results"
    with check(method, "axes"):
        _check_axes(stream)
    with check(method, "valid alerts and state" if isinstance(method, AlertRule) else "learning"):
        whole = stream.run([batch])
    plan, state = whole.end.plan, whole.end.state
    with check(method, "read-only input"):
        _check_leaves_evidence(stream)
    with check(method, "repeatability"):
        require(stream.run([batch]).agrees(whole), f"the same probes gave other {gives} the second time.")
    with check(method, "batch independence"):
        pieces = stream.run(stream.pieces)
        require(
            pieces.agrees(whole),
            f"its {gives} depend on where batches end. Even rounding counts: go probe by probe.",
        )
    with check(method, "round trip"):
        require(
            stream.run(stream.pieces, restart=True).agrees(whole), "it remembers something outside its state."
        )
    with check(method, "report"):
        for key, observer in _own_observers(plan):
            for own in (started(observer, plan.names, 1), state["observers"][key]):
                json.dumps(observer.report(plan.names, own), allow_nan=False)
    with check(method, "relabel"):
        results = pa.concat_batches(whole.results)
        fold.relabel(
            plan, state, late_labels(plan, state, results, results["truth"][::-1], results["enrolled"][::-1])
        )
    with check(method, "accept"):
        for name in plan.names:
            fold.accept(plan, state, name)
    with check(method, "missing context"):
        unasked = {*plan.names, "probe_id", "truth", "enrolled"}
        stream.run([batch[:50].select([name for name in batch.schema.names if name in unasked])], whole.end)
    with check(method, "changing matchers"):
        _change_matchers(stream, whole.end)
    return plan


def check_pruning(stream: Stream, plan: Plan) -> None:
    with check(stream.method, "monotonic"):
        # A cutoff that keeps everyone turns pruning off, and changes nothing else.
        fast, full = (score(stream.batch, own).results for own in (plan, replace(plan, cutoff=1.0)))
        differing = sum(
            one != other
            for one, other in zip(*(own["candidates"].to_pylist() for own in (fast, full)), strict=True)
        )
        require(not differing, f"pruning changed the lists of {differing} of {len(fast)} probes.")


def _own_observers(plan: Plan) -> Iterator[tuple[str, Observer]]:
    return ((key, own) for key, own in observers_of(plan).items() if not isinstance(own, Statistic))


def _check_axes(stream: Stream) -> None:
    """A field that has a place for each matcher, and does not say so, would be read as another's."""
    method, names = stream.method, stream.plan.names
    if isinstance(method, Observer) and method.axes and not isinstance(method, Normalizer):
        few, more = (started(method, own, 1) for own in (names, (NEWCOMER, *names)))
        for field in sorted(few.keys() & more.keys()):
            axes = method.axes.get(field, ())
            before, after = (
                [size for n, size in enumerate(_sizes(own[field])) if "matcher" not in axes[n : n + 1]]
                for own in (few, more)
            )
            require(before == after, f"the field {field!r} grows with the matchers: say so in `axes`.")


def _sizes(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, list) else getattr(value, "shape", ())


def _check_leaves_evidence(stream: Stream) -> None:
    plan = fold.resume(stream.plan, fold.start(stream.plan)).plan
    kept, shown = (score(stream.batch, plan).evidence for _ in range(2))
    for _, observer in _own_observers(plan):
        list(observer.observe(shown, started(observer, plan.names, len(shown.segments))) or ())
    for name, values in vars(kept).items():
        if isinstance(values, np.ndarray):
            np.testing.assert_array_equal(getattr(shown, name), values, f"it changed {name}")


def _change_matchers(stream: Stream, now: fold.Folded) -> None:
    """One joins in front of the others, and then the first of those leaves."""
    names, batch = stream.plan.names, stream.batch[:80]
    if stream.plan.fuser.fitted_for is None:
        batch = batch.append_column(batch.schema.field(names[0]).with_name(NEWCOMER), batch[names[0]])
        for retired in ((), names[:1]):
            plan = stream.plan_for((NEWCOMER, *names), retired)
            now = stream.run([batch], change_plan(now.plan, now.state, plan)[0]).end
            _reports(now.plan, now.state)


def _reports(plan: Plan, state: State) -> None:
    for key, observer in _own_observers(plan):
        observer.report(plan.names, state["observers"][key])

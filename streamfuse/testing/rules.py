"""The checks of an alert rule."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.batch.build import make_batch
from streamfuse.batch.validate import find_matchers
from streamfuse.monitor import fold
from streamfuse.monitor.labels import late_labels
from streamfuse.monitor.observers import started
from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.plugin import AlertRule, State
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.plan import Plan, make_plan
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import Settings
from streamfuse.testing.checks import check, instance, require, restored

# What must not depend on batches: each alert's state, matcher and probe.
Changes = list[tuple[str, str | None, int]]


def check_rule(rule: AlertRule | type[AlertRule], *, batch: pa.RecordBatch | None = None) -> None:
    """Check an instance, or a class with its default options, on a stream that goes wrong in several ways.

    The checks compare alerts, so they say little of a rule that stays silent. If yours does, give it a
    `batch` of your own that makes it fire.
    """
    method = instance(rule, AlertRule)
    batch = _troubled_stream() if batch is None else batch
    plan = make_plan(Settings(threshold=8.0), find_matchers(batch.schema), Registry())
    plan = replace(plan, rules=(method,))
    whole = score(batch, plan)
    cuts = np.unique([0, len(batch), *np.random.default_rng(0).integers(len(batch), size=40), 1])
    pieces = [batch[start:stop] for start, stop in pairwise(cuts.tolist())]

    with check(method, "valid alerts and state"):
        changes, state = _watch(plan, [batch])
    with check(method, "read-only input"):
        shown = score(batch, plan).evidence
        list(method.observe(shown, started(method, plan.names, len(shown.segments))) or ())
        for name, values in vars(whole.evidence).items():
            if isinstance(values, np.ndarray):
                np.testing.assert_array_equal(getattr(shown, name), values, f"it changed {name}")
    with check(method, "repeatability"):
        require(_watch(plan, [batch])[0] == changes, "the same probes gave other alerts the second time.")
    with check(method, "batch independence"):
        require(_watch(plan, pieces)[0] == changes, "its alerts depend on where batches end.")
    with check(method, "round trip"):
        require(_watch(plan, pieces, restart=True)[0] == changes, "it remembers something outside its state.")
    with check(method, "report"):
        for own in (method.start(plan.names), state["observers"][f"rules.{method.name}"]):
            json.dumps(method.report(plan.names, own), allow_nan=False)
    with check(method, "relabel"):
        labels = whole.results["truth"][::-1], whole.results["enrolled"][::-1]
        fold.relabel(plan, state, late_labels(plan, state, whole.results, *labels))
    with check(method, "accept"):
        for name in plan.names:
            fold.accept(plan, state, name)


def _watch(plan: Plan, stream: Sequence[pa.RecordBatch], restart: bool = False) -> tuple[Changes, State]:
    folded, changes = fold.resume(plan, fold.start(plan)), []
    for batch in stream:
        if restart:
            rules = (restored(folded.plan.rules[0]),)
            folded = fold.resume(replace(plan, rules=rules), decode_state(encode_state(folded.state)))
        end = folded.state["probes"] + len(batch)
        while left := end - folded.state["probes"]:
            folded = fold.observe(folded.plan, folded.state, score(batch[-left:], folded.plan).evidence)
            changes += [(str(alert.state), alert.matcher, alert.sequence) for alert in folded.alerts]
    return changes, folded.state


def _troubled_stream() -> pa.RecordBatch:
    """Healthy; one matcher misaligned and one silent; healthy; labels shifted and scores drifted; healthy."""
    random = np.random.default_rng(0)
    probes, gallery = 2000, 100
    phase = np.searchsorted([600, 900, 1200, 1600], np.arange(probes), "right")
    mates = random.integers(gallery, size=probes)
    scores = random.normal(size=(4, probes, gallery))
    scores[:, np.arange(probes), mates] += 7
    scores[1, phase == 1] = np.roll(scores[1, phase == 1], 1, axis=1)
    scores[2, phase == 3] += 4
    scores[2, random.random(probes) < 0.02] = np.nan
    shortlists: list[Any] = [
        (None if probe % 2 else {}) if phase[probe] == 1 else {n: row[n] for n in np.argsort(row)[-20:]}
        for probe, row in enumerate(scores[3])
    ]
    truth = [
        None if probe % 9 == 0 else int(mate) for probe, mate in enumerate((mates + (phase == 3)) % gallery)
    ]
    return make_batch(
        range(probes), {"a": scores[0], "b": scores[1], "c": scores[2], "d": shortlists}, truth=truth
    )

"""The monitor's operations. Each takes a plan and a state, and returns new ones beside the old.

So a step that fails, or whose commit fails, is undone by forgetting it. All feedback to scoring, be it a
quarantine or something learned, is a new version of the plan.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from streamfuse.errors import InputError, suggest
from streamfuse.monitor import alerts, learning
from streamfuse.monitor.observers import call_observers, observers_of, started, statistics
from streamfuse.monitor.state import copy_state
from streamfuse.plugin import Alert, AlertRule, Evidence, Labels, Observer, State
from streamfuse.scoring.plan import Plan

# Probes of later segments count in the whole stream alone.
MAX_SEGMENTS = 1000


@dataclass(frozen=True)
class Folded:
    plan: Plan
    state: State
    alerts: list[Alert] = field(default_factory=list)


def start(plan: Plan) -> State:
    state = {
        "probes": 0,
        "plan": 0,
        "since": dict.fromkeys(plan.names, 0),  # the first probe in each matcher's figures
        "segments": [None],
        "segments_since": 0,
        "open": [],
        "corrected": {},
        "observers": {key: started(own, plan.names, 1) for key, own in observers_of(plan).items()},
        "retired": {},
        "learning": learning.schedule(0, 0),
    }
    return learning.learn(plan, state)


def resume(plan: Plan, state: State) -> Folded:
    """The plan in force, from that of the settings and what the monitor has fed back."""
    out = alerts.quarantine(plan, state["open"])
    return Folded(replace(learning.learned_plan(plan, state), version=state["plan"], out=out), state)


def fits(plan: Plan, state: State) -> bool:
    """Whether the state is of these observers. Rules come and go with the plugins that are installed."""
    return bool(observers_of(plan).keys() == state["observers"].keys())


def observe(plan: Plan, state: State, evidence: Evidence) -> Folded:
    """Takes in probes until the plan changes. The caller scores any others again, with the new plan."""
    first, size = state["probes"], min(len(evidence.sequence), learning.room(plan, state))
    if not size:
        return Folded(plan, state)
    seen = _in_stream(evidence.first(size), state)
    after = {**state, "probes": first + size, "segments": list(seen.segments)}
    after["observers"], raised = call_observers(
        plan,
        after,
        range(first, first + size),
        lambda observer, own: observer.observe(seen, own),
        len(seen.segments) - len(state["segments"]),
    )
    changes = []
    for sequence, together in groupby(raised, lambda alert: alert.sequence):
        changes += (news := _record(after, together))
        if news and sequence + 1 < after["probes"] and alerts.quarantine(plan, after["open"]) != plan.out:
            return observe(plan, state, evidence.first(sequence + 1 - first))
    if learning.room(plan, after):
        return _with_quarantine(plan, after, changes)
    return next_plan(plan, learning.learn(plan, after), changes)


def relabel(plan: Plan, state: State, labels: Labels) -> Folded:
    state = dict(state)
    state["observers"], raised = call_observers(
        plan, state, range(state["probes"]), lambda observer, own: observer.relabel(labels, own)
    )
    return _with_quarantine(plan, state, _record(state, raised))


def relabel_retired(state: State, labels: Labels) -> State:
    """A retired matcher's figures keep up with the labels of its probes, which may yet be corrected."""
    if not labels.present.any():
        return state
    kept = copy_state(state["retired"][labels.matchers[0]])
    # It has no rows for the segments that came later, and none of their probes.
    labels = replace(labels, segment=labels.segment * labels.present[:, 0])
    for statistic in statistics():
        statistic.relabel(labels, kept["observers"][f"statistics.{statistic.name}"])
    return {**state, "retired": {**state["retired"], labels.matchers[0]: kept}}


def accept(plan: Plan, state: State, matcher: str) -> Folded:
    """Take a matcher's present scores as its normal ones."""
    if matcher not in plan.names:
        raise InputError(f"There is no matcher called {matcher!r}. {suggest(matcher, plan.names)}")
    latest = max(state["probes"] - 1, 0)
    message = f"The present behaviour of {matcher} was accepted as normal."

    def close(rule: Observer, own: State) -> list[Alert]:
        if not (isinstance(rule, AlertRule) and rule.accept(plan.names.index(matcher), own)):
            return []
        closing = [alert for alert in state["open"] if alerts.identity(alert)[:2] == (rule.name, matcher)]
        return [alerts.resolution(alert, latest, message) for alert in closing]

    state = dict(state)
    state["observers"], raised = call_observers(plan, state, range(latest + 1), close)
    return _with_quarantine(plan, state, _record(state, raised))


def next_plan(plan: Plan, state: State, changes: list[Alert]) -> Folded:
    return replace(resume(plan, {**state, "plan": state["plan"] + 1}), alerts=changes)


def _with_quarantine(plan: Plan, state: State, changes: list[Alert]) -> Folded:
    if changes and alerts.quarantine(plan, state["open"]) != plan.out:
        return next_plan(plan, state, changes)
    return Folded(plan, state, changes)


def _record(state: State, raised: Iterable[Alert]) -> list[Alert]:
    """Open and close alerts, and return those that changed something."""
    changes = []
    for alert in raised:
        if (known := alerts.record(state["open"], alert)) is not state["open"]:
            state["open"] = known
            changes.append(alert)
    return changes


def _in_stream(evidence: Evidence, state: State) -> Evidence:
    """Scoring numbers probes and segments within their batch. Give them their places in the stream."""
    rows = {name: row for row, name in enumerate(state["segments"])}
    for name in evidence.segments[: evidence.segment.max() + 1]:
        if len(rows) <= MAX_SEGMENTS:
            rows.setdefault(name, len(rows))
    return replace(
        evidence,
        sequence=np.arange(state["probes"], state["probes"] + len(evidence.sequence)),
        segments=tuple(rows),
        segment=np.array([rows.get(name, 0) for name in evidence.segments])[evidence.segment],
    )

"""The monitor's state as the figures of summary.json."""

from typing import Any

from streamfuse.monitor import learning
from streamfuse.monitor.observers import guarded, statistics
from streamfuse.monitor.state import copy_state
from streamfuse.plugin import Observer, State
from streamfuse.scoring.plan import Plan


def summarize(plan: Plan, state: State) -> dict[str, Any]:
    return {**statistics_summary(plan, state), **reports(plan, state)}


def reports(plan: Plan, state: State) -> dict[str, Any]:
    """What the rules and learners say of themselves. Unlike statistics, these do not merge."""
    own = state["observers"]
    rules = {rule.name: _report(rule, plan, own[f"rules.{rule.name}"]) for rule in plan.rules}
    return {"rules": rules, **_learners(plan, own)}


def statistics_summary(plan: Plan, state: State) -> dict[str, Any]:
    whole = _segment(plan, state, 0)
    for matcher in plan.matchers:
        whole["matchers"][matcher.name] |= {
            "mode": "shadow" if matcher.shadow else "active",
            "direction": _direction(matcher.sign),
        }
    for name, kept in state["retired"].items():
        whole["matchers"][name] = {
            **_matcher(kept["observers"], 0, 0, kept["sign"]),
            "quarantined": False,
            "mode": "off",
            "direction": _direction(kept["sign"]),
        }
    return {
        **whole,
        "plan": plan.version,
        "segments": {name: _segment(plan, state, row) for row, name in enumerate(state["segments"]) if row},
    }


def _learners(plan: Plan, states: State) -> dict[str, Any]:
    observers = learning.observers(plan)
    reports = (
        {"fusion": _report(observers["fusion"], plan, states["fusion"])} if "fusion" in observers else {}
    )
    for key, (number, step) in plan.learning_steps.items():
        own = reports.setdefault("normalizers", {}).setdefault(plan.names[number], {})
        own[str(step)] = _report(observers[key], plan, states[key])
    return reports


def _segment(plan: Plan, state: State, row: int) -> dict[str, Any]:
    name, own = state["segments"][row], state["observers"]
    out = plan.out.get(name, plan.out[None])
    figures: dict[str, Any] = {}
    for statistic in statistics():
        figures |= statistic.figures(own[f"statistics.{statistic.name}"], row)
    figures["matchers"] = {
        matcher.name: {**_matcher(own, row, number, matcher.sign), "quarantined": matcher.name in out}
        for number, matcher in enumerate(plan.matchers)
    }
    figures["open_alerts"] = [
        copy_state(alert) for alert in state["open"] if name in (None, alert["segment"])
    ]
    return figures


def _matcher(own: dict[str, State], row: int, number: int, sign: float) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for statistic in statistics():
        figures |= statistic.matcher_figures(own[f"statistics.{statistic.name}"], row, number, sign)
    return figures


def _direction(sign: float) -> str:
    return "distance" if sign < 0 else "similarity"


def _report(observer: Observer, plan: Plan, state: State) -> Any:
    with guarded(observer):
        return copy_state(observer.report(plan.names, state))

"""Everything that keeps state about a stream, and how it is called."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from streamfuse.monitor import learning
from streamfuse.monitor.accuracy import Accuracy
from streamfuse.monitor.agreement import Agreement
from streamfuse.monitor.alerts import checked_alerts, with_mode
from streamfuse.monitor.axes import add_segments, start_state
from streamfuse.monitor.distributions import Distributions
from streamfuse.monitor.estimates import Estimates
from streamfuse.monitor.input_checks import InputChecks
from streamfuse.monitor.one_matcher import OneMatcher
from streamfuse.monitor.recent import Recent
from streamfuse.monitor.shadows import Shadows
from streamfuse.monitor.state import copy_state
from streamfuse.monitor.statistics import ScoreStatistics, Statistic
from streamfuse.plugin import Alert, AlertRule, Observer, State
from streamfuse.plugin.method import blamed
from streamfuse.scoring.plan import Plan


@cache
def statistics() -> tuple[Statistic, ...]:
    return (
        InputChecks(),
        ScoreStatistics(),
        Distributions(),
        Accuracy(),
        Estimates(),
        Agreement(),
        Recent(),
        Shadows(),
    )


def observers_of(plan: Plan) -> dict[str, Observer]:
    """By the key of their state."""
    return {
        **{f"statistics.{own.name}": own for own in statistics()},
        **{f"rules.{rule.name}": rule for rule in plan.rules},
        **learning.observers(plan),
    }


def guarded(observer: Observer) -> AbstractContextManager[None]:
    """A plugin is named in its errors. Our own statistics may refuse input."""
    observer = observer.observer if isinstance(observer, OneMatcher) else observer
    return nullcontext() if isinstance(observer, Statistic) else blamed(observer)


def started(observer: Observer, matchers: tuple[str, ...], segments: int) -> State:
    with guarded(observer):
        state: State = copy_state(start_state(observer, matchers, segments))
    return state


def call_observers(
    plan: Plan,
    state: State,
    sequences: range,
    call: Callable[[Any, State], Any],
    new_segments: int = 0,
) -> tuple[dict[str, State], list[Alert]]:
    """The observers' next states, and the rules' alerts in an order that batches cannot change."""
    states = {}
    alerts: list[Alert] = []
    for key, observer in observers_of(plan).items():
        with guarded(observer):
            own = copy_state(state["observers"][key])
            if new_segments:
                add_segments(observer, own, plan.names, new_segments)
            raised = call(observer, own)
            if isinstance(observer, AlertRule):
                alerts += checked_alerts(raised or (), observer, plan.names, state["segments"], sequences)
            states[key] = copy_state(own, share_arrays=True)
    return states, sorted(
        (with_mode(alert, plan) for alert in alerts), key=lambda alert: (alert.sequence, alert.rule)
    )

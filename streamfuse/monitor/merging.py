"""One stream's figures from those of its partitions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from streamfuse.monitor.alerts import Open
from streamfuse.monitor.axes import Names, carry_over, start_state
from streamfuse.monitor.observers import statistics
from streamfuse.monitor.summary import statistics_summary
from streamfuse.plugin import State
from streamfuse.scoring.plan import Plan, Quarantine


class Contribution(NamedTuple):
    """What one partition adds to the stream's figures."""

    matchers: Names
    segments: list[str | None]
    statistics: dict[str, State]
    retired: State
    out: Quarantine

    @classmethod
    def of(cls, plan: Plan, state: State) -> "Contribution":
        own = {key: kept for key, kept in state["observers"].items() if key.startswith("statistics.")}
        return cls(plan.names, state["segments"], own, state["retired"], dict(plan.out))


def merged_summary(plan: Plan, parts: Sequence[Contribution], open_alerts: Open) -> dict[str, Any]:
    """A matcher counts as in quarantine wherever any partition has it so."""
    segments = list(dict.fromkeys([None, *(name for part in parts for name in part.segments)]))
    out = {
        name: frozenset[str]().union(
            *(part.out.get(name, part.out[None]) for part in parts if name in part.segments)
        )
        for name in segments
    }
    retired = {}
    for name in dict.fromkeys(name for part in parts for name in part.retired if name not in plan.names):
        kept = [part.retired[name] for part in parts if name in part.retired]
        wholes = [Contribution((name,), [None], own["observers"], {}, {}) for own in kept]
        retired[name] = {"sign": kept[0]["sign"], "observers": _merged(wholes, (name,), [None])}
    state = {
        "segments": segments,
        "observers": _merged(parts, plan.names, segments),
        "retired": retired,
        "open": open_alerts,
    }
    return statistics_summary(replace(plan, out=out), state)


def _merged(parts: Sequence[Contribution], matchers: Names, segments: list[str | None]) -> dict[str, State]:
    places, merged = {name: row for row, name in enumerate(segments)}, {}
    for statistic in statistics():
        key = f"statistics.{statistic.name}"
        total = merged[key] = start_state(statistic, matchers, len(segments))
        for part in parts:
            rows = [places[name] for name in part.segments]
            # By name, since a change of matchers reaches one partition before another.
            own = start_state(statistic, matchers, len(rows))
            carry_over(statistic, part.statistics[key], part.matchers, own, matchers, len(rows))
            cells = {field: rows if axes[0] == "segment" else ... for field, axes in statistic.axes.items()}
            both = statistic.merge({field: total[field][at] for field, at in cells.items()}, own)
            for field, at in cells.items():
                total[field][at] = both[field]
    return merged

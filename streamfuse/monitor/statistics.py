"""Running statistics of each matcher's scores. They are kept with distances negated, and reported raw."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamfuse.arrays import AnyArray, Floats, Ints, frozen
from streamfuse.monitor.moments import describe_moments, merge_moments
from streamfuse.plugin import Evidence, Observer, State, Status
from streamfuse.plugin.observer import Axes
from streamfuse.scoring.kernels.compiled import kernel

FIELDS = ("statuses", "invalid", "count", "mean", "squares", "low", "high")


class Statistic(Observer):
    """One of the monitor's own observers. A retired matcher keeps its part of these."""

    kind: ClassVar[str] = "statistic"

    def merge(self, one: State, other: State) -> State:
        """The fields with axes, as if one observer had seen both partitions. Counts are added."""
        return {field: one[field] + other[field] for field in self.axes}

    def figures(self, state: State, segment: int) -> dict[str, Any]:
        """For the summary of a segment or, with 0, of the whole stream."""
        return {}

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        return {}


class ScoreStatistics(Statistic):
    name = "scores"
    axes: ClassVar[Mapping[str, Axes]] = dict.fromkeys(FIELDS, ("segment", "matcher"))

    def start(self, matchers: tuple[str, ...]) -> State:
        shape = (1, len(matchers))
        return {
            "statuses": np.zeros((*shape, len(Status)), np.int64),
            "invalid": np.zeros(shape, np.int64),
            **{name: np.zeros(shape) for name in ("count", "mean", "squares")},
            "low": np.full(shape, np.inf),
            "high": np.full(shape, -np.inf),
        }

    def observe(self, evidence: Evidence, state: State) -> None:
        rows = (evidence.count, evidence.mean, evidence.std, evidence.min, evidence.top_scores)
        read: Any = map(frozen, (evidence.segment, evidence.status, evidence.invalid, *rows))
        _add_rows(*read, *(state[name] for name in FIELDS))

    def merge(self, one: State, other: State) -> State:
        names = "count", "mean", "squares"
        moments = merge_moments(
            np.stack([one[name].ravel() for name in names]), *(other[name].ravel() for name in names)
        )
        return {
            **super().merge(one, other),
            **dict(zip(names, moments.reshape(3, *one["count"].shape), strict=True)),
            "low": np.minimum(one["low"], other["low"]),
            "high": np.maximum(one["high"], other["high"]),
        }

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        own = {name: state[name][segment, matcher].tolist() for name in FIELDS}
        low, high = sorted([sign * own["low"], sign * own["high"]]) if own["count"] else (None, None)
        statuses = own["statuses"]
        return {
            **describe_moments([own["count"], own["mean"], own["squares"]], sign),
            "min": low,
            "max": high,
            "answered": statuses[Status.SCORED] + statuses[Status.FALLBACK],
            "failures": statuses[Status.FAILED],
            "empty": statuses[Status.EMPTY],
            "late": statuses[Status.LATE],
            "fallbacks": statuses[Status.FALLBACK],
            "failed_comparisons": own["invalid"],
        }


@kernel
def _add_rows(
    segments: Ints,
    status: AnyArray,
    failed: Ints,
    sizes: Ints,
    means: Floats,
    stds: Floats,
    lows: Floats,
    tops: Floats,
    statuses: Ints,
    invalid: Ints,
    count: Floats,
    mean: Floats,
    squares: Floats,
    low: Floats,
    high: Floats,
) -> None:
    """Merges each probe's moments, by the update of Chan, Golub and LeVeque (1979)."""
    for probe in range(len(segments)):
        for row in range(0, segments[probe] + 1, max(segments[probe], 1)):  # the whole, and its segment
            for matcher in range(sizes.shape[1]):
                source, cell, size = (probe, matcher), (row, matcher), sizes[probe, matcher]
                statuses[row, matcher, status[source]] += 1
                invalid[cell] += failed[source]
                if size:
                    step, share = means[source] - mean[cell], size / (count[cell] + size)
                    squares[cell] += stds[source] ** 2 * size + step**2 * count[cell] * share
                    mean[cell] += step * share
                    count[cell] += size
                    low[cell] = min(low[cell], lows[source])
                    high[cell] = max(high[cell], tops[probe, matcher, 0])

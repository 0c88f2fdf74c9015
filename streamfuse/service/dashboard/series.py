"""Turns samples of running totals into the points of the charts."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from streamfuse.service.dashboard.samples import SAMPLE_SECONDS, Sample
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.metrics.traffic import LATENCY_BOUNDS

POINTS = 150
# A matcher's point looks back over at least this many probes, or thin traffic would swing from 0 to 100%.
STEADY_PROBES = 50
# The figures above the charts of throughput and latency cover this long.
STEADY_SECONDS = 10

SHARES = {
    "backing": ("backing", "probes"),
    "failing": ("failing", "probes"),
    "top_wscore": ("wscore_sum", "wscores"),
}


@dataclass(frozen=True)
class Span:
    """What happened between two samples. A figure of nothing is None."""

    start: Sample
    end: Sample

    @property
    def probes(self) -> float:
        return self.end.probes - self.start.probes

    @property
    def throughput(self) -> float | None:
        return _ratio(self.probes, self.end.time - self.start.time)

    def share(self, name: str, matcher: str) -> float | None:
        start, end = (sample.totals.get(matcher, Totals()) for sample in (self.start, self.end))
        return _ratio(*(getattr(end, total) - getattr(start, total) for total in SHARES[name]))

    def latency(self, quantile: float) -> float | None:
        """Interpolated within a bucket, as Prometheus does. Past the last bound it is that bound."""
        counts = [new - old for new, old in zip(self.end.latencies, self.start.latencies, strict=True)]
        rank = quantile * sum(counts)
        lows, highs = (0.0, *LATENCY_BOUNDS), (*LATENCY_BOUNDS, LATENCY_BOUNDS[-1])
        for low, high, count, through in zip(lows, highs, counts, accumulate(counts), strict=True):
            if count and through >= rank:
                return high - (high - low) * (through - rank) / count
        return None


def lately(samples: Sequence[Sample], seconds: float) -> Span:
    """At least the last `seconds`, or all that there is."""
    start = bisect_right(samples, samples[-1].time - seconds, key=lambda sample: sample.time) - 1
    return Span(samples[max(start, 0)], samples[-1])


def steadied(samples: Sequence[Sample], span: Span) -> Span:
    """The span, begun early enough to hold STEADY_PROBES."""
    start = bisect_right(samples, span.end.probes - STEADY_PROBES, key=lambda sample: sample.probes) - 1
    return Span(min(samples[max(start, 0)], span.start, key=lambda sample: sample.number), span.end)


def spans(samples: Sequence[Sample], minutes: int) -> list[Span]:
    """Back to back. They end on fixed samples, so that old points do not shiver as new ones come."""
    recorded = samples[:-1][-(minutes * 60 // SAMPLE_SECONDS + 1) :]
    stride = max(-(-(len(recorded) - 1) // POINTS), 1)
    ends = [sample for sample in recorded if sample.number % stride == 0]
    return list(map(Span, ends, ends[1:]))


def _ratio(part: float, whole: float) -> float | None:
    return round(float(part / whole), 5) if whole > 0 else None

"""Counts of what this process has served. Unlike the stream's statistics, they restart from zero."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from typing import Any

TOTALS = ("requests", "probes", "partial", "resends", "labels", "refused_input")
LATENCY_BOUNDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)


class Traffic:
    """Any thread may count or read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals = Counter(dict.fromkeys(TOTALS, 0))
        self._late: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()
        self._latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self._seconds = 0.0

    def count(self, **more: int) -> None:
        with self._lock:
            self._totals.update(more)

    def arrived_late(self, matchers: Iterable[str]) -> None:
        with self._lock:
            self._late.update(matchers)

    def refused(self, status: int, of_input: bool) -> None:
        with self._lock:
            self._totals["refused_input"] += of_input
            self._refusals[str(status)] += 1

    def answered(self, seconds: float) -> None:
        with self._lock:
            self._totals["requests"] += 1
            self._latencies[bisect_left(LATENCY_BOUNDS, seconds)] += 1
            self._seconds += seconds

    def figures(self, matchers: Iterable[str]) -> dict[str, Any]:
        """`latency.counts` has an entry for each of `latency.bounds`, in seconds, and one for beyond."""
        with self._lock:
            return {
                **self._totals,
                "late_arrivals": {name: self._late[name] for name in matchers},
                "refusals": dict(self._refusals),
                "latency": {"bounds": LATENCY_BOUNDS, "counts": list(self._latencies), "sum": self._seconds},
            }

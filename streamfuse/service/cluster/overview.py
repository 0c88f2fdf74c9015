"""The figures of a whole stream, from its members' latest reports. One that is away keeps its last."""

import threading
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import wait
from functools import reduce
from typing import Any

from streamfuse.monitor.alerts import Open
from streamfuse.monitor.merging import merged_summary
from streamfuse.scoring.plan import Plan
from streamfuse.service.cluster.members import Members, answered
from streamfuse.service.cluster.partition import Figures
from streamfuse.service.cluster.role import Activity
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.stream import Delivery, Json

PATIENCE_SECONDS = 2.0


class Overview:
    def __init__(self, members: Members) -> None:
        self._members, self._lock = members, threading.Lock()
        self.open_alerts: Open = []
        self._figures: dict[int, Figures] = {}
        self._activity: dict[int | None, Activity] = {}
        # The counts of runs that have ended, so that no total ever falls.
        self._ended: Json = {}
        self._merged: tuple[object, Json] = None, {}

    @property
    def complete(self) -> bool:
        return len(self._figures) == len(self._members.partitions)

    def refresh(self, numbers: Collection[int | None]) -> None:
        known: dict[int | None, object] = {number: own.version for number, own in self._figures.items()}
        calls = [self._members.call(number, "report", known.get(number)) for number in numbers]
        wait(calls, PATIENCE_SECONDS)
        with self._lock:
            for number, report in zip(numbers, answered(calls), strict=True):
                if report:
                    self._take(number, *report)

    def summary(self, plan: Plan, open_alerts: Open) -> Json:
        """That of summary.json. Rules and learners are shown for the partition with most probes."""
        with self._lock:
            figures = dict(sorted(self._figures.items()))
            key = plan.matchers, plan.version, open_alerts, [own.version for own in figures.values()]
            if key != self._merged[0]:
                busiest = max(figures.values(), key=lambda each: each.own["probes"], default=None)
                summary = {
                    **merged_summary(plan, [own.contribution for own in figures.values()], open_alerts),
                    **(busiest.reports if busiest else {"rules": {}}),
                    "partitions": [
                        _entry(number, figures.get(number)) for number in self._members.partitions
                    ],
                }
                self._merged = key, summary
            return self._merged[1]

    def traffic(self, own: Json) -> Json:
        """With the front door's `own`, which has only refusals."""
        with self._lock:
            current = [each.traffic for each in self._activity.values()]
            counts = added([_counts(own), self._ended.get("traffic", {}), *map(_counts, current)])
        names = dict.fromkeys(name for each in current for name in each["sources"])
        return {
            **counts,
            "latency": {**counts["latency"], "bounds": own["latency"]["bounds"]},
            "pending": sum(each["pending"] for each in current),
            "sources": {name: _source([each["sources"].get(name) for each in current]) for name in names},
        }

    def pending(self, number: int) -> int:
        return int(self._activity[number].traffic["pending"]) if number in self._activity else 0

    def totals(self) -> tuple[int, dict[str, Totals]]:
        with self._lock:
            probes, totals = added([self._ended.get("totals", (0, {})), *(own.totals for own in self._all())])
        return probes, {name: Totals(*own) for name, own in totals.items()}

    def deliveries(self) -> list[Delivery]:
        alike: dict[tuple[str, str], list[Delivery]] = {}
        for delivery in (each for own in self._all() for each in own.deliveries):
            alike.setdefault(delivery[:2], []).append(delivery)
        return [
            max(own, key=lambda each: each.error)._replace(
                backlog=sum(each.backlog for each in own), failures=sum(each.failures for each in own)
            )
            for own in alike.values()
        ]

    def free_bytes(self) -> int | None:
        return min((own.free_bytes for own in self._all() if own.free_bytes is not None), default=None)

    def _all(self) -> list[Activity]:
        return list(self._activity.values())

    def _take(self, number: int | None, activity: Activity, news: Any) -> None:
        if (before := self._activity.get(number)) and before.run != activity.run:
            self._ended = added([self._ended, {"traffic": _counts(before.traffic), "totals": before.totals}])
        self._activity[number] = activity
        if number is None:
            self.open_alerts = news
        elif news:
            self._figures[number] = news


def added(counts: Iterable[Any]) -> Any:
    """The sum of numbers, or of tables and lists of them."""

    def add(one: Any, other: Any) -> Any:
        if isinstance(one, Mapping):
            return {**one, **{key: add(one[key], own) if key in one else own for key, own in other.items()}}
        return list(map(add, one, other)) if isinstance(one, list | tuple) else one + other

    return reduce(add, counts)


def _entry(number: int, figures: Figures | None) -> Json:
    unknown: Json = {"probes": 0, "plan": None, "quarantined": [], "open_alerts": 0, "rules": {}}
    return {"partition": number, **({**figures.own, **figures.reports} if figures else unknown)}


def _counts(traffic: Json) -> Json:
    counts = {name: own for name, own in traffic.items() if name not in ("pending", "sources")}
    return {**counts, "latency": {name: traffic["latency"][name] for name in ("counts", "sum")}}


def _source(figures: list[Json | None]) -> Json:
    known = [dict(own) for own in figures if own]
    errors, lags = [own.pop("error") for own in known], [own.pop("lag_seconds") for own in known]
    return {**added(known), "lag_seconds": max(lags), "error": next(filter(None, errors), None)}

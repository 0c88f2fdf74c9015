"""All that the page shows, as JSON. Its shape is private: the page ships with it."""

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from streamfuse.analysis.explain import explain_result
from streamfuse.monitor.alerts import identity
from streamfuse.plugin import Notice
from streamfuse.runtime.outbox.notices import Firing, follow, severity
from streamfuse.service.dashboard import series
from streamfuse.service.dashboard.samples import SAMPLE_SECONDS, SampleBuffer
from streamfuse.service.dashboard.series import SHARES, STEADY_SECONDS, Span, lately, steadied
from streamfuse.service.dashboard.verdict import (
    QUIET_SECONDS,
    alert_problem,
    condition,
    service_problems,
    source_problems,
    verdict,
    where,
)
from streamfuse.service.metrics.selection import scored_matchers, telling_windows
from streamfuse.service.stream import AnyStream

Json = dict[str, Any]

KEPT_NOTICES = 100
SHORTEST_AXIS_SECONDS = 30
QUANTILES = {"p50": 0.5, "p99": 0.99}


class View:
    def __init__(self, service: AnyStream, buffer: SampleBuffer) -> None:
        self._service, self._buffer = service, buffer
        self._lock = threading.Lock()
        self._notices: deque[Notice] = deque(maxlen=KEPT_NOTICES)
        self._firing: Firing = {}

    def figures(self, minutes: int) -> Json:
        service, samples = self._service, self._buffer.samples()
        summary, (notices, firing) = service.summary(), self._alerts()
        spans, now = series.spans(samples, minutes), lately(samples, STEADY_SECONDS)
        end = spans[-1].end.time if spans else now.end.time
        start = min(spans[0].end.time if spans else end, end - SHORTEST_AXIS_SECONDS)
        problems = [
            *service_problems(service.unready, service.limits.deadline, samples, service.deliveries()),
            *source_problems(summary["traffic"]["sources"]),
            *map(alert_problem, firing),
        ]
        quiet = not lately(samples, QUIET_SECONDS).probes
        known = sorted(
            {notice.id: notice for notice in (*firing, *notices)}.values(), key=lambda each: each.id
        )
        steady = [steadied(samples, span) if span.probes else span for span in spans]
        latest = steadied(samples, lately(samples, SAMPLE_SECONDS))
        return {
            "verdict": verdict(problems, summary, quiet),
            "probes": summary["probes"],
            "labelled": summary["labelled"],
            "axis": {"from": start, "to": end, "times": [span.end.time for span in spans]},
            "series": {
                "throughput": [span.throughput for span in spans],
                **{name: [span.latency(level) for span in spans] for name, level in QUANTILES.items()},
            },
            "now": {
                "throughput": now.throughput,
                **{name: now.latency(at) for name, at in QUANTILES.items()},
            },
            "matchers": [
                {
                    **_matcher(name, summary, firing, quiet),
                    **_trends(name, steady, latest),
                    "spells": _spells([notice for notice in known if notice.matcher == name], end),
                }
                for name in scored_matchers(summary)
            ],
            "agreement": self._buffer.agreement.shares(summary),
            "possible": _possible_matches(telling_windows(summary), spans, known, end),
            "alerts": [
                {**vars(each), "time": each.time.timestamp(), "figures": None} for each in notices[::-1]
            ],
        }

    def explanation(self, probe_id: str) -> list[str]:
        # An id is opaque and may end in a space, but more often the space was pasted with it.
        found = self._service.look_up(probe_id) or self._service.look_up(probe_id.strip())
        if found is None:
            return [f"No recent probe has the id {probe_id!r}. `streamfuse explain` finds older ones."]
        return explain_result({**found["result"], "truth": found["truth"]})

    def _alerts(self) -> tuple[list[Notice], list[Notice]]:
        """The latest changes of state, and the open alerts."""
        with self._lock:
            for entry in self._service.alerts(self._notices[-1].id if self._notices else 0):
                timed = {**entry, "time": datetime.fromisoformat(entry["time"])}
                notice = Notice(**timed, severity=severity(entry), stream=self._service.name)
                self._notices.append(notice)
                self._firing = follow(self._firing, [notice])
            return list(self._notices), list(self._firing.values())


def _matcher(name: str, summary: Mapping[str, Any], firing: Sequence[Notice], quiet: bool) -> Json:
    own = summary["matchers"][name]
    alerts = [notice for notice in firing if _concerns(notice, name)]
    worst = min(alerts, key=lambda notice: notice.severity != "critical", default=None)
    level: str
    if worst:
        level, state = worst.severity, condition(worst).capitalize() + where(worst)
        there = summary["segments"].get(worst.segment, summary)["matchers"][name]
        note = "in quarantine" if there["quarantined"] else "still in the fusion"
    else:
        level, state = ("idle", "Idle") if quiet else ("healthy", "Healthy")
        note = (
            "taken out by hand" if own["quarantined"] else _warm_up(summary["rules"].get("score_drift"), name)
        )
    if own["mode"] == "shadow":
        note = _trial(own.get("comparison"))
    return {
        "name": name,
        "level": level,
        "state": state,
        "note": note,
        "predicted_eer": summary["predicted_eer"]["matchers"][name]["eer"],
        **{key: own.get(key) for key in ("rank1", "estimated_rank1", "estimated_rank1_interval")},
    }


def _trial(comparison: Json | None) -> str:
    if not comparison or not comparison["probes"]:
        return "in shadow"
    return (
        "in shadow: would change {changed:,} of {probes:,} answers ({better:,} better, {worse:,} worse)"
    ).format(**comparison)


def _warm_up(drift: Json | None, matcher: str) -> str:
    if not drift or drift["matchers"][matcher]["state"] != "warming up":
        return ""
    return f"drift warm-up: {drift['matchers'][matcher]['gathered']} of {drift['warm_up']}"


def _concerns(notice: Notice, matcher: str) -> bool:
    parties = notice.figures["matchers"] if notice.rule == "matcher_conflict" else [notice.matcher]
    return matcher in parties


def _trends(matcher: str, spans: Sequence[Span], latest: Span) -> Json:
    return {
        "series": {name: [span.share(name, matcher) for span in spans] for name in SHARES},
        "now": {name: latest.share(name, matcher) for name in SHARES},
    }


def _possible_matches(
    windows: Json, spans: Sequence[Span], notices: Sequence[Notice], end: float
) -> Json | None:
    """Of system_error's windows, the one that is nearest to firing."""
    if not windows:
        return None
    basis = max(windows, key=lambda basis: windows[basis]["share"] / windows[basis]["threshold"])
    return {
        **windows[basis],
        "basis": basis,
        "series": [span.end.possible.get(basis) for span in spans],
        "spells": _spells([notice for notice in notices if notice.rule == "system_error"], end),
    }


def _spells(notices: Sequence[Notice], end: float) -> list[tuple[float, float]]:
    """From when to when each alert was open."""
    spells = []
    since: dict[object, float] = {}
    for notice in notices:
        own = identity(vars(notice))
        if notice.state == "firing":
            since.setdefault(own, notice.time.timestamp())
        elif own in since:
            spells.append((since.pop(own), notice.time.timestamp()))
    return spells + [(start, end) for start in since.values()]

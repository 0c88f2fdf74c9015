"""The first view: the last minutes, from the samples in memory."""

from collections.abc import Iterable, Sequence

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.dashboard import series
from streamfuse.service.dashboard.incidents import heading
from streamfuse.service.dashboard.samples import SAMPLE_SECONDS
from streamfuse.service.dashboard.series import SHARES, STEADY_SECONDS, Span, lately, steadied
from streamfuse.service.dashboard.situation import Situation
from streamfuse.service.dashboard.wording import concerned
from streamfuse.service.incidents.incident import Incident
from streamfuse.service.metrics.selection import scored_matchers, telling_windows
from streamfuse.service.stream import Json

LATEST_INCIDENTS = 3
SHORTEST_AXIS_SECONDS = 30
QUANTILES = {"p50": 0.5, "p99": 0.99}


def now_view(situation: Situation, minutes: int) -> Json:
    summary, samples = situation.summary, situation.samples
    spans, now = series.spans(samples, minutes), lately(samples, STEADY_SECONDS)
    end = spans[-1].end.time if spans else now.end.time
    start = min(spans[0].end.time if spans else end, end - SHORTEST_AXIS_SECONDS)
    steady = [steadied(samples, span) if span.probes else span for span in spans]
    latest = steadied(samples, lately(samples, SAMPLE_SECONDS))
    shown = [own for own in situation.incidents if not own.resolved or own.resolved.time.timestamp() > start]
    return {
        "probes": summary["probes"],
        "labelled": summary["labelled"],
        "axis": {"from": start, "to": end, "times": [span.end.time for span in spans]},
        "series": {
            "throughput": [span.throughput for span in spans],
            **{name: [span.latency(level) for span in spans] for name, level in QUANTILES.items()},
        },
        "now": {"throughput": now.throughput, **{name: now.latency(at) for name, at in QUANTILES.items()}},
        "matchers": [
            {
                **_matcher(name, situation),
                **_trends(name, steady, latest),
                "spells": _spells((own for own in shown if name in concerned(own.alert)), end),
            }
            for name in scored_matchers(summary)
        ],
        "agreement": situation.buffer.agreement.shares(summary),
        "possible": _possible_matches(telling_windows(summary), spans, shown, end),
        "incidents": [heading(situation, own) for own in situation.incidents[-LATEST_INCIDENTS:][::-1]],
    }


def _matcher(name: str, situation: Situation) -> Json:
    own, standing = situation.summary["matchers"][name], situation.standing(name)
    warm_up = _warm_up(situation.summary["rules"].get("score_drift"), name)
    return {
        **standing,
        "note": "in shadow" if own["mode"] == "shadow" else standing["note"] or warm_up,
        **{key: own.get(key) for key in ("rank1", "estimated_rank1", "estimated_rank1_interval")},
    }


def _warm_up(drift: Json | None, matcher: str) -> str:
    own = drift["matchers"].get(matcher) if drift else None  # a partition may have yet to hear of it
    if not (drift and own) or own["state"] != "warming up":
        return ""
    return f"drift warm-up: {own['gathered']} of {drift['warm_up']}"


def _trends(matcher: str, spans: Sequence[Span], latest: Span) -> Json:
    return {
        "series": {name: [span.share(name, matcher) for span in spans] for name in SHARES},
        "now": {name: latest.share(name, matcher) for name in SHARES},
    }


def _possible_matches(
    windows: Json, spans: Sequence[Span], incidents: Sequence[Incident], end: float
) -> Json | None:
    """Of system_error's windows, the one that is nearest to firing."""
    if not windows:
        return None
    basis = max(windows, key=lambda basis: windows[basis]["share"] / windows[basis]["threshold"])
    return {
        **windows[basis],
        "basis": basis,
        "series": [span.end.possible.get(basis) for span in spans],
        "spells": _spells((own for own in incidents if own.alert["rule"] == "system_error"), end),
    }


def _spells(incidents: Iterable[Incident], end: float) -> list[tuple[float, float, str]]:
    """From when to when each was open, and how bad it was."""
    return [
        (
            own.fired.time.timestamp(),
            own.resolved.time.timestamp() if own.resolved else end,
            severity(own.alert),
        )
        for own in incidents
    ]

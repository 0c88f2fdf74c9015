"""What alerts and incidents are called on the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.incidents.incident import Incident
from streamfuse.service.stream import Json

Alert = Mapping[str, Any]

TITLES = {
    "system_error": "Sure answers are not matching",
    "matcher_conflict": "The matchers contradict each other",
    "bad_messages": "Messages were set aside",
    "match_rate": "The match rate has jumped",
    "unanswered_probes": "Probes are getting no answer",
}
CONDITIONS = {
    "score_drift": "drifting",
    "matcher_conflict": "in conflict",
    "matcher_decay": "getting worse",
    "missing_answers": "missing probes",
}
# The rules that take a matcher's present scores as normal when it is accepted.
ACCEPTING = ("score_drift", "matcher_decay")


def condition(alert: Alert) -> str:
    """What an alert says of its matcher, to follow "is"."""
    if alert["rule"] == "matcher_failure":
        return str(alert["figures"].get("cause", "failing"))
    return CONDITIONS.get(alert["rule"], "flagged")


def where(segments: Sequence[str | None]) -> str:
    if None in segments:
        return ""
    return f" in {segments[0]}" if len(segments) == 1 else f" at {len(segments):,} sites"


def title(alert: Alert, segments: Sequence[str | None], over: bool = False) -> str:
    if alert["matcher"] is None:
        words = str(TITLES.get(alert["rule"], alert["rule"]))
        past = words.replace(" are ", " were ").replace(" has ", " ").replace("contradict", "contradicted")
        return (past if over else words) + where(segments)
    return f"{alert['matcher']} {'was' if over else 'is'} {condition(alert)}{where(segments)}"


def incident_title(incident: Incident) -> str:
    return title(incident.alert, incident.segments, over=not incident.firing)


def advice(alert: Alert) -> Json:
    """Its message, and apart from that the next step, which the message may end with."""
    step = str(alert["figures"].get("next_step") or "")
    return {"message": alert["message"].replace(step, "").strip(), "next_step": step or None}


def concerned(alert: Alert) -> list[str]:
    if alert["rule"] == "matcher_conflict":
        return list(alert["figures"]["matchers"])
    return [] if alert["matcher"] is None else [alert["matcher"]]


def worst(alerts: Sequence[Alert], matcher: str) -> Alert | None:
    """Of those about this matcher: critical before warning, and the whole stream's before a site's."""
    own = (alert for alert in alerts if matcher in concerned(alert))
    return min(
        own, key=lambda alert: (severity(alert) != "critical", alert["segment"] is not None), default=None
    )

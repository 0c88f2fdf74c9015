"""Which alerts are open, and who is in quarantine because of them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from streamfuse.plugin import Alert, AlertRule
from streamfuse.plugin.method import fault
from streamfuse.scoring.plan import Plan, Quarantine

# As the state holds them: the fields of each firing alert, oldest first.
Open = list[dict[str, Any]]

# Raised by no rule, but by the reader of a source. It rests on no setting.
BAD_MESSAGES = "bad_messages"


def identity(alert: Mapping[str, Any]) -> tuple[str | None, ...]:
    return alert["rule"], alert["matcher"], alert["segment"], alert["key"]


def record(known: Open, alert: Alert) -> Open:
    """The open alerts after this one: the very same list if it says nothing new."""
    own = identity(vars(alert))
    place = next((place for place, other in enumerate(known) if identity(other) == own), None)
    if place is None:
        return [*known, asdict(alert)] if alert.state == "firing" else known
    if alert.state == "resolved":
        return known[:place] + known[place + 1 :]
    if alert.figures.get("cause") == known[place]["figures"].get("cause"):
        return known
    return [*known[:place], asdict(alert), *known[place + 1 :]]


def resolution(firing: Mapping[str, Any], sequence: int, message: str) -> Alert:
    figures = {"shadow": True} if is_shadow(firing) else {}
    return Alert(
        **{**firing, "state": "resolved", "sequence": sequence, "message": message, "figures": figures}
    )


def is_shadow(alert: Mapping[str, Any]) -> bool:
    """Whether it is about a matcher in shadow, and so about no answer."""
    return alert["figures"].get("shadow") is True


def with_mode(alert: Alert, plan: Plan) -> Alert:
    figures = {key: value for key, value in alert.figures.items() if key != "shadow"}
    shadow = alert.matcher is not None and alert.matcher not in plan.active
    return replace(alert, figures=figures | ({"shadow": True} if shadow else {}))


def follow_modes(known: Open, plan: Plan, sequence: int) -> tuple[Open, list[Alert]]:
    """An open alert closes and fires anew when its matcher enters or leaves shadow: its severity changes."""
    after, changes = [], []
    for firing in known:
        anew = with_mode(Alert(**{**firing, "sequence": sequence}), plan)
        if is_shadow(vars(anew)) == is_shadow(firing):
            after.append(firing)
        else:
            after.append(asdict(anew))
            changes += [resolution(firing, sequence, f"The mode of {anew.matcher} has changed."), anew]
    return after, changes


def quarantine(plan: Plan, known: Open) -> Quarantine:
    """Those taken out by hand, then the others as their alerts opened, but never the last that counts."""
    removing = {rule.name for rule in plan.rules if rule.quarantines and plan.quarantine}
    automatic = {matcher.name for matcher in plan.matchers if matcher.quarantined is None}
    named = [alert for alert in known if alert["rule"] in removing and alert["matcher"] in automatic]

    def out_in(segment: str | None) -> frozenset[str]:
        out = {matcher.name for matcher in plan.matchers if matcher.quarantined}
        for alert in named:
            if alert["segment"] in (None, segment) and set(plan.active) - out - {alert["matcher"]}:
                out.add(alert["matcher"])
        return frozenset(out)

    by_segment = {segment: out_in(segment) for segment in {None, *(alert["segment"] for alert in named)}}
    return {segment: out for segment, out in by_segment.items() if not segment or out != by_segment[None]}


def checked_alerts(
    alerts: Iterable[Alert],
    rule: AlertRule,
    matchers: Sequence[str],
    segments: Sequence[str | None],
    sequences: range,
) -> Iterator[Alert]:
    names = (rule.name, *rule.also_raises)
    for alert in alerts:
        if (
            not isinstance(alert, Alert)
            or alert.rule not in names
            or alert.state not in ("firing", "resolved")
        ):
            raise fault(rule, f"gave {alert!r}; expected a firing or resolved Alert under its own name.")
        if alert.matcher not in (None, *matchers) or int(alert.sequence) not in sequences:
            raise fault(
                rule,
                f"gave an alert for matcher {alert.matcher!r} at probe {alert.sequence}, "
                "which it was not shown.",
            )
        if alert.segment not in segments:
            raise fault(rule, f"gave an alert for segment {alert.segment!r}, which it was not shown.")
        figures = json.dumps(dict(alert.figures), allow_nan=False, default=lambda value: value.tolist())
        yield replace(
            alert,
            key=None if alert.key is None else str(alert.key),
            sequence=int(alert.sequence),
            message=str(alert.message),
            figures=json.loads(figures),
        )

"""The stored history of the stream or of one site, and what happened meanwhile."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Literal

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.dashboard.changes import told_changes
from streamfuse.service.dashboard.sites import site_now
from streamfuse.service.dashboard.situation import Situation
from streamfuse.service.dashboard.wording import concerned, incident_title
from streamfuse.service.incidents.incident import Incident
from streamfuse.service.stream import Json

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
Range = Literal["hour", "day", "week", "month"]
# The length of each, and of its steps. Minutes are merged after two days, so a day's steps are hours.
RANGES = {"hour": (HOUR, MINUTE), "day": (DAY, HOUR), "week": (WEEK, HOUR), "month": (30 * DAY, 6 * HOUR)}
MARKS_SHOWN = 100

# The counts that are added up, and the count that they are a share of.
Share = tuple[tuple[str, ...], str]
OF_STREAM: dict[str, Share] = {
    "answered": (("answered",), "probes"),
    "matches": (("matches",), "decided"),
    "right": (("right",), "labelled"),
}
OF_MATCHER: dict[str, Share] = {
    "backing": (("agreed",), "probes"),
    "failing": (("failed", "late"), "probes"),
    "right": (("right",), "labelled"),
}


def history_view(situation: Situation, span: Range, site: str | None) -> Json:
    now, (length, step) = time.time(), RANGES[span]

    def last(length: int, step: int) -> tuple[range, list[Json]]:
        end = int(now) // step * step + step
        return range(end - length, end, step), situation.stream.history(end - length, end, step, site)

    # Shortest first, or probes that come meanwhile would give the hour more than the week.
    read = {own: last(*own) for own in sorted({RANGES["hour"], RANGES["week"], (length, step)})}
    (starts, shown), hour, week = read[length, step], read[RANGES["hour"]][1], read[RANGES["week"]][1]
    by_start = {datetime.fromisoformat(period["time"]).timestamp(): period for period in shown}
    points = [[by_start[start]] if start in by_start else [] for start in starts]

    def trend(figure: Callable[[Sequence[Json]], float | None]) -> Json:
        return {"series": list(map(figure, points)), "hour": figure(hour), "week": figure(week)}

    def trends(shares: dict[str, Share], matcher: str | None) -> Json:
        return {key: trend(_share(share, matcher)) for key, share in shares.items()}

    seen = {name for period in (*shown, *week) for name in period["matchers"]}
    marks = sorted(_marks(situation, site, starts.start), key=lambda mark: -mark["from"])
    return {
        "axis": {"from": starts.start, "to": starts.stop, "times": [start + step / 2 for start in starts]},
        "step": step,
        "site": site and site_now(situation.summary, site),
        "probes": trend(lambda periods: sum(period["probes"] for period in periods)),
        "fused": trends(OF_STREAM, None),
        "matchers": [
            {"name": name, **trends(OF_MATCHER, name)}
            for name in situation.summary["matchers"]
            if name in seen
        ],
        "marks": [_from_onset(situation, mark) for mark in marks[:MARKS_SHOWN]],
        "unshown": len(marks[MARKS_SHOWN:]),
    }


def _share(share: Share, matcher: str | None) -> Callable[[Sequence[Json]], float | None]:
    def figure(periods: Sequence[Json]) -> float | None:
        counts = periods if matcher is None else [own["matchers"].get(matcher, {}) for own in periods]
        whole = sum(own.get(share[1], 0) for own in counts)
        return round(sum(own.get(key, 0) for own in counts for key in share[0]) / whole, 5) if whole else None

    return figure


def _from_onset(situation: Situation, mark: Json) -> Json:
    """Only for the marks that are shown, since the time of an onset has to be looked up."""
    onset = (
        situation.log.onset_time(Incident(0, episodes)) if (episodes := mark.pop("episodes", ())) else None
    )
    return {**mark, "from": datetime.fromisoformat(onset).timestamp()} if onset else mark


def _marks(situation: Situation, site: str | None, start: float) -> Iterator[Json]:
    for incident in situation.incidents:
        here = [own for own in incident.episodes if site is None or own.segment in (None, site)]
        ends = [own.resolved.time.timestamp() for own in here if own.resolved]
        if here and (len(ends) < len(here) or max(ends) >= start):
            alert = incident.alert
            yield {
                "kind": "conflict" if alert["rule"] == "matcher_conflict" else severity(alert),
                "title": incident_title(incident),
                "incident": incident.id,
                "matchers": concerned(alert),
                "from": here[0].fired.time.timestamp(),
                "episodes": here,
                "to": max(ends) if len(ends) == len(here) else None,
            }
    for change in told_changes(situation.stream):
        if change["time"] >= start and change["cause"] != "start":
            yield {
                "kind": "change",
                "title": change["title"],
                "reason": change["reason"],
                "from": change["time"],
            }

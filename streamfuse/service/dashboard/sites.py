"""Sites by matchers, worst first. A site is a segment of the stream."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import median

from streamfuse.runtime.outbox.notices import severity
from streamfuse.service.dashboard.wording import condition, title, worst
from streamfuse.service.metrics.selection import scored_matchers
from streamfuse.service.stream import Json

SITES_SHOWN = 50
# Among thousands of cells, fewer standard errors than this would mark some by chance.
ERRORS = 4
# A smaller shortfall is not marked, however sure it is.
NOTABLE = 0.05


def sites_view(summary: Json, by: str | None, search: str, page: int) -> Json:
    usual = _usual(summary)
    rows = [_row(name, site, site["open_alerts"], usual) for name, site in summary["segments"].items()]
    rows.sort(
        key=lambda row: (
            row["level"] != "critical",
            row["level"] != "warning",
            -row["shortfall"],
            row["name"],
        )
    )
    matching = [row for row in rows if search.casefold() in row["name"].casefold()]
    return {
        "by": by,
        "usual": [
            {"matcher": name, "share": share, **_alerted(_everywhere(summary), name)}
            for name, share in usual.items()
        ],
        "sites": matching[(page - 1) * SITES_SHOWN :][:SITES_SHOWN],
        "total": len(rows),
        "alerting": sum(row["level"] != "healthy" for row in rows),
        "page": page,
        "pages": -(-len(matching) // SITES_SHOWN),
    }


def site_now(summary: Json, site: str) -> Json | None:
    """With the whole stream's alerts, which the matrix shows only once."""
    if (own := summary["segments"].get(site)) is None:
        return None
    return _row(site, own, [*own["open_alerts"], *_everywhere(summary)], _usual(summary))


def _everywhere(summary: Json) -> list[Json]:
    return [alert for alert in summary["open_alerts"] if alert["segment"] is None]


def _alerted(alerts: Sequence[Json], matcher: str) -> Json:
    alert = worst(alerts, matcher)
    return {"level": alert and severity(alert), "state": alert and condition(alert).capitalize()}


def _backing(matcher: Json) -> float | None:
    """The share of recent probes that its first candidate won. The summary's is of those it answered."""
    recent = matcher["recent"]
    return None if recent["answered"] is None else recent["answered"] * (recent["agreed"] or 0)


def _usual(summary: Json) -> dict[str, float | None]:
    """The median site's share, which a few broken sites do not move."""

    def middle(name: str) -> float | None:
        shares = (_backing(site["matchers"][name]) for site in summary["segments"].values())
        known = [share for share in shares if share is not None]
        return median(known) if known else None

    return {name: middle(name) for name in scored_matchers(summary)}


def _row(name: str, site: Json, alerts: Sequence[Json], usual: Mapping[str, float | None]) -> Json:
    probes, cells, shortfalls = site["recent"]["probes"], [], []
    for matcher, typical in usual.items():
        own = site["matchers"][matcher]
        share, gap, error = _backing(own), 0.0, 1.0
        if share is not None and typical is not None:
            # The variance's floor is for a usual share of nearly 100%, where one miss is no evidence.
            gap, error = typical - share, sqrt(max(typical * (1 - typical), NOTABLE) / max(probes, 1))
        shortfalls.append(gap / error)
        cells.append(
            {
                "matcher": matcher,
                "share": share,
                "low": gap - ERRORS * error > NOTABLE,
                **_alerted(alerts, matcher),
                "quarantined": own["quarantined"],
            }
        )
    levels = set(map(severity, alerts))
    return {
        "name": name,
        "level": min(levels, default="healthy"),  # "critical" sorts before "warning"
        "notes": [title(alert, [None]) for alert in alerts if alert["matcher"] is None],
        "shortfall": max(shortfalls),  # in standard errors, or the smallest sites would lead
        "probes": site["probes"],
        "cells": cells,
    }

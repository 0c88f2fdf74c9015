"""Reads the store's alert log as notices."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from streamfuse.monitor.alerts import identity, is_shadow
from streamfuse.plugin import Notice
from streamfuse.runtime.store import Store

# These mean that answers are wrong, or rest on fewer matchers than they should.
CRITICAL = ("system_error", "matcher_failure", "matcher_conflict", "unanswered_probes")
PAGE = 1000

Firing = dict[tuple[str | None, ...], Notice]


def severity(alert: Mapping[str, Any]) -> Literal["critical", "warning"]:
    return "critical" if alert["rule"] in CRITICAL and not is_shadow(alert) else "warning"


def read_notices(store: Store, after: int = 0) -> Iterator[Notice]:
    while page := store.alerts(after, PAGE):
        for stored in page:
            alert = stored.alert
            yield Notice(
                **vars(alert),
                id=stored.id,
                time=stored.time,
                severity=severity(vars(alert)),
                stream=store.name,
            )
        after = page[-1].id


def follow(firing: Firing, notices: Iterable[Notice]) -> Firing:
    """The alerts that are open after these notices, oldest first."""
    firing = dict(firing)
    for notice in notices:
        firing.pop(own := identity(vars(notice)), None)
        if notice.state == "firing":
            firing[own] = notice
    return firing

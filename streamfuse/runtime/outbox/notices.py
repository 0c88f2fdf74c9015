"""Reads the store's alert log as notices."""

from collections.abc import Iterable, Iterator
from typing import Literal

from streamfuse.plugin import Notice
from streamfuse.runtime.store import Store

# These mean that answers are wrong, or rest on fewer matchers than they should.
CRITICAL = ("system_error", "matcher_failure", "matcher_conflict", "unanswered_probes")
PAGE = 1000

Firing = dict[tuple[str, str | None], Notice]


def severity(rule: str) -> Literal["critical", "warning"]:
    return "critical" if rule in CRITICAL else "warning"


def read_notices(store: Store, after: int = 0) -> Iterator[Notice]:
    while page := store.alerts(after, PAGE):
        for stored in page:
            alert = stored.alert
            yield Notice(
                **vars(alert),
                id=stored.id,
                time=stored.time,
                severity=severity(alert.rule),
                stream=store.name,
            )
        after = page[-1].id


def follow(firing: Firing, notices: Iterable[Notice]) -> Firing:
    """The alerts that are open after these notices, oldest first."""
    firing = dict(firing)
    for notice in notices:
        firing.pop((notice.rule, notice.matcher), None)
        if notice.state == "firing":
            firing[notice.rule, notice.matcher] = notice
    return firing

"""Alerts to Prometheus Alertmanager, through its API version 2."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from streamfuse.connectors.notifiers.posting import PostingNotifier
from streamfuse.plugin import Notice

ROUTE = "/api/v2/alerts"
SUBJECT = ("matcher", "segment", "key")

# Alertmanager resolves an alert that is not renewed. This outlasts a restart, so that one is no all-clear.
LIFETIME = timedelta(minutes=15)


class Alertmanager(PostingNotifier):
    """Keeps Alertmanager's alerts in step with the stream's. Give one for each instance of a cluster."""

    name = "alertmanager"

    def send(self, notice: Notice) -> None:
        self.remind([notice])

    def remind(self, firing: Sequence[Notice]) -> None:
        # Even an empty list is sent, so that a wrong address shows before the first alert depends on it.
        base = httpx.URL(self.url)
        url = base.copy_with(path=base.path.rstrip("/").removesuffix(ROUTE) + ROUTE)
        self._post(url, [self._alert(notice) for notice in firing])

    def _alert(self, notice: Notice) -> dict[str, Any]:
        ends = datetime.now(UTC) + LIFETIME if notice.state == "firing" else notice.time
        return {
            # The labels are the alert's identity: nothing that can change between firing and resolving.
            "labels": {
                "alertname": "Streamfuse" + notice.rule.title().replace("_", ""),
                "stream": self.stream or notice.stream,
                "rule": notice.rule,
                "severity": notice.severity,
                **{label: value for label in SUBJECT if (value := getattr(notice, label)) is not None},
            },
            "annotations": {
                "summary": notice.message,
                "sequence": str(notice.sequence),
                "figures": json.dumps(notice.figures),
                **{key: str(notice.figures[key]) for key in ("cause", "next_step") if key in notice.figures},
            },
            "startsAt": notice.time.isoformat(),
            "endsAt": ends.isoformat(),
        }

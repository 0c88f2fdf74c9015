"""Alerts as JSON, to any HTTP receiver."""

from dataclasses import asdict

import httpx

from streamfuse.connectors.notifiers.posting import PostingNotifier
from streamfuse.plugin import Notice


class Webhook(PostingNotifier):
    """Posts one JSON object for each change of state. Any 2xx answer counts as delivered."""

    name = "webhook"

    def send(self, notice: Notice) -> None:
        body = {"version": 1, "stream": self.stream, **asdict(notice), "time": notice.time.isoformat()}
        self._post(httpx.URL(self.url), body)

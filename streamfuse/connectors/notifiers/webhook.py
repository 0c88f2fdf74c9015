"""Alerts as JSON, to any HTTP receiver."""

from dataclasses import asdict

import httpx

from streamfuse.connectors.notifiers.posting import PostingNotifier
from streamfuse.plugin import Notice


class Webhook(PostingNotifier):
    """Posts one JSON object for each change of state. Any 2xx answer counts as delivered."""

    name = "webhook"

    def send(self, notice: Notice) -> None:
        stream = self.stream or notice.stream
        body = {"version": 1, **asdict(notice), "stream": stream, "time": notice.time.isoformat()}
        self._post(httpx.URL(self.url), body)

"""Alerts as JSON, to any HTTP receiver."""

from collections.abc import Sequence
from dataclasses import asdict

import httpx
from pydantic import Field

from streamfuse.connectors.notifiers.posting import PostingNotifier
from streamfuse.plugin import CorrectionNotice, Notice


class Webhook(PostingNotifier):
    """Posts one JSON object for each change of state. Any 2xx answer counts as delivered."""

    name = "webhook"
    corrections: bool = Field(False, description="also post corrections, which hold probes' and people's ids")

    @property
    def takes_corrections(self) -> bool:
        return self.corrections

    def send(self, notice: Notice) -> None:
        stream = self.stream or notice.stream
        body = {"version": 1, **asdict(notice), "stream": stream, "time": notice.time.isoformat()}
        self._post(httpx.URL(self.url), body)

    def correct(self, corrections: Sequence[CorrectionNotice]) -> None:
        rows = [{**asdict(each), "time": each.time.isoformat()} for each in corrections]
        (stream,) = {row.pop("stream") for row in rows}
        self._post(httpx.URL(self.url), {"version": 1, "stream": self.stream or stream, "corrections": rows})

"""Feeds a running `streamfuse serve`."""

import json
import logging
import os
import random
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

import pyarrow as pa

from streamfuse.connectors.memory import Gallery, Runs, to_batch
from streamfuse.connectors.memory.single import single_batch
from streamfuse.errors import SettingsError
from streamfuse.scoring.answer import Answer
from streamfuse.service.access import checked_token, read_token
from streamfuse.service.client.over_flight import OverFlight
from streamfuse.service.client.over_http import OverHttp
from streamfuse.service.client.transport import PassingError, Transport

log = logging.getLogger("streamfuse")


class Client:
    """A connection to the service at `url`: grpc://, grpc+tls://, http:// or https://, then HOST:PORT.

    While the service is busy or away, a request is sent again for up to `retry_seconds`; then it raises
    ConnectionError. That is safe, since a probe that is sent twice gets its stored answer. A wrong token
    raises PermissionError, and a refused batch InputError or PluginError.

    `token` defaults to STREAMFUSE_TOKEN. `ca_file` is the PEM certificate to trust instead of the system's.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        retry_seconds: float = 60.0,
    ) -> None:
        self._url, self._retry_seconds = url, retry_seconds
        scheme = _scheme_of(url)
        if ca_file and scheme not in ("grpc+tls", "https"):
            raise SettingsError(
                f"A certificate is given, but {url} is not encrypted. Use grpc+tls:// or https://."
            )
        token = checked_token(token, "The token") if token else read_token(None)
        self._transport: Transport = (OverHttp if scheme.startswith("http") else OverFlight)(
            url,
            {"authorization": f"Bearer {token}"} if token else {},
            Path(ca_file).read_bytes() if ca_file else None,
        )

    def score(
        self,
        batch: Runs,
        truth: Any = None,
        *,
        probe_ids: Iterable[Any] | None = None,
        gallery: Gallery = None,
    ) -> pa.RecordBatch:
        """One row of results per probe, once they are committed. The batch may lack some matchers."""
        (results,) = self.score_all([to_batch(batch, truth, probe_ids, gallery)])
        return results

    def score_one(
        self,
        scores: Mapping[str, Any],
        truth: Any = None,
        *,
        probe_id: Any = None,
        gallery: Gallery = None,
        time: datetime | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Answer:
        """The answer to one probe, as from a `Scorer`. Without a `probe_id`, it gets a random one."""
        probe_id = uuid4().hex if probe_id is None else probe_id
        return Answer.of(self.score(single_batch(scores, truth, probe_id, gallery, time, context)))

    def score_all(self, batches: Iterable[Runs]) -> Iterator[pa.RecordBatch]:
        """The results of each batch, in order. Flight takes up to 64 batches ahead of their results."""
        unanswered: deque[pa.RecordBatch] = deque()
        more, pauses = map(to_batch, batches), None
        while True:
            try:
                for results in self._transport.exchange(unanswered, more):
                    pauses = None
                    yield results
                return
            except PassingError as error:
                pauses = self._pause(pauses, error)

    def label(self, labels: Mapping[str, str | None]) -> dict[str, Any]:
        """Give earlier probes their mates' ids. None withdraws a label, and a repeat changes nothing."""
        rows = [{"probe_id": probe_id, "truth": truth} for probe_id, truth in labels.items()]
        return self._act("labels", json.dumps(rows))

    def accept(self, matcher: str) -> None:
        """Take this matcher's present scores as its normal ones, after a deliberate change."""
        self._act("accept", matcher)

    def summary(self) -> dict[str, Any]:
        return self._act("summary", "")

    def alerts(self, after: int = 0) -> list[dict[str, Any]]:
        """Every change of an alert's state, oldest first, from the one after this `id`."""
        found: list[dict[str, Any]] = []
        while page := self._act("alerts", str(found[-1]["id"] if found else after))["alerts"]:
            found += page
        return found

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _act(self, action: str, body: str) -> dict[str, Any]:
        pauses = None
        while True:
            try:
                return dict(self._transport.act(action, body.encode()))
            except PassingError as error:
                pauses = self._pause(pauses, error)

    def _pause(self, pauses: Iterator[float] | None, error: PassingError) -> Iterator[float]:
        """`pauses` is None at the first of a run of failures."""
        if pauses is None:
            pauses = _pauses(time.monotonic() + self._retry_seconds)
            if self._retry_seconds:
                log.warning("Trying %s again for up to %g s: %s", self._url, self._retry_seconds, error)
        pause = next(pauses, None)
        if pause is None:
            raise ConnectionError(
                f"{self._url} took no request for {self._retry_seconds:g} s: {error}"
            ) from None
        time.sleep(pause)
        return pauses


def _pauses(deadline: float) -> Iterator[float]:
    longest = 0.2
    while (left := deadline - time.monotonic()) > 0:
        yield min(random.uniform(longest / 2, longest), left)  # so that producers do not all return at once
        longest = min(2 * longest, 2.0)


def _scheme_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in (
            "http",
            "https",
            *(("grpc", "grpc+tls") if parts.port else ()),
        ):
            return parts.scheme
    except ValueError:
        pass
    raise SettingsError(
        f"{url!r} is not a service's URL, such as grpc://127.0.0.1:8815 or https://HOST:8000."
    )

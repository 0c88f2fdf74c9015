"""Feeds a running `streamfuse serve`."""

import json
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from operator import index
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit
from uuid import uuid4

import pyarrow as pa
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from streamfuse.batch.ids import label_texts
from streamfuse.connectors.memory import Gallery, Runs, to_batch
from streamfuse.connectors.memory.single import Query, single_batch
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin.chain import Chain
from streamfuse.plugin.method import Method, describe
from streamfuse.scoring.answer import Answer
from streamfuse.service.access import checked_token, read_token
from streamfuse.service.client.over_flight import OverFlight
from streamfuse.service.client.over_http import OverHttp
from streamfuse.service.client.over_partitions import OverPartitions
from streamfuse.service.client.transport import PassingError, Transport

T = TypeVar("T")

# The least and the most seconds that a ping may take before the service counts as away.
PATIENCE = 5.0, 20.0
# How long one request for results waits for the next.
FOLLOW_SECONDS = 4

log = logging.getLogger("streamfuse")
UNREACHED = (
    "If the service is running, check the port, since HTTP and Flight have one each. With TLS, use "
    "https:// or grpc+tls://, and give a certificate of your own as ca_file (--ca-file)."
)


class Client:
    """A connection to the service at `url`: grpc://, grpc+tls://, http:// or https://, then HOST:PORT.

    While the service is busy, away or frozen, a request is sent again for up to `retry_seconds`; then it
    raises ConnectionError. That is safe, since a probe that is sent twice gets its stored answer. A wrong
    token raises PermissionError, and a refused batch InputError or PluginError.

    `token` defaults to STREAMFUSE_TOKEN. `ca_file` is the PEM certificate to trust instead of the system's.
    Over Flight, scores go straight to a stream's partitions, unless `direct` is false.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        retry_seconds: float = 60.0,
        direct: bool = True,
    ) -> None:
        self._url, self._retry_seconds = url, retry_seconds
        scheme = _scheme_of(url)
        if ca_file and scheme not in ("grpc+tls", "https"):
            raise SettingsError(
                f"A certificate is given, but {url} is not encrypted. Use grpc+tls:// or https://."
            )
        token = checked_token(token, "The token") if token else read_token(None)
        over_flight = OverPartitions if direct else OverFlight
        self._transport: Transport = (OverHttp if scheme.startswith("http") else over_flight)(
            url,
            {"authorization": f"Bearer {token}"} if token else {},
            Path(ca_file).read_bytes() if ca_file else None,
            min(max(retry_seconds, PATIENCE[0]), PATIENCE[1]),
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
        return Answer.of(self.score(single_batch(Query(scores, truth, probe_id, gallery, time, context))))

    def score_all(self, batches: Iterable[Runs]) -> Iterator[pa.RecordBatch]:
        """The results of each batch, in order. Flight takes up to 64 batches ahead of their results."""
        unanswered: deque[pa.RecordBatch] = deque()
        exchange = partial(self._transport.exchange, unanswered, map(to_batch, batches))
        answers = exchange()

        def take() -> pa.RecordBatch | None:
            nonlocal answers
            try:
                return next(answers, None)
            except PassingError:
                answers = exchange()
                raise

        while (results := self._retried(take)) is not None:
            yield results

    def label(self, labels: Mapping[Any, Any]) -> dict[str, Any]:
        """Give earlier probes their mates' ids, False for "not enrolled", or None to withdraw a label."""
        rows = [
            {"probe_id": probe_id, "enrolled" if label is False else "truth": label}
            for probe_id, label in label_texts(labels).items()
        ]
        return self._act("labels", json.dumps(rows))

    def configure(self, *, reason: str | None = None, **changes: Any) -> dict[str, Any]:
        """Change settings from the next probe on, as `Scorer.configure` does. A model's file is read here."""
        if isinstance(model := changes.get("model"), str | os.PathLike):
            from streamfuse.scoring.model import read_model

            changes["model"] = read_model(Path(model))
        try:
            return self._act("configure", json.dumps({**changes, "reason": reason}, default=_as_json))
        except InputError as error:
            raise SettingsError(*error.args) from None

    def settings(self) -> dict[str, Any]:
        """Those in force, in the shape of the TOML file."""
        return self._act("settings", "")

    def model(self, *, partition: int | None = None) -> dict[str, Any]:
        """The methods in force, with all that they have learned, as a model that learns no more."""
        from streamfuse.scoring.model import Model  # a client that only sends needs none of scoring

        return Model(self._act("model", json.dumps(_given(partition=partition))))

    def accept(self, matcher: str) -> None:
        """Take this matcher's present scores as its normal ones, after a deliberate change."""
        self._act("accept", matcher)

    def erase(self, ids: Iterable[Any]) -> dict[str, int]:
        """Erase people or probes from all that the stream has stored, and count where they were."""
        from streamfuse.runtime.erasure.erasure import Erasure

        return self._act("erase", json.dumps({"ids": sorted(Erasure(ids).probes)}))

    def summary(self) -> dict[str, Any]:
        return self._act("summary", "")

    def alerts(self, after: int = 0) -> list[dict[str, Any]]:
        """Every change of an alert's state, oldest first, from the one after this `id`."""
        return self._pages("alerts", after)

    def corrections(self, after: int = 0) -> list[dict[str, Any]]:
        """The answers that a broken matcher spoiled, oldest first, from the one after this `id`."""
        return self._pages("corrections", after)

    def dead_letters(self, after: int = 0, *, partition: int | None = None) -> list[dict[str, Any]]:
        """The sources' messages that were set aside, oldest first, from the one after this `id`."""
        return self._pages("dead_letters", after, lambda n: json.dumps(_given(after=n, partition=partition)))

    def results(
        self, after: int | None = None, *, follow: bool = False, partition: int | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The stored results in order, from the one after this `sequence` or from the oldest that is kept.

        It ends at the latest or, with `follow`, waits for more. It raises InputError rather than skip any.
        Where the stream has partitions, each has its own sequence: name the `partition`.
        """
        while True:
            query = _given(after=after, partition=partition, wait=FOLLOW_SECONDS if follow else 0)
            page = self._retried(partial(self._transport.results, query))
            if len(page):
                after = page["sequence"][-1].as_py()
                yield from page.to_batches()
            elif not follow:
                return

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _pages(self, action: str, after: int, body: Callable[[int], str] = str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        while page := self._act(action, body(found[-1]["id"] if found else after))[action]:
            found += page
        return found

    def _act(self, action: str, body: str) -> dict[str, Any]:
        return dict(self._retried(lambda: self._transport.act(action, body.encode())))

    def _retried(self, attempt: Callable[[], T]) -> T:
        """The time runs from the first failure, however long the service was at work before it."""
        try:
            try:
                return attempt()
            except PassingError as error:
                if (left := self._retry_seconds - error.waited) <= 0:
                    raise
                log.warning("Trying %s again for up to %g s: %s", self._url, left, error)
            return Retrying(
                retry=retry_if_exception_type(PassingError),
                stop=stop_after_delay(left),
                wait=wait_random_exponential(0.2, min=0.1, max=min(left, 2.0)),  # or all would return at once
                reraise=True,
            )(attempt)
        except PassingError as error:
            advice = f"\n{UNREACHED}" if error.__cause__ else ""
            raise ConnectionError(
                f"{self._url} took no request for {self._retry_seconds:g} s: {error}{advice}"
            ) from None


def _given(**parameters: int | None) -> dict[str, int]:
    return {name: index(value) for name, value in parameters.items() if value is not None}


def _as_json(value: Any) -> Any:
    """For what settings may hold in Python."""
    if isinstance(value, Method):
        return value.steps if isinstance(value, Chain) else describe(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise SettingsError(f"{value!r:.80} cannot be sent as a setting.")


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

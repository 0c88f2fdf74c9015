"""The client over Flight, sending each probe straight to its partition where the stream has several."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from streamfuse.arrays import Ints
from streamfuse.batch.keys import piece_of, reunited, rows_by_partition
from streamfuse.errors import InputError
from streamfuse.service.access import Address, is_loopback
from streamfuse.service.client.over_flight import WINDOW_BATCHES, WINDOW_BYTES, OverFlight
from streamfuse.service.client.transport import PassingError

# Short, as the front door is there to fall back on.
PATIENCE_SECONDS = 3.0
# How long an endpoint that has failed is left alone. A replacement has another, which is tried at once.
SHUN_SECONDS = 60.0
ASKING_SECONDS = 1.0


class OverPartitions(OverFlight):
    """Itself the connection to the front door, which takes whatever a partition cannot be reached for."""

    def __init__(self, url: str, headers: dict[str, str], authority: bytes | None, patience: float) -> None:
        super().__init__(url, headers, authority, patience)
        self._url, self._headers, self._authority = urlsplit(url), headers, authority
        self._routing: dict[str, Any] | None = None
        self._asked = 0.0
        self._direct: dict[str, OverFlight] = {}
        self._shunned: dict[str, float] = {}

    def exchange(
        self, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        if not self._routes():
            yield from super().exchange(unanswered, more)
            return
        while True:
            size = sum(batch.nbytes for batch in unanswered)
            while size < WINDOW_BYTES and len(unanswered) < WINDOW_BATCHES:
                if (batch := next(more, None)) is None:
                    break
                unanswered.append(batch)
                size += batch.nbytes
            if not unanswered:
                return
            for results in self._window(list(unanswered)):
                unanswered.popleft()
                yield results

    def close(self) -> None:
        for connection in self._direct.values():
            connection.close()
        super().close()

    def _routes(self) -> list[str | None]:
        """Each partition's URL, or None for one that is to be reached through the front door."""
        if self._routing is None:
            self._routing = self.act("routing", b"")
        elif None in self._usable() and time.monotonic() > self._asked + ASKING_SECONDS:
            self._routing, self._asked = self.act("routing", b""), time.monotonic()
        return self._usable()

    def _usable(self) -> list[str | None]:
        assert self._routing
        urls, now = [own and self._url_of(own) for own in self._routing["endpoints"]], time.monotonic()
        self._shunned = {url: until for url, until in self._shunned.items() if until > now}
        return [None if url in self._shunned else url for url in urls]

    def _url_of(self, endpoint: dict[str, Any]) -> str | None:
        """Another machine's loopback address is none of ours."""
        host, door = endpoint["host"], self._url.hostname or ""
        with suppress(ValueError):
            host = door if ip_address(host).is_unspecified else host
        if is_loopback(host) and not is_loopback(door):
            return None
        return f"{self._url.scheme}://{Address(host, endpoint['port'])}"

    def _window(self, batches: Sequence[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Their results in order, as far as the first that has failed."""
        routes = self._routes()
        homes = [self._homes(batch, len(routes)) for batch in batches]
        pieces: dict[int | None, deque[pa.RecordBatch]] = defaultdict(deque)
        for batch, own in zip(batches, homes, strict=True):
            for home, rows in own.items():
                pieces[home].append(piece_of(batch, rows))
        for url in self._direct.keys() - set(routes):
            self._direct.pop(url).close()
        answers: dict[int | None, deque[pa.RecordBatch]] = {home: deque() for home in pieces}
        with ThreadPoolExecutor(len(pieces), "streamfuse") as threads:
            sent = {
                home: threads.submit(
                    self._send, home, None if home is None else routes[home], own, answers[home]
                )
                for home, own in pieces.items()
            }
        for own in homes:
            for home in own:
                if not answers[home]:
                    sent[home].result()
            yield reunited([answers[home].popleft() for home in own], list(own.values()))

    def _homes(self, batch: pa.RecordBatch, partitions: int) -> Mapping[Any, Ints]:
        """The front door gets what it will refuse, so that no piece of it is stored."""
        assert self._routing
        with suppress(InputError, pa.ArrowException):
            ids = batch["probe_id"] if "probe_id" in batch.schema.names else pa.nulls(1)
            if not ids.null_count:
                return rows_by_partition(batch, self._routing["by"], partitions)
        return {None: pa.arange(0, len(batch)).to_numpy()}

    def _send(
        self, home: int | None, url: str | None, pieces: deque[pa.RecordBatch], answers: deque[pa.RecordBatch]
    ) -> None:
        if url and self._routing:
            if url not in self._direct:
                name, door = self._routing["endpoints"][home]["name"], self._url.hostname
                self._direct[url] = OverFlight(
                    url, self._headers, self._authority, PATIENCE_SECONDS, name, door
                )
            try:
                answers += self._direct[url].exchange(pieces, iter(()))
            except PassingError:
                self._shunned[url] = time.monotonic() + SHUN_SECONDS
        answers += super().exchange(pieces, iter(()))

"""The client over Flight, sending each probe straight to its partition where the stream has several."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import ip_address
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from streamfuse.arrays import Ints
from streamfuse.batch.keys import merge_answers, rows_by_partition, take_rows
from streamfuse.errors import InputError
from streamfuse.service.access import Address, is_loopback
from streamfuse.service.client.over_flight import WINDOW_BATCHES, WINDOW_BYTES, OverFlight, has_batch
from streamfuse.service.client.transport import PassingError

# Short, as the front door is there to fall back on.
PATIENCE_SECONDS = 3.0
# How long an endpoint that has failed is left alone. A replacement has another, which is tried at once.
BACKOFF_SECONDS = 60.0
ASKING_SECONDS = 1.0
# Each partition needs a window of bytes to keep it busy, but the client keeps all that is unanswered.
MOST_WINDOWS = 4


class OverPartitions(OverFlight):
    """Itself the connection to the front door, which takes whatever a partition cannot be reached for."""

    def __init__(self, url: str, headers: dict[str, str], authority: bytes | None, patience: float) -> None:
        super().__init__(url, headers, authority, patience)
        self._url, self._headers, self._authority = urlsplit(url), headers, authority
        self._routing: dict[str, Any] | None = None
        self._asked = 0.0
        self._direct: dict[str, OverFlight] = {}
        self._backoff: dict[str, float] = {}

    def exchange(
        self, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        if not self._routes():
            yield from super().exchange(unanswered, more)
            return
        room = WINDOW_BYTES * min(len(self._usable()), MOST_WINDOWS)
        while has_batch(0, unanswered, more):
            for results in self._exchange_window(_window(unanswered, more, room)):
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
        self._backoff = {url: until for url, until in self._backoff.items() if until > now}
        return [None if url in self._backoff else url for url in urls]

    def _url_of(self, endpoint: dict[str, Any]) -> str | None:
        """Another machine's loopback address is none of ours."""
        host, door = endpoint["host"], self._url.hostname or ""
        with suppress(ValueError):
            host = door if ip_address(host).is_unspecified else host
        if is_loopback(host) and not is_loopback(door):
            return None
        return f"{self._url.scheme}://{Address(host, endpoint['port'])}"

    def _exchange_window(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Their results in order, as far as the first that has failed.

        Each is sent as soon as it comes, since other producers' parts may be waiting for it.
        """
        routes = self._routes()
        for url in self._direct.keys() - set(routes):
            self._direct.pop(url).close()
        senders: dict[int | None, _Sender] = {}
        homes = []
        with ThreadPoolExecutor(len(routes) + 1, "streamfuse") as threads, ExitStack() as ending:
            for batch in batches:
                homes.append(self._homes(batch, len(routes)))
                for home, rows in homes[-1].items():
                    if home not in senders:
                        senders[home] = _Sender(threads, partial(self._send, home, routes))
                        ending.callback(senders[home].queue.put, None)
                    senders[home].queue.put(take_rows(batch, rows))
        for own in homes:
            yield merge_answers([senders[home].next_answer() for home in own], list(own.values()))

    def _homes(self, batch: pa.RecordBatch, partitions: int) -> Mapping[Any, Ints]:
        """The front door gets what it will refuse, so that no row of it is stored."""
        assert self._routing
        with suppress(InputError, pa.ArrowException):
            ids = batch["probe_id"] if "probe_id" in batch.schema.names else pa.nulls(1)
            if not ids.null_count:
                return rows_by_partition(batch, self._routing["by"], partitions)
        return {None: pa.arange(0, len(batch)).to_numpy()}

    def _send(
        self, home: int | None, routes: Sequence[str | None], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        unanswered: deque[pa.RecordBatch] = deque()
        if home is not None and (url := routes[home]) and self._routing:
            if url not in self._direct:
                name, door = self._routing["endpoints"][home]["name"], self._url.hostname
                self._direct[url] = OverFlight(
                    url, self._headers, self._authority, PATIENCE_SECONDS, name, door
                )
            try:
                yield from self._direct[url].exchange(unanswered, more)
            except (PassingError, PermissionError):  # while tokens change, a door may still take the old one
                self._backoff[url] = time.monotonic() + BACKOFF_SECONDS
        yield from super().exchange(unanswered, more)


class _Sender:
    """Exchanges one partition's batches on a thread, until None is put in its queue."""

    def __init__(
        self, threads: Executor, exchange: Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]
    ) -> None:
        self.queue: SimpleQueue[pa.RecordBatch | None] = SimpleQueue()
        self._answers: deque[pa.RecordBatch] = deque()
        self._done = threads.submit(self._answers.extend, exchange(self._queued()))

    def next_answer(self) -> pa.RecordBatch:
        if not self._answers:
            self._done.result()
        return self._answers.popleft()

    def _queued(self) -> Iterator[pa.RecordBatch]:
        while (batch := self.queue.get()) is not None:
            yield batch


def _window(
    unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch], room: int
) -> Iterator[pa.RecordBatch]:
    for place in range(WINDOW_BATCHES):
        if room <= 0 or not has_batch(place, unanswered, more):
            return
        room -= unanswered[place].nbytes
        yield unanswered[place]

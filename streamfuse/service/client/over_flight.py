"""The client over Arrow Flight: many batches on one stream, sent ahead of their answers."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import flight

from streamfuse.service.client.transport import PassingError, error_for
from streamfuse.service.client.watchdog import Watchdog

WINDOW_BATCHES = 64
WINDOW_BYTES = 64 * 2**20

CHANNEL = [
    ("grpc.enable_http_proxy", 0),  # scores go to the given address and through no proxy
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 310_000),  # finds a vanished host; servers object to less than five minutes
]


class OverFlight:
    """For a partition's own endpoint, give its `name`, and the `hostname` that its certificate is for."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        authority: bytes | None,
        patience: float,
        name: str = "",
        hostname: str | None = None,
    ) -> None:
        self._connect = partial(
            flight.FlightClient,
            url,
            tls_root_certs=authority,
            override_hostname=hostname,
            generic_options=CHANNEL,
        )
        self._descriptor = flight.FlightDescriptor.for_command(name)
        self._flight, self._watchdog = self._connect(), Watchdog(self._is_silent, patience)
        self._options = partial(
            flight.FlightCallOptions,
            headers=[(name.encode(), value.encode()) for name, value in headers.items()],
        )

    def exchange(
        self, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        while has_batch(0, unanswered, more):
            yield from self._stream(unanswered, more)

    def act(self, action: str, body: bytes) -> Any:
        with _translated():
            (result,) = self._watchdog.call(
                lambda: list(self._flight.do_action((action, body), self._options()))
            )
        return json.loads(result.body.to_pybytes())

    def results(self, query: dict[str, int]) -> pa.Table:
        ticket = flight.Ticket(json.dumps(query))
        with _translated():
            return self._watchdog.call(lambda: self._flight.do_get(ticket, self._options()).read_all())

    def close(self) -> None:
        self._flight.close()

    def _is_silent(self, seconds: float) -> bool:
        try:
            self._flight.list_actions(self._options(timeout=seconds))
        except flight.FlightTimedOutError:
            self._flight = self._connect()  # if its host has vanished, the old connection would hang again
            return True
        except (pa.ArrowException, OSError):
            pass  # a service that is stopping refuses pings, and still answers
        return False

    def _stream(
        self, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Up to the next change of schema, such as a new gallery, which needs a stream of its own."""
        schema = unanswered[0].schema
        with _translated():
            writer, reader = self._watchdog.call(
                partial(self._flight.do_exchange, self._descriptor, self._options())
            )

        def watched(step: Any, *arguments: Any) -> Any:
            return self._watchdog.call(partial(step, *arguments), reader.cancel)

        sizes: deque[int] = deque()  # of the batches that are sent and not answered
        try:
            sending = watched(_attempt, writer.begin, schema)
            while True:
                while sending and len(sizes) < WINDOW_BATCHES and sum(sizes) < WINDOW_BYTES:
                    place = len(sizes)
                    if has_batch(place, unanswered, more) and unanswered[place].schema.equals(
                        schema, check_metadata=True
                    ):
                        sizes.append(unanswered[place].nbytes)
                        sending = watched(_attempt, writer.write_batch, unanswered[place])
                    else:
                        sending = False
                        watched(_attempt, writer.done_writing)
                if (results := watched(_read, reader, writer)) is None:
                    if sizes or sending:
                        raise PassingError("The stream ended early.")
                    return
                unanswered.popleft()
                sizes.popleft()
                yield results
        finally:
            reader.cancel()
            _attempt(writer.close)


def has_batch(place: int, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]) -> bool:
    if place == len(unanswered) and (batch := next(more, None)) is not None:
        unanswered.append(batch)
    return place < len(unanswered)


def _attempt(write: Any, *arguments: Any) -> bool:
    """If a write fails, the reading side has the answers up to there, and then the reason."""
    with suppress(pa.ArrowException, OSError):
        write(*arguments)
        return True
    return False


def _read(reader: Any, writer: Any) -> pa.RecordBatch | None:
    with _translated():
        chunk = next(reader, None)
        if chunk is None:
            writer.close()
            return None
    if chunk.app_metadata:
        raise error_for(**json.loads(chunk.app_metadata.to_pybytes()))
    return chunk.data


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        reason = getattr(error, "extra_info", b"")
        if reason.startswith(b'{"status"'):
            raise error_for(**json.loads(reason)) from None
        raise PassingError(str(error).partition(". gRPC client debug context")[0]) from error

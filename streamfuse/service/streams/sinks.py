"""Carries results, alerts or corrections to a sink. The store is the queue, so a backlog takes no memory."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import islice
from typing import Any

import pyarrow as pa

from streamfuse.plugin import Record, Sink
from streamfuse.runtime.outbox.delivery import DeliveryWorker
from streamfuse.runtime.outbox.notices import PAGE, read_notices
from streamfuse.runtime.outbox.results import read_page
from streamfuse.runtime.store import Store
from streamfuse.service.codecs.arrow import ARROW, write_stream
from streamfuse.service.codecs.json import JSON, result_rows, write_json
from streamfuse.service.refusals import log

# Brokers take messages of about 1 MB unless told otherwise.
ARROW_BYTES = 2**19
POLL_SECONDS, LONGEST_PAUSE = 0.05, 5.0
# A connection that has been idle this long is made anew, before a broker or a firewall drops it.
IDLE_SECONDS = 60.0


class SinkWorker(DeliveryWorker[Sink]):
    """Its place is the number of the last one delivered: a result's sequence, or else an id."""

    def __init__(self, sink: Sink, store: Store) -> None:
        self.carries = sink.carries
        self._connection, self._used_at = ExitStack(), time.monotonic()
        self._send: Callable[[Sequence[Record]], None] | None = None
        super().__init__(sink.label, f"sink:{sink.label}:{sink.carries}", sink, store)

    @property
    def backlog(self) -> int:
        return max(self._last() - self._done, 0)

    def pause(self, failed_after: float | None) -> float:
        return POLL_SECONDS if failed_after is None else min(2 * failed_after, LONGEST_PAUSE)

    def close(self) -> None:
        self._send, self._used_at = None, time.monotonic()
        with suppress(Exception):
            self._connection.close()

    def _resume(self) -> None:
        store = self._store
        # Not the stream's name: a new stream may take that over, and its records would pass for repeats.
        store.set_note("id", identity := store.note("id") or secrets.token_hex(8))
        self._prefix = f"{identity}-{self.carries}"
        place = store.note(self.key) or {"done": self._before_first()}
        store.set_note(self.key, place)
        self._done: int = place["done"]
        self._sending: int | None = place.get("sending")

    def _last(self) -> int:
        if self.carries == "results":
            return self._store.snapshot.probes - 1
        return self._store.alert_count if self.carries == "alerts" else self._store.last_correction

    def _before_first(self) -> int:
        if self._target.start == "earliest":
            if self.carries != "results":
                return 0
            for sequence in read_page(self._store, 0, 1)["sequence"].to_pylist():
                return int(sequence) - 1
        return self._last()

    def _deliver(self) -> None:
        if time.monotonic() - self._used_at > IDLE_SECONDS:
            self.close()
        try:
            # Also with nothing to send, so that a wrong address shows before anything depends on it.
            self._send = self._send or self._connection.enter_context(self._target.connect())
            while (last := self._last()) > self._done:
                records, last = self._results(last) if self.carries == "results" else self._entries(last)
                if records:
                    self._send(records)
                self._done, self._sending, self._used_at = last, None, time.monotonic()
                self._keep({"done": last})
        except Exception:
            self.close()
            raise

    def _entries(self, last: int) -> tuple[list[Record], int]:
        entries: list[dict[str, Any]]
        if self.carries == "alerts":
            entries = list(map(asdict, islice(read_notices(self._store, self._done), PAGE)))
        else:
            entries = [
                {"id": own.id, "time": own.time, **asdict(own.correction), "stream": self._store.name}
                for own in self._store.corrections(self._done, PAGE)
            ]
        records = [self._record(own["id"], {**own, "time": own["time"].isoformat()}) for own in entries]
        return records, entries[-1]["id"] if entries else last

    def _results(self, last: int) -> tuple[list[Record], int]:
        limit = PAGE if self._sending is None else self._sending - self._done
        page = read_page(self._store, self._done + 1, limit)
        sequences = page["sequence"].to_pylist()
        if (first := sequences[0] if sequences else last + 1) > self._done + 1:
            log.error(
                "The sink %s misses results %d to %d. They were deleted by hand, or while it was not in use.",
                *(self.name, self._done + 1, first - 1),
            )
        if not sequences:
            return [], last
        if self._target.format == "json":
            return list(map(self._record, sequences, result_rows(page))), sequences[-1]
        # A repeat must be cut at the same place to have the same key.
        self._sending = sequences[-1]
        self._keep({"done": self._done, "sending": self._sending})
        return list(self._arrow_records(page, first)), sequences[-1]

    def _record(self, number: int, entry: dict[str, Any]) -> Record:
        return Record(f"{self._prefix}-{number}", write_json(entry), JSON)

    def _arrow_records(self, page: pa.RecordBatch, first: int) -> Iterator[Record]:
        if len(body := write_stream(page)) <= ARROW_BYTES or len(page) == 1:
            yield Record(f"{self._prefix}-{first}-{first + len(page) - 1}", body, ARROW)
        else:
            half = len(page) // 2
            yield from self._arrow_records(page.slice(0, half), first)
            yield from self._arrow_records(page.slice(half), first + half)

"""Reads each partition of each source on a thread, and merges them in the order of the messages' times."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from streamfuse.plugin import Message, Source
from streamfuse.plugin.connector import safe_reason
from streamfuse.runtime.sources.progress import Positions, Received
from streamfuse.runtime.sources.share import Share

# Backpressure: reading stops while a partition has its share of this waiting.
BUFFER_BYTES = 32 * 2**20
MESSAGE_OVERHEAD = 2**10
# One time from a wrong clock would stop every later deadline.
FUTURE_SECONDS = 60.0
LISTING_SECONDS = 30.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
PARTING_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Buffer:
    """Of one partition. Moments are by the monotonic clock."""

    source: Source
    partition: str
    after: str | None
    messages: deque[tuple[Received, float]] = field(default_factory=deque)  # each with its moment of arrival
    size: int = 0
    empty_at: float = -math.inf  # all that the partition had at this moment has arrived


class Merge:
    """A message is given out only when no other partition can still have an earlier one.

    So a backlog is joined as it would have been live, and a source that is away holds up the others.
    One thread takes messages. `wake` is called from others when there may be something new.
    """

    def __init__(
        self, sources: Sequence[Source], positions: Positions, wake: Callable[[], None], share: Share
    ) -> None:
        self.share = share
        self.sources, self._positions, self._wake = sources, positions, wake
        self._buffers: list[_Buffer] = []
        self._unlisted = {source.label for source in sources}
        self._errors: dict[tuple[str, str | None], str] = {}
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._last_arrival = time.monotonic()
        for source in sources:
            self._start(source, None, lambda source=source: self._list(source))  # type: ignore[misc]

    @property
    def errors(self) -> dict[str, str]:
        """Why a source cannot be read, for each that cannot."""
        return {label: reason for (label, _), reason in self._errors.copy().items()}

    def lags(self) -> dict[str, float]:
        """For each source with messages that wait, the age in seconds of the oldest."""
        with self._changed:
            oldest = [own.messages[0][0] for own in self._buffers if own.messages]
        oldest.sort(key=lambda message: -message.time)
        return {message.source: max(time.time() - message.time, 0.0) for message in oldest if message.time}

    def take(self) -> Received | None:
        with self._changed:
            waiting = [own for own in self._buffers if own.messages]
            if self._unlisted or not waiting:
                return None
            first = min(waiting, key=lambda own: (own.messages[0][0].time, own.source.label, own.partition))
            message, arrival = first.messages[0]
            if any(not own.messages and own.empty_at < arrival for own in self._buffers):
                return None
            first.messages.popleft()
            first.size -= len(message.body) + MESSAGE_OVERHEAD
            self._last_arrival = max(self._last_arrival, arrival)
            self._changed.notify_all()
            return message

    def quiet_seconds(self) -> float:
        """For how long after the last message taken it is certain that none came."""
        with self._changed:
            if self._unlisted or any(own.messages for own in self._buffers):
                return 0.0
            until = min((own.empty_at for own in self._buffers), default=time.monotonic())
            return max(until - self._last_arrival, 0.0)

    def close(self) -> None:
        with self._changed:
            self._stop.set()
            self._changed.notify_all()
        deadline = time.monotonic() + PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _start(self, source: Source, partition: str | None, work: Callable[[], None]) -> None:
        def keep_trying() -> None:
            pause, key = FIRST_PAUSE, (source.label, partition)
            while not self._stop.is_set():
                try:
                    work()
                except Exception as error:
                    pause = min(2 * pause, LONGEST_PAUSE) if key in self._errors else FIRST_PAUSE
                    reason = safe_reason(error, source)
                    if self.errors.get(source.label) != reason:
                        log.warning(
                            "The source %s failed, and will keep trying. All sources wait for it. %s",
                            source.label,
                            reason,
                        )
                    self._errors[key] = reason
                    self._stop.wait(pause)

        # A daemon, so that a hung broker cannot hold up the exit.
        thread = threading.Thread(target=keep_trying, name=source.label, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _recovered(self, source: Source, partition: str | None) -> None:
        if self._errors.pop((source.label, partition), None) and source.label not in self.errors:
            log.warning("The source %s is being read again.", source.label)

    def _list(self, source: Source) -> None:
        partitions = [name for name in source.partitions() if self.share.reads(source, name)]
        with self._changed:
            known = {own.partition for own in self._buffers if own.source is source}
            for partition in partitions:
                if partition not in known:
                    buffer = _Buffer(source, partition, self._positions.get((source.label, partition)))
                    self._buffers.append(buffer)
                    self._start(source, partition, lambda buffer=buffer: self._read(buffer))  # type: ignore[misc]
            self._unlisted.discard(source.label)
        self._recovered(source, None)
        self._stop.wait(LISTING_SECONDS)

    def _read(self, buffer: _Buffer) -> None:
        source = buffer.source
        with closing(source.read(buffer.partition, buffer.after)) as reading:
            while not self._stop.is_set():
                asked, messages = time.monotonic(), next(reading, None)
                if messages is None:
                    raise RuntimeError("read() must go on for ever")
                received = [_received(source, buffer.partition, message) for message in messages]
                self._recovered(source, buffer.partition)
                with self._changed:
                    arrival = time.monotonic()
                    buffer.messages.extend((own, arrival) for own in received)
                    buffer.size += sum(len(own.body) + MESSAGE_OVERHEAD for own in received)
                    if received:
                        buffer.after = received[-1].position
                    else:
                        buffer.empty_at = asked
                self._wake()
                with self._changed:
                    self._changed.wait_for(
                        lambda: buffer.size * len(self._buffers) < BUFFER_BYTES or self._stop.is_set()
                    )


def _received(source: Source, partition: str, message: Message) -> Received:
    if not (isinstance(message.position, str) and isinstance(message.body, bytes)):
        raise TypeError("a message's position must be text, and its body bytes")
    moment = float(message.time) if 0 < message.time < time.time() + FUTURE_SECONDS else 0.0
    labels = source.carries == "labels"
    return Received(source.label, partition, message.position, moment, labels, message.body, message.lost)

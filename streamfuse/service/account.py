"""The one account of the bytes that HTTP and Flight hold: of requests coming in, and answers going out.

In between, a request is the stream's, and counts against `Limits.pending_bytes`.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from enum import Enum, auto

from streamfuse.service.limits import Limits
from streamfuse.service.refusals import BusyError

# A client that has moved nothing for this long loses its room, as soon as another lacks some.
STALL_SECONDS = 5.0
_POLL_SECONDS = 0.05


class Lane(Enum):
    """Each has room of its own, so that none can keep out another."""

    LARGE = auto()
    SMALL = auto()
    ARRIVING = auto()  # Flight batches that are being read, at the size that they are expected to have
    WAITING = auto()  # Flight batches that the stream has no room for yet
    WRITING = auto()  # large Flight answers that are being sent, which cannot be timed out


class Account:
    """Any thread may use it. `lock` makes several calls one step, and is held while a hold is given up."""

    def __init__(self, limits: Limits) -> None:
        self._largest_small = limits.request_bytes // 64
        self._room = dict.fromkeys(Lane, 2 * limits.request_bytes) | {Lane.SMALL: limits.request_bytes}
        self._held: Counter[Lane] = Counter()
        self._stalling: dict[Hold, tuple[float, Callable[[], object]]] = {}
        self.lock = threading.Condition()

    def lane_for(self, size: int, large: Lane = Lane.LARGE) -> Lane:
        return Lane.SMALL if size <= self._largest_small else large

    def has_room(self, lane: Lane, wait: float = 0.0) -> bool:
        """False while `force` has put the lane over its limit."""
        with self.lock:
            return self._await(lane, lambda: self._held[lane] <= self._room[lane], wait)

    def take(self, hold: "Hold", size: int, lane: Lane, wait: float = 0.0) -> None:
        """Set a hold's size, or raise BusyError. An empty lane takes anything, so nothing waits for ever."""

        def fits() -> bool:
            own = hold.size if hold.lane is lane else 0
            others = self._held[lane] - own
            return size <= own or not others or others + size <= self._room[lane]

        with self.lock:
            if not self._await(lane, fits, wait):
                raise BusyError("The service is receiving and sending as much as it may. Try again.")
            self.force(hold, size, lane)

    def force(self, hold: "Hold", size: int, lane: Lane) -> None:
        """For bytes that can no longer be refused. New ones are, in their place."""
        with self.lock:
            self._held[hold.lane] -= hold.size
            self._held[lane] += size
            hold.size, hold.lane = size, lane
            self.lock.notify_all()

    def release(self, hold: "Hold") -> None:
        with self.lock:
            self._stalling.pop(hold, None)
            self.force(hold, 0, hold.lane)

    def expect_progress(self, hold: "Hold", give_up: Callable[[], object], seconds: float = 0.0) -> None:
        """Unless this is repeated in time, a thread that lacks room may call `give_up`. It must not wait."""
        with self.lock:
            self._stalling[hold] = time.monotonic() + (seconds or STALL_SECONDS), give_up

    def _await(self, lane: Lane, fits: Callable[[], bool], wait: float) -> bool:
        end = time.monotonic() + wait
        while not fits():
            now = time.monotonic()
            for hold, (due, give_up) in list(self._stalling.items()):
                if hold.lane is lane and due <= now:
                    del self._stalling[hold]
                    give_up()
            if now >= end:
                return fits()
            self.lock.wait_for(fits, min(end - now, _POLL_SECONDS))
        return True


class Hold:
    """What one request, batch or answer has in the account. Only the account changes it."""

    size = 0
    lane = Lane.SMALL

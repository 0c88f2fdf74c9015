"""Tells a frozen service from a slow one, which no fixed timeout can: a probe may wait long for its join."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TypeVar

from streamfuse.service.client.transport import PassingError

T = TypeVar("T")

PING_SECONDS = 1.0


@dataclass(frozen=True)
class Watchdog:
    """`is_silent` pings the service, and says whether nothing at all came back within so many seconds."""

    is_silent: Callable[[float], bool]
    patience: float

    def call(self, blocking: Callable[[], T], cancel: Callable[[], object] | None = None) -> T:
        """Waits for as long as the service answers pings. A call that has no `cancel` is then left behind."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(blocking())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="streamfuse call", daemon=True).start()
        try:
            while not wait([outcome], PING_SECONDS).done:
                if self.is_silent(self.patience) and not outcome.done():
                    raise PassingError(f"It was silent for {self.patience:g} s.", self.patience)
        finally:
            if cancel and not outcome.done():
                cancel()
                wait([outcome], PING_SECONDS)
        return outcome.result()

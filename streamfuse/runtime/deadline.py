"""Tells a hang from slow work. A thread's clock does not run while it compiles, or waits for workers."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from streamfuse.errors import SettingsError

DEADLINE_VARIABLE = "STREAMFUSE_ACTOR_DEADLINE"
DEFAULT_DEADLINE = 120.0

# True starts it from zero, and False stops it.
Clock = Callable[[bool], object]


def read_deadline() -> float:
    """The seconds that one batch may take."""
    text = os.environ.get(DEADLINE_VARIABLE) or DEFAULT_DEADLINE
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise SettingsError(f"{DEADLINE_VARIABLE} must be a number of seconds, up to a day, not {text!r}.")
    return seconds


@contextmanager
def timed(clock: Clock) -> Iterator[None]:
    """Run this clock for the calling thread."""
    _thread.clock = clock
    restart_clock()
    try:
        yield
    finally:
        _thread.clock = None
        clock(False)


@contextmanager
def untimed() -> Iterator[None]:
    """For a wait that has a deadline of its own, or needs none. The clock then starts from zero."""
    restart_clock(pauses=1)
    try:
        yield
    finally:
        restart_clock(pauses=-1)


def restart_clock(pauses: int = 0) -> None:
    _thread.pauses += pauses
    if _thread.clock:
        _thread.clock(not _thread.pauses)


class _Thread(threading.local):
    clock: Clock | None = None
    pauses = 0


class _Compiling(event.Listener):
    def on_start(self, _: event.Event) -> None:
        restart_clock(pauses=1)

    def on_end(self, _: event.Event) -> None:
        restart_clock(pauses=-1)


_thread = _Thread()
event.register("numba:compiler_lock", _Compiling())

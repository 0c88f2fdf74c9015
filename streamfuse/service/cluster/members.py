"""How a stream's members are found and called. A partition has its number, and the coordinator None."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from typing import Any, Protocol, TypeVar

from streamfuse.service.refusals import UnavailableError

T = TypeVar("T")


class LostError(UnavailableError):
    """A member's process has ended or does not answer."""


class Handle(Protocol):
    """Of one process that holds a `Member`."""

    def call(self, method: str, *arguments: Any) -> "Future[Any]":
        """It never waits. Once the process is known to have ended, the future fails with LostError."""

    def kill(self) -> None:
        """Free its name at once, even if the process lives on for a while."""


class Host(Protocol):
    """Runs one stream's members, which outlive whoever starts them."""

    def find(self, number: int | None) -> Handle | None: ...

    def start(self, numbers: Sequence[int | None], occupied: Sequence[str], avoid: Collection[str]) -> None:
        """A new process for each, unless another front door has just started one.

        `occupied` has the node of each other partition. Those in `avoid` are used only if there is no other.
        """


class Members:
    """Any thread may call. Calls go to the same process until it is forgotten."""

    def __init__(self, host: Host, partitions: int) -> None:
        self.host, self.partitions = host, range(partitions)
        self.everyone: list[int | None] = [None, *self.partitions]
        self._handles: dict[int | None, Handle] = {}
        self._calls: dict[Future[Any], int | None] = {}
        self._lock = threading.Lock()

    def call(self, number: int | None, method: str, *arguments: Any) -> "Future[Any]":
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()
        handle = self._handles.get(number) or self.host.find(number)
        if handle is None:
            answer.set_exception(_lost(number))
            return answer
        with self._lock:
            handle, self._calls[answer] = self._handles.setdefault(number, handle), number

        def finish(done: "Future[Any]") -> None:
            with self._lock:
                self._calls.pop(answer, None)
            with suppress(InvalidStateError):  # it was given up
                if error := done.exception():
                    answer.set_exception(_lost(number) if isinstance(error, LostError) else error)
                else:
                    answer.set_result(done.result())

        handle.call(method, *arguments).add_done_callback(finish)
        return answer

    def each(self, method: str, *arguments: Any) -> "list[Future[Any]]":
        return [self.call(number, method, *arguments) for number in self.partitions]

    def forget(self, number: int | None, kill: bool = False) -> None:
        """Its calls fail at once, since a frozen node would never say that the process has ended."""
        with self._lock:
            handle = self._handles.pop(number, None)
            calls = [call for call, own in self._calls.items() if own == number]
            for call in calls:
                del self._calls[call]
        if handle and kill:
            handle.kill()
        for call in calls:
            with suppress(InvalidStateError):
                call.set_exception(_lost(number))


def title(number: int | None) -> str:
    return "The coordinator" if number is None else f"Partition {number}"


def answered(calls: Iterable["Future[T]"]) -> list[T | None]:
    """Without waiting: each one's result, or None if it has failed or has none yet."""
    return [call.result() if call.done() and not call.exception() else None for call in calls]


def gathered(calls: Sequence["Future[Any]"], combine: Callable[[list[Any]], T]) -> "Future[T]":
    """Done when they all are. It has the first one's error, if any has failed."""
    return after(calls, lambda: combine([call.result() for call in calls]))


def after(calls: Sequence["Future[Any]"], conclude: Callable[[], T]) -> "Future[T]":
    """The outcome of `conclude`, which is called once, when they are all done."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    finished = count(1)

    def finish(_: object) -> None:
        if next(finished) == len(calls):
            try:
                result = conclude()
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    for call in calls:
        call.add_done_callback(finish)
    return outcome


def _lost(number: int | None) -> LostError:
    return LostError(f"{title(number)} is away, and is being started again. Send the request again.")

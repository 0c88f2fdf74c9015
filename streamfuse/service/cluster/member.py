"""The life of one member's process: it opens a partition or the coordinator, and says how it is."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from streamfuse.errors import StorageError, StreamfuseError
from streamfuse.service.cluster.coordinator import Coordinator
from streamfuse.service.cluster.members import Host, Members, title
from streamfuse.service.cluster.partition import PartitionService
from streamfuse.service.cluster.spec import StreamSpec, Version
from streamfuse.service.refusals import UnavailableError, log_failure

# A front door that has not called for this long has gone.
DOOR_SECONDS = 5.0
REOPEN_SECONDS = 0.5
CALL_THREADS = 32
KEPT_LINES = 100


@dataclass(frozen=True, kw_only=True)
class Status:
    node: str
    running: Version | None
    error: Exception | None  # why nothing is running
    unready: str | None
    failed: bool
    lines: list[tuple[int, int, str]]  # of its log: a number, the level and the text
    facts: dict[str, Any] = field(default_factory=dict)


class RecentLog(logging.Handler):
    """Keeps a member's last warnings for the front doors to show."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines: deque[tuple[int, int, str]] = deque(maxlen=KEPT_LINES)
        self._numbers = count(1)

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append((next(self._numbers), record.levelno, record.getMessage()))

    def after(self, seen: int) -> list[tuple[int, int, str]]:
        return [line for line in list(self._lines) if line[0] > seen]


class Member:
    """`address` is that of its node."""

    def __init__(self, number: int | None, host: Host, node: str, address: str) -> None:
        self.log = RecentLog()
        self._number, self._host, self._node, self._address = number, host, node, address
        self._doors: dict[str, float] = {}
        self._offered: Version | None = None
        self._running: StreamSpec | None = None
        self._error: Exception | None = None
        self._role: PartitionService | Coordinator | None = None
        self._opened, self._opening, self._ending = ExitStack(), threading.Lock(), threading.Event()
        self._threads = ThreadPoolExecutor(CALL_THREADS, "call")

    def call(self, method: str, *arguments: Any) -> "Future[Any]":
        """A method of its own or of its role. Where that gives a future, this stands for it."""
        outcome: Future[Any] = Future()

        def settle(done: "Future[Any]") -> None:
            if error := done.exception():
                outcome.set_exception(_fit_to_send(error))
            elif isinstance(result := done.result(), Future):
                result.add_done_callback(settle)
            else:
                outcome.set_result(result)

        if method == "beat":  # it must not wait behind calls that wait for the database
            outcome.set_result(self.beat(*arguments))
        else:
            self._threads.submit(self._dispatch, method, arguments).add_done_callback(settle)
        return outcome

    def beat(self, door: str, seen: int) -> Status:
        """`seen` is the number of the last line of its log that this door has."""
        self._doors[door], role, running = time.monotonic(), self._role, self._running
        return Status(
            node=self._node,
            running=running.version if role and running else None,
            error=self._error,
            unready=role.unready if role else str(self._error or "It is starting."),
            failed=bool(role and role.failed),
            lines=self.log.after(seen),
            facts=role.facts() if role else {},
        )

    def leave(self, door: str) -> bool:
        """Whether another front door is still there."""
        self._doors.pop(door, None)
        return time.monotonic() - max(self._doors.values(), default=-DOOR_SECONDS) < DOOR_SECONDS

    def spec(self) -> StreamSpec | None:
        return self._running

    def open(self, spec: StreamSpec) -> None:
        """If other flags do not fit the stream, it goes on with those that it had."""
        self._offered = spec.version
        with self._opening:
            before = self._running
            if before and before.version >= spec.version:
                return
            try:
                self._open_role(spec, patient=before is None)
            except Exception:
                if before:
                    self._open_role(before, patient=True)
                raise

    def close(self) -> None:
        self._ending.set()
        with self._opening:
            self._close_role()

    def _dispatch(self, method: str, arguments: tuple[Any, ...]) -> Any:
        target = self if method in ("leave", "spec", "open", "close") else self._role
        if target is None:
            raise UnavailableError(f"{title(self._number)} is starting. Send the request again.")
        return getattr(target, method)(*arguments)

    def _close_role(self) -> None:
        self._role = self._running = None
        with suppress(StorageError):  # the next owner writes whatever is left
            self._opened.close()

    def _open_role(self, spec: StreamSpec, patient: bool) -> None:
        """If `patient`, it waits for a database that is away, or a folder that a former owner still holds."""
        self._close_role()
        offered = self._offered
        while True:
            try:
                self._role, self._running, self._error = self._start(spec), spec, None
                return
            except StorageError as error:
                self._error = _fit_to_send(error)
                if not patient or self._ending.wait(REOPEN_SECONDS) or self._offered != offered:
                    raise

    def _start(self, spec: StreamSpec) -> PartitionService | Coordinator:
        with ExitStack() as stack:
            registry = spec.registry()
            store = stack.enter_context(closing(spec.open_store(self._number, registry)))
            role: PartitionService | Coordinator = (
                Coordinator(spec, store, Members(self._host, spec.partitions))
                if self._number is None
                else PartitionService(spec, store, self._address)
            )
            stack.callback(role.close)
            self._opened = stack.pop_all()
        return role


def _fit_to_send(error: BaseException) -> Exception:
    """Only our own errors are sure to unpickle, and to be fit for a client's eyes."""
    if isinstance(error, StreamfuseError):
        return type(error)(*error.args)
    log_failure("A call failed", error)
    return RuntimeError(f"{type(error).__name__}. The log has the place.")

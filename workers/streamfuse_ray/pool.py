"""A set of like actors. One that dies or hangs is replaced, and what it had been given is done again.

Ray's own retries are off: they can run a call twice or out of order, and never notice a hang. There is no
thread here. Everything happens while the caller waits for a job, or calls `tend`.
"""

import logging
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeAlias

import ray
from ray.exceptions import RayError, RayTaskError

from streamfuse.errors import PluginError, StreamfuseError
from streamfuse.runtime.deadline import DEADLINE_VARIABLE, untimed

Handle: TypeAlias = Any
Ref: TypeAlias = Any

# A job is blamed once it has been the last work of this many actors.
ATTEMPTS = 3

# Seconds on top of the deadline for an actor's start, and for a second attempt: the first may only have
# been compiling kernels. The actor then keeps the deadline itself, for all but compiling.
COLD_ALLOWANCE = 60.0

# How often an idle actor is pinged, and the longest that `close` waits for another thread.
TEND_SECONDS = 1.0

log = logging.getLogger("streamfuse.ray")


@dataclass(eq=False)
class Job:
    subject: str
    send: Callable[[Handle, float], Ref]  # with the deadline that the actor is to keep, or 0
    suspect: bool = False  # it is blamed for the first actor that it costs
    losses: int = 0
    given_up: bool = False
    done_by: Handle | None = None
    value: Any = None
    error: BaseException | None = None

    @property
    def settled(self) -> bool:
        return self.done_by is not None or self.error is not None


@dataclass(frozen=True)
class _Call:
    ref: Ref
    allowed: float
    # Weak, so that work which nobody waits for any more is not tried again.
    job: Callable[[], Job | None] = lambda: None


@dataclass(eq=False)
class _Member:
    handle: Handle
    calls: deque[_Call]  # an actor runs them in order, so the first is the one to time and to blame
    since: float = field(default_factory=monotonic)
    ready: bool = False
    refusal: BaseException | None = None

    @property
    def due(self) -> float:
        allowed = self.calls[0].allowed if self.calls else COLD_ALLOWANCE if self.refusal else float("inf")
        return self.since + allowed


class Pool:
    """`create` returns a new actor, and the call that starts it."""

    def __init__(self, size: int, deadline: float, create: Callable[[], tuple[Handle, Ref]]) -> None:
        self._deadline = deadline
        self._create = create
        self._waiting: deque[weakref.ref[Job]] = deque()
        self._failed_starts = 0
        self._last_failure = ""
        self._advancing = threading.Lock()
        self._closed = False
        self._members = [self._recruit() for _ in range(size)]

    @property
    def staffed(self) -> bool:
        """Any thread may ask."""
        return any(member.ready for member in self._members)

    def wait_until_ready(self, count: int) -> None:
        while sum(member.ready for member in self._members) < count:
            self._advance()
            self._raise_if_unstaffed(any)

    def submit(self, job: Job) -> None:
        self._waiting.append(weakref.ref(job))
        self._dispatch()

    def result(self, job: Job) -> Any:
        with untimed():
            while not job.settled:
                self._advance()
                if not job.settled:
                    self._raise_if_unstaffed(all)
        if job.error is not None:
            raise job.error
        return job.value

    def tend(self) -> None:
        """Ray tells of a lost actor only through a call to it."""
        for member in self._members:
            if member.calls or monotonic() >= member.due:
                self._advance(0.0)
            elif member.ready and monotonic() >= member.since + TEND_SECONDS:
                member.since = monotonic()
                member.calls.append(_Call(member.handle.ping.remote(), self._deadline))

    def check_open(self) -> None:
        if self._closed:
            raise StreamfuseError("The Ray actors have been closed.")

    def close(self) -> None:
        """Another thread may be waiting for a job. It gets an error, and is out of Ray by the end."""
        self._closed = True
        with self._advancing:
            members, self._members = self._members, []
        if ray.is_initialized():
            for member in members:
                ray.kill(member.handle)

    def _recruit(self) -> _Member:
        handle, started = self._create()
        return _Member(handle, deque([_Call(started, self._deadline + COLD_ALLOWANCE)]))

    def _dispatch(self) -> None:
        ready = [member for member in self._members if member.ready]
        while ready and self._waiting:
            reference = self._waiting.popleft()
            if (job := reference()) is None:
                continue
            member = min(ready, key=lambda member: (len(member.calls), member.since))
            if not member.calls:
                member.since = monotonic()
            if again := job.losses or job.suspect:
                # If this actor was lost along with the last one, the ping takes the blame.
                member.calls.append(_Call(member.handle.ping.remote(), self._deadline))
            sent = job.send(member.handle, self._deadline if again else 0)
            member.calls.append(_Call(sent, self._deadline + (COLD_ALLOWANCE if again else 0), reference))

    def _advance(self, patience: float = TEND_SECONDS) -> None:
        """Wait for one call to end, or one deadline to pass, and deal with it."""
        with self._advancing:
            self.check_open()
            busy = {member.calls[0].ref: member for member in self._members if member.calls}
            soonest = min(self._members, key=lambda member: member.due)
            patience = min(max(soonest.due - monotonic(), 0), patience) if busy else 0
            ended, _ = ray.wait(list(busy), timeout=patience)
            if ended:
                self._collect(busy[ended[0]])
            elif not busy or monotonic() >= soonest.due:
                self._replace(soonest, _silence(soonest, soonest.due - soonest.since))
            self._dispatch()

    def _collect(self, member: _Member) -> None:
        call, value, error = member.calls[0], None, None
        try:
            value = ray.get(call.ref, timeout=self._deadline)
        except RayTaskError as raised:
            error = raised.cause if isinstance(raised.cause, StreamfuseError | OSError) else raised
        except RayError as lost:
            # On a second attempt it ends itself at the deadline. That was no accident, and no compiling.
            hung = bool(call.job()) and call.allowed > self._deadline <= monotonic() - member.since
            self._replace(member, _silence(member, self._deadline) if hung else _fate(lost), hung)
            return
        member.calls.popleft()
        member.since = monotonic()
        if job := call.job():
            job.done_by, job.value, job.error = member.handle, value, error
        elif not member.ready:
            member.ready, member.refusal = error is None, error
            if member.ready:
                self._failed_starts = 0

    def _replace(self, member: _Member, fate: str, certain: bool = False) -> None:
        ray.kill(member.handle)
        self._members[self._members.index(member)] = self._recruit()
        if not member.ready:
            # One that died may have been unlucky. One that found no room has been waited for long enough.
            self._failed_starts += ATTEMPTS if member.calls and monotonic() >= member.due else 1
            self._last_failure = str(member.refusal or f"The last one {fate}.")
            log.warning("A scoring actor did not start. %s", self._last_failure)
            return
        log.warning("A scoring actor %s. It is being replaced, and its work done again.", fate)
        if blamed := member.calls[0].job():
            blamed.losses += 1
            if certain or blamed.suspect or blamed.losses == ATTEMPTS:
                cost = (
                    "another scoring actor. It"
                    if blamed.suspect
                    else f"{blamed.losses} scoring actors. The last one"
                )
                blamed.given_up = True
                blamed.error = PluginError(
                    f"Gave up on {blamed.subject}, which cost {cost} {fate}. "
                    "Look for a plugin that crashes or hangs, or a batch too large for memory."
                )
        jobs = [job for call in member.calls if (job := call.job()) and not job.settled]
        self._waiting.extendleft(map(weakref.ref, reversed(jobs)))

    def _raise_if_unstaffed(self, enough: Callable[[list[bool]], bool]) -> None:
        """At the start any refusal is an error. Later, work goes on for as long as someone can do it."""
        refusals = [member.refusal for member in self._members]
        if enough([refusal is not None for refusal in refusals]):
            raise next(filter(None, refusals))
        if self._failed_starts >= ATTEMPTS and not self.staffed:
            self._failed_starts = 0
            raise StreamfuseError(
                f"No scoring actor could be started. {self._last_failure} Check that the cluster has "
                "a free CPU, and that streamfuse is installed on every node."
            )


def _silence(member: _Member, seconds: float) -> str:
    return f"gave no answer in {seconds:.0f} s" + (f" (see {DEADLINE_VARIABLE})" if member.ready else "")


def _fate(lost: RayError) -> str:
    if isinstance(lost, ray.exceptions.OutOfMemoryError):
        return "ran out of memory"
    return "died"

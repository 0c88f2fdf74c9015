"""A set of like actors. One that dies or hangs is replaced, and what it had been given is done again.

Ray's own retries are off: they can run a call twice or out of order, and never notice a hang. There is no
thread here. Everything happens while the caller waits for a job.
"""

import logging
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeAlias

import ray
from ray.exceptions import RayError, RayTaskError

from streamfuse.errors import StreamfuseError

Handle: TypeAlias = Any
Ref: TypeAlias = Any

DEADLINE_VARIABLE = "STREAMFUSE_ACTOR_DEADLINE"

# A job is blamed once it has been the last work of this many actors.
ATTEMPTS = 3

# Seconds on top of the deadline for an actor's start, and for a second attempt: the first may only have
# been compiling kernels.
COLD_ALLOWANCE = 60.0

log = logging.getLogger("streamfuse.ray")


@dataclass(eq=False)
class Job:
    subject: str
    send: Callable[[Handle], Ref]
    losses: int = 0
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
        self._members = [self._recruit() for _ in range(size)]

    def wait_until_ready(self, count: int) -> None:
        while sum(member.ready for member in self._members) < count:
            self._advance()
            self._raise_if_unstaffed(any)

    def submit(self, job: Job) -> None:
        self._waiting.append(weakref.ref(job))
        self._dispatch()

    def result(self, job: Job) -> Any:
        while not job.settled:
            self._advance()
            if not job.settled:
                self._raise_if_unstaffed(all)
        if job.error is not None:
            raise job.error
        return job.value

    def check_open(self) -> None:
        if not self._members:
            raise StreamfuseError("The Ray actors have been closed.")

    def close(self) -> None:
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
            if job.losses:
                # If this actor was lost along with the last one, the ping takes the blame.
                member.calls.append(_Call(member.handle.ping.remote(), self._deadline))
            allowed = self._deadline + (COLD_ALLOWANCE if job.losses else 0)
            member.calls.append(_Call(job.send(member.handle), allowed, reference))

    def _advance(self) -> None:
        """Wait for one call to end, or one deadline to pass, and deal with it."""
        self.check_open()
        busy = {member.calls[0].ref: member for member in self._members if member.calls}
        soonest = min(self._members, key=lambda member: member.due)
        patience = max(soonest.due - monotonic(), 0) if busy else 0
        ended, _ = ray.wait(list(busy), timeout=patience)
        if ended:
            self._collect(busy[ended[0]])
        elif not busy or monotonic() >= soonest.due:
            waited = f"gave no answer in {soonest.due - soonest.since:.0f} s"
            self._replace(soonest, f"{waited} (see {DEADLINE_VARIABLE})" if soonest.ready else waited)
        self._dispatch()

    def _collect(self, member: _Member) -> None:
        call, value, error = member.calls[0], None, None
        try:
            value = ray.get(call.ref, timeout=self._deadline)
        except RayTaskError as raised:
            error = raised.cause if isinstance(raised.cause, StreamfuseError | OSError) else raised
        except RayError as lost:
            self._replace(member, _fate(lost))
            return
        member.calls.popleft()
        member.since = monotonic()
        if job := call.job():
            job.done_by, job.value, job.error = member.handle, value, error
        elif not member.ready:
            member.ready, member.refusal = error is None, error
            if member.ready:
                self._failed_starts = 0

    def _replace(self, member: _Member, fate: str) -> None:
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
            if blamed.losses == ATTEMPTS:
                blamed.error = StreamfuseError(
                    f"Gave up on {blamed.subject}, which cost {ATTEMPTS} scoring actors. The last one "
                    f"{fate}. Look for a plugin that crashes or hangs, or a batch too large for memory."
                )
        jobs = [job for call in member.calls if (job := call.job()) and not job.settled]
        self._waiting.extendleft(map(weakref.ref, reversed(jobs)))

    def _raise_if_unstaffed(self, enough: Callable[[list[bool]], bool]) -> None:
        """At the start any refusal is an error. Later, work goes on for as long as someone can do it."""
        refusals = [member.refusal for member in self._members]
        if enough([refusal is not None for refusal in refusals]):
            raise next(filter(None, refusals))
        if self._failed_starts >= ATTEMPTS and not any(member.ready for member in self._members):
            self._failed_starts = 0
            raise StreamfuseError(
                f"No scoring actor could be started. {self._last_failure} Check that the cluster has "
                "a free CPU, and that streamfuse is installed on every node."
            )


def _fate(lost: RayError) -> str:
    if isinstance(lost, ray.exceptions.OutOfMemoryError):
        return "ran out of memory"
    return "died"

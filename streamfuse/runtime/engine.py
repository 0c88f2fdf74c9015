"""Where scoring and the monitor run: in this process here, on actors in `streamfuse_ray`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from streamfuse.arrays import Bools
from streamfuse.batch.chunk import Work
from streamfuse.monitor.fold import Folded
from streamfuse.plugin import State
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.score import Scored, score

T = TypeVar("T")


class Ticket(Protocol):
    def result(self) -> Scored:
        """Wait for the scores, or raise what scoring raised. The engine deals with lost workers itself."""


class Engine(Protocol):
    """Runs one plan. It is used from one thread at a time."""

    @property
    def plan(self) -> Plan: ...

    @property
    def capacity(self) -> int:
        """How many batches are worth having in flight."""

    def score(self, work: Work, quarantined: Bools) -> Ticket: ...

    def monitor(self, operation: Callable[[Plan, State, T], Folded], state: State, argument: T) -> Folded:
        """Apply one of `streamfuse.monitor.fold`'s operations. They are pure, so a retry is safe."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class LocalEngine:
    plan: Plan
    capacity: int = 1

    def score(self, work: Work, quarantined: Bools) -> Ticket:
        return _Deferred(work, self.plan, quarantined)

    def monitor(self, operation: Callable[[Plan, State, T], Folded], state: State, argument: T) -> Folded:
        return operation(self.plan, state, argument)

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class _Deferred:
    work: Work
    plan: Plan
    quarantined: Bools

    def result(self) -> Scored:
        return score(self.work, self.plan, self.quarantined)

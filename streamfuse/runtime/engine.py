"""Where scoring runs: in this process here, on actors in `streamfuse_ray`."""

from dataclasses import dataclass
from typing import Protocol

from streamfuse.batch.chunk import Work
from streamfuse.runtime.deadline import restart_clock
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.score import Scored, score


class Ticket(Protocol):
    def result(self) -> Scored:
        """Wait for the scores, or raise what scoring raised. The engine deals with lost workers itself."""


class Engine(Protocol):
    """It is used from one thread at a time."""

    @property
    def capacity(self) -> int:
        """How many batches are worth having in flight."""

    @property
    def unready(self) -> str | None:
        """Why it cannot score just now, if it cannot. Any thread may ask, and it never waits."""

    def score(self, work: Work, plan: Plan) -> Ticket: ...

    def tend(self) -> None:
        """Find and replace lost workers while there is no work. It never waits."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class LocalEngine:
    capacity: int = 1
    unready = None

    def score(self, work: Work, plan: Plan) -> Ticket:
        return _Deferred(work, plan)

    def tend(self) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class _Deferred:
    work: Work
    plan: Plan

    def result(self) -> Scored:
        restart_clock()  # the deadline is for each batch
        return score(self.work, self.plan)

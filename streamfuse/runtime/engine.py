"""Where scoring runs: in this process here, on actors in `streamfuse_ray`."""

from dataclasses import dataclass
from typing import Protocol

from streamfuse.batch.chunk import Work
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

    def score(self, work: Work, plan: Plan) -> Ticket: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class LocalEngine:
    capacity: int = 1

    def score(self, work: Work, plan: Plan) -> Ticket:
        return _Deferred(work, plan)

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class _Deferred:
    work: Work
    plan: Plan

    def result(self) -> Scored:
        return score(self.work, self.plan)

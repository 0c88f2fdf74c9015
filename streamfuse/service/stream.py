"""A live stream as HTTP, Flight, the dashboard and the metrics see it, in one process or in many."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from streamfuse.errors import InputError
from streamfuse.runtime.commands import Truth
from streamfuse.scoring.model import Model
from streamfuse.scoring.plan import Plan
from streamfuse.service.limits import Limits
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.metrics.traffic import Traffic
from streamfuse.service.refusals import Refusal, refusal_for
from streamfuse.service.validator import Checked, Validator

Json = dict[str, Any]

MAX_PERIODS = 10_000


@dataclass(frozen=True)
class Receipt:
    """For an accepted request. Once it is `done`, `Stream.answer` gives its results without waiting."""

    done: "Future[Any]"
    schema: pa.Schema
    accepted: float


R = TypeVar("R", bound=Receipt)


class Delivery(NamedTuple):
    """How a notifier or sink is doing."""

    kind: str
    name: str
    backlog: int
    failures: int
    error: str


class Stream(ABC, Generic[R]):
    """Any thread may call any method. Whatever it reports or answers has been committed.

    Sequences and dead letters are numbered in each `partition`, which is None in a stream without any.
    """

    name: str

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._traffic = Traffic()

    @abstractmethod
    def close(self) -> None:
        """Answer what was accepted and refuse the rest."""

    @property
    @abstractmethod
    def plan(self) -> Plan:
        """For its matchers and settings. Each partition has its own quarantine and learning."""

    @property
    @abstractmethod
    def columns(self) -> pa.Schema:
        """Every column that any result has."""

    @property
    @abstractmethod
    def failed(self) -> bool:
        """Whether it has ended, or can never answer again."""

    @property
    @abstractmethod
    def unready(self) -> str | None:
        """Why new probes cannot be answered, if they cannot. It never waits."""

    @abstractmethod
    def validator(self, schema: pa.Schema) -> Validator: ...

    @abstractmethod
    def submit(self, checked: Checked, wait: float = 0.0) -> R:
        """Raises BusyError if there is no room within `wait` seconds."""

    @abstractmethod
    def answer(self, receipt: R) -> pa.RecordBatch:
        """One result for each row of the request. Waits for the commit, or raises the refusal."""

    @abstractmethod
    def label(self, labels: Mapping[str, Truth]) -> "Future[Json]":
        """Label earlier probes, as `Partition.label` does. Pending probes are waited for."""

    @abstractmethod
    def accept(self, matcher: str) -> "Future[Json]":
        """Take a matcher's present scores as its normal ones."""

    @abstractmethod
    def configure(self, patch: Mapping[str, Any], reason: str | None = None) -> "Future[Json]":
        """Change the settings. A model must come as its contents: no client names a file of the service's."""

    @abstractmethod
    def erase(self, ids: Sequence[str]) -> "Future[Json]":
        """Erase people or probes, as `Partition.erase` does. Scoring goes on for most of the time."""

    @abstractmethod
    def settings(self) -> Json: ...

    @abstractmethod
    def changes(self) -> list[Json]:
        """The start and every change of settings, oldest first."""

    @abstractmethod
    def model(self, partition: int | None = None) -> Model: ...

    @abstractmethod
    def summary(self) -> Json:
        """The figures of summary.json, and `traffic` since the start. Do not change what it returns."""

    @abstractmethod
    def totals(self) -> tuple[int, dict[str, Totals]]:
        """How many probes there were since the start, and the totals of each matcher."""

    @abstractmethod
    def deliveries(self) -> list[Delivery]: ...

    @abstractmethod
    def free_bytes(self) -> int | None:
        """Room on the fullest local disk that holds the stream, if any does."""

    @abstractmethod
    def results(self, after: int | None, limit: int, partition: int | None = None) -> pa.RecordBatch:
        """The next results after this sequence, or the oldest that are kept. It never skips one."""

    @abstractmethod
    def awaits_results(self, after: int | None, partition: int | None = None) -> bool:
        """Whether a reader who has come this far should wait. It never waits itself."""

    @abstractmethod
    def look_up(self, probe_id: str) -> Json | None:
        """A probe's `result`, the label now in force, and its `audit` record."""

    @abstractmethod
    def look_up_at(self, sequence: int, partition: int | None = None) -> Json | None:
        """The same by its place in the stream, however old it is, as long as it is kept."""

    @abstractmethod
    def alerts(self, after: int = 0, limit: int = -1) -> list[Json]:
        """Changes of state, oldest first, from the one after this id."""

    @abstractmethod
    def corrections(self, after: int = 0, limit: int = -1) -> list[Json]:
        """Answers that a broken matcher spoiled, oldest first, from the one after this id."""

    @abstractmethod
    def dead_letters(self, after: int, limit: int, partition: int | None = None) -> list[Json]: ...

    @abstractmethod
    def dead_letter_body(self, number: int, partition: int | None = None) -> bytes | None: ...

    def history(self, start: float | None, end: float | None, step: int, segment: str | None) -> list[Json]:
        """Times are seconds since 1970. By default it covers the last day."""
        end = time.time() + 1 if end is None else end
        start = end - 86_400 if start is None else start
        if not 0 < end - start <= MAX_PERIODS * step:
            raise InputError(f"The end must follow the start by up to {MAX_PERIODS:,} steps.")
        return self._history(int(start), int(end), step, segment)

    def routing(self) -> Json:
        """The Flight `endpoints` of the partitions, if it has any, and the column that probes go `by`."""
        return {"endpoints": [], "by": self.plan.by}

    def refuse(self, reason: BaseException | Refusal, of_input: bool = False) -> Refusal:
        """Count a refusal, and put it in terms for the client. One of probes or labels may lose them."""
        refusal = reason if isinstance(reason, Refusal) else refusal_for(reason)
        self._traffic.refused(refusal.status, of_input and refusal.status not in (401, 403))
        return refusal

    @abstractmethod
    def _history(self, start: int, end: int, step: int, segment: str | None) -> list[Json]: ...


AnyStream = Stream[Any]


def in_background(work: Callable[[], Json]) -> "Future[Json]":
    threads = ThreadPoolExecutor(1, "command")
    done = threads.submit(work)
    threads.shutdown(wait=False)
    return done

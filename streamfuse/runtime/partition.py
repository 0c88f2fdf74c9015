"""The one loop: score, monitor, commit. Files, the service and `Scorer` all drive it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from streamfuse.batch.chunk import Work, cut
from streamfuse.monitor import fold, learning
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import State
from streamfuse.runtime import commands
from streamfuse.runtime.batcher import Batcher, Job, coalesced
from streamfuse.runtime.checkpoint import PARTITION, Checkpoint, CheckpointStore, Snapshot
from streamfuse.runtime.configuration import Configuration, Layer
from streamfuse.runtime.corrections import add_corrections
from streamfuse.runtime.engine import Engine, LocalEngine, Ticket
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.store.memory import MemoryStore
from streamfuse.scoring.results import numbered, result_schema

# A group commit holds no more results than this.
COMMIT_BYTES = 2 * 2**20
# On a slow store it waits this many times as long as the last commit took, but only so many times longer.
COMMIT_RATIO = 5
# After a change of plan, a long batch goes on this many probes at a time, so that another wastes little.
RESCORED_PROBES = 4096


class _InFlight(NamedTuple):
    jobs: list[Job]
    work: Work
    ticket: Ticket  # for its probes up to the next learning step


class Partition:
    """Takes probes, labels and commands in one order, which with the settings decides every answer.

    The engine scores ahead on the guess that the plan will stay. The monitor takes the evidence in order,
    and whatever follows a change of plan is scored again. A job that fails changes nothing.

    While more work waits, results are held for `commit_seconds` or so and committed together. `listeners`
    get each checkpoint once it is committed. A partition is used from one thread.
    """

    def __init__(
        self, store: CheckpointStore, engine: Engine | None = None, commit_seconds: float = 0.0
    ) -> None:
        self.store, self.engine = store, engine or LocalEngine()
        self.listeners: list[Callable[[Checkpoint], None]] = []
        self.digests: Callable[[str], Mapping[str, int]] | None = None
        self._commit_seconds = self._hold_seconds = commit_seconds
        self._queue = Batcher()
        self._in_flight: deque[_InFlight] = deque()
        self._in_transaction = False
        self._due: float
        self._begin()

    @classmethod
    def in_memory(
        cls, configuration: Configuration, engine: Engine | None = None, state: State | None = None
    ) -> "Partition":
        """One that keeps nothing on disk."""
        return cls(MemoryStore(Snapshot.of(configuration, state)), engine)

    @property
    def idle(self) -> bool:
        return not (self._queue or self._in_flight or self._scored)

    def put(self, job: Job) -> None:
        self._queue.put(job)

    def advance(self, more: bool = False) -> None:
        """Finish the oldest batch, and commit unless other work waits or there is `more` to come."""
        self._dispatch()
        if self._in_flight:
            self._collect(self._in_flight.popleft())
        waiting = more or len(self._queue) > 0
        self._dispatch()
        if self._scored and not (waiting and time.monotonic() < self._due and self._held < COMMIT_BYTES):
            self.commit()

    def process(self, works: Iterable[Work]) -> Iterator[pa.RecordBatch]:
        """The committed results of each, with a bounded number in flight. It stops at the first error."""
        outcomes: deque[pa.RecordBatch | Exception] = deque()
        unreadable: list[Exception] = []

        def readable() -> Iterator[Work]:
            try:
                yield from works
            except Exception as error:  # it takes its turn, however far the engine has read ahead
                unreadable.append(error)

        def finish(left: int, more: bool) -> Iterator[pa.RecordBatch]:
            while len(self._queue) + len(self._in_flight) > left:
                self.advance(more or len(self._in_flight) > 1)
                while outcomes:
                    if isinstance(outcome := outcomes.popleft(), Exception):
                        raise outcome
                    yield outcome

        try:
            for work in readable():
                self._queue.put_alone(Job(work, outcomes.append))
                self._dispatch()
                yield from finish(self.engine.capacity - 1, more=True)
            yield from finish(0, more=False)
            self.commit()
            yield from outcomes
            if unreadable:
                raise unreadable.pop()
        finally:
            self._abandon()

    def finish(self) -> None:
        """Score all that waits."""
        while self._queue or self._in_flight:
            self.advance()

    @contextmanager
    def transaction(self) -> Iterator[Checkpoint]:
        """The jobs and commands inside are committed as one, if the checkpoint has `progress` by the end."""
        self.finish()
        self.commit()
        self._in_transaction = True
        try:
            yield self._open
            self.finish()
            self._in_transaction = False
            if self._open.progress:
                self._commit()
        finally:
            self._in_transaction = False
            self._abandon()

    def commit(self) -> None:
        """Commit what has been scored, and answer it."""
        if self._scored:
            self._commit()

    def label(self, labels: Mapping[Any, commands.Truth], correcting: bool = True) -> dict[str, Any]:
        """Give earlier probes their mates' ids, False for "not enrolled", or None to withdraw a label.

        Unless `correcting`, a probe that has a label keeps it.
        """
        return self._command(lambda step: commands.label(step, self.store, labels, correcting))

    def accept(self, matcher: str) -> dict[str, Any]:
        """Take a matcher's present scores as its normal ones."""
        return self._command(lambda step: commands.accept(step, matcher))

    def configure(self, patch: Mapping[str, Any], reason: str | None = None) -> dict[str, Any]:
        """Change the settings from the next probe on."""
        return self._command(lambda step: commands.configure(step, patch, reason))

    def adopt(self, layer: Layer, reason: str | None = None) -> dict[str, Any]:
        """Take settings that were checked and stored elsewhere as this stream's. A repeat changes nothing."""
        return self._command(lambda step: commands.adopt(step, layer, reason))

    def erase(self, ids: Iterable[Any] | Erasure) -> dict[str, int]:
        """Take people or probes out of all that is stored, and count where they were.

        It takes an erasure that `Store.begin_erasure` has begun, too. If it fails, a repeat finishes it.
        """
        erasure = ids if isinstance(ids, Erasure) else Erasure(ids, self._open.snapshot.plan)
        self.finish()
        self._command(lambda step: commands.forget(step, erasure))
        self.store.erase(erasure)
        return dict(erasure.counts)

    def summary(self) -> dict[str, Any]:
        return summarize(self.store.snapshot.plan, self.store.snapshot.state)

    def _command(self, apply: Callable[[Checkpoint], dict[str, Any]]) -> dict[str, Any]:
        self.commit()
        step = Checkpoint(self._open.snapshot)
        answer = apply(step)
        self._correct(step)
        if step.snapshot is not self._open.snapshot:
            self._take(step)
            self._commit()
        return answer

    def _dispatch(self) -> None:
        _, plan, state = self._open.snapshot
        room = learning.room(plan, state) - sum(len(batch.work) for batch in self._in_flight)
        while self._queue and room > 0 and len(self._in_flight) < self.engine.capacity:
            jobs = self._queue.take()
            try:
                work = coalesced(jobs)
                ticket = self.engine.score(cut(work, 0, room), plan)
            except Exception as error:
                self._in_flight.append(_InFlight(jobs, jobs[0].work, _Failed(error)))
                return
            self._in_flight.append(_InFlight(jobs, work, ticket))
            room -= len(work)

    def _collect(self, batch: _InFlight) -> None:
        try:
            step = self._monitor(batch.work, batch.ticket)
        except Exception as error:
            self._isolate(batch.jobs, error)
            return
        results = step.results[0] if len(step.results) == 1 else pa.concat_batches(step.results)
        step.results, start = [results] if len(results) else [], 0
        for job in batch.jobs:
            self._scored.append((job, cut(results, start, start := start + len(job.work))))
        self._held += results.get_total_buffer_size()
        self._due = min(self._due, time.monotonic() + self._hold_seconds)
        self._take(step)

    def _monitor(self, work: Work, ticket: Ticket) -> Checkpoint:
        step, done = Checkpoint(self._open.snapshot), 0
        while True:
            scored, (_, plan, state) = ticket.result(), step.snapshot
            step.follow(fold.observe(plan, state, scored.evidence))
            taken = step.snapshot.probes - state["probes"]
            step.results.append(self._placed(cut(scored.results, 0, taken), state["probes"]))
            if (done := done + taken) == len(work):
                self._correct(step)
                return step
            _, plan, state = step.snapshot
            size = min(learning.room(plan, state), RESCORED_PROBES)
            ticket = self.engine.score(cut(work, done, done + size), plan)

    def _placed(self, results: pa.RecordBatch, first: int) -> pa.RecordBatch:
        results = numbered(results, first)
        if self.store.partition is None:
            return results
        column = pa.repeat(pa.scalar(self.store.partition, PARTITION.type), len(results))
        return results.add_column(len(result_schema(())), PARTITION, column)

    def _correct(self, step: Checkpoint) -> None:
        unstored = self._open.results + step.results
        add_corrections(step, lambda first: chain(self.store.results_from(first), unstored))

    def _isolate(self, jobs: list[Job], error: Exception) -> None:
        """Halve a batch until the job at fault stands alone, so that it alone is refused."""
        if len(jobs) == 1:
            try:
                self.commit()
            finally:
                jobs[0].done(error)
        else:
            self._recall()
            self._queue.put_back([jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]])

    def _take(self, step: Checkpoint) -> None:
        if step.snapshot.plan is not self._open.snapshot.plan:
            self._recall()
        self._open.extend(step)

    def _recall(self) -> None:
        """Work in flight goes back to the head of the queue."""
        self._queue.put_back(batch.jobs for batch in self._in_flight)
        self._in_flight.clear()

    def _commit(self) -> None:
        """If this fails, the stream goes back to its last commit and every job under way gets the error."""
        if self._in_transaction:
            return
        checkpoint, scored = self._open, self._scored
        checkpoint.digests = checkpoint.digests or self.digests
        began, least = time.monotonic(), self._commit_seconds
        try:
            self.store.commit(checkpoint)
        except Exception as error:
            for job in self._abandon():
                job.done(error)
            raise
        self._hold_seconds = max(least, COMMIT_RATIO * min(time.monotonic() - began, least))
        self._begin()
        for listener in self.listeners:
            listener(checkpoint)
        for job, results in scored:
            job.done(results)

    def _abandon(self) -> list[Job]:
        self._recall()
        jobs = [*(job for job, _ in self._scored), *self._queue.drain()]
        self._begin()
        return jobs

    def _begin(self) -> None:
        self._open = Checkpoint(self.store.snapshot)
        self._scored: list[tuple[Job, pa.RecordBatch]] = []
        self._held = 0
        self._due = float("inf")


class _Failed(NamedTuple):
    """A batch that could not be sent fails in its turn, like any other."""

    error: Exception

    def result(self) -> Any:
        raise self.error

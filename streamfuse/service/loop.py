"""The one thread that changes the stream. Everything else hands it jobs and waits on futures."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from streamfuse.errors import InputError, PluginError, StorageError, StreamfuseError
from streamfuse.plugin import Source
from streamfuse.runtime.batcher import Job
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.deadline import timed, untimed
from streamfuse.runtime.engine import Engine
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from streamfuse.service.limits import Limits
from streamfuse.service.metrics.traffic import Traffic
from streamfuse.service.pending import PendingRequests, ReadyBatch, Request
from streamfuse.service.refusals import RETRY_SECONDS, UnavailableError, log, log_failure
from streamfuse.service.streams.consumer import Consumer
from streamfuse.service.watch import Watch, place_of

# When stopping, the longest that pending probes wait for their other matchers.
DRAIN_SECONDS = 5.0
# When stopping, the longest wait for one turn of the loop. What is still unanswered then is refused.
LAST_TURN_SECONDS = 10.0

# A write of this size has to succeed before a full disk counts as mended.
TRIAL_BYTES = 2**19
# Group commit: while there is a queue, answers are held this long for the next transaction.
COMMIT_SECONDS = 0.05

STOPPING = UnavailableError("The service is stopping. Send the request again when it is back.")


@dataclass(frozen=True)
class Command:
    """A change other than scoring. Commands run in order, each once the probes that it names are settled."""

    action: Callable[[Partition], Any]
    after: list[str]
    done: "Future[Any]"


class Loop:
    """`prepare` makes the writes that must precede any result. On a full disk it is called until it can."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        limits: Limits,
        committed: Callable[[Checkpoint], None],
        sources: Sequence[Source],
        traffic: Traffic,
        prepare: Callable[[], None],
    ) -> None:
        self._store, self._engine, self._watch = store, engine, Watch()
        self._prepare: Callable[[], None] | None = prepare
        self._requests = PendingRequests(store, limits)
        self._partition = Partition(store, engine, COMMIT_SECONDS)
        self._partition.listeners.append(committed)
        self._partition.digests = self._requests.digests
        self._storage_error: StorageError | None = None
        self._next_trial = 0.0
        try:
            self._write_trial(1)
        except StorageError as error:
            self._cannot_store(error)
        self._arrival = threading.Condition()
        self._messages_wait = True
        self.consumer: Consumer | None = None
        if sources or store.inbox.unfinished:
            self.consumer = Consumer(
                sources, self._partition, store, limits, self._requests, traffic, self._wake
            )
        self._expect()
        self._inbox: list[tuple[Request | Command, float]] = []
        self._commands: deque[Command] = deque()
        self._unfinished: set[Future[Any]] = set()
        self._stop_by: float | None = None
        self._turns, self._ending = 0, threading.Lock()
        self._ended = self._crashed = False
        self._thread = threading.Thread(target=self._run, name="scoring", daemon=True)
        self._thread.start()

    @property
    def pending(self) -> int:
        return len(self._requests)

    @property
    def failed(self) -> bool:
        return self._crashed or self._watch.expired

    @property
    def unready(self) -> str | None:
        return str(self.closed or "") or self._watch.complaint or self._engine.unready

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None or self._ended

    @property
    def closed(self) -> StreamfuseError | None:
        """Why new probes are refused, if they are."""
        return STOPPING if self.stopping else self._storage_error

    def put(self, job: Request | Command) -> None:
        job.done.set_running_or_notify_cancel()  # a client that goes away cannot take its job back
        with self._arrival:
            if self._ended:
                job.done.set_exception(UnavailableError(*STOPPING.args))
                return
            self._unfinished.add(job.done)
            job.done.add_done_callback(self._unfinished.discard)
            self._inbox.append((job, time.monotonic()))
            self._arrival.notify()

    def drain(self) -> None:
        """Answer every probe that was accepted, and end. A thread that hangs is left behind."""
        with self._arrival:
            self._stop_by = time.monotonic() + DRAIN_SECONDS
            self._arrival.notify()
        turns = -1
        while not self._ended and not self._watch.expired and turns != (turns := self._turns):
            self._thread.join(max(LAST_TURN_SECONDS - self._watch.seconds, RETRY_SECONDS))
        if not self._ended:
            log.error("Scoring hangs at %s. What is unanswered is refused.", place_of(self._thread))
        self._end()

    def _run(self) -> None:
        try:
            with timed(self._watch.clock):
                while not self._ended and (self._stop_by is None or len(self._requests) or self._commands):
                    self._turn()
                    self._turns += 1
        except BaseException as error:
            if not self._ended:
                self._crashed = True
                log_failure("The scoring thread failed", error)
        self._end()

    def _end(self) -> None:
        with self._ending:
            with self._arrival:
                ended, self._ended = self._ended, True
            for done in list(self._unfinished):
                with suppress(InvalidStateError):  # a hung thread may wake at any moment
                    done.set_exception(UnavailableError(*STOPPING.args))
            if self.consumer and not ended:
                self.consumer.merge.close()

    def _wake(self) -> None:
        with self._arrival:
            self._messages_wait = True
            self._arrival.notify()

    def _turn(self) -> None:
        if self._partition.idle:
            self._engine.tend()
        with untimed(), self._arrival:
            if not (self._inbox or self._requests.ready or self._messages_wait) and self._partition.idle:
                self._arrival.wait(self._patience())
            jobs, self._inbox, now = self._inbox, [], time.monotonic()
            self._messages_wait = False
        # Deadlines go by the time of arrival, so a part that came in time is never late for our own delays.
        for job, arrived in jobs:
            if isinstance(job, Command):
                job.after[:] = [probe_id for probe_id in job.after if probe_id in self._requests]
                self._commands.append(job)
            else:
                self._requests.add(job, arrived, self.closed)
        self._requests.expire(now if self._stop_by is None or now < self._stop_by else float("inf"))
        while self._requests.ready:
            ready = self._requests.ready.popleft()
            self._partition.put(Job(ready.batch, partial(self._finish, ready)))
        with suppress(StorageError):  # each job has been told
            self._partition.advance()
        self._do_commands()
        self._consume()
        if now >= self._next_trial:
            self._try_storage()

    def _consume(self) -> None:
        try:
            if self.consumer and not self.closed and self.consumer.advance():
                self._wake()
        except StorageError as error:
            self._cannot_store(error)

    def _patience(self) -> float:
        stop_by = self._stop_by if len(self._requests) or self._stop_by is None else 0.0
        moments = [
            moment - time.monotonic() for moment in (self._requests.next_due, stop_by) if moment is not None
        ]
        return max(min([*moments, RETRY_SECONDS]), 0.0)

    def _do_commands(self) -> None:
        # Probes that one command has released are scored before the next can change their matchers.
        while self._commands and not self._requests.ready:
            command = self._commands[0]
            while command.after and command.after[-1] not in self._requests:
                command.after.pop()
            if command.after:
                return
            self._commands.popleft()
            try:
                command.done.set_result(command.action(self._partition))
            except Exception as error:
                command.done.set_exception(
                    self._cannot_store(error) if isinstance(error, StorageError) else error
                )
            self._expect()

    def _expect(self) -> None:
        plan = self._store.plan
        self._requests.expect(plan.active, set(plan.names) - set(plan.active), time.monotonic())
        if self.consumer:
            self.consumer.expect()

    def _finish(self, ready: ReadyBatch, outcome: pa.RecordBatch | Exception) -> None:
        if isinstance(outcome, pa.RecordBatch):
            self._requests.answer(ready, outcome)
        elif isinstance(outcome, StorageError):
            self._requests.refuse([ready], self._cannot_store(outcome))
        else:
            log_failure("A batch could not be scored", outcome)
            if not isinstance(outcome, StreamfuseError):
                outcome = RuntimeError()
            elif not isinstance(outcome, InputError | PluginError):
                outcome = UnavailableError(f"The probes could not be scored: {outcome}")
            self._requests.refuse([ready], outcome)

    def _cannot_store(self, error: StorageError) -> StorageError:
        if not self._storage_error:
            self._next_trial = time.monotonic() + RETRY_SECONDS
            log.error("%s New work is refused until answers can be stored.", error)
        self._storage_error = StorageError(f"The service cannot store answers. {error}")
        return StorageError(*self._storage_error.args)

    def _try_storage(self) -> None:
        """Notices that the store is back or, since a failed look-up leads to no commit, that it is away."""
        self._next_trial = time.monotonic() + RETRY_SECONDS
        try:
            if self._storage_error:
                self._write_trial(TRIAL_BYTES)
                self._storage_error = None
                log.warning("Answers can be stored again.")
            else:
                self._store.confirm()
        except StorageError as error:
            self._cannot_store(error)

    def _write_trial(self, size: int) -> None:
        if self._prepare:
            self._prepare()
            self._prepare = None
        self._store.set_note("trial", " " * size)
        self._store.set_note("trial", None)

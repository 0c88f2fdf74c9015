"""Takes the sources' messages through the join into a partition, exactly once.

The input is a series of steps: a message enters, a deadline passes, or labels apply. Which comes next depends
on the messages and their times alone. A round is some steps in one transaction, with the positions reached.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from streamfuse.errors import InputError, PluginError, StorageError, StreamfuseError
from streamfuse.plugin import Source
from streamfuse.runtime.batcher import Job
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.sources.merge import Merge
from streamfuse.runtime.sources.progress import DeadLetter, Ledger, Progress, Received
from streamfuse.runtime.store import Store
from streamfuse.service.limits import Limits
from streamfuse.service.metrics.traffic import Traffic
from streamfuse.service.pending import PendingRequests, ReadyBatch
from streamfuse.service.refusals import RETRY_SECONDS, BusyError, log, log_failure, refusal_for
from streamfuse.service.streams.alerts import CALM_SECONDS, announce
from streamfuse.service.streams.decoding import decode, only
from streamfuse.service.streams.join import MessageJoin
from streamfuse.service.validator import Checked

# A round takes no more steps after any of these, so that requests and commits do not wait long.
ROUND_STEPS, ROUND_BYTES, ROUND_SECONDS = 4096, 32 * 2**20, 0.1


class _RedoError(Exception):
    """A step failed, and the steps after it had counted on it."""


@dataclass
class _Round:
    progress: Progress
    steps: int = 0
    bytes: int = 0
    taken: list[Received] = field(default_factory=list)
    unscored: list[tuple[int, ReadyBatch]] = field(default_factory=list)  # with the step that released each
    labelled: set[str] = field(default_factory=set)
    alerts: list[tuple[str, bool]] = field(default_factory=list)  # a source, and whether it fires
    resends: int = 0
    late: list[str] = field(default_factory=list)


class Consumer:
    """Only the partition's thread calls it. `requests` are those that the same partition has from clients."""

    def __init__(
        self,
        sources: Sequence[Source],
        partition: Partition,
        store: Store,
        limits: Limits,
        requests: PendingRequests,
        traffic: Traffic,
        wake: Callable[[], None],
    ) -> None:
        self._partition, self._store, self._limits = partition, store, limits
        self._requests, self._traffic = requests, traffic
        self._ahead: deque[Received] = deque()  # out of the merge, and not yet in a round
        self._most_steps, self._resume_at, self._warned = ROUND_STEPS, 0.0, False
        # Whether a restart would build another join or ledger. If so they are built again, in the same way.
        self._stale = True
        self._matchers: tuple[Sequence[str], Sequence[str]]
        self._ledger: Ledger
        self._join: MessageJoin
        self._restore()
        self._round = _Round(Progress(self._ledger))
        self.merge = Merge(sources, store.inbox.positions(), wake)

    def figures(self) -> dict[str, dict[str, Any]]:
        """By source, as of the last commit. Any thread may ask."""
        ledger, errors = self._store.inbox.ledger(), self.merge.errors
        return {
            source.label: {
                "messages": ledger.messages.get(source.label, 0),
                "dead_letters": ledger.dead_letters.get(source.label, 0),
                "error": errors.get(source.label),
            }
            for source in self.merge.sources
        }

    def expect(self) -> None:
        """Call it whenever the matchers or their modes may have changed."""
        self._stale |= self._matchers != (self._store.plan.active, self._store.plan.names)

    def advance(self) -> bool:
        """Commit one round, if there is anything to do. After a failure it is back at the last commit."""
        if time.monotonic() < self._resume_at:
            return False
        if self._stale:
            self._restore()
        self._round = _Round(Progress(self._ledger))
        if self._next_step() is None:
            return False
        try:
            with self._partition.transaction() as checkpoint:
                self._take_steps(checkpoint)
        except (_RedoError, StreamfuseError) as error:
            self._stale = True
            self._ahead.extendleft(reversed(self._round.taken))
            if isinstance(error, _RedoError):
                return True
            self._resume_at = time.monotonic() + RETRY_SECONDS
            if isinstance(error, StorageError):
                raise
            log_failure("Messages could not be scored, and will be tried again", error)
            return False
        self._traffic.count(resends=self._round.resends)
        self._traffic.arrived_late(self._round.late)
        return self._round.steps > 0

    def _restore(self) -> None:
        self._ledger, self._join = self._store.inbox.ledger(), MessageJoin(self._store, self._limits)
        active, names = self._matchers = self._store.plan.active, self._store.plan.names
        self._join.expect(active, set(names) - set(active), self._ledger.clock)
        for (number, message), ids in self._store.inbox.held():
            try:
                self._enter(message, number, ids)
            except InputError as error:  # under other limits than before the restart
                self._join.forget(number, message)
                self._join.refused.append((message, error))
        self._join.beside, self._requests.beside = self._requests, self._join
        self._stale = False

    def _take_steps(self, checkpoint: Checkpoint) -> None:
        end, most = time.monotonic() + ROUND_SECONDS, self._most_steps
        self._most_steps = min(2 * most, ROUND_STEPS)
        while self._round.steps < most and not self._must_end and (step := self._next_step()) and step():
            self._round.steps += 1
            self._collect()
            if self._round.bytes > ROUND_BYTES or time.monotonic() > end:
                break
        self._score()
        for source, firing in self._round.alerts:
            announce(checkpoint, source, firing)
        self._join.expire(-math.inf)  # stores the digests of late scores
        if self._round.steps:
            self._join.record(self._round.progress)
            checkpoint.progress, checkpoint.digests = self._round.progress, self._join.digests

    @property
    def _must_end(self) -> bool:
        """So that an alert or a rebuilt join has the same place among the probes, however rounds fall."""
        return bool(self._round.alerts) or self._stale

    def _next_step(self) -> Callable[[], bool] | None:
        """A step returns False, having changed nothing, if it must wait for the next round."""
        join, ledger = self._join, self._ledger
        if join.ready or join.refused:  # by a change of settings
            return lambda: True
        if join.due_labels is not None:
            return self._label
        if join.overfull:
            return self._make_room
        if not self._ahead and (message := self.merge.take()):
            self._ahead.append(message)
        now = (
            max(ledger.clock, self._ahead[0].time)
            if self._ahead
            else ledger.clock + self.merge.quiet_seconds()
        )
        deadline = math.inf if join.next_due is None else join.next_due
        calm, source = min(
            ((own, name) for name, own in ledger.alerting_until.items()), default=(math.inf, "")
        )
        if min(deadline, calm) <= now:
            return partial(self._expire, deadline) if deadline <= calm else partial(self._resolve, source)
        return self._admit if self._ahead else None

    def _expire(self, deadline: float) -> bool:
        self._join.expire(deadline)
        return True

    def _make_room(self) -> bool:
        if not self._warned:
            log.warning("The join is full, so probes leave it before their deadline. Raise --max-pending.")
        self._warned, deadline = True, self._join.next_due
        assert deadline is not None
        return self._expire(deadline)

    def _resolve(self, source: str) -> bool:
        del self._ledger.alerting_until[source]
        self._round.alerts.append((source, False))
        return True

    def _admit(self) -> bool:
        message, ledger = self._ahead[0], self._ledger
        timed, reason = message._replace(time=max(ledger.clock, message.time)), message.lost
        try:
            if not reason:
                self._enter(timed)
        except BusyError:  # a client has sent a part of one of its probes, which is settled first
            return False
        except StorageError:
            raise
        except Exception as error:
            reason = refusal_for(error).message
        ledger.clock = timed.time
        ledger.messages[message.source] = ledger.messages.get(message.source, 0) + 1
        self._round.taken.append(self._ahead.popleft())
        self._round.bytes += len(message.body)
        self._round.progress.positions[message.source, message.partition] = message.position
        if reason:
            self._set_aside(message, reason)
        return True

    def _enter(self, message: Received, number: int = 0, left: list[str] | None = None) -> None:
        content = decode(message, self._store.plan, self._join.columns, self._limits)
        if not isinstance(content, Checked):
            if not number and any(probe_id in self._requests for probe_id in content):
                raise BusyError
            self._join.add_labels(message, content, number)
        elif left is not None:
            self._join.add_probes(message, only(content.submission, set(left)), content.size, number)
        else:
            request = self._join.add_probes(message, content.submission, content.size)
            self._round.bytes += content.size
            self._round.resends += request.resends
            self._round.late += request.late

    def _label(self) -> bool:
        labels = self._join.due_labels or {}
        # Labels look up their probes, and those probes' earlier labels, in the store.
        if (
            any(probe_id in self._join or probe_id in self._round.labelled for probe_id in labels)
            and self._round.steps
        ):
            return False
        self._score()
        if self._must_end:
            return False
        message = self._join.take_labels()
        self._round.labelled.update(labels)
        try:
            if unknown := self._partition.label(labels)["unknown"]:
                self._set_aside(
                    message,
                    f"{len(unknown):,} of its {len(labels):,} labels name no probe within the horizon, such "
                    f"as {unknown[0]!r:.200}. Any others were applied.",
                )
        except StorageError:
            raise
        except Exception as error:
            self._set_aside(message, refusal_for(error).message)
        return True

    def _collect(self) -> None:
        """What the last step released or refused."""
        while self._join.ready:
            self._round.unscored.append((self._round.steps, self._join.ready.popleft()))
        while self._join.refused:
            message, error = self._join.refused.pop(0)
            self._stale = True  # other messages' probes may still have the deadline that this one set
            self._set_aside(message, refusal_for(error).message)

    def _score(self) -> None:
        join, failures = self._join, list[tuple[int, ReadyBatch, Exception]]()

        def finish(step: int, ready: ReadyBatch, outcome: pa.RecordBatch | Exception) -> None:
            if isinstance(outcome, pa.RecordBatch):
                join.answer(ready, outcome)
            else:
                failures.append((step, ready, outcome))

        for step, ready in self._round.unscored:
            self._partition.put(Job(ready.batch, partial(finish, step, ready)))
        self._round.unscored.clear()
        self._partition.finish()
        for step, ready, error in failures:
            if isinstance(error, StreamfuseError) and not isinstance(error, InputError | PluginError):
                raise error  # no fault of the message's
            self._most_steps = step
            if step < self._round.steps:
                raise _RedoError
            if not isinstance(error, StreamfuseError):
                log_failure("A batch could not be scored", error)
                error = InputError("The service failed on this message. Its log has the place.")
            join.refuse([ready], error)
        self._collect()

    def _set_aside(self, message: Received, reason: str) -> None:
        ledger, source = self._ledger, message.source
        self._round.progress.dead_letters.append(DeadLetter(message, reason))
        ledger.dead_letters[source] = ledger.dead_letters.get(source, 0) + 1
        if source not in ledger.alerting_until:
            self._round.alerts.append((source, True))
        # A loss is found after a long absence, when the messages' clock is about to leap.
        since = time.time() if message.lost else max(ledger.clock, message.time)
        ledger.alerting_until[source] = max(ledger.alerting_until.get(source, 0.0), since + CALM_SECONDS)

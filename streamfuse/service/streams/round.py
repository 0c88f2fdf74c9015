"""Some steps of the sources' input, which are committed together with the positions reached.

In a step a message enters, a deadline passes, or labels apply. Which comes next depends on the messages and
their times alone, so it does not matter where rounds end.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial

import pyarrow as pa

from streamfuse.batch.validate import labels_in
from streamfuse.errors import InputError, PluginError, StorageError, StreamfuseError
from streamfuse.runtime.batcher import Job
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.sources.merge import Merge
from streamfuse.runtime.sources.progress import DeadLetter, Ledger, Progress, Received
from streamfuse.service.limits import Limits
from streamfuse.service.pending import ReadyBatch
from streamfuse.service.refusals import BusyError, log_failure, refusal_for
from streamfuse.service.streams.alerts import CALM_SECONDS, announce
from streamfuse.service.streams.decoding import decode
from streamfuse.service.streams.join import MessageJoin
from streamfuse.service.validator import Checked, refuse_partition_column

# A round takes no more steps after either of these, so that requests and commits do not wait long.
ROUND_BYTES, ROUND_SECONDS = 32 * 2**20, 0.1


class RedoError(Exception):
    """A step failed, and the steps after it had counted on it."""


class Round:
    """It changes the join and the ledger in place. `ahead` has messages that are already out of the merge."""

    def __init__(
        self,
        partition: Partition,
        join: MessageJoin,
        ledger: Ledger,
        merge: Merge,
        ahead: deque[Received],
        limits: Limits,
    ) -> None:
        self.steps = self.resends = 0
        self.taken: list[Received] = []
        self.late: list[str] = []
        self.failed_step: int | None = None
        self.overflowed = False
        self.unsettled = False  # whether a restart would build the join differently
        self._partition, self._join, self._ledger = partition, join, ledger
        self._merge, self._ahead, self._limits = merge, ahead, limits
        self._progress, self._bytes = Progress(ledger), 0
        self._unscored: list[tuple[int, ReadyBatch]] = []  # with the step that released each
        self._labelled: set[str] = set()
        self._alerts: list[tuple[str, bool]] = []  # a source, and whether it fires

    @property
    def due(self) -> bool:
        return self._next_step() is not None

    def run(self, most_steps: int) -> None:
        with self._partition.transaction() as checkpoint:
            end = time.monotonic() + ROUND_SECONDS
            while self.steps < most_steps and not self._must_end and (step := self._next_step()) and step():
                self.steps += 1
                self._collect()
                if self._bytes > ROUND_BYTES or time.monotonic() > end:
                    break
            self._score()
            for source, firing in self._alerts:
                announce(checkpoint, source, firing)
            self._join.expire(-math.inf)  # stores the digests of late scores
            if self.steps:
                self._join.record(self._progress)
                checkpoint.progress, checkpoint.digests = self._progress, self._join.digests

    @property
    def _must_end(self) -> bool:
        """So that an alert or a rebuilt join has the same place among the probes, however rounds fall."""
        return bool(self._alerts) or self.unsettled

    def _next_step(self) -> Callable[[], bool] | None:
        """A step returns False, having changed nothing, if it must wait for the next round."""
        join, ledger = self._join, self._ledger
        if join.ready or join.refused:  # by a change of settings
            return lambda: True
        if join.due_labels is not None:
            return self._label
        if join.overfull:
            return self._make_room
        if not self._ahead and (message := self._merge.take()):
            self._ahead.append(message)
        now = (
            max(ledger.clock, self._ahead[0].time)
            if self._ahead
            else ledger.clock + self._merge.quiet_seconds()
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
        self.overflowed, deadline = True, self._join.next_due
        assert deadline is not None
        return self._expire(deadline)

    def _resolve(self, source: str) -> bool:
        del self._ledger.alerting_until[source]
        self._alerts.append((source, False))
        return True

    def _admit(self) -> bool:
        message, ledger = self._ahead[0], self._ledger
        timed, reason = message._replace(time=max(ledger.clock, message.time)), message.lost
        overdue: Mapping[str, Truth] = {}
        try:
            if not reason:
                overdue = self._enter(timed)
        except BusyError:  # one of its probes must be settled first, as when a client has sent a part
            return False
        except StorageError:
            raise
        except Exception as error:
            reason = refusal_for(error).message
        if overdue:
            self._score()
            self._labelled.update(overdue)
            try:
                self._partition.label(overdue, correcting=False)
            except InputError as error:
                reason = refusal_for(error).message
        ledger.clock = timed.time
        self.taken.append(self._ahead.popleft())
        self._bytes += len(message.body)
        self._progress.positions[message.source, message.partition] = message.position
        if self._merge.share.owns(message.partition):
            _count(ledger.messages, message)
            if reason:
                self._set_aside(message, reason)
        return True

    def _enter(self, message: Received) -> Mapping[str, Truth]:
        """Returns the labels that came with parts of probes which are already stored."""
        content = decode(message, self._partition.store.snapshot.plan, self._join.columns, self._limits)
        if isinstance(content, Checked):
            if self._merge.share.number is not None:
                refuse_partition_column(content.submission.batch.schema)
            labels = labels_in(content.submission.batch)
            if self.steps and any(self._join.has_left_join(own) or own in self._labelled for own in labels):
                raise BusyError
            request = self._join.add_probes(message, content.submission, content.size)
            self._bytes += content.size
            self.resends += request.resends
            self.late += request.late
            return {probe_id: own for probe_id, own in labels.items() if probe_id in request.sequences}
        if self._join.beside and any(map(self._join.beside.__contains__, content)):
            raise BusyError
        self._join.add_labels(message, content)
        return {}

    def _label(self) -> bool:
        labels = self._join.due_labels or {}
        # Labels look up their probes, and those probes' earlier labels, in the store.
        if any(probe_id in self._join or probe_id in self._labelled for probe_id in labels) and self.steps:
            return False
        self._score()
        if self._must_end:
            return False
        message = self._join.take_labels()
        self._labelled.update(labels)
        try:
            unknown, share = self._partition.label(labels)["unknown"], self._merge.share
            _count(self._ledger.labels, message, len(labels) * share.owns(message.partition))
            _count(self._ledger.labels_found, message, len(labels) - len(unknown))
            if unknown and not (message.labels and share.partitions > 1):  # or another may have them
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
            self._unscored.append((self.steps, self._join.ready.popleft()))
        while self._join.refused:
            message, error = self._join.refused.pop(0)
            self.unsettled = True  # other messages' probes may still have the deadline that this one set
            self._set_aside(message, refusal_for(error).message)

    def _score(self) -> None:
        join, failures = self._join, list[tuple[int, ReadyBatch, Exception]]()

        def finish(step: int, ready: ReadyBatch, outcome: pa.RecordBatch | Exception) -> None:
            if isinstance(outcome, pa.RecordBatch):
                join.answer(ready, outcome)
            else:
                failures.append((step, ready, outcome))

        for step, ready in self._unscored:
            self._partition.put(Job(ready.batch, partial(finish, step, ready)))
        self._unscored.clear()
        self._partition.finish()
        for step, ready, error in failures:
            if isinstance(error, StreamfuseError) and not isinstance(error, InputError | PluginError):
                raise error  # no fault of the message's
            self.failed_step = step
            if step < self.steps:
                raise RedoError
            if not isinstance(error, StreamfuseError):
                log_failure("A batch could not be scored", error)
                error = InputError("The service failed on this message. Its log has the place.")
            join.refuse([ready], error)
        self._collect()

    def _set_aside(self, message: Received, reason: str) -> None:
        ledger, source = self._ledger, message.source
        self._progress.dead_letters.append(DeadLetter(message, reason))
        _count(ledger.dead_letters, message)
        if source not in ledger.alerting_until:
            self._alerts.append((source, True))
        # A loss is found after a long absence, when the messages' clock is about to leap.
        since = time.time() if message.lost else max(ledger.clock, message.time)
        ledger.alerting_until[source] = max(ledger.alerting_until.get(source, 0.0), since + CALM_SECONDS)


def _count(by_source: dict[str, int], message: Received, more: int = 1) -> None:
    by_source[message.source] = by_source.get(message.source, 0) + more

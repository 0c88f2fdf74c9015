"""Takes the sources' messages through the join into a partition, exactly once."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from streamfuse.errors import InputError, StorageError, StreamfuseError
from streamfuse.plugin import Source
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.sources.merge import Merge
from streamfuse.runtime.sources.progress import Ledger, Received
from streamfuse.runtime.sources.share import Share
from streamfuse.runtime.store import Store
from streamfuse.service.limits import Limits
from streamfuse.service.metrics.traffic import Traffic
from streamfuse.service.pending import PendingRequests
from streamfuse.service.refusals import RETRY_SECONDS, log, log_failure
from streamfuse.service.streams.decoding import decode, only
from streamfuse.service.streams.join import MessageJoin
from streamfuse.service.streams.round import RedoError, Round
from streamfuse.service.validator import Checked

ROUND_STEPS = 4096
COUNTS = ("messages", "dead_letters", "labels", "labels_found")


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
        self.merge = Merge(
            sources, store.inbox.positions(), wake, Share(store.partition, store.partitions or 1)
        )

    def figures(self) -> dict[str, dict[str, Any]]:
        """By source, as of the last commit. Any thread may ask."""
        ledger, errors, lags = self._store.inbox.ledger(), self.merge.errors, self.merge.lags()
        return {
            source.label: {
                **{name: getattr(ledger, name).get(source.label, 0) for name in COUNTS},
                "lag_seconds": lags.get(source.label, 0.0),
                "error": errors.get(source.label),
            }
            for source in self.merge.sources
        }

    def expect(self) -> None:
        """Call it whenever the matchers or their modes may have changed."""
        self._stale |= self._matchers != (self._store.plan.active, self._store.plan.names)

    def reload(self) -> None:
        """Call it when the messages that wait in the store have been changed there."""
        self._stale = True

    def advance(self) -> bool:
        """Commit one round, if there is anything to do. After a failure it is back at the last commit."""
        if time.monotonic() < self._resume_at:
            return False
        if self._stale:
            self._restore()
        current = Round(self._partition, self._join, self._ledger, self.merge, self._ahead, self._limits)
        if not current.due:
            return False
        try:
            current.run(self._most_steps)
        except (RedoError, StreamfuseError) as error:
            self._stale = True
            self._ahead.extendleft(reversed(current.taken))
            if isinstance(error, RedoError):
                return True
            self._resume_at = time.monotonic() + RETRY_SECONDS
            if isinstance(error, StorageError):
                raise
            log_failure("Messages could not be scored, and will be tried again", error)
            return False
        finally:
            # A redo ends at the step that failed, and rounds then grow again.
            self._most_steps = current.failed_step or min(2 * self._most_steps, ROUND_STEPS)
        self._stale = current.unsettled
        self._traffic.count(resends=current.resends)
        self._traffic.arrived_late(current.late)
        if current.overflowed and not self._warned:
            self._warned = True
            log.warning("The join is full, so probes leave it before their deadline. Raise --max-pending.")
        return current.steps > 0

    def _restore(self) -> None:
        plan, join = self._store.plan, MessageJoin(self._store, self._limits)
        self._ledger, self._matchers = self._store.inbox.ledger(), (plan.active, plan.names)
        join.expect(plan.active, set(plan.names) - set(plan.active), self._ledger.clock)
        for (number, message), left in self._store.inbox.held():
            try:
                content = decode(message, plan, join.columns, self._limits)
                if isinstance(content, Checked):
                    join.add_probes(message, only(content.submission, set(left or ())), content.size, number)
                else:
                    join.add_labels(message, content, number)
            except InputError as error:  # under other limits than when it came
                join.give_up(number, message, error)
        join.beside, self._requests.beside = self._requests, join
        self._join, self._stale = join, False

"""The join of messages. It knows which of them wait, so that a checkpoint can hold them."""

from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from streamfuse.runtime.commands import Truth
from streamfuse.runtime.join.buffer import Joined
from streamfuse.runtime.join.submission import Submission
from streamfuse.runtime.sources.progress import Held, Progress, Received
from streamfuse.runtime.store import Store
from streamfuse.service.limits import REQUEST_OVERHEAD, Limits
from streamfuse.service.pending import PendingRequests, Request


@dataclass(eq=False)
class _Waiting:
    held: Held
    size: int
    ids: set[str]  # its probes in the join, or for labels those that they may have to wait for
    labels: Mapping[str, Truth] | None = None
    stored: bool = False


class MessageJoin(PendingRequests):
    """The rules are those of requests, by the messages' clock. Labels wait, in order, for their probes.

    `refused` gathers the messages that were let in and then failed.
    """

    def __init__(self, store: Store, limits: Limits) -> None:
        super().__init__(store, limits)
        self.refused: list[tuple[Received, BaseException]] = []
        self._limits = limits
        self._probes: dict[Submission, _Waiting] = {}
        self._labels: deque[_Waiting] = deque()
        self._changed: dict[_Waiting, bool] = {}  # since the last checkpoint, and whether it still waits
        self._bytes = self._count = 0

    @property
    def overfull(self) -> bool:
        """Reading cannot stop for this: the scores that would make room are further on."""
        return len(self._join) > self._limits.pending_probes or self._bytes > self._limits.pending_bytes

    @property
    def due_labels(self) -> Mapping[str, Truth] | None:
        """The oldest, once none of its probes is in the join."""
        if not self._labels:
            return None
        first = self._labels[0]
        while first.ids and next(iter(first.ids)) not in self._join:
            first.ids.pop()
        return None if first.ids else first.labels

    def add_probes(self, message: Received, submission: Submission, size: int, number: int = 0) -> Request:
        """Raises its refusal. A message that is restored from a checkpoint comes with its `number`."""
        request = Request(submission, Future())
        self.add(request, message.time, None)
        if request.done.done():
            request.done.result()
            return request
        request.done.add_done_callback(lambda done: self._ended(message, request.submission, done))
        if waiting := self._hold(message, submission.ids, size, number):
            self._probes[request.submission] = waiting
        return request

    def add_labels(self, message: Received, labels: Mapping[str, Truth], number: int = 0) -> None:
        waiting = self._hold(message, labels, len(message.body), number, labels)
        assert waiting
        self._labels.append(waiting)

    def take_labels(self) -> Received:
        self._drop(first := self._labels.popleft())
        return first.held.message

    def record(self, progress: Progress) -> None:
        """Add what has changed. If that is not committed, this join must be given up."""
        for waiting, waits in self._changed.items():
            number = waiting.held.number
            if waits and not waiting.stored:
                progress.held.append(waiting.held)
            if waits and waiting.labels is None:
                progress.waiting[number] = sorted(waiting.ids)
            if waiting.stored and not waits:
                progress.released.append(number)
            waiting.stored = True
        self._changed.clear()

    def _hold(
        self,
        message: Received,
        ids: Collection[str],
        size: int,
        number: int,
        labels: Mapping[str, Truth] | None = None,
    ) -> _Waiting | None:
        joining = set(filter(self._join.__contains__, ids))
        if not joining and labels is None and not number:
            return None
        self._count = number or self._count + 1
        size += len(message.body) + REQUEST_OVERHEAD
        waiting = _Waiting(Held(self._count, message), size, joining, labels, stored=bool(number))
        self._bytes += size
        if not joining and labels is None:  # under other settings than before the restart
            self._drop(waiting)
            return None
        if not number:
            self._changed[waiting] = True
        return waiting

    def give_up(self, number: int, message: Received, error: Exception) -> None:
        """For a stored message that could not be restored."""
        self.refused.append((message, error))
        self._count = max(self._count, number)
        self._changed[_Waiting(Held(number, message), 0, set(), stored=True)] = False

    def _drop(self, waiting: _Waiting) -> None:
        self._bytes -= waiting.size
        self._changed[waiting] = False

    def _ended(self, message: Received, submission: Submission, done: "Future[Any]") -> None:
        if error := done.exception():
            self.refused.append((message, error))
            if waiting := self._probes.pop(submission, None):
                self._drop(waiting)

    def _release(self, groups: list[Joined]) -> None:
        for probe_id in (probe_id for joined in groups for probe_id in joined.ids):
            for submission, _ in self._sources[probe_id]:
                if waiting := self._probes.get(submission):
                    waiting.ids.discard(probe_id)
                    self._changed[waiting] = True
                    if not waiting.ids:
                        self._drop(self._probes.pop(submission))
        super()._release(groups)

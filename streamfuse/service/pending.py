"""Who waits for which probe. Only the scoring thread uses it."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import pyarrow as pa

from streamfuse.runtime.join import Join, Joined, Submission
from streamfuse.runtime.store import Store


@dataclass(eq=False)
class Request:
    """`done` gives the results if they came in one batch, or else None: see `sequences`."""

    part: Submission
    done: "Future[pa.RecordBatch | None]"
    sequences: dict[str, int] = field(default_factory=dict)
    repeats: list[int] = field(default_factory=list)  # rows whose scores were not needed
    awaited: int = 0


@dataclass(frozen=True)
class ReadyBatch:
    """Probes that are ready to score, and are answered or refused together."""

    batch: pa.RecordBatch
    ids: list[str]
    owner: Request | None = None  # if it is exactly one request


class PendingRequests:
    def __init__(self, store: Store, deadline: float) -> None:
        self._store = store
        self._join = Join(store.plan.names, deadline)
        self._released: set[str] = set()  # left the join, or went round it, and not yet committed
        self._waiters: dict[str, list[Request]] = {}
        self._joining: set[str] = set()
        self.ready: deque[ReadyBatch] = deque()

    def __len__(self) -> int:
        return len(self._released) + len(self._joining)

    def __contains__(self, probe_id: str) -> bool:
        return probe_id in self._released or probe_id in self._joining

    @property
    def next_due(self) -> float | None:
        return self._join.next_due

    def add(self, request: Request, now: float, closed: Exception | None) -> None:
        """While `closed`, a request is refused with it if it has a probe that is new."""
        self.expire(now)
        part = request.part
        ids = set(part.ids)
        request.sequences = self._store.sequences(part.ids)
        awaited = ids - request.sequences.keys()
        new = awaited - self._released - self._joining
        if new and closed:
            request.done.set_exception(type(closed)(*closed.args))
        elif not awaited:
            request.repeats = list(range(len(part.ids)))
            request.done.set_result(None)
        elif len(new) == len(part.ids) == part.given.count(self._join.everyone):
            self._released |= ids
            self.ready.append(ReadyBatch(part.batch, part.ids, request))
        else:
            self._joining |= new
            request.awaited = len(awaited)
            for probe_id in awaited:
                self._waiters.setdefault(probe_id, []).append(request)
            rows: list[int] = []
            for row, probe_id in enumerate(part.ids):
                (rows if probe_id in self._joining else request.repeats).append(row)
            complete, repeats = self._join.add(part, rows, now)
            request.repeats += repeats
            self._release(complete)

    def expire(self, now: float) -> None:
        self._release(self._join.expire(now))

    def answer(self, batch: ReadyBatch, results: pa.RecordBatch) -> None:
        """Call it once these results are committed."""
        self._released.difference_update(batch.ids)
        if batch.owner:
            batch.owner.done.set_result(results)
        if self._waiters:
            for sequence, probe_id in enumerate(batch.ids, results["sequence"][0].as_py()):
                for request in self._waiters.pop(probe_id, ()):
                    request.sequences[probe_id] = sequence
                    request.awaited -= 1
                    if not request.awaited and not request.done.done():
                        request.done.set_result(None)

    def refuse(self, batchs: Sequence[ReadyBatch], error: Exception) -> None:
        """These probes are forgotten, so they may be sent again."""
        for batch in batchs:
            self._released.difference_update(batch.ids)
            waiters = [request for probe_id in batch.ids for request in self._waiters.pop(probe_id, ())]
            for request in (batch.owner, *waiters):
                if request and not request.done.done():
                    # Each gets its own: a traceback would keep every request that it passed through alive.
                    request.done.set_exception(type(error)(*error.args))

    def _release(self, batches: list[Joined]) -> None:
        for joined in batches:
            self._joining.difference_update(joined.ids)
            self._released.update(joined.ids)
            self.ready.append(ReadyBatch(joined.batch, joined.ids))

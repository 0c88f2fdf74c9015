"""The requests that wait for answers, and the probes that they wait for. Only the scoring thread uses it."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import pyarrow as pa

from streamfuse.errors import InputError, StorageError, StreamfuseError
from streamfuse.runtime.join.buffer import Join, Joined
from streamfuse.runtime.join.conflicts import check_pending, check_stored
from streamfuse.runtime.join.submission import Digests, Submission, SubmittedRow, suppliers
from streamfuse.runtime.store import Store, StoreReader
from streamfuse.runtime.store.parts import widened
from streamfuse.scoring.results import passed_through
from streamfuse.service.answer_size import BoundedReader
from streamfuse.service.limits import Limits
from streamfuse.service.refusals import BusyError


@dataclass(eq=False)
class Request:
    """`done` gives the results if they came in one batch, or else None: see `sequences`."""

    submission: Submission
    done: "Future[pa.RecordBatch | None]"
    sequences: dict[str, int] = field(default_factory=dict)  # lacks probes that no active matcher sent
    awaited: int = 0  # probes
    resends: int = 0  # rows
    late: list[str] = field(default_factory=list)  # a matcher's name for each time that it came too late


@dataclass(frozen=True)
class ReadyBatch:
    """Probes that are ready to score, and are answered or refused together."""

    batch: pa.RecordBatch
    ids: list[str]
    owner: Request | None = None  # if it is exactly one request


class PendingRequests:
    """A probe is pending from its first request until `answer` or `refuse`. In between, it passes `ready`."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.ready: deque[ReadyBatch] = deque()
        # Another join that feeds the same partition. A probe is in only one of them.
        self.beside: PendingRequests | None = None
        self._store, self._limits = store, limits
        self._join = Join(limits.deadline, limits.shadow_wait)
        self._sources: dict[str, list[SubmittedRow]] = {}
        self._requests: dict[Submission, Request] = {}
        self._late: dict[str, Digests] = {}  # of stored probes, and not yet stored themselves
        self._columns = store.schema  # of the results, once the pending probes are among them

    def __len__(self) -> int:
        return len(self._sources)

    def __contains__(self, probe_id: str) -> bool:
        return probe_id in self._sources

    def has_left_join(self, probe_id: str) -> bool:
        """And is not stored yet."""
        return probe_id in self._sources and probe_id not in self._join

    @property
    def next_due(self) -> float | None:
        return self._join.next_due

    @property
    def columns(self) -> pa.Schema:
        """Of the results, once the pending probes are among them."""
        if self.beside is None or not self._sources:
            return self._columns if self._sources else self._store.schema
        return widened(self._store.schema, self._columns)

    def expect(self, active: Collection[str], shadow: Collection[str], now: float) -> None:
        """Call it at the start, and whenever the matchers or their modes change."""
        self._release(self._join.expect(active, shadow, now))

    def add(self, request: Request, now: float, closed: Exception | None) -> None:
        """While `closed`, a request is refused with it if it has a probe that is new."""
        self._release(self._join.expire(now))
        if self._join.active.isdisjoint(request.submission.matchers):
            # What a shadow producer says about a probe must neither change an answer nor get another refused.
            request.submission = request.submission.without_details()
        submission = request.submission
        try:
            stored = self._store.recent(submission.ids)
            for probe_id in self._late.keys() & stored.keys():
                (stored[probe_id][1] or {}).update(self._late[probe_id])
            awaited = set(submission.ids) - stored.keys()
            new = awaited - self._sources.keys()
            if new and closed:
                raise type(closed)(*closed.args)
            if self.beside and any(map(self.beside.__contains__, new)):
                raise BusyError("A source's message has begun one of these probes. Send the request again.")
            columns = self._with_columns(submission.batch, submission.matchers)
            if len(new) < len(submission.ids):
                self._check_known(submission, stored, bool(awaited))
            check_pending(submission, self._sources)
        except (StreamfuseError, pa.ArrowException) as error:  # no request may end the scoring thread
            request.done.set_exception(error)
            return
        request.sequences = {probe_id: sequence for probe_id, (sequence, _) in stored.items()}
        request.awaited = len(awaited)
        if awaited:
            self._columns, self._requests[submission] = columns, request
        if submission.ids and len(new) == len(submission.ids) and self._is_complete(submission):
            self._sources.update(
                (probe_id, [(submission, row)]) for row, probe_id in enumerate(submission.ids)
            )
            self.ready.append(ReadyBatch(submission.batch, submission.ids, request))
        else:
            self._release(self._join.add(submission, self._record(request, stored, new), now))
        if not awaited:
            request.done.set_result(None)

    def expire(self, now: float) -> None:
        """Call it after each run of `add`, and at `next_due`."""
        self._release(self._join.expire(now))
        late, self._late = self._late, {}
        if late:
            with suppress(StorageError):  # stored answers are still given from a full disk
                self._store.add_digests(late)

    def digests(self, probe_id: str) -> Digests:
        """Of all that was accepted for a pending probe. They are committed with its result."""
        known: Digests = {}
        for submission, row in self._sources.get(probe_id, ()):
            known = submission.digests[row] | known
        return known

    def answer(self, ready: ReadyBatch, results: pa.RecordBatch) -> None:
        """Call it once these results are committed."""
        if ready.owner and self._requests.pop(ready.owner.submission, None):
            ready.owner.done.set_result(results)
        for sequence, probe_id in enumerate(ready.ids, results["sequence"][0].as_py()):
            self._settle(probe_id, sequence)

    def refuse(self, batches: Sequence[ReadyBatch], error: Exception) -> None:
        """These probes are forgotten, with all that their requests still have in the join."""
        self._refuse([probe_id for ready in batches for probe_id in ready.ids], error)

    def _check_known(
        self, submission: Submission, stored: dict[str, tuple[int, Digests | None]], changes: bool
    ) -> None:
        """Looking for conflicts copies as much as the answer does, so it has the same bound."""
        reader = partial(BoundedReader, self._store, submission, self._limits)
        rows: dict[str, list[SubmittedRow]] = {}
        for row, probe_id in enumerate(submission.ids):
            rows.setdefault(probe_id, []).append((submission, row))

        def parts(probe_id: str) -> Iterator[pa.RecordBatch]:
            for own, row, _ in suppliers([*self._sources.get(probe_id, ()), *rows[probe_id]]):
                yield own.batch.select(["probe_id", *own.details]).slice(row, 1)

        measure = reader()
        measure.add_repeats((probe_id for probe_id in submission.ids if probe_id not in stored), parts)
        if stored and changes:  # a request that is refused must change nothing
            measure.results([stored[probe_id][0] for probe_id in submission.ids if probe_id in stored])
        check_stored(submission, stored, cast(StoreReader, reader()))

    def _with_columns(self, batch: pa.RecordBatch, matchers: Iterable[str]) -> pa.Schema:
        fields = passed_through(batch.schema, tuple(matchers)).values()
        if self.beside:
            widened(self.beside.columns, fields)
        return widened(self.columns, fields)

    def _is_complete(self, submission: Submission) -> bool:
        """Whether it can be scored as it is, without a copy."""
        matchers = set(submission.matchers)
        uniform = all(len(row) == len(matchers) for row in submission.digests)
        return uniform and self._join.awaited <= matchers <= self._join.wanted

    def _record(
        self, request: Request, stored: dict[str, tuple[int, Digests | None]], new: set[str]
    ) -> list[int]:
        """Note each row as a resend, as late or as needed. Gives those that go to the join."""
        submission, joining = request.submission, []
        for row, (probe_id, given) in enumerate(zip(submission.ids, submission.digests, strict=True)):
            known = stored[probe_id][1] if probe_id in stored else self.digests(probe_id)
            fresh = {} if known is None else {name: given[name] for name in given if name not in known}
            request.resends += bool(given and not fresh)
            waiting = probe_id in new or probe_id in self._join
            if not waiting:
                request.late += fresh
            if probe_id in stored:
                if fresh:
                    self._late.setdefault(probe_id, {}).update(fresh)
                continue
            sources = self._sources.setdefault(probe_id, [])
            if fresh or not sources or sources[-1][0] is not submission:
                sources.append((submission, row))
                if waiting:
                    joining.append(row)
        return joining

    def _release(self, groups: list[Joined]) -> None:
        for joined in groups:
            if not joined.supply:
                for probe_id in joined.ids:
                    self._settle(probe_id, None)
                continue
            try:
                batch = joined.batch()
                # Columns that are named like a result's may be renamed otherwise once they meet.
                self._columns = self._with_columns(batch, self._join.wanted)
            except (InputError, pa.ArrowException) as error:
                self._refuse(joined.ids, error)
            else:
                self.ready.append(ReadyBatch(batch, joined.ids))

    def _settle(self, probe_id: str, sequence: int | None) -> None:
        last = None
        for submission, _ in self._sources.pop(probe_id):
            if submission is not last and (request := self._requests.get(submission)):
                last = submission
                if sequence is not None:
                    request.sequences[probe_id] = sequence
                request.awaited -= 1
                if not request.awaited:
                    self._requests.pop(submission).done.set_result(None)

    def _refuse(self, ids: list[str], error: Exception) -> None:
        refused = dict.fromkeys(own for probe_id in ids for own, _ in self._sources.pop(probe_id))
        for submission in refused:
            for probe_id in filter(self._join.__contains__, set(submission.ids)):
                if sources := [each for each in self._sources[probe_id] if each[0] is not submission]:
                    self._sources[probe_id] = sources
                else:
                    del self._sources[probe_id]
            self._join.withdraw(submission)
        self._columns = self._store.schema
        for submission in dict.fromkeys(own for sources in self._sources.values() for own, _ in sources):
            self._columns = self._with_columns(submission.batch, submission.matchers)
        for submission in refused:
            if request := self._requests.pop(submission, None):
                # Each gets its own: a traceback would keep every request that it passed through alive.
                request.done.set_exception(type(error)(*error.args))

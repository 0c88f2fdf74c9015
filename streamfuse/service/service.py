"""A live stream of one partition, in this process."""

import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa

from streamfuse.analysis.theory.live import predicted_eer
from streamfuse.batch.validate import labels_in
from streamfuse.errors import InputError, SettingsError, StorageError
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import Notifier, Sink, Source, State
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.deadline import untimed
from streamfuse.runtime.engine import Engine
from streamfuse.runtime.erasure.erasure import Erasure
from streamfuse.runtime.outbox.delivery import Worker, delivering, hold_back_retention, make_workers
from streamfuse.runtime.outbox.results import read_page
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from streamfuse.runtime.store.parts import conformed
from streamfuse.scoring.model import Model, frozen_model
from streamfuse.scoring.plan import Plan
from streamfuse.service.answer_size import BoundedReader
from streamfuse.service.codecs.json import result_rows
from streamfuse.service.limits import Limits, Quota
from streamfuse.service.loop import Command, Loop
from streamfuse.service.metrics.tally import Tally, Totals
from streamfuse.service.pending import Request
from streamfuse.service.refusals import BusyError, GoneError, log, log_failure
from streamfuse.service.stream import Delivery, Json, Receipt, Stream, in_background
from streamfuse.service.streams.sinks import SinkWorker
from streamfuse.service.validator import Checked, Validator

Listener = Callable[[Checkpoint], None]

FLUSH_POLL_SECONDS = 0.2
FLUSH_RETRY_SECONDS = 5.0
COMMANDS = ""  # the lane of labels, which no matcher can be called


@dataclass(frozen=True)
class LocalReceipt(Receipt):
    request: Request


class Service(Stream[LocalReceipt]):
    """It runs until `close`. The engine and the store then stay open.

    `listeners` are called on the scoring thread with each committed checkpoint, so they must be quick.
    """

    def __init__(
        self,
        engine: Engine,
        store: Store,
        limits: Limits,
        listeners: Sequence[Listener] = (),
        *,
        sources: Sequence[Source] = (),
        sinks: Sequence[Sink] = (),
        notifiers: Sequence[Notifier] = (),
    ) -> None:
        super().__init__(limits)
        self.store, self.name = store, store.name
        # A lane for each matcher: a producer that runs ahead must not keep out the parts that it waits for.
        self._quota = Quota(limits.full_share)
        self._tally, self._erasing = Tally(), threading.Lock()
        self._listeners: list[Listener] = [*listeners, self._tally.take]
        self._summarized: tuple[State | None, Json] = None, {}
        self._workers: list[Worker] = []
        self._delivering = ExitStack()
        deliver = partial(self._deliver, sinks, notifiers)
        self._loop = Loop(engine, store, limits, self._committed, sources, self._traffic, deliver)
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_when_due, name="flush", daemon=True)
        self._flusher.start()

    def close(self) -> None:
        with self._delivering:
            self._loop.drain()
            self._closing.set()
            self._flusher.join()

    @property
    def columns(self) -> pa.Schema:
        return self.store.schema

    @property
    def plan(self) -> Plan:
        return self.store.plan

    @property
    def failed(self) -> bool:
        return self._loop.failed or self.store.fenced

    @property
    def unready(self) -> str | None:
        return self._loop.unready

    def summary(self) -> Json:
        (_, plan, state), (known, summary) = self.store.snapshot, self._summarized
        if state is not known:
            summary = summarize(plan, state)
            summary["predicted_eer"] = predicted_eer(summary)
            self._summarized = state, summary
        return {**summary, "traffic": self.traffic()}

    def traffic(self) -> Json:
        sources = self._loop.consumer.figures() if self._loop.consumer else {}
        return {**self._traffic.figures(self.plan.names), "pending": self._loop.pending, "sources": sources}

    def totals(self) -> tuple[int, dict[str, Totals]]:
        return self._tally.totals()

    def deliveries(self) -> list[Delivery]:
        return [Delivery(own.kind, own.name, own.backlog, own.failures, own.error) for own in self._workers]

    def free_bytes(self) -> int | None:
        folder = self.store.location.local
        return shutil.disk_usage(folder).free if folder else None

    def results(self, after: int | None, limit: int, partition: int | None = None) -> pa.RecordBatch:
        _check_none(partition)
        stored, first = self.store.snapshot.probes, 0 if after is None else after + 1
        page = read_page(self.store, first, limit)
        kept = page["sequence"][0].as_py() if len(page) else stored
        if after is not None and kept > first:
            raise GoneError(f"Results {first} to {kept - 1} are no longer kept. Go on with after={kept - 1}.")
        return page

    def awaits_results(self, after: int | None, partition: int | None = None) -> bool:
        _check_none(partition)
        return self.store.snapshot.probes <= (0 if after is None else after + 1) and not self._loop.stopping

    def alerts(self, after: int = 0, limit: int = -1) -> list[Json]:
        return [
            {"id": stored.id, "time": stored.time.isoformat(), **asdict(stored.alert)}
            for stored in self.store.alerts(after, limit)
        ]

    def corrections(self, after: int = 0, limit: int = -1) -> list[Json]:
        return [
            {"id": stored.id, "time": stored.time.isoformat(), **asdict(stored.correction)}
            for stored in self.store.corrections(after, limit)
        ]

    def dead_letters(self, after: int, limit: int, partition: int | None = None) -> list[Json]:
        _check_none(partition)
        return self.store.inbox.dead_letters(after, limit)

    def dead_letter_body(self, number: int, partition: int | None = None) -> bytes | None:
        _check_none(partition)
        return self.store.inbox.dead_letter_body(number)

    def look_up(self, probe_id: str) -> Json | None:
        sequence = self.store.sequences([probe_id]).get(probe_id)
        return None if sequence is None else self._record(self.store.results([sequence]))

    def look_up_at(self, sequence: int, partition: int | None = None) -> Json | None:
        _check_none(partition)
        results = read_page(self.store, sequence, 1)
        return self._record(results) if results["sequence"].to_pylist() == [sequence] else None

    def validator(self, schema: pa.Schema) -> Validator:
        return Validator(schema, self.plan, self.limits)

    def submit(self, checked: Checked, wait: float = 0.0) -> LocalReceipt:
        submission = checked.submission
        size = checked.size * len(self.plan.names) // len(submission.matchers)
        share = self.limits.share(len(submission.ids), size)
        request = Request(submission, self._reserve(dict.fromkeys(submission.matchers, share), wait))
        receipt = LocalReceipt(request.done, checked.answer_schema, time.monotonic(), request)
        self._loop.put(request)
        return receipt

    def answer(self, receipt: LocalReceipt) -> pa.RecordBatch:
        request = receipt.request
        results = request.done.result()
        if results is None:
            results = self._stored_results(request)
            self._keep_labels(request.submission.batch, results)
        self._traffic.count(resends=request.resends)
        self._traffic.arrived_late(request.late)
        self._traffic.answered(time.monotonic() - receipt.accepted)
        return conformed(results, _with_matchers_of(results, receipt.schema))

    def label(self, labels: Mapping[str, Truth]) -> "Future[Json]":
        size = sum(len(probe_id) + len(str(truth)) for probe_id, truth in labels.items())
        return self.command(lambda partition: partition.label(labels), list(labels), size)

    def accept(self, matcher: str) -> "Future[Json]":
        return self.command(lambda partition: partition.accept(matcher))

    def configure(self, patch: Mapping[str, Any], reason: str | None = None) -> "Future[Json]":
        if isinstance(patch, Mapping) and not isinstance(patch.get("model"), Mapping | None):
            raise SettingsError("Send a model as the JSON that its file holds, not as a path.")

        return self.change(lambda partition: partition.configure(patch, reason))

    def erase(self, ids: Sequence[str]) -> "Future[Json]":
        def finish(erasure: Erasure, partition: Partition) -> Json:
            try:
                with untimed():  # rewriting a large database is no hang
                    return partition.erase(erasure)
            finally:
                if self._loop.consumer:
                    self._loop.consumer.reload()

        def run() -> Json:
            try:
                return dict(self.command(partial(finish, self.store.begin_erasure(ids)), ids).result())
            finally:
                self._erasing.release()

        if not self._erasing.acquire(blocking=False):
            raise BusyError("Another erasure is under way. Send the request again.")
        return in_background(run)

    def settings(self) -> Json:
        return self.store.snapshot.configuration.shown()

    def changes(self) -> list[Json]:
        return self.store.changes()

    def model(self, partition: int | None = None) -> Model:
        _check_none(partition)
        snapshot = self.store.snapshot
        return frozen_model(snapshot.plan, snapshot.probes)

    def command(
        self, action: Callable[[Partition], Any], after: Sequence[str] = (), size: int = 0
    ) -> "Future[Any]":
        """Run it on the scoring thread, once the probes in `after` are settled."""
        shares = {COMMANDS: self.limits.share(len(after), size)}
        self._loop.put(command := Command(action, list(after), self._reserve(shares, 0.0)))
        return command.done

    def change(self, action: Callable[[Partition], Any]) -> "Future[Any]":
        """A command that waits for the probes that were joined for the matchers as they are now."""

        def when_idle(partition: Partition) -> Any:
            while not partition.idle:
                partition.advance()
            return action(partition)

        return self.command(when_idle)

    def _deliver(self, sinks: Sequence[Sink], notifiers: Sequence[Notifier]) -> None:
        """Each receiver's place is stored before the first commit, so that a new one misses nothing."""
        workers = [*make_workers(notifiers, self.store), *(SinkWorker(sink, self.store) for sink in sinks)]
        hold_back_retention(workers, self.store)
        self._workers = workers
        self._delivering.enter_context(delivering(workers))

    def _history(self, start: int, end: int, step: int, segment: str | None) -> list[Json]:
        return self.store.history(start, end, step, segment)

    def _record(self, results: pa.RecordBatch) -> Json:
        return {
            "result": result_rows(results)[0],
            **self.store.with_late_labels(results).select(["truth", "enrolled"]).to_pylist()[0],
            "audit": self.store.audit(results["sequence"][0].as_py()),
        }

    def _reserve(self, shares: Mapping[str, int], wait: float) -> "Future[Any]":
        if not self._quota.take(shares, wait):
            raise BusyError("The service holds as much unanswered work as it may. Send the request again.")
        done: Future[Any] = Future()
        done.add_done_callback(lambda _: self._quota.give_back(shares))
        return done

    def _stored_results(self, request: Request) -> pa.RecordBatch:
        """A probe that no active matcher sent has no answer: its row holds only its id."""
        ids, sequences = request.submission.ids, request.sequences
        reader = BoundedReader(self.store, request.submission, self.limits)
        results = reader.results([sequences[probe_id] for probe_id in ids if probe_id in sequences])
        if len(results) < len(ids):
            places = count()
            rows = [next(places) if probe_id in sequences else None for probe_id in ids]
            results = results.take(pa.array(rows, pa.int64()))
        return results.set_column(
            results.schema.get_field_index("probe_id"), "probe_id", pa.array(ids, pa.string())
        )

    def _keep_labels(self, batch: pa.RecordBatch, results: pa.RecordBatch) -> None:
        """A label that came with a part too late for the answer counts as a late one."""
        stored = labels_in(results) if (given := labels_in(batch)) else {}
        if overdue := {probe_id: own for probe_id, own in given.items() if probe_id not in stored}:
            self.command(lambda partition: partition.label(overdue, correcting=False)).result()

    def _committed(self, checkpoint: Checkpoint) -> None:
        self._traffic.count(labels=len(checkpoint.labels))
        for results in checkpoint.results:
            self._traffic.count(probes=len(results), partial=results["partial"].true_count)
        for listener in self._listeners:
            try:
                listener(checkpoint)
            except (Exception, SystemExit) as error:  # rich exits when its pipe is closed
                log_failure("A listener failed", error)

    def _flush_when_due(self) -> None:
        pause = FLUSH_POLL_SECONDS
        while not self._closing.wait(pause):
            pause = FLUSH_POLL_SECONDS
            try:
                self._tally.totals()  # it would otherwise hold every result
                if self.store.flush_due:
                    self.store.flush()
            except StorageError as error:
                log.error("%s", error)
                pause = FLUSH_RETRY_SECONDS
            except Exception as error:
                log_failure("Results could not be written to Parquet", error)
                pause = FLUSH_RETRY_SECONDS


def _check_none(partition: int | None) -> None:
    if partition is not None:
        raise InputError("This stream has no partitions.")


def _with_matchers_of(results: pa.RecordBatch, schema: pa.Schema) -> pa.Schema:
    """An answer may be older than its request or newer, and so have had other matchers."""
    given, place = results["matchers"], schema.get_field_index("matchers")
    expected = schema.field(place).type
    if given.type == expected:
        return schema
    others = [
        field
        for field, own in zip(given.type, given.flatten(), strict=True)
        if field.name not in expected.names and own.null_count < len(own)
    ]
    return schema.set(place, pa.field("matchers", pa.struct([*expected, *others])))

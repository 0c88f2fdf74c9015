"""A live stream, whatever protocol its clients speak."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from streamfuse.analysis.theory.live import predicted_eer
from streamfuse.errors import InputError, SettingsError, StorageError
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import Source, State
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.engine import Engine
from streamfuse.runtime.outbox.results import read_page
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from streamfuse.runtime.store.parts import conformed
from streamfuse.scoring.model import Model, frozen_model
from streamfuse.scoring.plan import Plan
from streamfuse.service.codecs.json import result_rows
from streamfuse.service.limits import Limits, Quota
from streamfuse.service.loop import Command, Loop
from streamfuse.service.metrics.traffic import Traffic
from streamfuse.service.pending import Request
from streamfuse.service.refusals import BusyError, GoneError, Refusal, log, log_failure, refusal_for
from streamfuse.service.validator import Checked, Validator

Listener = Callable[[Checkpoint], None]

FLUSH_POLL_SECONDS = 0.2
FLUSH_RETRY_SECONDS = 5.0
COMMANDS = ""  # the lane of labels, which no matcher can be called
MAX_PERIODS = 10_000


@dataclass(frozen=True)
class Receipt:
    """For an accepted request. Once `request.done`, `Service.answer` gives its results."""

    request: Request
    schema: pa.Schema
    accepted: float


class Service:
    """Any thread may call any method. Whatever it reports or answers has been committed."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        limits: Limits,
        sources: Sequence[Source] = (),
        listeners: Sequence[Listener] = (),
    ) -> None:
        self.store, self.limits = store, limits
        self._traffic = Traffic()
        # A lane for each matcher: a producer that runs ahead must not keep out the parts that it waits for.
        self._quota = Quota(limits.full_share)
        self._listeners: list[Listener] = list(listeners)
        self._summarized: tuple[State | None, dict[str, Any]] = None, {}
        self._loop = Loop(engine, store, limits, self._committed, sources, self._traffic)
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_when_due, name="flush", daemon=True)
        self._flusher.start()

    def close(self) -> None:
        """Answer what was accepted and refuse the rest. The store stays open for reading."""
        self._loop.drain()
        self._closing.set()
        self._flusher.join()

    @property
    def plan(self) -> Plan:
        return self.store.plan

    @property
    def failed(self) -> bool:
        return self._loop.failed

    @property
    def unready(self) -> str | None:
        """Why new probes are refused, if they are."""
        return None if self._loop.closed is None else str(self._loop.closed)

    def subscribe(self, listener: Listener) -> None:
        """It is called on the scoring thread with each committed checkpoint, so it must be quick."""
        self._listeners.append(listener)

    def summary(self) -> dict[str, Any]:
        """The figures of summary.json, and this process's `traffic`. Do not change what it returns."""
        (_, plan, state), (known, summary) = self.store.snapshot, self._summarized
        if state is not known:
            summary = summarize(plan, state)
            summary["predicted_eer"] = predicted_eer(summary)
            self._summarized = state, summary
        return {**summary, "traffic": self.traffic()}

    def traffic(self) -> dict[str, Any]:
        sources = self._loop.consumer.figures() if self._loop.consumer else {}
        return {**self._traffic.figures(self.plan.names), "pending": self._loop.pending, "sources": sources}

    def results(self, after: int | None, limit: int) -> pa.RecordBatch:
        """The next results after this sequence, or the oldest that are kept. It never skips one."""
        stored, first = self.store.snapshot.probes, 0 if after is None else after + 1
        page = read_page(self.store, first, limit)
        kept = page["sequence"][0].as_py() if len(page) else stored
        if after is not None and kept > first:
            raise GoneError(f"Results {first} to {kept - 1} are no longer kept. Go on with after={kept - 1}.")
        return page

    def awaits_results(self, after: int | None) -> bool:
        """Whether a reader who has come this far should wait."""
        return self.store.snapshot.probes <= (0 if after is None else after + 1) and not self._loop.stopping

    def alerts(self, after: int = 0, limit: int = -1) -> list[dict[str, Any]]:
        """Changes of state, oldest first, from the one after this id."""
        return [
            {"id": stored.id, "time": stored.time.isoformat(), **asdict(stored.alert)}
            for stored in self.store.alerts(after, limit)
        ]

    def corrections(self, after: int = 0, limit: int = -1) -> list[dict[str, Any]]:
        """Answers that a broken matcher spoiled, oldest first, from the one after this id."""
        return [
            {"id": stored.id, "time": stored.time.isoformat(), **asdict(stored.correction)}
            for stored in self.store.corrections(after, limit)
        ]

    def history(
        self, start: float | None, end: float | None, step: int, segment: str | None
    ) -> list[dict[str, Any]]:
        """Times are seconds since 1970. By default it covers the last day."""
        end = time.time() + 1 if end is None else end
        start = end - 86_400 if start is None else start
        if not 0 < end - start <= MAX_PERIODS * step:
            raise InputError(f"The end must follow the start by up to {MAX_PERIODS:,} steps.")
        return self.store.history(int(start), int(end), step, segment)

    def look_up(self, probe_id: str) -> dict[str, Any] | None:
        """A probe's answer, the label now in force, and its audit record."""
        sequence = self.store.sequences([probe_id]).get(probe_id)
        if sequence is None:
            return None
        results = self.store.results([sequence])
        return {
            "result": result_rows(results)[0],
            **self.store.with_late_labels(results).select(["truth", "enrolled"]).to_pylist()[0],
            "audit": self.store.audit(sequence),
        }

    def validator(self, schema: pa.Schema) -> Validator:
        return Validator(schema, self.plan, self.limits)

    def submit(self, checked: Checked, wait: float = 0.0) -> Receipt:
        """Raises BusyError if there is no room within `wait` seconds."""
        submission = checked.submission
        size = checked.size * len(self.plan.names) // len(submission.matchers)
        share = self.limits.share(len(submission.ids), size)
        request = Request(submission, self._reserve(dict.fromkeys(submission.matchers, share), wait))
        receipt = Receipt(request, checked.answer_schema, time.monotonic())
        self._loop.put(request)
        return receipt

    def answer(self, receipt: Receipt) -> pa.RecordBatch:
        """One result for each row of the request. Waits for the commit, or raises the refusal."""
        request = receipt.request
        results = request.done.result()
        if results is None:
            results = self._stored_results(request)
        self._traffic.count(resends=request.resends)
        self._traffic.arrived_late(request.late)
        self._traffic.answered(time.monotonic() - receipt.accepted)
        return conformed(results, _with_matchers_of(results, receipt.schema))

    def label(self, labels: Mapping[str, Truth]) -> "Future[dict[str, Any]]":
        """Label earlier probes, as `Partition.label` does. Pending probes are waited for."""
        size = sum(len(probe_id) + len(str(truth)) for probe_id, truth in labels.items())
        return self._command(lambda partition: partition.label(labels), list(labels), size)

    def accept(self, matcher: str) -> "Future[dict[str, Any]]":
        """Take a matcher's present scores as its normal ones."""
        return self._command(lambda partition: partition.accept(matcher))

    def configure(self, patch: Mapping[str, Any], reason: str | None = None) -> "Future[dict[str, Any]]":
        """Change the settings. A model must come as its contents: no client names a file of the service's."""
        if isinstance(patch, Mapping) and not isinstance(patch.get("model"), Mapping | None):
            raise SettingsError("Send a model as the JSON that its file holds, not as a path.")

        def change(partition: Partition) -> dict[str, Any]:
            while not partition.idle:  # these probes were joined for the matchers as they are now
                partition.advance()
            return partition.configure(patch, reason)

        return self._command(change)

    def settings(self) -> dict[str, Any]:
        return self.store.snapshot.configuration.shown()

    def model(self) -> Model:
        snapshot = self.store.snapshot
        return frozen_model(snapshot.plan, snapshot.probes)

    def refuse(self, reason: BaseException | Refusal) -> Refusal:
        """Count a refusal, and put it in terms for the client."""
        refusal = reason if isinstance(reason, Refusal) else refusal_for(reason)
        self._traffic.refused(refusal.status)
        return refusal

    def _reserve(self, shares: Mapping[str, int], wait: float) -> "Future[Any]":
        if not self._quota.take(shares, wait):
            raise BusyError("The service holds as much unanswered work as it may. Send the request again.")
        done: Future[Any] = Future()
        done.add_done_callback(lambda _: self._quota.give_back(shares))
        return done

    def _command(
        self, action: Callable[[Partition], Any], after: Sequence[str] = (), size: int = 0
    ) -> "Future[Any]":
        command = Command(
            action, list(after), self._reserve({COMMANDS: self.limits.share(len(after), size)}, 0.0)
        )
        self._loop.put(command)
        return command.done

    def _stored_results(self, request: Request) -> pa.RecordBatch:
        """A probe that no active matcher sent has no answer: its row holds only its id."""
        ids, places = request.submission.ids, {name: place for place, name in enumerate(request.sequences)}
        results = self.store.results(list(request.sequences.values()))
        results = results.take(pa.array(map(places.get, ids), pa.int64()))
        return results.set_column(
            results.schema.get_field_index("probe_id"), "probe_id", pa.array(ids, pa.string())
        )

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
                if self.store.flush_due:
                    self.store.flush()
            except StorageError as error:
                log.error("%s", error)
                pause = FLUSH_RETRY_SECONDS
            except Exception as error:
                log_failure("Results could not be written to Parquet", error)
                pause = FLUSH_RETRY_SECONDS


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

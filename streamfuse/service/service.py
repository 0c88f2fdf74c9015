"""A live stream, whatever protocol its clients speak."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from streamfuse.analysis.theory.live import predicted_eer
from streamfuse.errors import StorageError
from streamfuse.monitor.fold import resume
from streamfuse.monitor.summary import summarize
from streamfuse.plugin import State
from streamfuse.runtime.engine import Engine
from streamfuse.runtime.pipeline import Step
from streamfuse.runtime.store import Store
from streamfuse.runtime.store.parts import conformed
from streamfuse.service.codecs.json import result_rows
from streamfuse.service.conveyor import Conveyor
from streamfuse.service.limits import Limits, Quota
from streamfuse.service.loop import Command, Loop
from streamfuse.service.metrics.traffic import Traffic
from streamfuse.service.pending import Request
from streamfuse.service.refusals import BusyError, Refusal, log, log_failure, refusal_for
from streamfuse.service.validator import Checked, Validator

Listener = Callable[[Sequence[Step]], None]

FLUSH_POLL_SECONDS = 0.2
FLUSH_RETRY_SECONDS = 5.0
COMMANDS = ""  # the lane of labels, which no matcher can be called


@dataclass(frozen=True)
class Receipt:
    """For an accepted request. Once `request.done`, `Service.answer` gives its results."""

    request: Request
    schema: pa.Schema
    accepted: float


class Service:
    """Any thread may call any method. Whatever it reports or answers has been committed."""

    def __init__(self, engine: Engine, store: Store, limits: Limits) -> None:
        self.plan, self.store, self.limits = store.plan, store, limits
        self._traffic = Traffic(self.plan.names)
        # A lane for each matcher: a producer that runs ahead must not keep out the parts that it waits for.
        self._quota = Quota(limits.full_share)
        self._listeners: list[Listener] = []
        self._summarized: tuple[State | None, dict[str, Any]] = None, {}
        self._loop = Loop(engine, store, limits, self._committed)
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_when_due, name="flush", daemon=True)
        self._flusher.start()

    def close(self) -> None:
        """Answer what was accepted and refuse the rest. The store stays open for reading."""
        self._loop.drain()
        self._closing.set()
        self._flusher.join()

    @property
    def failed(self) -> bool:
        return self._loop.failed

    @property
    def unready(self) -> str | None:
        """Why new probes are refused, if they are."""
        return None if self._loop.closed is None else str(self._loop.closed)

    def subscribe(self, listener: Listener) -> None:
        """It is called on the scoring thread with the steps of each commit, so it must be quick."""
        self._listeners.append(listener)

    def summary(self) -> dict[str, Any]:
        """The figures of summary.json, and this process's `traffic`. Do not change what it returns."""
        state, (known, summary) = self.store.state, self._summarized
        if state is not known:
            summary = summarize(resume(self.plan, state).plan, state)
            summary["predicted_eer"] = predicted_eer(summary)
            self._summarized = state, summary
        return {**summary, "traffic": self.traffic()}

    def traffic(self) -> dict[str, Any]:
        return {**self._traffic.figures(), "pending": self._loop.pending}

    def alerts(self, after: int = 0, limit: int = -1) -> list[dict[str, Any]]:
        """Changes of state, oldest first, from the one after this id."""
        return [
            {"id": stored.id, "time": stored.time.isoformat(), **asdict(stored.alert)}
            for stored in self.store.alerts(after, limit)
        ]

    def look_up(self, probe_id: str) -> dict[str, Any] | None:
        """A probe's answer, the label now in force, and its audit record."""
        sequence = self.store.sequences([probe_id]).get(probe_id)
        if sequence is None:
            return None
        results = self.store.results([sequence])
        return {
            "result": result_rows(results)[0],
            "truth": self.store.with_late_labels(results)["truth"][0].as_py(),
            "audit": self.store.audit(sequence),
        }

    def validator(self, schema: pa.Schema) -> Validator:
        return Validator(schema, self.plan.names, self.limits)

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
        return conformed(results, receipt.schema)

    def label(self, labels: Mapping[str, str | None]) -> "Future[dict[str, Any]]":
        """Set the truth of earlier probes; None withdraws it. Pending probes are waited for."""
        size = sum(len(probe_id) + len(truth or "") for probe_id, truth in labels.items())
        return self._command(partial(self._relabel, labels), list(labels), size)

    def accept(self, matcher: str) -> "Future[dict[str, Any]]":
        """Take a matcher's present scores as its normal ones."""

        def accept(conveyor: Conveyor) -> dict[str, Any]:
            step = conveyor.pipeline.accept(matcher)
            conveyor.commit([step])
            return {"alerts": [asdict(alert) for alert in step.alerts]}

        return self._command(accept, [], 0)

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

    def _command(self, action: Callable[[Conveyor], Any], after: list[str], size: int) -> "Future[Any]":
        command = Command(action, after, self._reserve({COMMANDS: self.limits.share(len(after), size)}, 0.0))
        self._loop.put(command)
        return command.done

    def _relabel(self, labels: Mapping[str, str | None], conveyor: Conveyor) -> dict[str, Any]:
        sequences = self.store.sequences(list(labels))
        known = [probe_id for probe_id in labels if probe_id in sequences]
        results = self.store.with_late_labels(self.store.results([sequences[probe_id] for probe_id in known]))
        rows = [row for row, truth in enumerate(results["truth"].to_pylist()) if truth != labels[known[row]]]
        if rows:
            changes = {sequences[known[row]]: labels[known[row]] for row in rows}
            step = conveyor.pipeline.relabel(results.take(rows), pa.array(changes.values(), pa.string()))
            conveyor.commit([step], changes)
            self._traffic.count(labels=len(rows))
        unknown = [probe_id for probe_id in labels if probe_id not in sequences]
        return {"applied": len(rows), "unchanged": len(known) - len(rows), "unknown": unknown}

    def _stored_results(self, request: Request) -> pa.RecordBatch:
        """A probe that no active matcher sent has no answer: its row holds only its id."""
        ids, places = request.submission.ids, {name: place for place, name in enumerate(request.sequences)}
        results = self.store.results(list(request.sequences.values()))
        results = results.take(pa.array(map(places.get, ids), pa.int64()))
        return results.set_column(
            results.schema.get_field_index("probe_id"), "probe_id", pa.array(ids, pa.string())
        )

    def _committed(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.results is not None:
                self._traffic.count(probes=len(step.results), partial=step.results["partial"].true_count)
        for listener in self._listeners:
            try:
                listener(steps)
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

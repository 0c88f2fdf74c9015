"""A front door: it makes a stream's partitions look like one service."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from streamfuse.analysis.theory.live import predicted_eer
from streamfuse.batch.keys import merge_answers, rows_by_partition, take_rows
from streamfuse.errors import InputError, StreamfuseError
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.configuration import Configuration
from streamfuse.scoring.model import Model
from streamfuse.scoring.plan import Plan
from streamfuse.service.cluster.members import Host, Members, after, answered, gathered, title
from streamfuse.service.cluster.overview import Overview, added
from streamfuse.service.cluster.spec import StreamSpec
from streamfuse.service.cluster.supervisor import Supervisor
from streamfuse.service.loop import DRAIN_SECONDS, STOPPING
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.refusals import UnavailableError
from streamfuse.service.stream import Delivery, Json, Receipt, Stream
from streamfuse.service.validator import Checked, KeyedValidator

# Reports that are this fresh serve for the other figures of one page or scrape.
FRESH_SECONDS = 0.5


class FrontDoor(Stream[Receipt]):
    """It starts whichever members are not running, and waits until all of them are."""

    def __init__(self, host: Host, spec: StreamSpec) -> None:
        super().__init__(spec.limits)
        self._members = Members(host, spec.partitions)
        self._overview, self._refreshed = Overview(self._members), 0.0
        self._facts: Json = {}  # the coordinator's latest, which serve while it is away
        self._settings: tuple[str, Plan] | None = None
        self._unanswered: set[Future[Any]] = set()
        self._closed = False
        self._supervisor = Supervisor(self._members, spec, self._follow_coordinator)
        try:
            self._supervisor.start()
            self._fetch_settings()
        except BaseException:
            self.close()
            raise
        self.name = self._facts["name"]

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            wait(list(self._unanswered), DRAIN_SECONDS)
            self._supervisor.close()

    @property
    def plan(self) -> Plan:
        assert self._settings
        return self._settings[1]

    @property
    def columns(self) -> pa.Schema:
        return self._facts["columns"]

    @property
    def failed(self) -> bool:
        return False

    @property
    def unready(self) -> str | None:
        health = self._supervisor.health
        for number in self._members.partitions:
            if reason := health[number].unready:
                return f"{title(number)} cannot answer. {reason}"
        return str(STOPPING) if self._closed else None

    def validator(self, schema: pa.Schema) -> KeyedValidator:
        return KeyedValidator(schema, self.plan, self.limits, self._facts["by"])

    def submit(self, checked: Checked, wait: float = 0.0) -> Receipt:
        if self._closed:
            raise UnavailableError(*STOPPING.args)
        batch, digests, members = checked.submission.batch, checked.submission.digests, self._members
        homes = rows_by_partition(batch, self._facts["by"], len(members.partitions))
        for number in homes:  # a call to one that is silent would hold up this thread, and so others' probes
            if not (member := self._supervisor.health[number]).answers:
                raise UnavailableError(
                    f"{title(number)} cannot answer. {member.unready} Send the request again."
                )
        tickets = [
            members.call(number, "take", take_rows(batch, rows), [list(digests[row]) for row in rows], wait)
            for number, rows in homes.items()
        ]
        # Even if another is refused, or its answer would be kept for a caller who never comes.
        claims = [
            ticket if ticket.exception() else members.call(number, "claim", ticket.result())
            for number, ticket in zip(homes, tickets, strict=True)
        ]
        for ticket in tickets:
            ticket.result()
        done = gathered(claims, lambda answers: (answers, list(homes.values())))
        self._unanswered.add(done)
        done.add_done_callback(self._unanswered.discard)
        return Receipt(done, checked.answer_schema, time.monotonic())

    def answer(self, receipt: Receipt) -> pa.RecordBatch:
        return merge_answers(*receipt.done.result())

    def label(self, labels: Mapping[str, Truth]) -> "Future[Json]":
        """Every partition gets them all, since an id does not say which segment or broker it came by."""

        def conclude() -> Json:
            answers = list(filter(None, answered(calls)))
            unknown = set(labels).intersection(*(own.pop("unknown") for own in answers))
            for call in calls if unknown or not answers else ():
                call.result()  # one that is away may have those probes
            return {**added(answers), "unknown": [probe_id for probe_id in labels if probe_id in unknown]}

        calls = self._members.each("label", dict(labels))
        return after(calls, conclude)

    def accept(self, matcher: str) -> "Future[Json]":
        return self._members.call(None, "accept", matcher)

    def configure(self, patch: Mapping[str, Any], reason: str | None = None) -> "Future[Json]":
        def follow(answers: list[tuple[Json, Any]]) -> Json:
            ((answer, layer),) = answers
            self._take_settings(*layer)
            return answer

        return gathered([self._members.call(None, "reconfigure", patch, reason)], follow)

    def erase(self, ids: Sequence[str]) -> "Future[Json]":
        return self._members.call(None, "erase", ids)

    def settings(self) -> Json:
        return dict(self._ask(None, "settings"))

    def changes(self) -> list[Json]:
        return list(self._ask(None, "changes"))

    def model(self, partition: int | None = None) -> Model:
        """By default, that of the partition with most probes."""
        busiest = max(self._members.partitions, key=self._probes)
        return Model(self._ask(busiest if partition is None else self._named(partition), "model"))

    def summary(self) -> Json:
        overview, health = self._fresh(0.0), self._supervisor.health
        summary = overview.summary(self.plan, overview.open_alerts)
        partitions = [
            {
                **entry,
                "ready": member.unready is None,
                "reason": member.unready,
                "node": member.status and member.status.node[:8],
                "restarts": member.restarts,
                "pending": overview.pending(entry["partition"]),
            }
            for entry in summary["partitions"]
            for member in [health[entry["partition"]]]
        ]
        traffic = overview.traffic(self._traffic.figures(self.plan.names))
        return {
            **summary,
            "partitions": partitions,
            "predicted_eer": predicted_eer(summary),
            "traffic": traffic,
        }

    def totals(self) -> tuple[int, dict[str, Totals]]:
        return self._fresh().totals()

    def deliveries(self) -> list[Delivery]:
        return self._fresh().deliveries()

    def free_bytes(self) -> int | None:
        return self._fresh().free_bytes()

    def routing(self) -> Json:
        endpoints = [self._facts_of(number).get("endpoint") for number in self._members.partitions]
        return {"endpoints": endpoints, "by": self._facts["by"]}

    def results(self, after: int | None, limit: int, partition: int | None = None) -> pa.RecordBatch:
        return self._ask(self._named(partition), "results", after, limit)

    def awaits_results(self, after: int | None, partition: int | None = None) -> bool:
        return (
            self._probes(self._named(partition)) <= (0 if after is None else after + 1) and not self._closed
        )

    def look_up(self, probe_id: str) -> Json | None:
        calls = self._members.each("look_up", probe_id)
        wait(calls)
        found: Json | None = next(filter(None, answered(calls)), None)
        return found or gathered(calls, lambda _: None).result()  # one that is away may have it

    def look_up_at(self, sequence: int, partition: int | None = None) -> Json | None:
        found: Json | None = self._ask(self._named(partition), "look_up_at", sequence)
        return found

    def alerts(self, after: int = 0, limit: int = -1) -> list[Json]:
        return list(self._ask(None, "alerts", after, limit))

    def corrections(self, after: int = 0, limit: int = -1) -> list[Json]:
        return list(self._ask(None, "corrections", after, limit))

    def dead_letters(self, after: int, limit: int, partition: int | None = None) -> list[Json]:
        return list(self._ask(self._named(partition), "dead_letters", after, limit))

    def dead_letter_body(self, number: int, partition: int | None = None) -> bytes | None:
        body: bytes | None = self._ask(self._named(partition), "dead_letter_body", number)
        return body

    def _history(self, start: int, end: int, step: int, segment: str | None) -> list[Json]:
        periods = defaultdict(list)
        for call in self._members.each("history", start, end, step, segment):
            for period in call.result():
                periods[period.pop("time")].append(period)
        return [{"time": moment, **added(own)} for moment, own in sorted(periods.items())]

    def _ask(self, number: int | None, method: str, *arguments: Any) -> Any:
        """It cannot wait for ever: calls to a silent member fail when the supervisor replaces it."""
        return self._members.call(number, method, *arguments).result()

    def _named(self, partition: int | None) -> int:
        if partition is None or partition not in self._members.partitions:
            last = self._members.partitions[-1]
            raise InputError(f"Each partition numbers these by itself. Give a `partition` from 0 to {last}.")
        return partition

    def _facts_of(self, number: int | None) -> Json:
        status = self._supervisor.health[number].status
        return status.facts if status else {}

    def _probes(self, number: int) -> int:
        return int(self._facts_of(number).get("probes", 0))

    def _fresh(self, seconds: float = FRESH_SECONDS) -> Overview:
        if time.monotonic() - self._refreshed >= seconds:
            self._overview.refresh([key for key, own in self._supervisor.health.items() if own.answers])
            self._refreshed = time.monotonic()
        return self._overview

    def _follow_coordinator(self) -> None:
        self._facts, self.limits = self._facts_of(None) or self._facts, self._supervisor.spec.limits
        if self._settings and self._facts["settings"] != self._settings[0]:
            with suppress(StreamfuseError, TimeoutError):
                self._fetch_settings(FRESH_SECONDS)

    def _fetch_settings(self, seconds: float | None = None) -> None:
        self._take_settings(*self._members.call(None, "layer").result(seconds))

    def _take_settings(self, digest: str, layer: Json, version: int) -> None:
        configuration = Configuration(layer, self._supervisor.spec.registry())
        self._settings = digest, replace(configuration.plan, version=version)

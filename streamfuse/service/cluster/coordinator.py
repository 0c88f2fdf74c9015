"""The member that holds what a stream has only once: its settings, and its logs of alerts and corrections.

No probe passes through it, so partitions go on while it is away, and it catches up from their stores.
"""

import heapq
import json
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from streamfuse.errors import InputError, StorageError, StreamfuseError
from streamfuse.formatting import alert_heading, printable
from streamfuse.plugin import Alert
from streamfuse.plugin.correction import Correction
from streamfuse.runtime.configuration import Layer
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.sources.progress import Ledger, Progress
from streamfuse.runtime.store import Store
from streamfuse.service.cluster.alerts import in_partition, merge_alert
from streamfuse.service.cluster.members import LostError, Members, answered, gathered
from streamfuse.service.cluster.overview import Overview, added
from streamfuse.service.cluster.partition import News, columns_digest
from streamfuse.service.cluster.role import Activity, Role
from streamfuse.service.cluster.spec import StreamSpec
from streamfuse.service.limits import PAGE
from streamfuse.service.refusals import BusyError, UnavailableError, log, log_failure
from streamfuse.service.stream import Json, in_background

POLL_SECONDS, PATIENCE_SECONDS = 0.5, 3.0
# How long a change waits for a partition to take it. One that takes longer is brought up to date later.
CHANGE_SECONDS = 20.0
# Where the store keeps how far each partition's logs have been read, and the open alerts.
PLACE = "partitions", "all"


class Coordinator(Role):
    def __init__(self, spec: StreamSpec, store: Store, members: Members) -> None:
        start = {"read": [[0, 0]] * spec.partitions, "open": []}
        self._place: Json = json.loads(store.inbox.positions().get(PLACE) or json.dumps(start))
        super().__init__(spec, store)
        self._members, self._overview = members, Overview(members)
        self._columns, self._probes = [0] * spec.partitions, [0] * spec.partitions
        self._summary_seconds = spec.store_options.get("flush_seconds", 60.0)
        self._changing, self._stop = threading.Lock(), threading.Event()
        self._erasing_all = False
        self._kept: list[int] = store.note("kept") or [0] * spec.partitions
        store.summary = self._merged_summary
        self._thread = threading.Thread(target=self._collect_always, name="coordinator", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        super().close()

    def facts(self) -> Json:
        digest = self.store.snapshot.configuration.digest
        return {"name": self.name, "by": self._by, "columns": self.columns, "settings": digest}

    def layer(self) -> tuple[str, Layer, int]:
        """The settings' digest, the settings, and the version of the plan."""
        configuration, plan, _ = self.store.snapshot
        return configuration.digest, configuration.stored(), plan.version

    def report(self, known: object) -> tuple[Activity, list[Json]]:
        return self.activity(), self._place["open"]

    def reconfigure(
        self, patch: Mapping[str, Any], reason: str | None
    ) -> tuple[Json, tuple[str, Layer, int]]:
        """Stored here first, so that a partition which is lost meanwhile gets it when it is back."""
        with self._changing:
            self._require_all()
            answer = self.configure(patch, reason).result()
            calls = self._members.each("adopt", self.layer()[1], reason)
            wait(calls, CHANGE_SECONDS)
            taken = answered(calls)
            alerts = self._collect()
        places = [
            {"partition": number, "sequence": own and own["sequence"], "plan": own and own["plan"]}
            for number, own in enumerate(taken)
        ]
        return {**answer, "sequence": sum(self._probes), "alerts": alerts, "partitions": places}, self.layer()

    def accept(self, matcher: str) -> "Future[Json]":
        with self._changing:
            self._require_all()
            super().accept(matcher).result()
            accepted = gathered(self._members.each("accept", matcher), list)
            wait([accepted], CHANGE_SECONDS)
            alerts = self._collect()
        return gathered([accepted], lambda _: {"alerts": alerts})

    def erase(self, ids: Sequence[str]) -> "Future[Json]":
        def erase_own() -> None:
            with self._changing:  # so that nothing that was read earlier is committed later
                done = super(Coordinator, self).erase(ids)
            done.result()

        def run() -> Json:
            try:
                # First for its model, and last for its copies of corrections.
                erase_own()
                counts: Json = gathered(self._members.each("erase", ids), added).result()
                erase_own()
                return counts
            finally:
                self._erasing_all = False

        with self._changing:
            self._require_all()
            self._erasing_all = True
        return in_background(run)

    def _merged_summary(self) -> Json:
        self._overview.refresh(self._members.partitions)
        if not self._overview.complete:
            raise StorageError("a partition has yet to report, so the summary stays as it was.")
        return self._overview.summary(self.plan, self._place["open"])

    def _require_all(self) -> None:
        if self._erasing_all:
            raise BusyError("An erasure is under way. Send the request again.")
        if None in (news := self._news()):
            raise UnavailableError(f"Partition {news.index(None)} is away. Send the request again.")

    def _collect_always(self) -> None:
        summarized, due, ending = [-1], 0.0, False
        while not ending:
            ending = self._stop.wait(POLL_SECONDS)
            try:
                with self._changing:
                    self._collect()
                if all(self._columns) and summarized != self._probes and time.monotonic() >= due:
                    probes = list(self._probes)
                    self.store.flush()
                    summarized, due = probes, time.monotonic() + self._summary_seconds
            except StreamfuseError:
                pass  # nothing was taken, and the service says why it cannot store
            except Exception as error:
                log_failure("The partitions' alerts could not be merged", error)

    def _news(self) -> list[News | None]:
        calls = [
            self._members.call(number, "news", *read, self._columns[number])
            for number, read in enumerate(self._place["read"])
        ]
        wait(calls, PATIENCE_SECONDS)
        for number, call in enumerate(calls):
            if not call.done() or isinstance(call.exception(), LostError):
                self._members.forget(number)
        return answered(calls)

    def _collect(self) -> list[Json]:
        """Takes in all that the partitions have logged, and returns the alerts that it announced."""
        announced: list[Json] = []
        while True:
            news = {number: own for number, own in enumerate(self._news()) if own}
            for number, own in news.items():
                self._keep_up(number, own)
            if any(own.alerts or own.corrections for own in news.values()):
                announced += self.command(partial(self._commit, news)).result()
            if all(max(len(own.alerts), len(own.corrections)) < PAGE for own in news.values()):
                return announced

    def _keep_up(self, number: int, news: News) -> None:
        self._probes[number] = news.probes
        if news.columns:
            try:
                self.store.add_columns(news.columns)
            except InputError as error:
                log.error("Partition %d's results cannot be read together with the others. %s", number, error)
            self._columns[number] = columns_digest(news.columns)
        if news.kept != self._kept[number]:
            self.store.set_note("kept", kept := [*self._kept[:number], news.kept, *self._kept[number + 1 :]])
            self._kept = kept
        # During an erasure each changes its own copy of a model. To adopt ours would reset its statistics.
        if not self._erasing_all and news.settings != self.store.snapshot.configuration.digest:
            with suppress(StreamfuseError, TimeoutError):
                reason = self.changes()[-1]["reason"]
                self._members.call(number, "adopt", self.layer()[1], reason).result(PATIENCE_SECONDS)

    def _commit(self, news: Mapping[int, News], partition: Partition) -> list[Json]:
        read, known = [list(own) for own in self._place["read"]], self._place["open"]
        alerts = ([(entry, number) for entry in own.alerts] for number, own in news.items())
        with partition.transaction() as checkpoint:
            # Not sorted: a partition's own order holds even if it has moved to a node with another clock.
            for entry, number in heapq.merge(*alerts, key=lambda pair: pair[0]["time"]):
                known, announced = merge_alert(known, Alert(**_fields(entry)), number)
                checkpoint.alerts += announced
            for number, own in news.items():
                for correction in (Correction.from_json(_fields(entry)) for entry in own.corrections):
                    checkpoint.corrections.append(
                        replace(correction, alert=in_partition(correction.alert, number))
                    )
                read[number] = [_last(own.alerts, read[number][0]), _last(own.corrections, read[number][1])]
            place = {"read": read, "open": known}
            checkpoint.progress = Progress(Ledger(), {PLACE: json.dumps(place)})
        self._place = place
        for alert in checkpoint.alerts:
            where = f"at probe {alert.sequence:,} of partition {alert.figures['partition']}"
            log.warning("%s %s: %s", alert_heading(alert), where, printable(alert.message))
        return [vars(alert) for alert in checkpoint.alerts]


def _fields(entry: Json) -> Json:
    return {name: value for name, value in entry.items() if name not in ("id", "time")}


def _last(entries: Sequence[Json], before: int) -> int:
    return entries[-1]["id"] if entries else before

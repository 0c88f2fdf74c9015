"""One partition of a stream: a whole service, which front doors call and clients send scores to."""

import threading
import time
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any

import pyarrow as pa

from streamfuse.batch.keys import rows_by_partition
from streamfuse.monitor.merging import Contribution
from streamfuse.monitor.summary import reports
from streamfuse.runtime.configuration import Layer
from streamfuse.runtime.store import Store
from streamfuse.service.access import Address, is_loopback
from streamfuse.service.cluster.role import Activity, Role
from streamfuse.service.cluster.spec import StreamSpec
from streamfuse.service.flight.server import FlightApi, flight_error
from streamfuse.service.limits import PAGE
from streamfuse.service.refusals import Refusal, UnavailableError
from streamfuse.service.service import LocalReceipt
from streamfuse.service.stream import Json
from streamfuse.service.validator import Checked, KeyedValidator

# An answer that no front door has asked for in this time is dropped.
UNCLAIMED_SECONDS = 60.0


@dataclass(frozen=True)
class Figures:
    """`version` changes whenever the rest does."""

    version: tuple[str, int]
    contribution: Contribution
    own: Json  # its entry in the summary's `partitions`
    reports: Json


@dataclass(frozen=True)
class News:
    """What the coordinator has yet to see."""

    alerts: list[Json]
    corrections: list[Json]
    columns: pa.Schema | None
    settings: str  # a digest
    probes: int
    kept: int  # the first sequence that retention has left


def columns_digest(schema: pa.Schema) -> int:
    return zlib.crc32(schema.serialize())


class PartitionService(Role):
    def __init__(self, spec: StreamSpec, store: Store, node_address: str) -> None:
        super().__init__(spec, store)
        self._partitions = spec.partitions
        self._tickets, self._versions = count(), count()
        self._receipts: dict[tuple[str, int], LocalReceipt] = {}
        self._figures: tuple[object, Figures] | None = None
        self._answering = ThreadPoolExecutor(2, "answer")
        # It is open to no more of the network than the front door is.
        host = spec.access.flight.host
        host = host if is_loopback(host) or is_loopback(node_address) else node_address
        try:
            self._flight = _ProbesOnly(self, spec.access, Address(host, 0))
        except BaseException:
            super().close()
            raise
        self._flight.name = f"{spec.identity}/{store.partition}"
        self._endpoint = {"host": host, "port": self._flight.port, "name": self._flight.name}

    @property
    def failed(self) -> bool:
        """Also once it is drained, in case the door that was stopping it does not live to end it."""
        return super().failed or self._loop.stopping

    def drain(self) -> None:
        """Stop scoring. It can still be read."""
        super().close()

    def close(self) -> None:
        self.drain()
        threading.Thread(target=self._flight.shutdown, daemon=True).start()  # it waits for open streams

    def facts(self) -> Json:
        return {"probes": self.store.snapshot.probes, "endpoint": self._endpoint}

    def validator(self, schema: pa.Schema) -> KeyedValidator:
        return KeyedValidator(schema, self.plan, self.limits, self._by)

    def submit(self, checked: Checked, wait: float = 0.0) -> LocalReceipt:
        batch = checked.submission.batch
        if len(batch) and [*rows_by_partition(batch, self._by, self._partitions)] != [self.store.partition]:
            raise UnavailableError("These probes belong to another partition. Send them to the front door.")
        return super().submit(checked, wait)

    def take(self, batch: pa.RecordBatch, given: Sequence[Collection[str]], wait: float) -> tuple[str, int]:
        """A ticket for `claim`. With the two apart, a front door keeps a client's batches in order."""
        for ticket, receipt in list(self._receipts.items()):
            if time.monotonic() - receipt.accepted > UNCLAIMED_SECONDS:
                self._receipts.pop(ticket, None)
        ticket = self._run, next(self._tickets)
        self._receipts[ticket] = self.submit(self.validator(batch.schema).check(batch, given), wait)
        return ticket

    def claim(self, ticket: tuple[str, int]) -> "Future[Future[pa.RecordBatch]]":
        if (receipt := self._receipts.pop(ticket, None)) is None:
            raise UnavailableError("The partition has started again. Send the request again.")
        claimed: Future[Future[pa.RecordBatch]] = Future()
        receipt.done.add_done_callback(
            lambda _: claimed.set_result(self._answering.submit(self.answer, receipt))
        )
        return claimed

    def adopt(self, layer: Layer, reason: str | None) -> "Future[Json]":
        return self.change(lambda partition: partition.adopt(layer, reason))

    def news(self, alerts: int, corrections: int, columns: int) -> News:
        """After these ids. The columns are left out if they have this digest."""
        snapshot, schema = self.store.snapshot, self.store.schema
        return News(
            self.alerts(alerts, PAGE),
            self.corrections(corrections, PAGE),
            None if columns_digest(schema) == columns else schema,
            snapshot.configuration.digest,
            snapshot.probes,
            self.store.note("first_kept") or 0,
        )

    def report(self, known: tuple[str, int] | None) -> tuple[Activity, Figures | None]:
        """The figures are left out if their version is `known`."""
        snapshot, latest = self.store.snapshot, self._figures
        if latest is None or latest[0] is not snapshot:
            _, plan, state = snapshot
            own = {
                "probes": snapshot.probes,
                "plan": plan.version,
                "quarantined": sorted(plan.out[None]),
                "open_alerts": len(state["open"]),
            }
            version = self._run, next(self._versions)
            figures = Figures(version, Contribution.of(plan, state), own, reports(plan, state))
            latest = self._figures = snapshot, figures
        return self.activity(), None if latest[1].version == known else latest[1]


class _ProbesOnly(FlightApi):
    """A client names the partition that it means, since a port may have passed to another."""

    name = ""

    def do_exchange(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        if descriptor.command != self.name.encode():
            raise flight_error(Refusal(503, "This is not the partition that was meant."))
        super().do_exchange(context, descriptor, reader, writer)

    def do_get(self, context: Any, ticket: Any) -> Any:
        raise flight_error(Refusal(400, "A partition takes only probes. Ask the front door."))

    def do_action(self, context: Any, action: Any) -> Any:
        return self.do_get(context, action)

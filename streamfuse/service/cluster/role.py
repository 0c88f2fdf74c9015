"""What a partition and the coordinator have in common: a `Service` over a store of their own."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamfuse.plugin import Notifier, Sink, Source
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.store import Store
from streamfuse.service.cluster.spec import StreamSpec
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.service import Service
from streamfuse.service.stream import Delivery, Json


@dataclass(frozen=True, kw_only=True)
class Activity:
    """Of one member. Counts begin anew with each `run`."""

    run: str
    traffic: Json
    totals: tuple[int, dict[str, Totals]]
    deliveries: list[Delivery]
    free_bytes: int | None


class Role(Service):
    """Results go to sinks from each partition. Alerts and corrections go from the coordinator, merged."""

    def __init__(self, spec: StreamSpec, store: Store) -> None:
        # Probes keep their partitions, so this stays even if the segments later go by another column.
        store.set_note("key", key := store.note("key") or {"by": store.plan.by})
        self._by: str | None = key["by"]
        self._run = secrets.token_hex(8)
        scores, registry = store.partition is not None, store.snapshot.configuration.registry

        def made(kind: Any, specs: Sequence[str]) -> list[Any]:
            return [registry.make(kind, own) for own in specs]

        super().__init__(
            LocalEngine(),
            store,
            spec.limits,
            sources=made(Source, spec.sources if scores else ()),
            sinks=[sink for sink in made(Sink, spec.sinks) if (sink.carries == "results") == scores],
            notifiers=made(Notifier, () if scores else spec.notifiers),
        )

    def activity(self) -> Activity:
        return Activity(
            run=self._run,
            traffic=self.traffic(),
            totals=self.totals(),
            deliveries=self.deliveries(),
            free_bytes=self.free_bytes(),
        )

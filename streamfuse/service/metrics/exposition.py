"""GET /metrics. Figures are read at each scrape, so scoring pays nothing for them."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from streamfuse.service.metrics import families
from streamfuse.service.stream import AnyStream

TEXT_FORMAT = "text/plain; version=0.0.4"


@dataclass(eq=False)
class _Live(Collector):
    service: AnyStream

    def collect(self) -> Iterator[Metric]:
        summary = self.service.summary()
        yield from families.of_stream(summary, self.service.name)
        yield from families.of_matchers(summary, self.service.totals()[1])
        yield from families.of_segments(summary)
        yield from families.of_traffic(summary["traffic"])
        yield from families.of_service(self.service)


def metrics_routes(service: AnyStream) -> APIRouter:
    router, registry = APIRouter(), CollectorRegistry()
    registry.register(_Live(service))
    ProcessCollector(registry=registry)

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=TEXT_FORMAT)

    return router

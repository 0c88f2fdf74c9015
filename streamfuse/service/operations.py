"""What operators watch a service with: the dashboard, /metrics and the notifiers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fastapi import FastAPI

from streamfuse.plugin import Notifier
from streamfuse.runtime.outbox.delivery import delivering, make_couriers
from streamfuse.service.dashboard.history import History
from streamfuse.service.dashboard.routes import dashboard_routes
from streamfuse.service.dashboard.view import View
from streamfuse.service.metrics.exposition import metrics_routes
from streamfuse.service.metrics.tally import Tally
from streamfuse.service.service import Service


@contextmanager
def watched(service: Service, app: FastAPI, notifiers: Sequence[Notifier] = ()) -> Iterator[None]:
    """Enter it before the service takes requests, and leave it after the last commit."""
    tally = Tally(len(service.plan.names))
    service.subscribe(tally.take)
    couriers = make_couriers(notifiers, service.store)
    history = History(service, tally)
    app.include_router(metrics_routes(service, tally, couriers), include_in_schema=False)
    app.include_router(dashboard_routes(View(service, history, couriers)), include_in_schema=False)
    with history.recording(), delivering(couriers):
        yield

"""Puts a service on the network, and takes it off again."""

import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI

from streamfuse.errors import SettingsError
from streamfuse.service.access import Access
from streamfuse.service.account import Account
from streamfuse.service.dashboard.routes import dashboard
from streamfuse.service.flight.server import FlightApi
from streamfuse.service.http.app import make_app
from streamfuse.service.http.connections import Listener
from streamfuse.service.http.transfers import TransferMiddleware
from streamfuse.service.metrics.exposition import metrics_routes
from streamfuse.service.stream import AnyStream

# How long clients have to take their last answers.
FAREWELL_SECONDS = 5


@dataclass
class Server:
    service: AnyStream
    http: str
    flight: str
    lingering: bool = False  # after the end: a client still has a Flight stream open


def check_access(access: Access) -> None:
    """Find a taken port or a bad certificate before the workers start."""
    with access.http.listen(), access.flight.listen():
        pass
    if access.tls:
        try:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(*access.tls, password="")
        except OSError as error:
            files = " and ".join(map(str, access.tls))
            raise SettingsError(
                f"{files} are not a PEM certificate and its unencrypted key: {error}"
            ) from error


@contextmanager
def serving(service: AnyStream, access: Access) -> Iterator[Server]:
    """With its dashboard and metrics. It closes the service."""
    with closing(service):
        app = make_app(service, access)
        app.include_router(metrics_routes(service), include_in_schema=False)
        with dashboard(app, service), _listening(service, app, access) as server:
            yield server


@contextmanager
def _listening(service: AnyStream, app: FastAPI, access: Access) -> Iterator[Server]:
    """Serves on other threads. At the end it drains the service first, so that answers are delivered."""
    account = Account(service.limits)
    with Listener(access.http.listen()) as port:
        config = uvicorn.Config(
            TransferMiddleware(app, service, account, port),
            loop="asyncio",  # uvloop would accept connections without asking the listener
            proxy_headers=False,  # the listener knows a connection by its true address
            callback_notify=port.sweep,
            timeout_notify=0,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,  # a path may hold a probe's id
            server_header=False,
            timeout_graceful_shutdown=FAREWELL_SECONDS,
            ssl_certfile=access.tls and access.tls.certificate,
            ssl_keyfile=access.tls and access.tls.key,
        )
        flight = FlightApi(service, access, access.flight, account)
        http = uvicorn.Server(config)
        # Off the main thread, uvicorn leaves the signal handlers alone.
        thread = threading.Thread(target=http.run, args=([port],), name="http", daemon=True)
        thread.start()
        server = Server(
            service,
            http=f"{'https' if access.tls else 'http'}://{access.http._replace(port=port.getsockname()[1])}",
            flight=f"{'grpc+tls' if access.tls else 'grpc'}://{access.flight._replace(port=flight.port)}",
        )
        try:
            yield server
        finally:
            service.close()
            http.should_exit = True
            server.lingering = not _stop(flight)
            thread.join()


def _stop(flight: FlightApi) -> bool:
    """False if a stream stays open: pyarrow has no way to end one from the server's side."""
    stopping = threading.Thread(target=flight.shutdown, daemon=True)
    stopping.start()
    deadline = time.monotonic() + FAREWELL_SECONDS
    while flight.answering and time.monotonic() < deadline:
        time.sleep(0.01)
    stopping.join(1.0)
    return not stopping.is_alive()

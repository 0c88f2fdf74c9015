"""Starts `streamfuse serve` on loopback: as a real process, or on threads of this one."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from streamfuse import Client
from streamfuse.plugin import Sink, Source
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.store import Store
from streamfuse.service.access import Access, Address
from streamfuse.service.limits import Limits
from streamfuse.service.server import serving as serving_on_threads
from streamfuse.service.service import Service
from tests.support.actors import survivors
from tests.support.cli import STREAMFUSE
from tests.support.waiting import eventually


@dataclass
class Server:
    out: Path
    http_url: str
    flight_url: str
    http: httpx.Client  # with the base URL, and the token if there is one
    token: str | None
    service: Any = None  # on threads
    process: Any = None  # as a process
    log_file: Any = None

    @property
    def log(self):
        """All that the process has printed."""
        return self.log_file.read_text()

    def client(self, protocol="flight", **options):
        return Client(self.flight_url if protocol == "flight" else self.http_url, token=self.token, **options)

    def stop(self, how=signal.SIGTERM):
        """The exit status. What a killed driver leaves behind is ended too."""
        return _stop(self.process, how)


@contextmanager
def serving(out, matchers, *options, token=None, workers=0, env=None, prefix=()):
    """A real process, on free ports unless `options` name others. `prefix` is a command that execs it."""
    defaults = ["--http", "127.0.0.1:0", "--flight", "127.0.0.1:0", "--workers", workers]
    command = [
        *prefix,
        *STREAMFUSE,
        "serve",
        "--out",
        out,
        "--matchers",
        ",".join(matchers),
        *defaults,
        *options,
    ]
    environment = {**os.environ, "STREAMFUSE_TOKEN": token or "", **(env or {})}
    with tempfile.NamedTemporaryFile("a") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment)
        log = Path(output.name)
        try:
            eventually(lambda: "Ready at" in log.read_text() or process.poll() is not None, 300)
            assert process.poll() is None, log.read_text()
            urls = dict(line.partition(": ")[::2] for line in log.read_text().splitlines())
            with http_client(urls["HTTP"], token) as http:
                yield Server(out, urls["HTTP"], urls["Flight"], http, token, process=process, log_file=log)
        finally:
            _stop(process, signal.SIGTERM)


@contextmanager
def serving_here(
    out,
    matchers,
    *,
    settings=None,
    plugins=(),
    token=None,
    admin_token=None,
    tls=None,
    store=None,
    sources=(),
    sinks=(),
    listeners=(),
    **limits,
):
    """The same servers on threads, which start in no time. `store` has the options of Store."""
    configuration = Configuration.of(settings or {}, registry=(registry := Registry(plugins)))
    access = Access(Address("127.0.0.1", 0), Address("127.0.0.1", 0), token, tls, admin_token)
    limits = Limits(**{"deadline": 60.0, "pending_probes": 50_000, "request_bytes": 2**26, **limits})
    with ExitStack() as stack:
        opened = Store(out, configuration, matchers, **{"horizon": 10**6, **(store or {})})
        stack.callback(opened.close)
        service = Service(
            LocalEngine(capacity=3),
            opened,
            limits,
            listeners,
            sources=[registry.make(Source, own) for own in sources],
            sinks=[registry.make(Sink, own) for own in sinks],
        )
        server = stack.enter_context(serving_on_threads(service, access))
        http = stack.enter_context(http_client(server.http, token))
        yield Server(out, server.http, server.flight, http, token, service=server.service)


def http_client(url, token):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120)


def _stop(process, how):
    if process.poll() is None:
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        try:
            process.wait(120)
        finally:
            process.kill()
            for leftover in survivors(family, 10):
                with suppress(psutil.NoSuchProcess):
                    leftover.kill()
    return process.returncode

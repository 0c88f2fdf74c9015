"""`streamfuse serve`: a live stream behind Arrow Flight and HTTP."""

import atexit
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from streamfuse.cli import display
from streamfuse.cli.engines import Address, Workers, open_engine, open_host
from streamfuse.cli.options import METHOD, StreamOptions
from streamfuse.errors import SettingsError, StreamfuseError

if TYPE_CHECKING:
    from streamfuse.runtime.checkpoint import Checkpoint
    from streamfuse.service.access import Access
    from streamfuse.service.server import Server
    from streamfuse.service.stream import AnyStream

TokenFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Holds the bearer token. Default: the variable STREAMFUSE_TOKEN."),
]


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1e9:
        raise BadParameter("it must be a number above 0.")
    return value


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    http: Annotated[str, Option(metavar="HOST:PORT", help="Port 0 takes any free port.")] = "127.0.0.1:8000"
    flight: Annotated[str, Option(metavar="HOST:PORT", help="For Arrow Flight.")] = "127.0.0.1:8815"
    token_file: TokenFile = None
    admin_token_file: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The only token that may change settings. Default: STREAMFUSE_ADMIN_TOKEN."
        ),
    ] = None
    tls_cert: Annotated[Path | None, Option(metavar="FILE.pem", help="Encrypt both protocols.")] = None
    tls_key: Annotated[Path | None, Option(metavar="FILE.pem", help="The certificate's key.")] = None

    def access(self) -> "Access":
        from streamfuse.service.access import ADMIN_VARIABLE, Access, Address, Tls, read_token

        if (self.tls_cert is None) != (self.tls_key is None):
            raise SettingsError("TLS needs both --tls-cert and --tls-key.")
        tls = Tls(self.tls_cert, self.tls_key) if self.tls_cert and self.tls_key else None
        token, admin_token = read_token(self.token_file), read_token(self.admin_token_file, ADMIN_VARIABLE)
        return Access(Address.parse(self.http), Address.parse(self.flight), token, tls, admin_token)


def serve(
    *,
    out: Annotated[
        str,
        Option(
            metavar="DIR",
            help="The stream's directory or, with --store, a URI. A stored stream is continued.",
        ),
    ],
    store: Annotated[
        str | None,
        Option(metavar="URL", envvar="STREAMFUSE_STORE", help="A postgresql:// URL, in place of SQLite."),
    ] = None,
    matchers: Annotated[
        str | None, Option(metavar="A,B,C", help="Those whose scores are awaited. A new stream needs them.")
    ] = None,
    network: NetworkOptions,
    scoring: StreamOptions,
    workers: Workers = 2,
    partitions: Annotated[
        int | None,
        Option(
            metavar="N", min=1, max=256, help="Split the stream among so many actors, in place of --workers."
        ),
    ] = None,
    address: Address = None,
    name: Annotated[
        str | None,
        Option(
            "--name",
            metavar="NAME",
            help="The stream's name in alerts. Default: the stored one, or a new one.",
        ),
    ] = None,
    notify: Annotated[
        list[str] | None,
        Option(metavar=METHOD, help="Where alerts go, such as webhook:url=URL. Repeatable."),
    ] = None,
    source: Annotated[
        list[str] | None,
        Option(metavar=METHOD, help="Read probes or labels, as from nats:url=URL,subject=S. Repeatable."),
    ] = None,
    sink: Annotated[
        list[str] | None,
        Option(metavar=METHOD, help="Send results, as to kafka:brokers=HOST:PORT,topic=T. Repeatable."),
    ] = None,
    deadline: Annotated[
        float,
        Option(metavar="SECONDS", callback=positive, help="How long a probe waits for its other matchers."),
    ] = 2.0,
    shadow_wait: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            callback=positive,
            help="How long it may then wait for shadow matchers. Default: not at all.",
        ),
    ] = None,
    horizon: Annotated[
        int,
        Option(metavar="PROBES", min=1, max=2**62, help="How far back a resend or a label finds its probe."),
    ] = 1_000_000,
    flush_seconds: Annotated[
        float, Option(metavar="SECONDS", callback=positive, help="Results reach Parquet within this time.")
    ] = 60.0,
    retention_days: Annotated[
        float | None,
        Option(metavar="DAYS", callback=positive, help="Delete older results. Default: keep all."),
    ] = None,
    max_pending: Annotated[
        int, Option(metavar="PROBES", min=1, help="Accepted but unanswered probes, for each matcher.")
    ] = 50_000,
    max_request_mib: Annotated[
        int,
        Option(
            metavar="MIB", min=1, max=1024, help="The largest Arrow request. JSON may be a quarter of it."
        ),
    ] = 64,
) -> None:
    """Score live traffic from Arrow Flight, HTTP and brokers, until SIGTERM or Ctrl-C."""
    signals: list[int] = []
    starting = False

    def stop(number: int, frame: object) -> None:
        signals.append(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # another Ctrl-C ends it at once, which loses no answer
        if starting and len(signals) == 1:
            raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)

    from streamfuse.plugin import Notifier, Sink, Source
    from streamfuse.plugin.connector import check_labels
    from streamfuse.runtime.store import Location, Store
    from streamfuse.service.cluster.door import FrontDoor
    from streamfuse.service.cluster.spec import StreamSpec
    from streamfuse.service.limits import Limits
    from streamfuse.service.server import check_access, serving
    from streamfuse.service.service import Service
    from streamfuse.service.warming import warm_up

    configuration, access, registry = scoring.configuration(), network.access(), scoring.registry
    location = Location(out, store)
    names = None if matchers is None else [each.strip() for each in matchers.split(",")]
    if names and location.local and not location.local.exists():
        configuration.for_matchers(names)  # a mistake here should leave no directory behind
    notifiers = [registry.make(Notifier, spec) for spec in notify or ()]
    sources = [registry.make(Source, spec) for spec in source or ()]
    sinks = [registry.make(Sink, spec) for spec in sink or ()]
    check_labels([*sources, *sinks])
    check_access(access)
    limits = Limits(
        deadline=deadline,
        shadow_wait=shadow_wait or 0.0,
        pending_probes=max_pending,
        request_bytes=max_request_mib * 2**20,
    )
    keeping: dict[str, Any] = {
        "name": name,
        "horizon": horizon,
        "flush_seconds": flush_seconds,
        "retention_seconds": retention_days and retention_days * 86_400,
    }
    with ExitStack() as last, ExitStack() as stack:
        start: Callable[[], AnyStream]
        if partitions:
            spec = StreamSpec.of(
                location,
                configuration,
                access,
                partitions=partitions,
                matchers=names,
                limits=limits,
                store_options=keeping,
                sources=tuple(source or ()),
                sinks=tuple(sink or ()),
                notifiers=tuple(notify or ()),
            )
            start = partial(FrontDoor, stack.enter_context(open_host(spec, address)), spec)
        else:
            opened = stack.enter_context(closing(Store(location, configuration, names, **keeping)))
            engine = stack.enter_context(closing(open_engine(registry, workers, address)))
            start = partial(
                Service,
                engine,
                opened,
                limits,
                [show_alerts],
                sources=sources,
                sinks=sinks,
                notifiers=notifiers,
            )
        with suppress(KeyboardInterrupt):
            starting = True
            if not signals:
                warm_up(registry)
            starting = bool(partitions)  # a front door may wait long for its partitions
            if not signals:
                service = stack.enter_context(closing(start()))
            starting = False
        if signals:
            return
        server = stack.enter_context(serving(service, access))
        last.push(partial(_leave_if_lingering, server))
        print(f"Stream: {server.service.name}\nHTTP: {server.http}\nFlight: {server.flight}")
        print(f"Ready at probe {server.service.summary()['probes']:,}.", flush=True)
        while not signals and not server.service.failed:
            time.sleep(0.05)
        if server.service.failed:
            raise StreamfuseError(
                "The service stopped after an internal error, or another took its stream over. "
                "Every answer given is stored."
            )


def _leave_if_lingering(server: "Server", failure: type[BaseException] | None, *_: object) -> None:
    """All is closed by now, but the process would never end while a client keeps a Flight stream open."""
    if server.lingering:
        atexit.register(os._exit, 2 if failure else 0)
        atexit.register(sys.stdout.flush)  # they run in reverse


def show_alerts(checkpoint: "Checkpoint") -> None:
    for alert in checkpoint.alerts:
        display.show_alert(alert)

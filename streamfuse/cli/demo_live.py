"""`streamfuse demo --serve`: the real service on loopback, with simulated matchers that break and mend."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.cli.display import console
from streamfuse.cli.engines import open_engine
from streamfuse.cli.options import StreamOptions
from streamfuse.cli.serve import show_alerts
from streamfuse.runtime.store import Store
from streamfuse.service.access import Access, Address
from streamfuse.service.limits import Limits
from streamfuse.service.server import check_access, serving
from streamfuse.service.service import Service
from streamfuse.service.warming import warm_up

SIMULATION = Simulation(unenrolled=0.5)
SITES = ("airport", "depot", "harbour", "station")
# Each fault, its matcher, and its site or None for all.
FAULTS = (
    ("shuffled", "finger", "harbour"),
    ("silent", "voice", None),
    ("reversed", "face", "depot"),
    ("stuck", "iris", "airport"),
)

BATCH_PROBES = 10 * len(SITES)
BATCH_SECONDS = 0.5
SPELL_BATCHES = 40  # of health, and then of each fault

LIMITS = Limits(deadline=2.0, pending_probes=10_000, request_bytes=2**24)
KEPT_SECONDS = 600


def serve_demo(port: int, workers: int) -> None:
    """Until Ctrl-C or SIGTERM. It leaves nothing behind."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = StreamOptions(by="site")
    names = [matcher.name for matcher in SIMULATION.matchers]
    access = Access(Address("127.0.0.1", port), Address("127.0.0.1", 0))
    check_access(access)
    console().print("The scores are simulated.")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        engine = stack.enter_context(closing(open_engine(options.registry, workers, None)))
        warm_up(options.registry)
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="streamfuse-demo-")))
        store = Store(folder, options.configuration(), names, horizon=100_000, retention_seconds=KEPT_SECONDS)
        stack.callback(store.close)
        service = Service(engine, store, LIMITS, [show_alerts])
        server = stack.enter_context(serving(service, access))
        console().print(f"Dashboard: {server.http}/")
        console().print("Under Explain, look up probe-7. Ctrl-C ends the demo.")
        for batch in _traffic():
            due = time.monotonic() + BATCH_SECONDS
            service.answer(service.submit(service.validator(batch.schema).check(batch, None)))
            time.sleep(max(due - time.monotonic(), 0))


def _traffic() -> Iterator[pa.RecordBatch]:
    starts = count(0, BATCH_PROBES)

    def spell() -> Iterator[pa.RecordBatch]:
        return (_batch(next(starts)) for _ in range(SPELL_BATCHES))

    for kind, matcher, site in cycle(FAULTS):
        console().print(f"All is well for about {SPELL_BATCHES * BATCH_SECONDS:g} seconds.", style="dim")
        yield from spell()
        console().print(f"Breaking {matcher} at {site or 'every site'}: {kind}.", style="dim")
        fault, there = Fault(kind, matcher), np.array([site in (None, own) for own in _sites()])
        yield from (fault(batch, there) for batch in spell())
        console().print(f"Repairing {matcher}.", style="dim")


def _sites() -> list[str]:
    return list(islice(cycle(SITES), BATCH_PROBES))


def _batch(start: int) -> pa.RecordBatch:
    """Live systems have few labels: here, one in seven, which reaches each site in turn."""
    batch = SIMULATION.batch(start, BATCH_PROBES)
    labelled = np.arange(start, start + BATCH_PROBES) % 7 == 0
    truth = pc.if_else(labelled, batch["truth"], None)
    batch = batch.drop_columns(["truth", "enrolled"]).append_column("truth", truth)
    return batch.append_column("site", pa.array(_sites()))

"""`streamfuse demo --serve`: the real service on loopback, with simulated matchers that break and mend."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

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

SIMULATION = Simulation()
FAULTS = (("shuffled", "iris"), ("silent", "voice"), ("reversed", "face"), ("stuck", "finger"))

BATCH_PROBES = 5
BATCH_SECONDS = 0.1
SPELL_BATCHES = 200  # of health, and then of each fault

LIMITS = Limits(deadline=2.0, pending_probes=10_000, request_bytes=2**24)
KEPT_SECONDS = 600


def serve_demo(port: int, workers: int) -> None:
    """Until Ctrl-C or SIGTERM. It leaves nothing behind."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = StreamOptions()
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
        console().print("Look up probe-7 for an explanation. Ctrl-C ends the demo.")
        for batch in _traffic():
            due = time.monotonic() + BATCH_SECONDS
            service.answer(service.submit(service.validator(batch.schema).check(batch, None)))
            time.sleep(max(due - time.monotonic(), 0))


def _traffic() -> Iterator[pa.RecordBatch]:
    starts = count(0, BATCH_PROBES)

    def spell() -> Iterator[pa.RecordBatch]:
        return (_thinly_labelled(SIMULATION.batch(next(starts), BATCH_PROBES)) for _ in range(SPELL_BATCHES))

    for kind, matcher in cycle(FAULTS):
        console().print(f"All is well for about {SPELL_BATCHES * BATCH_SECONDS:g} seconds.", style="dim")
        yield from spell()
        console().print(f"Breaking {matcher}: {kind}.", style="dim")
        yield from map(Fault(kind, matcher), spell())
        console().print(f"Repairing {matcher}.", style="dim")


def _thinly_labelled(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Live systems have few labels: here, one for each batch."""
    truth = pa.concat_arrays([batch["truth"][:1], pa.nulls(len(batch) - 1, pa.string())])
    return batch.drop_columns(["truth", "enrolled"]).append_column("truth", truth)

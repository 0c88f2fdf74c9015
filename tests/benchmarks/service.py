"""Throughput and latency of `streamfuse serve`, beside a Flight server that only hands batches to actors.

With the argument `targets` it measures only the two figures that have one, at gallery 3,000.
"""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from queue import Queue

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import flight

from streamfuse.analysis.simulate import Simulation
from streamfuse.service.flight.memory import reuse_large_buffers
from tests.benchmarks.timing import table
from tests.support.serving import serving

WORKERS = 2
BATCH_BYTES = 8 * 2**20
WINDOW = 8
HEADINGS = ["Probes x gallery", "Server", "MiB/s", "Probes/s", "Of bare", "CPU ms", "p50 ms", "p99 ms"]

serial = count()


class Bare(flight.FlightServerBase):
    """Pipelined as the service is. An actor receives each batch and reads none of its scores."""

    def __init__(self, ray):
        super().__init__("grpc://127.0.0.1:0")

        class Receiver:
            def take(self, batch):
                return len(batch)

        self.get = ray.get
        self.actors = [
            ray.remote(num_cpus=0, enable_task_events=False)(Receiver).remote() for _ in range(WORKERS)
        ]

    def do_exchange(self, context, descriptor, reader, writer):
        calls = Queue(2 * WORKERS + 1)

        def answer():
            writer.begin(pa.schema([("probes", pa.int64())]))
            for call in iter(calls.get, None):
                writer.write_batch(pa.record_batch({"probes": [self.get(call)]}))

        answerer = threading.Thread(target=answer)
        answerer.start()
        for number, chunk in enumerate(reader):
            calls.put(self.actors[number % WORKERS].take.remote(chunk.data))
        calls.put(None)
        answerer.join()


def serve_bare(allocator):
    import ray

    from streamfuse_ray.cluster import connected

    if allocator == "tuned":
        reuse_large_buffers()
    with connected(None, WORKERS), Bare(ray) as server:
        print(f"grpc://127.0.0.1:{server.port}", flush=True)
        sys.stdin.read()


@contextmanager
def bare_server(allocator):
    command = [sys.executable, "-m", "tests.benchmarks.service", "bare", allocator]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip(), process.pid


def renamed(batch):
    number = next(serial)
    return batch.set_column(0, "probe_id", pa.array([f"{number}-{row}" for row in range(len(batch))]))


def cpu_seconds(pid):
    """Of the server's whole family, and of this client."""
    family = [psutil.Process(), psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def exchange(url, templates, batches, window):
    """Seconds in all, and from each batch's sending to its answer."""
    ready = [renamed(templates[number % len(templates)]) for number in range(batches + 1)]
    sent, latencies = [], []
    with flight.connect(url) as client:
        writer, reader = client.do_exchange(flight.FlightDescriptor.for_command(b""))
        writer.begin(ready[0].schema)
        writer.write_batch(ready.pop())  # the gallery travels with the first
        reader.read_chunk()
        while len(latencies) < batches:
            while len(sent) < min(len(latencies) + window, batches):
                sent.append(time.perf_counter())
                writer.write_batch(ready[len(sent) - 1])
            reader.read_chunk()
            latencies.append(time.perf_counter() - sent[len(latencies)])
        seconds = time.perf_counter() - sent[0]
        writer.done_writing()
        reader.read_all()
        writer.close()
    return seconds, latencies


def compare(servers, gallery, probes, rounds, batches):
    simulation = Simulation(gallery=gallery, labelled=False)
    templates = list(simulation.batches(max(8 * probes, 40), probes))
    assert templates[0]["face"].type.value_type == pa.float32()
    seconds, cpu, latencies = ({name: [] for name in servers} for _ in range(3))
    for url, _ in servers.values():
        exchange(url, templates, 20, WINDOW)
    for _ in range(rounds):
        for name, (url, pid) in servers.items():
            before = cpu_seconds(pid)
            seconds[name].append(exchange(url, templates, batches, WINDOW)[0])
            cpu[name].append(cpu_seconds(pid) - before)
            latencies[name] += exchange(url, templates, batches // 2, 1)[1]
    for name in servers:
        rate = batches / np.median(seconds[name])
        yield [
            f"{probes:,} x {gallery:,}",
            name,
            f"{rate * templates[0].nbytes / 2**20:,.0f}",
            f"{rate * probes:,.0f}",
            f"{np.median(seconds['bare']) / np.median(seconds[name]):.0%}",
            f"{1000 * np.median(cpu[name]) / batches:.1f}",
            *(f"{1000 * value:.1f}" for value in np.quantile(latencies[name], [0.5, 0.99])),
        ]


def main(rounds=5, batches=100):
    names = [matcher.name for matcher in Simulation().matchers]
    shapes = [(gallery, round(BATCH_BYTES / (16 * gallery))) for gallery in (3000, 100_000)]
    print(f"Four float32 matchers, {WORKERS} actors. {WINDOW} batches are in flight, or one for latency.\n")
    with (
        tempfile.TemporaryDirectory() as folder,
        bare_server("plain") as bare,
        bare_server("tuned") as tuned,
        serving(Path(folder) / "out", names, workers=WORKERS) as server,
    ):
        ours = server.flight_url, server.process.pid
        servers = {"bare": bare, "bare, with our malloc settings": tuned, "streamfuse": ours}
        rows = (row for shape in [*shapes, (3000, 1)] for row in compare(servers, *shape, rounds, batches))
        table(HEADINGS, rows)


def targets(rounds=3, batches=50):
    names = [matcher.name for matcher in Simulation().matchers]
    with (
        tempfile.TemporaryDirectory() as folder,
        bare_server("plain") as bare,
        serving(Path(folder) / "out", names, workers=WORKERS) as server,
    ):
        servers = {"bare": bare, "streamfuse": (server.flight_url, server.process.pid)}
        large, single = (
            list(compare(servers, 3000, probes, rounds, batches))
            for probes in (round(BATCH_BYTES / 48_000), 1)
        )
    table(HEADINGS, large + single)
    print(f"\nThroughput of 8 MiB batches: {large[1][4]} of the bare server's (target: 75%).")
    print(
        f"Median latency of one probe: {float(single[1][6]) / float(single[0][6]):.1f} times (target: 2.5)."
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["bare"]:
        serve_bare(sys.argv[2])
    elif sys.argv[1:2] == ["targets"]:
        targets(*map(int, sys.argv[2:]))
    else:
        main(*map(int, sys.argv[1:]))

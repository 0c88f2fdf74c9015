"""The service's CPU time for each probe that comes from NATS and goes back to it, beside HTTP's."""

import json
import tempfile
from pathlib import Path

import psutil

from streamfuse.analysis.simulate import Simulation
from streamfuse.service.codecs.arrow import ARROW, write_stream
from streamfuse.service.codecs.json import JSON
from tests.benchmarks.timing import table
from tests.support.brokers import Nats
from tests.support.serving import serving
from tests.support.waiting import eventually

SIMULATION = Simulation(gallery=1000)
MATCHERS = [matcher.name for matcher in SIMULATION.matchers]
WARM = 100


def single(number):
    ranks = range(number % 7, number % 7 + 20)
    scores = {str(rank): 1 / (rank + 1) for rank in ranks}
    return json.dumps({"probe_id": f"p{number}", **dict.fromkeys(MATCHERS, scores)}).encode()


def cost(server, send, bodies, done):
    """CPU seconds for all but the first few, until `done` with that many."""
    send(bodies[:WARM])
    eventually(lambda: done(WARM))
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    send(bodies[WARM:])
    eventually(lambda: done(len(bodies)), 300)
    return sum(process.cpu_times()[:2]) - before


def compare(folder, kind, bodies, probes):
    with serving(folder / "http", MATCHERS) as server:

        def post(some):
            for body in some:
                server.http.post(
                    "/v1/probes", content=body, headers={"content-type": kind}
                ).raise_for_status()

        http = cost(server, post, bodies, lambda count: True)
    with Nats(folder / "nats") as broker:
        broker.add("probes")
        broker.add("results")
        spec, form = f"nats:url={broker.url},subject=", "arrow" if kind == ARROW else "json"
        flags = "--source", f"{spec}probes", "--sink", f"{spec}results,format={form}"
        with serving(folder / "out", MATCHERS, *flags) as server:

            def done(count):
                page = server.http.get(f"/v1/results?after={count * probes - 2}&wait=30").json()["results"]
                return page and 'sink_backlog{sink="nats:results"} 0' in server.http.get("/metrics").text

            nats = cost(server, lambda some: broker.publish("probes", *some), bodies, done)
    each = 1e6 / probes / (len(bodies) - WARM)
    return f"{nats * each:.0f}", f"{http * each:.0f}", f"{nats / http:.2f}"


if __name__ == "__main__":
    cases = {
        "JSON, 1 probe, lists of 20": (JSON, [single(number) for number in range(700)], 1),
        "Arrow, 50 probes, gallery 1,000": (
            ARROW,
            [write_stream(SIMULATION.batch(50 * number, 50)) for number in range(300)],
            50,
        ),
    }
    rows = []
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            rows.append([name, *compare(Path(folder), *case)])
    table(["Message", "NATS in and out, µs", "HTTP, one at a time, µs", "Ratio"], rows)

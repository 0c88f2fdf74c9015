"""Offers the service twice what it can score, and watches its memory. It fails if that keeps growing."""

import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import psutil

from streamfuse.analysis.simulate import Simulation
from streamfuse.service.codecs.arrow import ARROW, write_stream
from tests.benchmarks.service import renamed
from tests.benchmarks.timing import table
from tests.support.serving import serving

PROBES, PENDING = 500, 5000
SPELLS = 8
SENDERS = 48  # well above PENDING / PROBES, so that waiting for answers does not slow the offers
GROWTH_LIMIT = 1.1


def offer(server, template, seconds, senders, rate=None):
    """How many requests got each status. Without a rate, each sender waits only for its answer."""
    start, turns, statuses, lock = time.monotonic(), count(), Counter(), threading.Lock()

    def send():
        connection = HTTPConnection(server.http_url.removeprefix("http://"))
        while (due := max(start + (next(turns) / rate if rate else 0), time.monotonic())) < start + seconds:
            time.sleep(max(due - time.monotonic(), 0))
            connection.request("POST", "/v1/probes", write_stream(renamed(template)), {"content-type": ARROW})
            response = connection.getresponse()
            response.read()
            connection.close()
            with lock:
                statuses[response.status] += 1

    with ThreadPoolExecutor(senders) as threads:
        for sender in [threads.submit(send) for _ in range(senders)]:
            sender.result()
    return statuses


def memory(pid):
    """MiB of the driver, and of its whole family, with shared pages counted once."""
    driver = psutil.Process(pid)
    sizes = [process.memory_full_info().pss / 2**20 for process in (driver, *driver.children(recursive=True))]
    return sizes[0], sum(sizes)


def main(seconds=240):
    simulation, spell = Simulation(gallery=500, shortlist=20), seconds / SPELLS
    template, names = simulation.batch(0, PROBES), [matcher.name for matcher in simulation.matchers]
    rows, sizes, answered = [], [], 0
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder) / "out", names, "--max-pending", PENDING, workers=2) as server,
    ):
        answered += offer(server, template, 5, 2)[200]
        measured = offer(server, template, 15, PENDING // PROBES - 2)[200]
        answered, capacity = answered + measured, measured / 15
        for number in range(1, SPELLS + 1):
            statuses = offer(server, template, spell, SENDERS, 2 * capacity)
            assert statuses.keys() <= {200, 429}, statuses
            answered += statuses[200]
            sizes.append(memory(server.process.pid))
            shares = [
                f"{requests / spell / capacity:.2f}"
                for requests in (statuses.total(), statuses[200], statuses[429])
            ]
            rows.append([f"{number * spell:.0f}", *shares, *(f"{size:.0f}" for size in sizes[-1])])
        assert server.http.get("/v1/summary").json()["probes"] == answered * PROBES
    print(f"Capacity: {capacity * PROBES:,.0f} probes a second. Rates are multiples of it.\n")
    table(["Seconds", "Offered", "Answered", "Refused with 429", "Driver MiB", "All processes MiB"], rows)
    for own in zip(*sizes, strict=True):
        assert max(own[-2:]) <= GROWTH_LIMIT * max(own[: SPELLS // 2]), "memory kept growing"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

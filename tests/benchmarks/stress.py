"""How much a service with the default limits grows, at its peak, under clients that ask too much or stall."""

import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pyarrow as pa
from pyarrow import flight

from tests.benchmarks.timing import table
from tests.support.probes import MATCHERS, post, row
from tests.support.serving import serving
from tests.support.stress import MIB, get, padded, post_arrow

WATCH_SECONDS = 5


def resent_id(server, stack):
    post_arrow(server, padded(["p"], MIB)).raise_for_status()
    yield "A probe with 1 MiB passed through is asked for 2,000 times in one request"
    assert post_arrow(server, padded(["p"] * 2000, None)).status_code == 413


def unread_answers(server, stack):
    post_arrow(server, padded(["p"], 10 * MIB)).raise_for_status()
    yield "40 connections never read their 10 MiB answers"
    for _ in range(40):
        connection = socket.create_connection((server.http.base_url.host, server.http.base_url.port))
        stack.enter_context(connection).sendall(get("/v1/probes/p"))


def waiting_streams(server, stack):
    def send(writer, probes):
        with suppress(flight.FlightError):
            writer.begin(probes.schema)
            writer.write_batch(probes)

    def close(writer):
        with suppress(flight.FlightError):
            writer.close()

    yield "20 Flight streams each wait with a batch of 57 MiB"
    closing = stack.enter_context(ExitStack())
    threads, large = stack.enter_context(ThreadPoolExecutor(20)), padded(["p"], 57 * MIB, "face")
    for number in range(20):
        writer, reader = flight.connect(server.flight_url).do_exchange(
            flight.FlightDescriptor.for_command(b"")
        )
        stack.callback(reader.cancel)
        closing.callback(close, writer)
        threads.submit(send, writer, large.set_column(0, "probe_id", pa.array([str(number)])))


def growth(case):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), MATCHERS, "--deadline=60") as server,
        ExitStack() as stack,
    ):
        post(server, row("warming"))
        steps, process = case(server, stack), psutil.Process(server.process.pid)
        name, before = next(steps), process.memory_info().rss
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # the kernel's record of the peak starts anew
        next(steps, None)
        time.sleep(WATCH_SECONDS)
        peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        return name, f"{(peak - before) / MIB:,.0f}"


if __name__ == "__main__":
    table(["Case", "Growth, MiB"], map(growth, (resent_id, unread_answers, waiting_streams)))

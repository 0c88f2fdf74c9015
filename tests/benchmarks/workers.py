"""Scoring a large Arrow file on two Ray workers, against scoring it in this process. Start-up is left out.

python -m tests.benchmarks.workers [GIB]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
import pyarrow as pa

from streamfuse.analysis.simulate import Simulation
from streamfuse.connectors.files.source import open_source
from streamfuse.plugin.registry import Registry
from tests.benchmarks.timing import best_times, table
from tests.support.engines import MATCHERS, assert_same, configured, opened, run, run_here

GALLERIES = (3_000, 100_000)
TARGET = 1.5


def write_scores(path, gallery, size):
    row_bytes = 4 * len(MATCHERS) * gallery
    simulation = Simulation(gallery=gallery)
    with pa.ipc.new_file(path, simulation.batch(0, 1).schema) as file:
        for batch in simulation.batches(int(size // row_bytes) + 1, 2**26 // row_bytes):
            file.write_batch(batch)


def cpu_seconds():
    """Of this process and its cluster."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in family)


def measure(engine, path):
    source = open_source([path], Registry())
    jobs = [lambda: run_here(engine, source.chunks()), lambda: run(engine, source.chunks(remote=True))]
    assert_same(jobs[1](), jobs[0]())  # which also warms the kernels and the file's pages

    # Workers get longer batches by default. To be fair, this process gets the better of both lengths.
    jobs.append(lambda: run_here(engine, source.chunks(remote=True)))
    cpu = [[] for _ in jobs]

    def metered(job, spent):
        before = cpu_seconds()
        job()
        spent.append(cpu_seconds() - before)

    short, there, long = best_times(*map(partial, [metered] * len(jobs), jobs, cpu), rounds=3)
    here = min(short, long)
    return [
        f"{source.probes:,}",
        f"{path.stat().st_size / 1e9:.2f} GB",
        f"{here:.2f} s",
        f"{there:.2f} s",
        f"{here / there:.2f}x",
        f"{TARGET}x",
        f"{min(cpu[1]) / min(cpu[0] + cpu[2]):.2f}x",
    ]


def main(gib=2.0):
    rows = []
    with opened(2) as engine:
        for gallery in GALLERIES:
            with tempfile.TemporaryDirectory() as folder:
                write_scores(path := Path(folder, "scores.arrow"), gallery, gib * 2**30)
                for fusion in ("sum", "adaptive"):
                    engine.configuration = configured(fusion=fusion)
                    rows.append([f"{gallery:,}", f"`{fusion}`", *measure(engine, path)])
    figures = ["In-process", "Two workers", "Speed-up", "Target", "CPU used"]
    table(["Gallery", "Fusion", "Probes", "File", *figures], rows)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

"""What the benchmarks share: one core, interleaved timing, and Markdown tables."""

import os
import time
from contextlib import contextmanager


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def best_times(*jobs, rounds=7, clock=time.perf_counter):
    """Each job's best time in seconds. They take turns, so that a slow spell hits all alike."""
    times = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own in zip(jobs, times, strict=True):
            start = clock()
            job()
            own.append(clock() - start)
    return [min(own) for own in times]


def cpu_times(*jobs, rounds=7):
    """The same in processor time, which other programs disturb less."""
    return best_times(*jobs, rounds=rounds, clock=time.process_time)


def table(headings, rows):
    for row in [headings, ["---"] * len(headings)]:
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()

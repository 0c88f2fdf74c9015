"""Finds the processes of a driver's local cluster, so that a test can kill or freeze exactly those."""

import time
from contextlib import suppress

import psutil

from tests.support.waiting import eventually

SCORING, PARTITION = "ScoringActor", "PartitionActor"


def actor_pids(driver, kind):
    """The live actors of one kind under the process `driver`. A replacement shows once it has started."""
    pids = []
    for process in psutil.Process(driver).children(recursive=True):
        with suppress(psutil.Error):
            # Ray titles an actor "ray::Class", and adds ".method" during a call.
            if " ".join(process.cmdline()).startswith(f"ray::{kind}"):
                pids.append(process.pid)
    return sorted(pids)


def wait_for_actors(driver, kind, count=1, seconds=120):
    eventually(lambda: len(actor_pids(driver, kind)) >= count, seconds)
    return actor_pids(driver, kind)


def survivors(processes, seconds=30):
    """Those of these psutil processes that still run after a while. List them before ending their driver."""
    deadline = time.monotonic() + seconds
    while (alive := list(filter(_runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False

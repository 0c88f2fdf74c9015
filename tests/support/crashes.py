"""Kills and freezes parts of a real server while it scores, and compares it with an undisturbed stream."""

import json
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from typing import NamedTuple

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse.analysis.simulate import Simulation
from streamfuse.runtime.partition import Partition
from tests.support.actors import SCORING, survivors, wait_for_actors
from tests.support.engines import configured
from tests.support.programs import free_address
from tests.support.serving import serving

FAULTS = ("kill scoring actor", "kill driver", "freeze actor")
SIMULATION = Simulation(gallery=60)
MATCHERS = [matcher.name for matcher in SIMULATION.matchers]


class Round(NamedTuple):
    fault: str
    probes: int
    alerts: int
    resends: int  # committed, but the answer was lost
    seconds: float


def troubled_batch(start, size):
    """Now and then a matcher fails or the labels slip, so that alerts and quarantines come and go."""
    batch, phase = SIMULATION.batch(start, size), start % 2400
    if 600 <= phase < 1000:
        return batch.set_column(3, batch.field(3), pa.nulls(size, batch.field(3).type))
    if 1600 <= phase < 1900:
        return batch.set_column(1, "truth", pa.array(["nobody"] * size))
    return batch


def assert_same(found, expected, place=""):
    """Figures agree to rounding, and everything else exactly."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_same(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, place)
    else:
        assert found == (
            pytest.approx(expected, rel=1e-9, abs=1e-12) if isinstance(expected, float) else expected
        ), place


class Ordeal:
    """One stream, which goes on from round to round."""

    def __init__(self, out, seed, workers=2):
        self._out, self._seed, self._workers = out, seed, workers
        self._addresses = ["--http", free_address(), "--flight", free_address()]
        self._undisturbed = Partition.in_memory(configured(MATCHERS))
        self._results, self._alerts = [], []
        self._undisturbed.listeners.append(lambda step: self._alerts.extend(map(asdict, step.alerts)))
        self._stack = ExitStack()

    def __enter__(self):
        self._start()
        self._client = self._stack.enter_context(self._server.client(retry_seconds=600))
        self._client.score(troubled_batch(0, 0))
        return self

    def __exit__(self, *error):
        self._stack.close()

    def round(self, number):
        """The fault comes at a seeded moment. The client never sends an acknowledged probe again."""
        fault, chance = FAULTS[number % len(FAULTS)], random.Random(f"{self._seed} {number}")
        started, first, alerts = time.monotonic(), self._undisturbed.store.snapshot.probes, len(self._alerts)
        server, losses = self._server, self._losses()
        for _ in range(chance.randrange(1, 4)):
            self._traffic(chance)
        sending = threading.Event()
        with ThreadPoolExecutor(1) as saboteur:
            struck = saboteur.submit(self._strike, fault, sending, random.Random(chance.random()))
            # Until the fault has been noticed, which shows that it took effect.
            while not struck.done() or (self._server is server and self._losses() == losses):
                assert time.monotonic() - started < 600, server.log
                self._traffic(chance, sending)
            while survivors(struck.result(), 0):
                self._traffic(chance)
        self._traffic(chance)
        summary = self._client.summary()
        assert_same(summary, self._undisturbed.summary())
        assert_same(self._client.alerts(), self._alerts)
        resends = summary["traffic"]["resends"] if fault == "kill driver" else 0
        return Round(
            fault, summary["probes"] - first, len(self._alerts) - alerts, resends, time.monotonic() - started
        )

    def finish(self):
        """After a clean stop the files hold each acknowledged probe once, and nothing else."""
        assert self._server.stop() == 0, self._server.log
        assert (
            pq.read_table(self._out / "results").to_pylist()
            == pa.Table.from_batches(self._results).to_pylist()
        )
        lines = (self._out / "alerts.jsonl").read_text().splitlines()
        assert_same([json.loads(line) for line in lines], self._alerts)
        assert_same(json.loads((self._out / "summary.json").read_text()), self._undisturbed.summary())

    def _start(self):
        options = [*self._addresses, "--flush-seconds", "0.1"]
        server = serving(
            self._out, MATCHERS, *options, workers=self._workers, env={"STREAMFUSE_ACTOR_DEADLINE": "2"}
        )
        self._server = self._stack.enter_context(server)

    def _losses(self):
        return self._server.log.count(" actor ")

    def _strike(self, fault, sending, chance):
        """Returns the actors that the server must get rid of."""
        pids = wait_for_actors(self._server.process.pid, SCORING)
        sending.clear()
        sending.wait(600)
        time.sleep(chance.uniform(0, 0.04))
        if fault == "kill driver":
            assert self._server.stop(signal.SIGKILL) == -signal.SIGKILL
            self._start()
            return []
        try:
            victim = psutil.Process(chance.choice(pids))
            victim.send_signal(signal.SIGSTOP if fault == "freeze actor" else signal.SIGKILL)
        except psutil.NoSuchProcess:  # on a busy machine, it missed its short deadline unaided
            return self._strike(fault, sending, chance)
        return [victim]

    def _traffic(self, chance, sending=None):
        """A few batches at once, and sometimes corrected labels."""
        batches, start = [], self._undisturbed.store.snapshot.probes
        for _ in range(chance.randrange(1, 9)):
            batches.append(troubled_batch(start, chance.randrange(1, 60)))
            start += len(batches[-1])
        expected = list(self._undisturbed.process(batches))
        self._results += expected
        if sending:
            sending.set()
        for answer, results in zip(self._client.score_all(batches), expected, strict=True):
            assert answer.to_pylist() == results.to_pylist()
        if chance.random() < 0.3:
            labels = dict.fromkeys(expected[0]["probe_id"].to_pylist(), "other")
            assert not self._client.label(labels)["unknown"]
            self._undisturbed.label(labels)

"""Four partitions on a head and two worker nodes, with real NATS, PostgreSQL and S3, and faults on cue."""

import json
import os
import random
import signal
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import NamedTuple
from unittest import mock

import httpx
import nats
import psutil

from streamfuse.analysis.faults import Fault
from streamfuse.batch.keys import rows_by_partition, take_rows
from streamfuse.runtime.store import Location
from streamfuse.service.codecs.arrow import write_stream
from tests.support.actors import PARTITION, actor_pids
from tests.support.brokers import Nats
from tests.support.crashes import MATCHERS, SIMULATION, assert_same
from tests.support.nodes import three_nodes
from tests.support.serving import serving
from tests.support.stores import Files, postgres, s3
from tests.support.waiting import eventually

PARTITIONS, SIZE, PAUSE, DEADLINE = 4, 40, 0.5, 1.0
FAULTS = (
    *(f"{blow} {victim}" for victim in ("actor", "node", "door") for blow in ("kill", "freeze")),
    "restart broker",
    "restart database",
)
BLOWS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}


class Round(NamedTuple):
    fault: str
    seconds: float  # until every partition has stored a probe that was published after the fault


def messages(number):
    """Each batch comes in two parts. Some second parts are lost, and now and then a matcher breaks."""
    probes, found = SIMULATION.batch(number * SIZE, SIZE), []
    if number % 100 >= 70 or 8 <= number < 16:
        probes = Fault("shuffled", MATCHERS[number // 100 % 4])(probes)
    for home, rows in rows_by_partition(probes, None, PARTITIONS).items():
        for matchers in (MATCHERS[:2], MATCHERS[2:])[: 1 if number % 17 == 5 else 2]:
            found.append(
                (f"in.{home}", write_stream(take_rows(probes, rows).select(["probe_id", *matchers])))
            )
    if number % 5 == 0:
        found.append(("in.labels", json.dumps(probes.select(["probe_id", "truth"]).to_pylist()).encode()))
    return found, {home: len(rows) for home, rows in rows_by_partition(probes, None, PARTITIONS).items()}


class Cluster:
    """The servers, and a stream on them that goes on from fault to fault."""

    def __init__(self, folder, seed, settings=None):
        self._folder, self._random, self._settings = folder, random.Random(seed), settings or {}
        self._published, self._stop = [0] * PARTITIONS, threading.Event()
        self._stack, self._doors = ExitStack(), {}

    def __enter__(self):
        with ExitStack() as stack:
            self.database, self.bucket = stack.enter_context(postgres()), stack.enter_context(s3())
            self.broker = stack.enter_context(Nats(self._folder / "nats"))
            self.broker.add("in", "in.*")
            self.nodes = stack.enter_context(three_nodes(2, {**self.bucket.environment, **self._settings}))
            stack.callback(self._close_doors)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        for server, _ in self._doors.values() if failure else ():
            print(server.log)
        self._stop.set()
        self._stack.close()

    @contextmanager
    def door(self, name, *flags, matchers=MATCHERS, partitions=PARTITIONS):
        where = "--address", self.nodes.address, "--store", self.database.url, "--partitions", partitions
        environment = {"RAY_AUTH_TOKEN": self.nodes.token, **self.bucket.environment}
        with serving(self.bucket.uri(name), matchers, *where, *flags, env=environment) as server:
            yield server

    def begin(self):
        self.broker.add("rough")
        for number in range(2):
            self._open_door(number, "rough")
        self._producer = threading.Thread(target=self._produce, daemon=True)
        self._producer.start()
        self._await_progress(0)

    def round(self, fault):
        blow, victim = fault.split()
        with getattr(self, f"_strike_{victim}")(BLOWS.get(blow)) as watching:
            began = time.monotonic()
            self._await_progress(watching)
            seconds = time.monotonic() - began
        for number in self._doors:
            eventually(lambda number=number: self._settled(number))
        return Round(fault, seconds)

    def finish(self):
        """Compares with a stream that reads the same messages undisturbed. Gives its probes and alerts."""
        self._stop.set()
        self._producer.join()
        rough = self._outcome("rough")
        self.broker.add("calm")
        self._open_door(0, "calm")
        calm = self._outcome("calm")
        assert_same(rough, calm)
        ids = [own["probe_id"] for partition in rough for own in partition["results"]]
        assert len(ids) == len(set(ids)) == sum(self._published)
        return len(ids), sum(len(partition["alerts"]) for partition in rough)

    def _open_door(self, number, name):
        url = f"nats:url={self.broker.url},subject="
        flags = [f"--source={url}in,subjects={PARTITIONS}", f"--source={url}in.labels,carries=labels"]
        flags += [f"--sink={url}{name}", f"--deadline={DEADLINE}", "--flush-seconds=2"]
        stack = ExitStack()
        self._doors[number] = stack.enter_context(self.door(name, *flags)), stack

    def _close_doors(self):
        while self._doors:
            self._doors.popitem()[1][1].close()

    def _produce(self):
        for number in count():
            sent, sizes = messages(number)
            for home, size in sizes.items():
                self._published[home] += size
            while sent:  # it may publish some twice, as producers do
                with suppress(OSError, TimeoutError, nats.errors.Error):
                    self.broker.publish_all(sent)
                    sent = None
            if self._stop.wait(PAUSE):
                return

    def _partitions(self, door):
        with suppress(httpx.TransportError):
            return self._doors[door][0].http.get("/v1/summary").json()["partitions"]

    def _await_progress(self, door):
        marks = list(self._published)

        def moved():
            time.sleep(0.2)
            found = self._partitions(door)
            return found and all(own["probes"] > mark for own, mark in zip(found, marks, strict=True))

        eventually(moved, 240)

    def _settled(self, door):
        http = self._doors[door][0].http
        return http.get("/readyz").is_success and http.get("/v1/alerts?limit=1").is_success

    def _actors(self, worker):
        return actor_pids(self.nodes.workers[worker], PARTITION)

    @contextmanager
    def _strike_actor(self, blow):
        victim = psutil.Process(self._random.choice(self._actors(0) + self._actors(1)))
        victim.send_signal(blow)
        yield 0
        with suppress(psutil.NoSuchProcess):
            victim.resume()

    @contextmanager
    def _strike_node(self, blow):
        worker = self._random.choice([own for own in range(2) if self._actors(own)])
        self.nodes.signal(worker, blow)
        yield 0
        if blow == signal.SIGSTOP:  # its actors wake to find that others own their partitions
            self.nodes.signal(worker, signal.SIGCONT)
            time.sleep(1)
        if not self.nodes.lives(worker):
            self.nodes.renew(worker)

    @contextmanager
    def _strike_door(self, blow):
        number = self._random.randrange(2)
        server, stack = self._doors[number]
        server.process.send_signal(blow)
        yield 1 - number
        if blow == signal.SIGSTOP:
            time.sleep(self._random.uniform(0, 6))
            server.process.send_signal(signal.SIGCONT)
        else:
            server.process.wait()
            stack.close()
            self._open_door(number, "rough")

    @contextmanager
    def _strike_broker(self, _):
        self.broker.kill()
        self.broker.start()
        yield 0

    @contextmanager
    def _strike_database(self, _):
        self.database.restart()
        yield 0

    def _outcome(self, name):
        def stored():
            time.sleep(0.5)
            return [own["probes"] for own in self._partitions(0)] == self._published

        eventually(stored, 600)
        eventually(lambda: self.broker.count(name) >= sum(self._published))
        time.sleep(DEADLINE)  # for the labels that waited for the last probes
        self._close_doors()
        eventually(lambda: not self._actors(0) + self._actors(1))
        with mock.patch.dict(os.environ, self.bucket.environment):
            files = Files(Location(self.bucket.uri(name), self.database.url))
            results = files.table().sort_by("sequence").to_pylist()
            assert json.loads(files.read("summary.json"))["probes"] == len(results)
            return [
                {
                    "results": [own for own in results if own["partition"] == number],
                    **{
                        log: files.lines(f"partitions/{number}/{log}.jsonl")
                        for log in ("alerts", "corrections")
                    },
                }
                for number in range(PARTITIONS)
            ]

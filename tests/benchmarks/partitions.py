"""What a probe costs each process of a partitioned stream, with one partition and with four."""

import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import pyarrow as pa

from streamfuse.analysis.simulate import Simulation
from streamfuse.service.codecs.arrow import write_stream
from tests.benchmarks.timing import table
from tests.support.actors import PARTITION
from tests.support.cluster import Cluster

# Of four matchers. A message of 100 probes is within NATS's usual limit.
SIMULATION, MESSAGE, BATCH = Simulation(gallery=517), 100, 1000
WARMING_PROBES = 20_000  # for each partition, since learning steps are close together at first
serial = count()


def renamed(probes):
    return probes.set_column(0, "probe_id", pa.array([f"p{next(serial)}" for _ in range(len(probes))]))


def cpu_seconds(cluster, door):
    """By kind of process. A worker node's own processes serve only the partitions on it."""
    others = {"door": door.process, "broker": cluster.broker.process, "database": cluster.database.process}
    on_workers = {own.pid for worker in range(2) for own in cluster.nodes.processes(worker)}
    used = Counter()
    for kind, root in {**others, "S3": cluster.bucket.process, "head": cluster.nodes.process}.items():
        for process in [psutil.Process(root.pid), *psutil.Process(root.pid).children(recursive=True)]:
            with suppress(psutil.Error):
                own = "nodes" if process.pid in on_workers else kind
                if " ".join(process.cmdline()).startswith(f"ray::{PARTITION}"):
                    listens = sum(each.status == "LISTEN" for each in process.net_connections())
                    own = "partitions" if listens > 1 else "coordinator"
                used[own] += sum(process.cpu_times()[:2])
    return used


def logged_bytes(cluster):
    return int(cluster.database.query("SELECT pg_current_wal_lsn() - '0/0'")[0][0])


def direct(cluster, door, name, partitions):
    probes = SIMULATION.batch(0, BATCH).drop_columns(["truth", "enrolled"])

    def send(total):
        with door.client() as client:
            for _ in client.score_all(renamed(probes) for _ in range(total // BATCH)):
                pass

    return send


def through_broker(cluster, door, name, partitions):
    probes, sent = SIMULATION.batch(0, MESSAGE).drop_columns(["truth", "enrolled"]), count()

    def send(total):
        numbers = [next(sent) for _ in range(total // MESSAGE)]
        cluster.broker.publish_all(
            (f"{name}.{n % partitions}", write_stream(renamed(probes))) for n in numbers
        )
        last = (numbers[-1] + 1) * MESSAGE // partitions - 1
        for partition in range(partitions):
            asked = {"partition": partition, "after": last - 1, "wait": 30}
            while not door.http.get("/v1/results", params=asked).json()["results"]:
                pass

    return send


def measure(cluster, way, partitions, probes):
    name, flags = f"{way.__name__}{partitions}", []
    if way is through_broker:
        cluster.broker.add(name, f"{name}.*")
        flags = [f"--source=nats:url={cluster.broker.url},subject={name},subjects={partitions}"]
    with cluster.door(name, *flags, partitions=partitions) as door:
        send = way(cluster, door, name, partitions)
        send(WARMING_PROBES * partitions)
        before, logged, began = cpu_seconds(cluster, door), logged_bytes(cluster), time.monotonic()
        send(probes)
        seconds, used = time.monotonic() - began, cpu_seconds(cluster, door) - before
        logged = logged_bytes(cluster) - logged
    return {kind: own / probes * 1e6 for kind, own in used.items()}, probes / seconds, logged / probes


def main(probes=200_000):
    kinds, rows = ("partitions", "nodes", "door", "coordinator", "head", "broker", "S3", "database"), []
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), 0) as cluster:
        for way in (direct, through_broker):
            totals = []
            for partitions in (1, 4):
                used, rate, logged = measure(cluster, way, partitions, probes)
                totals.append(total := sum(used.values()))
                shared = sum(used.get(kind, 0) for kind in ("door", "coordinator", "head"))
                servers = sum(used.get(kind, 0) for kind in ("broker", "S3"))
                rows.append(
                    [way.__name__.replace("_", " "), partitions, f"{rate:,.0f}"]
                    + [f"{used.get(kind, 0):.1f}" for kind in kinds]
                    + [
                        f"{shared / total:.1%}",
                        f"{(shared + servers) / total:.1%}",
                        f"{total / totals[0]:.2f}",
                        f"{logged:,.0f}",
                    ]
                )
    figures = ["Shared", "With broker and S3", "CPU against one partition", "WAL bytes a probe"]
    table(["Way", "Partitions", "Probes a second", *(f"{kind}, µs" for kind in kinds), *figures], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

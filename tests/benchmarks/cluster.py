"""Seeded faults in a partitioned stream, which is then compared with an undisturbed run.

The arguments are the number of faults, the seed, and 1 to give Ray its aggressive health checks.
"""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import table
from tests.support.cluster import FAULTS, Cluster
from tests.support.nodes import HEALTH_CHECKS


def main(rounds=200, seed=1, aggressive=0):
    faults, done = [FAULTS[number % len(FAULTS)] for number in range(rounds)], []
    random.Random(seed).shuffle(faults)
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), seed, HEALTH_CHECKS if aggressive else {}) as cluster,
    ):
        cluster.begin()
        for number, fault in enumerate(faults):
            done.append(cluster.round(fault))
            print(number, fault, f"{done[-1].seconds:.1f} s", file=sys.stderr)
        probes, alerts = cluster.finish()
    seconds = {fault: [each.seconds for each in done if each.fault == fault] for fault in FAULTS}
    table(
        ["Fault", "Rounds", "Median seconds until all partitions answer", "Longest"],
        [
            [name, len(own), f"{statistics.median(own):.1f}", f"{max(own):.1f}"]
            for name, own in seconds.items()
            if own
        ],
    )
    print(f"{probes:,} probes stored once, and {alerts:,} alerts, as in the undisturbed run.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

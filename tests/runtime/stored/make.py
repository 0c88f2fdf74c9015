"""Stores a directory in the present format: python -m tests.runtime.stored.make

Run it once for each new format version. The directories of earlier versions are never written again.
"""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from streamfuse.runtime.store.tables import FORMAT_VERSION
from tests.support.engines import watched

MATCHERS = ("face", "finger", "iris", "voice")


def open_stream(directory):
    settings = {"top": 2, "rules": {"score_drift": {"warm_up": 30}}}
    return Store(directory, Configuration.of(settings), MATCHERS, horizon=1000)


def feed(store, batch):
    """The results as rows, and the alerts."""
    partition = Partition(store)
    alerts = watched(partition)
    (results,) = partition.process([batch])
    return results.to_pylist(), alerts


def main():
    folder, stream = Path(__file__).parent / f"v{FORMAT_VERSION}", Simulation(gallery=40)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as live, closing(open_stream(Path(live))) as store:
        given, _ = feed(store, stream.batch(0, 60))
        store.flush()
        given += feed(store, Fault("shuffled", "iris")(stream.batch(60, 40)))[0]
        Partition(store).label({"probe-3": "nobody"})
        # As a crash would leave it: a matcher in quarantine, and some of the results still in the journal.
        store._database.query("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copytree(live, folder / "out", ignore=shutil.ignore_patterns(".lock", "*-wal", "*-shm"))
        summary = Partition(store).summary()
    expected = {
        "answers": [[row["probe_id"], row["candidates"], row["scores"]] for row in given],
        "summary": summary,
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()

"""Stores a directory in the present format, and how its stream goes on: python -m tests.runtime.stored.make

Run it once for each new format version. The directories of earlier versions are never written again.
"""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.pipeline import Pipeline
from streamfuse.runtime.store import Store
from streamfuse.runtime.store.database import FORMAT_VERSION
from streamfuse.scoring.plan import make_plan
from streamfuse.scoring.settings import make_settings

MATCHERS = ("face", "finger", "iris", "voice")


def open_stream(directory):
    registry = Registry()
    settings = make_settings({"top": 2, "rules": {"score_drift": {"warm_up": 30}}})
    return Store(directory, make_plan(settings, MATCHERS, registry), registry.origins, horizon=1000)


def feed(store, batch):
    (step,) = Pipeline(LocalEngine(store.plan), store.state).process([batch])
    store.commit([step])
    return step


def main():
    folder, stream = Path(__file__).parent / f"v{FORMAT_VERSION}", Simulation(gallery=40)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as live, closing(open_stream(Path(live))) as store:
        given = feed(store, stream.batch(0, 40)).results.to_pylist()
        store.flush()
        given += feed(store, Fault("shuffled", "iris")(stream.batch(40, 40))).results.to_pylist()
        pipeline = Pipeline(LocalEngine(store.plan), store.state)
        store.commit([pipeline.relabel(store.results([3]), pa.array(["nobody"]))], {3: "nobody"})
        # As a crash would leave it: a matcher in quarantine, and half of the results still in the journal.
        store._database.query("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copytree(live, folder / "out", ignore=shutil.ignore_patterns(".lock", "*-wal", "*-shm"))

        later = stream.batch(80, 60)
        with pa.ipc.new_file(folder / "later.arrow", later.schema) as file:
            file.write_batch(later)
        summary, alerts = pipeline.summary(), feed(store, later).alerts
    expected = {
        "answers": [[row["probe_id"], row["candidates"], row["scores"]] for row in given],
        "summary": summary,
        "later_alerts": [[alert.rule, alert.state, alert.matcher, alert.sequence] for alert in alerts],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()

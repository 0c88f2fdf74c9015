"""Directories that earlier versions wrote open whole, and their streams go on.

v1-killed is what a service of version 1.0 left after kill -9. It had been restarted with another threshold,
and passed through a column called plan.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from streamfuse import SettingsError
from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.runtime.stored.make import MATCHERS, feed
from tests.support.cli import cli
from tests.support.streams import read_output, to_rounding

STORED = Path(__file__).parent / "stored"
STREAM = Simulation(gallery=40)
KILLED_FLAGS = {"top": 2, "threshold": 6, "matchers": {"voice": {"weight": 0.5}}}


@pytest.fixture(params=sorted(folder.name for folder in STORED.glob("v*")))
def stored(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / "stored")


@pytest.fixture
def killed(tmp_path):
    return shutil.copytree(STORED / "v1-killed/out", tmp_path / "out")


def reopened(directory, **flags):
    return closing(Store(directory, Configuration.of(flags), MATCHERS, horizon=1000))


def known_part(figures, earlier):
    """Later versions may add figures."""
    if isinstance(earlier, dict):
        return {key: known_part(figures[key], value) for key, value in earlier.items()}
    if isinstance(earlier, list):
        return [known_part(*pair) for pair in zip(figures, earlier, strict=True)]
    return figures


def test_it_opens_whole(stored):
    expected = json.loads((stored / "expected.json").read_text())
    # What rules estimate is theirs to improve. What they have raised must stay.
    expected["summary"].pop("rules", None)
    for own in expected["summary"]["matchers"].values():
        del own["estimated_rank1"], own["estimated_rank1_interval"]

    with reopened(stored / "out", top=2, rules={"score_drift": {"warm_up": 30}}) as store:
        assert store.sequences(["probe-3", "probe-79"]) == {"probe-3": 3, "probe-79": 79}

    output = read_output(stored / "out")
    answers = [[row["probe_id"], row["candidates"], row["scores"]] for row in output["results"]]
    assert answers == expected["answers"]
    assert known_part(output["summary"], expected["summary"]) == to_rounding(expected["summary"])
    assert [alert["matcher"] for alert in output["alerts"]] == ["iris"]


def test_its_quarantine_lasts_while_the_fault_does_and_then_ends(stored):
    with reopened(stored / "out", top=2, rules={"score_drift": {"warm_up": 30}}) as store:
        during, quiet = feed(store, Fault("shuffled", "iris")(STREAM.batch(100, 200)))
        after, alerts = feed(store, STREAM.batch(300, 150))

    assert not any("iris" in row["counted"] for row in during)
    assert not [alert for alert in quiet if alert.state == "resolved" or alert.matcher != "iris"]
    assert [(alert.rule, alert.state, alert.matcher) for alert in alerts] == [
        ("matcher_failure", "resolved", "iris")
    ]
    assert "iris" in after[-1]["counted"]


def test_its_answers_are_explained_with_their_late_labels_and_it_is_left_as_it_was(stored):
    before = (stored / "out/state.sqlite").read_bytes()

    (answer,) = cli("explain", stored / "out", "probe-3", "--json").json()["answers"]

    assert answer["result"]["truth"] == "nobody"
    last = json.loads((stored / "expected.json").read_text())["answers"][-1][0]
    assert "was in quarantine" in cli("explain", stored / "out", last).out
    assert (stored / "out/state.sqlite").read_bytes() == before


def test_it_keeps_its_methods_and_the_settings_behind_each_answer(killed):
    with reopened(killed, **KILLED_FLAGS) as store:
        thresholds = [store.audit(sequence)["settings"]["threshold"] for sequence in (29, 30, 99)]
        settings, changes = store.plan.describe(), store.changes()

    assert thresholds == [5, 6, 6]
    assert [change["sequence"] for change in changes] == [0, 30]
    assert (settings["fusion"]["name"], settings["matchers"]["voice"]["weight"]) == ("sum", 0.5)


def test_a_passed_through_column_gives_way_to_a_new_result_column(killed):
    with reopened(killed, **KILLED_FLAGS) as store:
        feed(store, STREAM.batch(100, 1).append_column("plan", pa.array(["silver"])))
        assert Partition(store).label({"probe-5": False})["applied"] == 1

    rows = read_output(killed)["results"]
    assert [(row["plan"], row["input_plan"]) for row in (rows[0], rows[99], rows[100])] == [
        (None, "gold"),
        (None, "gold"),
        (1, "silver"),
    ]


def test_a_migration_that_fails_leaves_format_1(killed):
    with pytest.raises(SettingsError, match="another scale"):
        reopened(killed, **KILLED_FLAGS, normalizer="zscore")

    with closing(sqlite3.connect(killed / "state.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
    with reopened(killed, **KILLED_FLAGS) as store:
        assert store.snapshot.probes == 100

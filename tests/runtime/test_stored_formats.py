"""Directories that earlier versions wrote open whole, and their streams go on."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from streamfuse.runtime.store.database import FORMAT_VERSION
from tests.runtime.stored.make import feed, open_stream
from tests.support.cli import cli
from tests.support.streams import read_output, to_rounding


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored" / f"v{request.param}", tmp_path / "stored")


def known_part(figures, earlier):
    """Later versions may add figures."""
    if isinstance(earlier, dict):
        return {key: known_part(figures[key], value) for key, value in earlier.items()}
    return figures


def test_it_opens_whole_and_its_quarantine_ends_at_the_same_probe(stored):
    expected = json.loads((stored / "expected.json").read_text())
    with closing(open_stream(stored / "out")) as store:
        output = read_output(stored / "out")
        assert store.sequences(["probe-3", "probe-79"]) == {"probe-3": 3, "probe-79": 79}
        step = feed(store, pa.ipc.open_file(stored / "later.arrow").get_batch(0))
    assert [[row["probe_id"], row["candidates"], row["scores"]] for row in output["results"]] == expected[
        "answers"
    ]
    assert known_part(output["summary"], expected["summary"]) == to_rounding(expected["summary"])
    assert output["summary"]["matchers"]["iris"]["quarantined"]
    assert [alert["matcher"] for alert in output["alerts"]] == ["iris"]
    changes = [[alert.rule, alert.state, alert.matcher, alert.sequence] for alert in step.alerts]
    assert changes == expected["later_alerts"]
    assert changes[0][:3] == ["matcher_failure", "resolved", "iris"]


def test_its_answers_are_explained_with_their_late_labels(stored):
    (answer,) = cli("explain", stored / "out", "probe-3", "--json").json()["answers"]
    assert answer["result"]["truth"] == "nobody"
    assert "was in quarantine" in cli("explain", stored / "out", "probe-79").out

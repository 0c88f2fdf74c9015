"""What Scorer, fuse and drill take beside the keys of a settings file."""

import subprocess
import sys

import numpy as np
import pytest

import streamfuse
from streamfuse import Alert, Scorer, SettingsError, fuse
from streamfuse.plugin import AlertRule
from tests.support.labelled import gaussian_scores

OPPOSED = {"face": {"p": {"ann": 0.9, "bo": 0.1}}, "iris": {"p": {"ann": 0.2, "bo": 0.7}}}


class Milestone(AlertRule):
    name = "milestone"

    at: int = 0

    def observe(self, evidence, state):
        reached = self.at in evidence.sequence
        return [
            Alert(rule=self.name, state="firing", matcher=None, sequence=self.at, message="Here.")
        ] * reached


@pytest.mark.parametrize(
    ("arguments", "winner"),
    [
        ({"weights": {"face": 4}}, "ann"),
        ({"weights": {"iris": 4}}, "bo"),
        ({"weights": {"iris": 4}, "distance": "iris"}, "ann"),
        (
            {"weights": {"face": 4}, "distance": ["face"], "config": {"matchers": {"iris": {"weight": 2}}}},
            "bo",
        ),
    ],
)
def test_weights_and_directions_decide_the_winner(arguments, winner):
    assert Scorer("minmax", "sum", **arguments).score(OPPOSED)["candidates"][0][0].as_py() == winner
    assert fuse(OPPOSED, normalizer="minmax", fusion="sum", **arguments)["candidate_id"][0].as_py() == winner


@pytest.mark.parametrize("rules", [[Milestone(at=2)], {"milestone": Milestone(at=2)}])
def test_a_rule_that_was_never_registered_runs_with_its_options(rules, caplog):
    scorer = Scorer(rules=rules)
    scorer.score({"face": np.eye(4)})
    assert [(alert.rule, alert.sequence) for alert in scorer.alerts] == [("milestone", 2)]
    assert "milestone" in caplog.text


@pytest.mark.parametrize("rules", [[Milestone(), Milestone(at=1)], {"other": Milestone()}, ["milestone"]])
def test_rules_that_would_be_dropped_are_refused(rules):
    with pytest.raises(SettingsError, match="rule"):
        Scorer(rules=rules)


def test_an_alert_is_shown_in_a_program_that_sets_up_no_logging_and_has_no_frames():
    program = """
import sys
class NoFrames:
    def find_spec(self, name, *_):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoFrames())
import numpy as np, streamfuse
scores = np.random.default_rng(0).normal(size=(3, 600, 50)) + 5 * np.tile(np.eye(50), (12, 1))
scores[2, 300:] = np.nan
streamfuse.fuse(dict(zip(["face", "iris", "voice"], scores)), top=1)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "voice" in done.stderr


def test_fuse_lists_every_candidate_or_asks_how_many():
    assert len(fuse({"a": np.eye(2, 30), "b": [{3: 1.0, 40: 0.5}, {4: 1.0}]})) == 61
    wide = {"m": np.random.default_rng(0).normal(size=(1, 10_001))}
    with pytest.raises(SettingsError, match="top="):
        fuse(wide)
    assert len(fuse(wide, config={"top": 3})) == 3


def test_fuse_refuses_a_threshold_that_it_would_ignore():
    with pytest.raises(SettingsError, match="only ranks"):
        fuse(OPPOSED, threshold=3)


def test_the_drill_can_be_called():
    runs = {name: gaussian_scores(seed, 5, 40, 40) for seed, name in enumerate(["face", "iris"])}
    report = streamfuse.drill(runs, range(40))
    assert {trial["matcher"] for trial in report.figures["trials"]} == {"face", "iris"}
    assert report.figures["labelled"] == report.figures["probes"]
    assert "iris" in report._repr_html_()

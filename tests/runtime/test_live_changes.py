"""Settings change while a stream runs, and only what a change spoils starts afresh."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from streamfuse import InputError, Scorer, SettingsError, fit, make_batch
from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.batch.direction import DIRECTION_KEY
from tests.support.cli import cli
from tests.support.detection import matchers
from tests.support.engines import labels_of
from tests.support.streams import to_rounding, write_arrow

STREAM = Simulation(gallery=60)
THREE = ["face", "finger", "iris"]


def three(start, size):
    return STREAM.batch(start, size).drop_columns(["voice"])


def answers(results):
    return results.select(["candidates", "scores", "match", "counted", "partial"]).to_pylist()


def running(**settings):
    scorer = Scorer(**{"fusion": "sum", **settings})
    scorer.score(three(0, 100))
    return scorer


@pytest.mark.parametrize(
    "change",
    [
        {"matchers": {"face": {"weight": 3}}},
        {"normalizer": "zscore"},
        {"fusion": "rrf", "top": 3},
        {"matchers": {"iris": {"normalizer": {"name": "wscore", "tail": 7}}}},
        {"threshold": 9.0},
        {"cutoff": 0.1},
    ],
    ids=json.dumps,
)
def test_a_change_gives_the_answers_of_a_stream_that_began_with_it(change):
    scorer = running()
    before = scorer.summary()

    answer = scorer.configure(**change)
    results = scorer.score(three(100, 50))

    assert (answer["plan"], answer["sequence"], answer["changed"]) == (1, 100, True)
    assert set(results["plan"].to_pylist()) == {1}
    assert answers(results) == answers(Scorer(**{"fusion": "sum", **change}).score(three(100, 50)))
    assert not any(part.startswith("matchers.") for part in answer["reset"])
    assert scorer.summary()["matchers"]["face"]["count"] == before["matchers"]["face"]["count"] + 50 * 60


def test_a_shadow_changes_no_answer_until_it_is_promoted():
    scorer = running()

    added = scorer.configure(matchers={"voice": {"mode": "shadow"}})
    sent, unsent = scorer.score(STREAM.batch(100, 95)), scorer.score(three(195, 5))
    scorer.configure(matchers={"voice": {"mode": "active"}})
    promoted = scorer.score(STREAM.batch(200, 50))

    assert added["added"] == ["voice"]
    assert answers(sent) + answers(unsent) == answers(Scorer(fusion="sum").score(three(100, 100)))
    assert answers(promoted) == answers(Scorer(fusion="sum").score(STREAM.batch(200, 50)))
    voice = scorer.summary()["matchers"]["voice"]
    assert (voice["mode"], voice["answered"], voice["late"]) == ("active", 145, 5)


@pytest.mark.parametrize("late", [False, True])
def test_a_shadows_comparison_is_that_of_a_stream_in_which_it_counts(late):
    batch = Simulation(gallery=60, matchers=matchers(0.5, 0.5, 0.8), seed=3).batch(0, 400)
    scorer = Scorer(fusion="sum", matchers={"c": {"mode": "shadow"}})

    given = scorer.score(batch.drop_columns(["truth", "enrolled"]) if late else batch)
    scorer.label(labels_of(batch))

    counting = Scorer(fusion="sum").score(batch)
    truth = np.array(batch["truth"])
    was, would = (np.array([row[0] for row in own["candidates"].to_pylist()]) for own in (given, counting))
    assert scorer.summary()["matchers"]["c"]["comparison"] == {
        "probes": 400,
        "changed": (was != would).sum(),
        "labelled": 400,
        "better": ((would == truth) & (was != truth)).sum(),
        "worse": ((would != truth) & (was == truth)).sum(),
    }
    assert (was != would).sum() > 20
    assert "statistics.comparison" in scorer.configure(matchers={"c": {"mode": "active"}})["reset"]
    assert scorer.summary()["matchers"]["c"]["comparison"] is None


def test_a_retired_matcher_is_not_expected_and_its_figures_wait_for_its_return():
    scorer = running()
    before = scorer.summary()["matchers"]["iris"]

    scorer.configure(matchers={"iris": {"mode": "off"}})
    sent = scorer.score(three(100, 50))
    unsent = scorer.score(three(150, 500).drop_columns(["iris"]))

    expected = Scorer(fusion="sum").score(three(100, 550).drop_columns(["iris"]))
    assert answers(sent) + answers(unsent) == answers(expected)
    assert "iris" not in sent.schema.names
    assert not scorer.alerts
    kept = scorer.summary()["matchers"]["iris"]
    assert (kept["mode"], kept["count"], kept["top_score"]) == ("off", before["count"], before["top_score"])

    assert scorer.configure(matchers={"iris": {"mode": "active"}})["added"] == []
    scorer.score(three(650, 20))
    assert scorer.summary()["matchers"]["iris"]["answered"] == 120


def test_a_change_of_direction_starts_that_matcher_afresh_and_no_other():
    scorer = running()
    before = scorer.summary()

    answer = scorer.configure(matchers={"iris": {"direction": "distance"}})

    after = scorer.summary()
    assert [part for part in answer["reset"] if part.startswith("matchers")] == ["matchers.iris"]
    assert (after["matchers"]["iris"]["count"], after["matchers"]["iris"]["rank1"]) == (0, None)
    assert after["matchers"]["face"]["top_score"] == before["matchers"]["face"]["top_score"]
    assert (after["probes"], after["rank1"]) == (100, before["rank1"])
    # A label of an earlier probe says nothing of the matcher as it is now read.
    scorer.label({"probe-3": "nobody"})
    assert scorer.summary()["matchers"]["iris"]["rank1"] is None


def test_a_rules_options_start_that_rule_afresh():
    assert running().configure(rules={"score_drift": {"warm_up": 50}})["reset"] == ["rules.score_drift"]


@pytest.fixture
def with_iris_out():
    scorer = Scorer(fusion="sum")
    scorer.score(STREAM.batch(0, 300))
    scorer.score(Fault("shuffled", "iris")(STREAM.batch(300, 100)))
    assert scorer.summary()["matchers"]["iris"]["quarantined"]
    return scorer


def test_a_quarantine_outlasts_changes_to_other_matchers(with_iris_out):
    with_iris_out.configure(matchers={"face": {"mode": "off"}, "gait": {"mode": "shadow"}})

    counted = with_iris_out.score(Fault("shuffled", "iris")(STREAM.batch(400, 20)))["counted"]

    assert counted.to_pylist() == [["finger", "voice"]] * 20
    assert [alert.state for alert in with_iris_out.alerts if alert.matcher == "iris"] == ["firing"]


def test_retiring_a_matcher_closes_its_alert(with_iris_out):
    (closed,) = with_iris_out.configure(matchers={"iris": None})["alerts"]

    assert (closed["matcher"], closed["state"]) == ("iris", "resolved")
    assert with_iris_out.summary()["open_alerts"] == []


def test_a_matcher_is_taken_out_and_put_back_by_hand(with_iris_out):
    def counted(**by_hand):
        with_iris_out.configure(matchers={name: {"quarantined": value} for name, value in by_hand.items()})
        return with_iris_out.score(Fault("shuffled", "iris")(STREAM.batch(400, 1)))["counted"][0].as_py()

    assert counted(iris=False, face=True) == ["finger", "iris", "voice"]
    assert counted(iris=None, face=None) == ["face", "finger", "voice"]


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": "zscore"},
        {"fusion": "mean"},
        {"matchers": {"face": {"weight": 2}}},
        {"matchers": {"face": {"mode": "off"}}},
        {"matchers": {"voice": {}}},
    ],
    ids=json.dumps,
)
def test_a_threshold_is_never_left_on_another_scale(change):
    scorer = running(threshold=9.0)

    with pytest.raises(SettingsError, match="another scale, where the threshold of 9"):
        scorer.configure(**change)

    assert scorer.configure(matchers={"gait": {"mode": "shadow"}})["changed"]
    assert scorer.configure(**change, threshold=4.0)["settings"]["threshold"] == 4.0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top": 3, "normaliser": "zscore"}, "Did you mean 'normalizer'"),
        ({"top": 3, "fusion": "logistic"}, "has to be fitted"),
        ({"matchers": {name: {"mode": "shadow"} for name in THREE}}, "At least one matcher"),
        ({"matchers": {"face": {"mode": "asleep"}}}, "'active', 'shadow' or 'off'"),
        ({"matchers": {"truth": {}}}, "cannot be called"),
        ({"matchers": ["face"]}, "a table for each matcher"),
        ({"rules": {"system_error": {"window": 0}}}, "window"),
        ({"model": {"format": "other"}}, "not a model"),
    ],
)
def test_a_refused_change_changes_nothing(change, message):
    scorer = running()
    before = scorer.summary(), scorer.settings()

    with pytest.raises(SettingsError, match=message):
        scorer.configure(**change)

    assert (scorer.summary(), scorer.settings()) == before


def test_the_settings_in_force_can_be_sent_back_and_null_restores_a_default():
    scorer = running(top=3, matchers={"face": {"normalizer": "wscore:tail=6"}})

    assert not scorer.configure(**json.loads(json.dumps(scorer.settings())))["changed"]
    assert scorer.configure(top=None)["settings"]["top"] == 10


def test_a_model_brings_its_methods_and_its_threshold(tmp_path):
    training, model = write_arrow(tmp_path / "train.arrow", three(1000, 400)), tmp_path / "model.json"
    assert cli("fit", training, "--fusion", "logistic", "--fpir", "0.05", "--out", model).status == 0
    scorer = running(normalizer="zscore", threshold=5.0)

    scorer.configure(model=model)
    scorer.configure(matchers={"voice": {"mode": "shadow"}})

    assert answers(scorer.score(STREAM.batch(100, 50))) == answers(Scorer(model=model).score(three(100, 50)))
    with pytest.raises(SettingsError, match="fitted for the matchers face, finger, iris"):
        scorer.configure(matchers={"voice": {"mode": "active"}})


def test_late_labels_count_as_labels_on_the_probe_would_have():
    batch = three(0, 200)
    early, late = Scorer(fusion="sum"), Scorer(fusion="sum")
    early.score(batch)
    for row in range(200):
        late.score(batch[row : row + 1].drop_columns(["truth", "enrolled"]))
    labels = dict(zip(batch["probe_id"].to_pylist(), batch["truth"].to_pylist(), strict=True))

    assert late.label({**labels, "stranger": "ann"}) == {
        "applied": 200,
        "unchanged": 0,
        "unknown": ["stranger"],
    }

    def accuracy(summary):
        return summary["labelled"], summary["rank1"], [own["rank1"] for own in summary["matchers"].values()]

    assert accuracy(late.summary()) == accuracy(early.summary())
    assert late.label(labels)["unchanged"] == 200


def test_a_late_label_can_say_not_enrolled():
    scorer = Scorer()
    scorer.score(make_batch([7, 8], {"face": [{"0": 0.9, "1": 0.2}] * 2}, truth=["1", None]))

    assert scorer.label({7: False, 8: 0})["applied"] == 2

    summary = scorer.summary()
    assert (summary["labelled"], summary["rank1"], summary["unenrolled"]) == (1, 1.0, 1)
    assert scorer.label({7: False})["unchanged"] == 1
    with pytest.raises(InputError, match="False for a probe that is not enrolled"):
        scorer.label({7: True})


def test_each_segment_has_the_statistics_of_its_own_probes():
    batch = three(0, 300)
    sites = pa.array(["north", "south", None] * 100)
    scorer = Scorer(fusion="sum", by="site")
    list(
        scorer.score_all(
            [batch.append_column("site", sites)[start : start + 70] for start in range(0, 300, 70)]
        )
    )
    alone = Scorer(fusion="sum")
    alone.score(batch.take(list(range(1, 300, 3))))

    def figures(summary):
        own = summary["matchers"]["iris"]
        return [summary["probes"], summary["rank1"], *(own[key] for key in ("mean", "std", "max", "rank1"))]

    assert list(scorer.summary()["segments"]) == ["north", "south"]
    assert figures(scorer.summary()["segments"]["south"]) == to_rounding(figures(alone.summary()))
    assert scorer.configure(by=None)["reset"] == ["segments"]
    assert (scorer.summary()["segments"], scorer.summary()["probes"]) == ({}, 300)


def test_a_segment_column_that_the_input_lacks_is_refused():
    with pytest.raises(SettingsError, match=r"no column 'stie' to make segments by\. Did you mean 'site'"):
        Scorer(by="stie").score(three(0, 1).append_column("site", pa.array(["north"])))


def test_declaring_the_assumed_direction_settles_a_doubt_at_once():
    scorer = running()
    marked = three(100, 5)
    field = marked.schema.field("iris")
    field = field.with_metadata({**field.metadata, DIRECTION_KEY: "distance"})
    marked = marked.set_column(marked.schema.get_field_index("iris"), field, marked["iris"])
    with pytest.raises(InputError, match="as a distance"):
        scorer.score(marked)

    scorer.configure(matchers={"iris": {"direction": "similarity"}})

    assert answers(scorer.score(marked)) == answers(running().score(three(100, 5)))


def negated(batch, name):
    place, column = batch.schema.get_field_index(name), batch[name]
    values = pa.FixedSizeListArray.from_arrays(pc.subtract(100, column.flatten()), type=column.type)
    return batch.set_column(place, batch.schema.field(place), values)


@pytest.mark.parametrize("declared_by", ["settings", "model"])
def test_a_distance_stays_one_as_models_come_and_go(declared_by):
    batch = negated(STREAM.batch(0, 200), "voice")
    of_four = fit(batch, fusion="sum", distance=["voice"])
    given = {"model": of_four} if declared_by == "model" else {"distance": ["voice"]}
    scorer = Scorer(**given)
    scorer.score(batch[:100])

    answer = scorer.configure(model=fit(three(0, 200), fusion="sum"), matchers={"voice": {"mode": "shadow"}})
    scorer.configure(model=of_four)
    scorer.configure(model=None)

    assert answer["settings"]["matchers"]["voice"]["direction"] == "distance"
    voice = scorer.summary()["matchers"]["voice"]
    assert (voice["direction"], voice["answered"]) == ("distance", 100)


@pytest.mark.parametrize("change", [{"weight": 0.1}, {"normalizer": "zscore"}], ids=json.dumps)
def test_a_shadows_own_methods_start_its_comparison_afresh_and_no_others(change):
    scorer = running(matchers={"voice": {"mode": "shadow"}, "iris": {"mode": "shadow"}})
    scorer.score(STREAM.batch(100, 50))

    answer = scorer.configure(matchers={"voice": change})
    scorer.score(STREAM.batch(150, 20))

    figures = scorer.summary()["matchers"]
    assert answer["reset"] == ["matchers.voice.comparison"]
    assert [figures[name]["comparison"]["probes"] for name in ("voice", "iris")] == [20, 170]
    assert figures["voice"]["answered"] == 70


def test_a_retired_shadow_keeps_no_comparison_with_an_earlier_fusion():
    scorer = running(matchers={"iris": {"mode": "shadow"}})

    scorer.configure(matchers={"iris": {"mode": "off"}})
    scorer.configure(fusion="rrf")
    scorer.configure(matchers={"iris": {"mode": "shadow"}})
    scorer.score(three(100, 20))

    assert scorer.summary()["matchers"]["iris"]["comparison"]["probes"] == 20


def test_leaving_out_the_probes_own_entry_starts_every_matcher_afresh():
    scorer = running()

    assert {f"matchers.{name}" for name in THREE} <= set(scorer.configure(exclude_self=True)["reset"])
    assert scorer.summary()["matchers"]["face"]["count"] == 0


def test_the_answer_says_when_what_was_learned_is_dropped():
    assert "fusion" in running(fusion="adaptive").configure(fusion="sum")["reset"]


def test_a_retired_matcher_takes_the_late_labels_of_its_own_probes():
    def sited(batch, site):
        return batch.drop_columns(["truth"]).append_column("site", [site] * len(batch))

    scorer, labels = Scorer(fusion="sum", by="site"), labels_of(three(0, 150))
    scorer.score(sited(three(0, 100), "old"))
    scorer.configure(matchers={"iris": None})
    scorer.score(sited(three(100, 50), "new"))

    scorer.label(labels)
    assert scorer.summary()["matchers"]["iris"]["rank1"] == running().summary()["matchers"]["iris"]["rank1"]

    scorer.configure(matchers={"iris": {"mode": "active"}})
    scorer.label(dict.fromkeys(labels))
    assert scorer.summary()["matchers"]["iris"]["rank1"] is None


@pytest.mark.parametrize("model", [{}, "", False], ids=repr)
def test_only_null_removes_a_model(model):
    with pytest.raises(SettingsError):
        running().configure(model=model)


def test_retiring_one_side_ends_a_conflict():
    scorer, two = Scorer(fusion="sum"), ["probe_id", "face", "iris"]
    scorer.score(STREAM.batch(0, 400).select(two))
    scorer.score(Fault("shuffled", "iris")(STREAM.batch(400, 300)).select(two))

    answer = scorer.configure(matchers={"iris": None})
    scorer.score(STREAM.batch(700, 100).select(two))

    assert [(alert["rule"], alert["state"]) for alert in answer["alerts"]] == [
        ("matcher_conflict", "resolved")
    ]
    assert scorer.summary()["open_alerts"] == []

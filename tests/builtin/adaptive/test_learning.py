"""What `adaptive` learns, on simulated streams whose truth is known, and what it refuses to learn."""

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.analysis.faults import Fault, shift_labels
from streamfuse.analysis.simulate import Simulation
from tests.support.engines import labels_of
from tests.support.methods import labelled
from tests.support.sets import is_wrong, lopsided, only_labelled, read_set, share_labelled


def errors(batch, given=None, **settings):
    given = only_labelled(batch, False) if given is None else given
    return is_wrong(Scorer(**settings).score(given), batch).sum()


def weights(scorer):
    return scorer.summary()["fusion"]["weights"]


def after(*batches, **settings):
    scorer = Scorer(**settings)
    for batch in batches:
        scorer.score(batch)
    return scorer


def with_hubs(probes, gallery=100, seed=0, ids=None):
    """Every tenth entry scores 1.5 deviations too high for everyone."""
    rng, ids = np.random.default_rng(seed), ids or range(gallery)
    mates = rng.integers(gallery, size=probes)
    scores = rng.normal(size=(2, probes, gallery)) + 1.5 * (np.arange(gallery) % 10 == 0)
    scores[:, np.arange(probes), mates] = rng.normal(3, size=(2, probes))
    return make_batch(
        range(probes), dict(zip("xy", scores, strict=True)), gallery=ids, truth=[ids[n] for n in mates]
    )


def test_entries_that_attract_everyone_are_discounted():
    batch = with_hubs(800)
    assert errors(batch) < 0.7 * errors(batch, fusion="sum")


def test_someone_who_makes_most_probes_is_not_taken_for_a_hub():
    batch = labelled(probes=500, gallery=100, lift=2.2)
    mixed, original = lopsided(batch)
    wrong = is_wrong(Scorer().score(only_labelled(mixed, False)), mixed)
    assert wrong[original].sum() <= 1.05 * errors(batch, fusion="sum")


def test_a_small_table_follows_a_gallery_that_is_replaced_again_and_again():
    scorer = after(
        *(with_hubs(200, ids=[f"{n}-{k}" for k in range(100)]) for n in range(5)),
        fusion="adaptive:entries=256",
    )
    batch = with_hubs(1000, seed=1)
    wrong = is_wrong(scorer.score(only_labelled(batch, False)), batch)
    assert wrong[500:].sum() < 0.8 * errors(batch[500:], fusion="sum")
    assert scorer.summary()["fusion"]["entries"] <= 256


def test_a_copy_of_a_matcher_shares_its_weight():
    batch = labelled(probes=600, gallery=100, lift=2.5)
    doubled = only_labelled(batch.append_column("x2", batch["x"]), False)
    found = weights(after(doubled))
    assert found["x"] == pytest.approx(found["x2"])
    assert found["x"] + found["x2"] < 0.6
    assert errors(batch, doubled) < 0.9 * errors(batch, doubled, fusion="sum")


def test_it_ranks_below_every_matchers_top_twenty():
    scores = -(np.arange(200.0)[None] ** 0.5)
    (result,) = Scorer(top=200).score(make_batch("p", {"x": scores, "y": scores * 3})).to_pylist()
    assert result["candidates"] == list(map(str, range(200)))
    assert (np.diff(result["scores"]) < 0).all()


def test_a_few_labels_show_which_matcher_is_worth_most():
    batch = labelled("xyz", probes=1000, gallery=100, lift=[3.5, 1, 1])
    tenth = share_labelled(batch, 0.1)
    assert weights(after(tenth, quarantine=False))["x"] > 0.5
    assert errors(batch, tenth, quarantine=False) < 0.75 * errors(batch, fusion="sum", quarantine=False)


def test_a_late_label_teaches_what_one_on_the_probe_does():
    batch = labelled("xyz", probes=96, lift=[3, 1.5, 1.5])
    late = after(only_labelled(batch[:31], False))
    late.label(labels_of(batch[:31]))
    expected = Scorer().score(batch)["scores"][31:]
    assert late.score(batch[31:])["scores"].equals(expected)
    assert not Scorer().score(only_labelled(batch, np.arange(96) >= 31))["scores"][31:].equals(expected)


def test_a_sample_of_old_probes_can_still_be_labelled():
    batch = labelled(probes=1300)
    scorer = after(only_labelled(batch[:1000], False), fusion="adaptive:recent=256")
    scorer.label(labels_of(batch[:640]))
    scorer.score(only_labelled(batch[1000:], False))
    assert scorer.summary()["fusion"]["labels_used"] == 640 // 32


def test_a_probes_own_label_never_changes_its_answer():
    batch = labelled("xyz", probes=200, lift=[3, 1.5, 1.5])
    for probe in (31, 32, 159, 199):
        without = Scorer().score(only_labelled(batch, np.arange(200) != probe))
        answer = ["candidates", "scores", "probability"]
        assert without.select(answer)[: probe + 1].equals(Scorer().score(batch).select(answer)[: probe + 1])


def test_shifted_labels_teach_nothing_until_they_are_corrected():
    batch = labelled("xyz", probes=700, gallery=100, lift=[3.5, 2, 2])
    scorer = Scorer()
    results = scorer.score(shift_labels(batch[:500]))
    assert results["scores"].equals(Scorer().score(only_labelled(batch[:500], False))["scores"])
    assert results["probability"].null_count == 500
    scorer.label(labels_of(batch[:500]))
    assert scorer.score(only_labelled(batch[500:], False))["probability"][-1].is_valid
    assert scorer.summary()["fusion"]["labels_used"] == 500


def test_a_run_of_shifted_labels_is_cut_out():
    batch = labelled(probes=700, gallery=100, lift=4)
    scorer = after(batch[:200], shift_labels(batch[200:300]), batch[300:])
    assert scorer.summary()["fusion"]["labels_ignored"] == pytest.approx(100, abs=3)


def test_a_matcher_keeps_its_weight_through_a_fault():
    stream = Simulation(gallery=100)
    healthy, later = stream.batch(0, 700), stream.batch(800, 300)
    broken = Fault("shuffled", "finger")(stream.batch(700, 100))
    scorer = after(healthy, broken, later)
    assert any(alert.matcher == "finger" for alert in scorer.alerts)
    unharmed = weights(after(healthy, stream.batch(700, 100), later))["finger"]
    assert weights(scorer)["finger"] == pytest.approx(unharmed, rel=0.15)


def test_it_follows_a_lasting_change():
    first, second = (
        labelled(probes=1500, lift=lift, seed=seed) for seed, lift in enumerate(([4, 2], [2, 4]))
    )
    scorer = after(first, quarantine=False)
    assert weights(scorer)["x"] > 0.6
    scorer.score(second)
    assert weights(scorer)["y"] > 0.6


def test_matchers_come_and_go_and_the_others_keep_what_was_learned():
    batch = labelled("xyz", probes=1200, gallery=60, lift=[3.5, 1.5, 3.5])
    scorer = after(batch.drop_columns("z")[:500], quarantine=False)
    before = weights(scorer)
    scorer.configure(matchers={"z": {}})
    assert weights(scorer)["x"] == pytest.approx(before["x"], abs=0.03)
    results = scorer.score(batch[500:1100])
    assert (results["probability"][0].is_valid, results["probability"][-1].is_valid) == (False, True)
    assert weights(scorer)["z"] > 1.5 * weights(scorer)["y"]
    scorer.configure(matchers={"x": {"mode": "off"}})
    assert scorer.score(batch[1100:])["probability"].null_count == 0


def test_a_shadow_changes_nothing_that_is_learned():
    batch, answer = labelled("xyz", probes=400), ["candidates", "scores", "probability"]
    shadowed = Scorer(matchers={"y": {"mode": "shadow"}}).score(batch)
    assert shadowed.select(answer).equals(Scorer().score(batch.drop_columns("y")).select(answer))


@pytest.mark.parametrize("name", ["leaves", "abt-buy"])
def test_on_public_scores_labels_help_and_none_are_needed(data, name):
    batch = read_set(data, name)
    assert errors(batch, batch) < errors(batch) < errors(batch, fusion="sum")


def test_the_summary_says_when_one_matcher_alone_does_better():
    batch = labelled("xyz", probes=400, lift=[4, 0.5, 0.5])
    matchers = after(batch, fusion="sum", quarantine=False).summary()["matchers"]
    assert [own["better_alone"] for own in matchers.values()] == [True, False, False]
    assert after(only_labelled(batch, False)).summary()["matchers"]["x"]["better_alone"] is None


def test_awkward_rows_are_learned_from_without_harm():
    rows = [{"a": 1e30, "b": -1e30}, {"a": 1}, {}, None, dict.fromkeys("abcdefg", 2), {"a": 1e-300, "b": 0}]
    lists = {"x": rows * 60, "y": [*rows[1:], rows[0]] * 60, "z": [None] * 360}
    results = Scorer(fpir=0.1, missing="none", quarantine=False).score(
        make_batch(range(360), lists, truth="a" * 360)
    )
    assert np.isfinite(
        pa.concat_arrays([results["scores"].flatten(), results["probability"].drop_null()])
    ).all()

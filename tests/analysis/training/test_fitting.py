import logging

import numpy as np
import pytest
from scipy import stats

from streamfuse import InputError, PluginError, make_batch
from streamfuse.analysis.training import fit_plan, methods, needs_fit
from streamfuse.analysis.training.sample import HashSample
from streamfuse.plugin import Normalizer
from streamfuse.scoring.settings import make_settings
from tests.support.methods import labelled, plan_for, registry

SCORES = np.random.default_rng(0).normal(size=(6, 5))


def first(plan):
    return plan.matchers[0].normalizer


def test_impostors_come_from_labelled_probes_only():
    batch = make_batch(
        range(6), {"x": SCORES}, truth=[0, 1, 2, None, None, None], enrolled=[None] * 5 + [False]
    )
    impostors = [*SCORES[:3][~np.eye(3, 5, dtype=bool)], *SCORES[5]]
    learned = first(plan_for(batch, normalizer="znorm"))
    assert (learned.center, learned.scale) == pytest.approx((np.mean(impostors), np.std(impostors)))


def test_no_mate_of_several_is_taken_for_an_impostor():
    batch, mates = make_batch(range(6), {"x": SCORES}), {"0": {"0", "1"}, "1": {"0", "1"}}
    plan = fit_plan(make_settings({"normalizer": "znorm"}), ["x"], registry(), [batch], mates)
    assert first(plan).center == pytest.approx(SCORES[:2, 2:].mean())


def test_each_step_of_a_chain_learns_from_the_steps_before_it():
    batch = make_batch(range(5), {"x": SCORES[:5]}, truth=range(5))
    _, middle, last = first(plan_for(batch, normalizer="zscore+znorm+zscore:fitted=true")).steps
    rows = stats.zscore(SCORES[:5], axis=1)
    impostors = rows[~np.eye(5, dtype=bool)]
    assert (middle.center, middle.scale) == pytest.approx((impostors.mean(), impostors.std()))
    assert last.center == pytest.approx(stats.zmap(rows.ravel(), impostors).mean())


@pytest.mark.parametrize("most", [300, 10**6])
def test_what_is_learned_does_not_depend_on_batches(most, monkeypatch):
    monkeypatch.setattr(methods, "MOST_COMPARISONS", most)
    batch, settings = labelled(), make_settings({"normalizer": "median:fitted=true", "fusion": "fratio"})
    whole = fit_plan(settings, ["x", "y"], registry(), [batch])
    pieces = fit_plan(settings, ["x", "y"], registry(), (batch[at : at + 7] for at in range(0, 120, 7)))
    assert whole.describe() == pieces.describe()


def test_a_large_input_is_sampled_fairly(monkeypatch):
    seen = []

    class Spy(Normalizer):
        name = "spy"

        @property
        def needs_fit(self):
            return not seen

        def fit(self, training):
            seen.append(training)
            return self

        def normalize(self, scores, rows):
            return scores

    monkeypatch.setattr(methods, "MOST_COMPARISONS", 2000)
    rising = np.arange(1000.0 * 20).reshape(1000, 20)
    plan_for(make_batch(range(1000), {"x": rising}, truth=[19] * 1000), normalizer=Spy())
    (training,) = seen
    assert (len(training.genuine), len(training.impostor)) == (1000, 2000)
    assert stats.kstest(training.impostor[:500], stats.uniform(0, 20_000).cdf).pvalue > 0.01
    assert (training.scores % 20 == 19).mean() == pytest.approx(1 / 20, abs=0.015)
    assert training.impostor_ids.astype(int).tolist() == (training.impostor % 20).tolist()


def test_a_sample_holds_little_more_than_its_size():
    sample, tickets = HashSample(50), np.random.default_rng(0).permutation(10_000).astype(np.uint64)
    for part in np.split(tickets, 500):
        sample.add(part, -part.astype(int))
        assert sum(len(held[0]) for held in sample._parts) <= 100
    assert sample.items()[1].tolist() == list(range(0, -50, -1))


@pytest.mark.parametrize(
    ("truth", "message"),
    [(None, "needs labelled probes.*--truth"), (["nobody"] * 6, "No mate is among.*gallery's ids")],
)
def test_missing_or_foreign_labels_are_explained(truth, message):
    with pytest.raises(InputError, match=message):
        plan_for(make_batch(range(6), {"x": SCORES}, truth=truth), normalizer="znorm")


def test_undeclared_distances_draw_a_warning(caplog):
    with caplog.at_level(logging.WARNING):
        plan_for(labelled("x", scale=-1), normalizer="znorm")
    assert "'x' scores mates lower" in caplog.text


def test_a_fit_that_learns_nothing_is_an_error_and_not_a_loop():
    class Idle(Normalizer):
        name = "idle"
        needs_fit = property(lambda self: True)

        def normalize(self, scores, rows):
            return scores

    with pytest.raises(PluginError, match=r"'idle'.*needs_fit false"):
        plan_for(labelled(), normalizer=Idle())


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({}, False),
        ({"normalizer": "znorm:center=0,scale=1"}, False),
        ({"normalizer": "logit+znorm"}, True),
        ({"normalizer": "znorm", "matchers": {"x": {"normalizer": "raw"}}}, True),
        ({"matchers": {"x": {"normalizer": "llr"}}}, True),
        ({"fusion": "gmm"}, True),
    ],
)
def test_needs_fit_looks_at_every_method(settings, needed):
    assert needs_fit(make_settings(settings), registry()) is needed

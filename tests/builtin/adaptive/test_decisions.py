"""`probability` and `fpir`, against what happens to simulated probes."""

from functools import cache

import numpy as np
import pytest

from streamfuse import Scorer, SettingsError
from tests.support.methods import labelled
from tests.support.sets import (
    as_strangers,
    calibration_error,
    is_right,
    match_rate,
    only_labelled,
    with_column,
    without_matchers,
)


def stream(probes, gallery=60, seed=0, lift=(2.5, 2, 1.5)):
    return labelled("xyz", probes, gallery, lift, seed)


def strangers(probes, gallery=60, seed=9):
    return only_labelled(stream(probes, gallery, seed, lift=0), False)


def taught(**settings):
    scorer = Scorer(quarantine=False, **settings)
    scorer.score(stream(2100))
    return scorer


@cache
def model():
    return taught(fpir=0.05).model()


def test_nothing_is_claimed_before_there_are_labels_enough():
    results = Scorer(fpir=0.01).score(stream(400))
    assert results["probability"][:100].null_count == 100
    assert results["match"][:300].null_count == 300
    assert (results["probability"][140:].null_count, results["match"][340:].null_count) == (0, 0)
    assert Scorer(fpir=0.01).score(only_labelled(stream(400), False))["match"].null_count == 400


@pytest.mark.parametrize("out", ["", "x", "yz"])
def test_probabilities_come_true_whichever_matchers_count(out):
    batch = without_matchers(stream(2000, seed=1), out)
    results = Scorer(model=model(), quarantine=False).score(batch)
    given, right = results["probability"].to_numpy(), is_right(results, batch)
    assert calibration_error(given, right) < 0.04
    assert ((given - right) ** 2).mean() < 0.8 * right.var()


def test_strangers_that_are_never_labelled_are_allowed_for():
    scorer, mated = taught(), stream(3000, seed=1)
    half = np.arange(3000) % 2 == 0
    mixed = only_labelled(mated, False)
    for name in "xyz":
        both = type(mated[name]).from_arrays(
            np.where(half.repeat(60), mated[name].values, strangers(3000)[name].values), 60
        )
        mixed = with_column(mixed, name, both)
    results = scorer.score(mixed)[2000:]
    right = is_right(results, mated[2000:])
    assert results["probability"].to_numpy().mean() == pytest.approx(right.mean(), abs=0.05)


@pytest.mark.parametrize("out", ["", "x", "z", "xy", "yz"])
def test_the_fpir_holds_whichever_matchers_count(out):
    results = Scorer(model=model(), quarantine=False).score(without_matchers(strangers(3000), out))
    assert match_rate(results) == pytest.approx(0.05, abs=0.02)


def test_after_the_gallery_has_grown_there_is_no_decision_and_then_the_fpir_holds_again():
    scorer = Scorer(fpir=0.05, quarantine=False)
    scorer.score(stream(1000, lift=4))
    grown = stream(1500, gallery=600, seed=1, lift=4)
    assert not scorer.score(only_labelled(grown, False))["match"][0].is_valid
    results = Scorer(model=scorer.model(), quarantine=False).score(as_strangers(stream(1500, 600, seed=2)))
    assert match_rate(results) == pytest.approx(0.05, abs=0.025)


def test_a_new_fpir_keeps_what_was_learned():
    scorer = taught(fpir=0.01)
    scorer.configure(fpir=0.2)
    assert match_rate(Scorer(model=scorer.model(), quarantine=False).score(strangers(1000))) == pytest.approx(
        0.2, abs=0.05
    )


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"fpir": 0.01, "threshold": 3}, "not both"),
        ({"fpir": 0.01, "fusion": "sum"}, "fit --fpir"),
        ({"fpir": 1e-4}, "labels=30000"),
        ({"fusion": "adaptive", "threshold": 3}, "no fixed scale"),
        ({"fusion": "adaptive", "normalizer": "zscore"}, "normalizes for itself"),
        ({"fusion": "adaptive", "matchers": {"x": {"weight": 2}}}, "takes no weights"),
        ({"fusion": "adaptive", "cutoff": 0.5}, "takes no cutoff"),
    ],
)
def test_settings_that_it_cannot_honour_are_refused(settings, reason):
    with pytest.raises(SettingsError, match=reason):
        Scorer(**settings)

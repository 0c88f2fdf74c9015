from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from tests.support.engines import labels_of


def changes(batch, size=None, **settings):
    scorer, size = Scorer(**settings), size or len(batch)
    for start in range(0, len(batch), size):
        scorer.score(batch.slice(start, size))
    return scorer.alerts


def states(alerts):
    return [(alert.state, alert.sequence) for alert in alerts if alert.rule == "system_error"]


def sure_stream(leads, truth=None, enrolled=None):
    """Both matchers put candidate 0 `lead` above the same tail, which makes their w-scores 1."""
    scores = np.tile(np.linspace(1, 0, 30), (len(leads), 1))
    scores[:, 0] += leads
    # A different person each time, as in real traffic.
    people = (np.arange(30) + np.arange(len(leads))[:, None]) % 1000
    lists = [
        list(zip(ids, row, strict=True)) for ids, row in zip(people.tolist(), scores.tolist(), strict=True)
    ]
    mates = (
        None
        if truth is None
        else [None if shift is None else (p + shift) % 1000 for p, shift in enumerate(truth)]
    )
    return make_batch(range(len(leads)), {"a": lists, "b": lists}, truth=mates, enrolled=enrolled)


def test_shifted_labels_on_real_scores_fire_once_and_resolve(bssr1):
    healthy = bssr1.batch()
    shifted = healthy.set_column(1, "truth", pa.array(np.roll(bssr1.ids, 1)))
    stream = pa.concat_batches([healthy, shifted, healthy])
    fired, resolved = changes(stream, 100)
    assert (fired.rule, fired.state, fired.matcher, resolved.state) == (
        "system_error",
        "firing",
        None,
        "resolved",
    )
    assert 517 < fired.sequence < 517 + 200
    assert 1034 < resolved.sequence < 1034 + 200
    assert all(cause in fired.message for cause in ("labels", "parsed", "tail size"))
    assert changes(stream, 37) == changes(stream) == [fired, resolved]


def test_it_fires_at_half_the_window_and_resolves_at_a_quarter():
    truth = [0] * 50 + [1] * 150 + [0] * 300
    assert states(changes(sure_stream([5] * 500, truth))) == [("firing", 149), ("resolved", 349)]


def test_a_share_that_hovers_at_the_threshold_does_not_flap():
    truth = (np.random.default_rng(0).random(3000) < 0.5).astype(int).tolist()
    assert [state for state, _ in states(changes(sure_stream([5] * 3000, truth)))] == ["firing"]


def test_unsure_and_unlabelled_probes_are_no_possible_matches():
    assert states(changes(sure_stream([-0.03] * 300, [1] * 300))) == []
    assert states(changes(sure_stream([5] * 300, [None] * 300, [False] * 300))) == []


def rejecting(*spells, seed=0):
    """Sure probes in spells of (share rejected at a threshold of 100, length)."""
    random = np.random.default_rng(seed)
    return sure_stream(
        np.concatenate([np.where(random.random(size) < share, 5, 50) for share, size in spells])
    )


@pytest.mark.parametrize("strangers", [0, 0.3, 0.95, 0.999])
def test_a_healthy_watchlist_is_silent(strangers):
    random = np.random.default_rng(0)
    scores = {name: random.standard_normal((3000, 1000), np.float32) for name in "abcd"}
    enrolled = np.flatnonzero(random.random(3000) >= strangers)
    for rows in scores.values():
        rows[enrolled, enrolled % 1000] += 7
    scorer = Scorer(threshold=11.85)
    results = scorer.score(make_batch(range(3000), scores))
    assert np.mean(results["match"].to_pylist()) == pytest.approx(1 - strangers, abs=0.05)
    assert not scorer.alerts


@pytest.mark.parametrize(
    ("usual", "then", "within"), [(0, 1, 45), (0.1, 0.6, 150), (0.5, 0.95, 100), (0.95, 1, 800)]
)
def test_a_jump_from_the_learned_share_of_rejections_fires_and_resolves(usual, then, within):
    stream = rejecting((usual, 1500), (then, 1000), (usual, 1000))
    fired, resolved = (alert for alert in changes(stream, threshold=100) if alert.rule == "system_error")
    assert (fired.state, fired.figures["basis"], resolved.state) == ("firing", "rejections", "resolved")
    assert 1400 < fired.figures["onset"] < 1520 < fired.sequence < 1500 + within
    assert fired.figures["usual"] == pytest.approx(usual, abs=0.03)
    assert resolved.sequence > 2500
    assert changes(stream, 97, threshold=100) == changes(stream, threshold=100)


@pytest.mark.parametrize(("expected", "fires"), [(0.1, True), (0.95, False), (1, False)])
def test_an_expected_share_of_rejections_holds_from_the_first_probe(expected, fires):
    rules = {"system_error": {"expected_rejections": expected}}
    assert bool(states(changes(rejecting((0.95, 2000)), threshold=100, rules=rules))) == fires


def test_the_onset_of_shifted_labels_is_their_first_probe():
    (fired,) = changes(sure_stream([5] * 300, [0] * 150 + [1] * 150))
    assert fired.figures["onset"] == 150


@pytest.mark.parametrize(("threshold", "expected"), [(None, (0, None)), (0.0, (1, 0.0))])
def test_without_a_threshold_the_share_of_rejections_is_undefined(threshold, expected):
    scorer = Scorer(threshold=threshold)
    scorer.score(make_batch(["p"], {"face": [{"ann": 1, "bo": 0}]}))
    window = scorer.summary()["rules"]["system_error"]["rejections"]
    assert (window["probes"], window["share"]) == expected


def test_late_labels_raise_what_prompt_ones_would_and_corrections_resolve_it():
    labelled = sure_stream([5] * 150, [1] * 150)
    scorer = Scorer()
    scorer.score(labelled.drop_columns(["truth"]))
    scorer.label(labels_of(labelled))
    (late,) = scorer.alerts
    assert late == replace(changes(labelled)[0], sequence=149)
    assert scorer.summary()["rank1"] == 0

    scorer.label(labels_of(sure_stream([5] * 150, [0] * 150)))
    _, resolved = scorer.alerts
    assert resolved.state == "resolved"
    assert (scorer.summary()["labelled"], scorer.summary()["rank1"]) == (150, 1)
    assert scorer.summary()["rules"]["system_error"]["labels"]["possible_matches"] == 0

"""Each fixed fuser against a calculation that shares no code with it."""

import numpy as np
import pytest
from scipy import special, stats

from streamfuse import Scorer, SettingsError, make_batch

RAW = np.random.default_rng(0).integers(0, 9, (4, 12)).astype(float)
RAW[:, :2] = [0, 8]
SCORES = RAW / 8  # what minmax makes of it
RANKS = stats.rankdata(-RAW, axis=1)
WEIGHTS = np.array([1, 2, 0.5, 3])


def fuse(fusion, raw=RAW, normalizer="minmax", weights=None):
    """With a fifth matcher that has failed."""
    columns = {f"m{n}": row[None] for n, row in enumerate(raw)} | {"failed": [None]}
    matchers = {} if weights is None else {f"m{n}": {"weight": w} for n, w in enumerate(weights)}
    (result,) = (
        Scorer(normalizer, fusion, 99, matchers=matchers).score(make_batch(["p"], columns)).to_pylist()
    )
    return np.array(result["scores"])[np.argsort(np.array(result["candidates"], int))]


@pytest.mark.parametrize(
    ("fusion", "expected"),
    [
        ("sum", WEIGHTS @ SCORES),
        ("sum:delta=0.5", WEIGHTS @ (SCORES * (SCORES > 0.5))),
        ("mean", np.average(SCORES, axis=0, weights=WEIGHTS)),
        ("product", np.log((SCORES.clip(1e-3) ** WEIGHTS[:, None]).prod(axis=0))),
        ("rrf", WEIGHTS @ (1 / (60 + RANKS))),
        ("rrf:k=0", WEIGHTS @ (1 / RANKS)),
        ("borda", WEIGHTS @ stats.rankdata(RAW, axis=1)),
        ("mnz", 4 * WEIGHTS @ SCORES),
        ("vote", WEIGHTS @ (RAW == 8)),
        ("vote:delta=0.5", WEIGHTS @ (RAW > 4)),
    ],
)
def test_a_weighted_rule_is_as_defined(fusion, expected):
    assert fuse(fusion, weights=WEIGHTS) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("matchers", [3, 4])
@pytest.mark.parametrize(
    ("fusion", "rule"),
    [
        ("min", np.min),
        ("max", np.max),
        ("median", np.median),
        ("and", lambda scores, axis: (scores == 1).all(axis)),
        ("or", lambda scores, axis: (scores == 1).any(axis)),
        ("and:delta=0.25", lambda scores, axis: (scores > 0.25).all(axis)),
        ("or:delta=0.75", lambda scores, axis: (scores > 0.75).any(axis)),
    ],
)
def test_an_unweighted_rule_is_as_defined(fusion, rule, matchers):
    assert fuse(fusion, RAW[:matchers]).tolist() == rule(SCORES[:matchers], axis=0).tolist()


def test_lr_adds_log_odds_however_strong():
    raw = np.array([[300.0, 200, 1, -2], [0, 0.5, 2, -1.5]])
    sigmoid = "dsigmoid:center=0,left=2,right=2"
    assert fuse("lr", raw, sigmoid) == pytest.approx(raw.sum(axis=0))
    assert fuse("lr", raw - 20, sigmoid)[3] == pytest.approx(2 * np.log(1e-3))


def test_a_product_tells_apart_scores_that_round_to_one():
    raw = np.array([[60.0, 90], [70, 80]])
    expected = special.log_expit(raw).sum(axis=0)
    assert fuse("product", raw, "dsigmoid:center=0,left=2,right=2") == pytest.approx(
        expected, rel=1e-9, abs=0
    )


@pytest.mark.parametrize(
    ("normalizer", "fusion"),
    [("zscore", "product"), ("surprisal", "lr"), ("raw", "mnz"), ("wscore+zscore", "product")],
)
def test_an_unsound_pairing_is_refused_at_start(normalizer, fusion):
    with pytest.raises(SettingsError, match=r"only sound for scores from 0 .* such as 'wscore'"):
        Scorer(normalizer, fusion)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"fusion": "sum:weights=4,1"}, "--weight MATCHER=W"),
        ({"fusion": {"name": "rrf", "weights": [4, 1]}}, "--weight MATCHER=W"),
        ({"fusion": "max", "matchers": {"x": {"weight": 2}}}, "such as 'sum'"),
        ({"fusion": "sum:delta=-1"}, "greater than or equal to 0"),
        ({"fusion": "logistic"}, "streamfuse fit"),
        ({"normalizer": "logit+znorm"}, "normalizer 'znorm' has to be fitted"),
        ({"normalizer": "rrf"}, "--fusion"),
        ({"fusion": "zscore"}, "--normalizer"),
    ],
)
def test_what_cannot_work_says_what_to_do(settings, advice):
    with pytest.raises(SettingsError, match=advice):
        Scorer(**settings)

import numpy as np
import pytest
from scipy.stats import rankdata, zscore

from streamfuse import Scorer, make_batch
from streamfuse.batch.validate import find_matchers
from streamfuse.scoring import ceilings, ranking
from streamfuse.scoring.ceilings import from_top_lists, from_whole_rows
from streamfuse.scoring.comparisons import whole_comparisons
from streamfuse.scoring.planning import make_plan
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import make_settings
from tests.support.awkward import awkward
from tests.support.methods import registry

METHODS = [
    ("surprisal", "sum"),
    ("zscore", "sum"),
    ("zscore", "sum:delta=1"),
    ("raw", "sum"),
    ("minmax", "product"),
    ("wscore", "lr"),
    ("surprisal:tail=50", "rrf"),
    ("zscore", "rrf:k=0"),
]


def assert_as_if_fused_in_full(batch, methods, settings, monkeypatch):
    def results(*selections):
        monkeypatch.setattr(ranking, "_selections", lambda *_: [*selections, whole_comparisons])
        return score(batch, plan).results

    settings = make_settings({"normalizer": methods[0], "fusion": methods[1], **settings})
    plan = make_plan(settings, find_matchers(batch.schema), registry())
    whole = results()
    assert results(from_whole_rows).equals(whole)
    if plan.fuser.monotonic:
        assert results(from_top_lists).equals(whole)


@pytest.mark.parametrize("methods", METHODS, ids=" ".join)
def test_ceilings_change_not_one_bit_of_awkward_rows(methods, monkeypatch):
    for seed in range(25):
        batch, settings, *_ = awkward(seed, one_gallery=True)
        if seed % 3 == 0 and "b" in settings["matchers"]:
            settings["matchers"]["b"]["mode"] = "shadow"
        assert_as_if_fused_in_full(batch, methods, settings, monkeypatch)


@pytest.mark.parametrize("methods", METHODS, ids=" ".join)
@pytest.mark.parametrize("top", [1, 10])
def test_ceilings_change_not_one_bit_where_nobody_stands_out(methods, top, monkeypatch):
    """Among strangers, the winner without a matcher is often far down the fused list."""
    scores = np.random.default_rng(top).standard_normal((4, 150, 900), np.float32)
    scores[1], scores[2] = np.round(scores[1] * 8), np.exp(scores[2])
    batch = make_batch(range(150), dict(zip("abcd", scores, strict=True)))
    settings = {"top": top, "quarantine": False, "matchers": {"a": {"weight": 3}, "d": {"mode": "shadow"}}}
    assert_as_if_fused_in_full(batch, methods, settings, monkeypatch)


@pytest.mark.parametrize("methods", [("surprisal", "sum"), ("raw", "rrf")], ids=" ".join)
def test_ceilings_change_not_one_bit_where_galleries_differ_or_lists_join_in(methods, monkeypatch):
    monkeypatch.setattr(ceilings, "WORTHWHILE", 0)
    for seed in range(40):
        batch, settings, *_ = awkward(seed)
        pruned = Scorer(*methods, **settings).score(batch)
        with monkeypatch.context() as patch:
            patch.setattr(ranking, "MAX_PRUNING_DEPTH", 0)
            assert pruned.equals(Scorer(*methods, **settings).score(batch)), seed


@pytest.mark.parametrize(
    ("methods", "terms"),
    [
        (("zscore", "sum"), lambda scores: zscore(scores, axis=2)),
        (("surprisal", "rrf"), lambda scores: 1 / (60 + rankdata(-scores, axis=2))),
    ],
)
def test_unrelated_matchers_need_not_be_fused_in_full(methods, terms, monkeypatch):
    monkeypatch.delattr(ranking, "whole_comparisons")
    scores = np.random.default_rng(0).normal(size=(3, 8, 5000))
    scores[:, :, 77] += 6
    results = Scorer(*methods).score(make_batch(range(8), dict(zip("abc", scores, strict=True))))
    expected = np.sort(terms(scores).sum(axis=0))[:, :-11:-1]
    assert np.array(results["scores"].to_pylist()) == pytest.approx(expected, rel=1e-12)

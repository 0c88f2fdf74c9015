"""Kinds of input that are known to break fusion tools."""

import math

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch

pytestmark = pytest.mark.parametrize("normalizer", ["surprisal", "wscore", "zscore"])


def answer(normalizer, lists, **settings):
    batch = make_batch(["p"], {name: [shortlist] for name, shortlist in lists.items()})
    return Scorer(normalizer, **settings).score(batch).to_pylist()[0]


def fused(result):
    return dict(zip(result["candidates"], result["scores"], strict=True))


def test_the_smallest_distance_wins(normalizer):
    lists = {"x": {"z": 0.1, "b": 0.9}, "y": {"z": 0.1, "b": 0.9}}
    result = answer(normalizer, lists, matchers={name: {"direction": "distance"} for name in lists})
    assert result["candidates"] == ["z", "b"]
    assert result["matchers"]["x"]["top_score"] == result["matchers"]["x"]["winner_score"] == 0.1


def test_ties_go_by_id_whatever_the_order_of_entries(normalizer):
    for lists in (
        {"x": {"a": 2, "b": 1}, "y": {"b": 2, "a": 1}},
        {"x": {"b": 2, "a": 1}, "y": {"a": 2, "b": 1}},
    ):
        assert answer(normalizer, lists)["candidates"] == ["a", "b"]


def test_equal_scores_favour_nobody(normalizer):
    lists = {"x": {"a": 9, "b": 9, "c": 9}, "y": {"a": 1, "b": 2, "c": 3}}
    assert answer(normalizer, lists)["candidates"] == ["c", "b", "a"]


def test_a_list_of_one_is_returned_as_a_fallback(normalizer):
    result = answer(normalizer, {"x": {"a": 97}})
    assert result["candidates"] == ["a"]
    assert math.isfinite(result["scores"][0])
    assert result["matchers"]["x"]["status"] == "fallback"


def test_unlisted_never_beats_listed(normalizer):
    scores = fused(answer(normalizer, {"x": {"a": -1, "b": -2}, "y": {"a": 5, "b": 5, "c": 5}}))
    assert scores["a"] > scores["b"] >= scores["c"]


def test_an_answer_that_rests_on_one_matcher_says_so(normalizer):
    result = answer(normalizer, {"x": {}, "y": {"a": 0.99}})
    assert (result["candidates"], result["counted"]) == (["a"], ["y"])
    assert result["matchers"]["x"]["status"] == "empty"


@pytest.mark.parametrize(("weights", "winner"), [((4, 1), "a"), ((1, 4), "b")])
def test_weights_flip_the_winner(normalizer, weights, winner):
    lists = {"x": {"a": 2, "b": 1}, "y": {"a": 1, "b": 2}}
    settings = {name: {"weight": weight} for name, weight in zip(lists, weights, strict=True)}
    assert answer(normalizer, lists, matchers=settings)["candidates"][0] == winner


@pytest.mark.parametrize("filler", [3.4028235e38, 0.0])
def test_padding_is_dropped_before_any_statistic(normalizer, filler):
    kind = pa.list_(pa.struct([("id", pa.int64()), ("score", pa.float32())]))
    column = pa.array([[(4, 0.5), (9, 1.5), (-1, filler), (-1, filler)]], kind)
    scorer = Scorer(normalizer, matchers={"index": {"direction": "distance"}})
    assert scorer.score(make_batch(["p"], {"index": column}))["candidates"].to_pylist() == [["4", "9"]]
    figures = scorer.summary()["matchers"]["index"]
    assert [figures[key] for key in ("count", "mean", "min", "max", "failed_comparisons")] == [
        2,
        1,
        0.5,
        1.5,
        0,
    ]


def test_a_leader_above_a_flat_tail_wins_clearly(normalizer):
    result = answer(normalizer, {"x": dict(zip("zabcde", [50, 3, 3, 3, 3, 3], strict=True))})
    assert result["candidates"][0] == "z"
    assert result["scores"][0] - result["scores"][1] > 0.49
    assert np.isfinite(result["scores"]).all()


def test_a_matcher_without_one_valid_score_has_failed(normalizer):
    batch = make_batch(
        ["p"], {"x": np.full((1, 3), np.nan), "y": np.array([[1.0, 5, 2]]), "z": [{"0": np.nan}]}
    )
    scorer = Scorer(normalizer)
    (result,) = scorer.score(batch).to_pylist()
    assert (result["candidates"][0], result["counted"]) == ("1", ["y"])
    for name in "xz":
        figures = scorer.summary()["matchers"][name]
        assert result["matchers"][name]["status"] == "failed"
        assert [figures[key] for key in ("failures", "count", "mean", "std", "min")] == [
            1,
            0,
            None,
            None,
            None,
        ]


def test_several_templates_collapse_to_the_best_before_the_fit(normalizer):
    people, scores = list("abcdefa"), [8.0, 5, 4, 2.5, 2, 1, 9]
    once = answer(normalizer, {"x": list(zip(people[1:], scores[1:], strict=True))})
    listed = answer(normalizer, {"x": list(zip(people, scores, strict=True))})
    dense = (
        Scorer(normalizer).score(make_batch(["p"], {"x": np.array([scores])}, gallery=people)).to_pylist()[0]
    )
    assert fused(listed) == pytest.approx(fused(once))
    assert fused(dense) == pytest.approx(fused(once))


def test_ids_are_opaque_text(normalizer):
    result = answer(normalizer, {"x": {"007": 2, "7": 1}, "y": {7: 2, "7.0": 1}}, ids="different")
    assert set(result["candidates"]) == {"007", "7", "7.0"}


def test_a_probe_that_nobody_answers_has_no_candidates(normalizer):
    result = answer(normalizer, {"x": None, "y": {}}, threshold=1)
    assert (result["candidates"], result["scores"], result["counted"], result["match"]) == ([], [], [], False)

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamfuse
from streamfuse import InputError, Scorer, evaluate

# Every probe ranks a, b, c.
RUNS = {"m": {probe: {"a": 3, "b": 2, "c": 1} for probe in "pqr"}}
JUDGEMENTS = {"query_id": ["p", "p", "q", "r"], "doc_id": ["a", "b", "c", "a"], "relevance": [1, 1, 1, 0]}


def counts(truth, runs=RUNS, **arguments):
    found = evaluate(runs, truth, **arguments).figures
    return found["probes"], found["mated"], found["matchers"]["m"]["cmc"]


@pytest.mark.parametrize(
    "truth",
    [
        {"q": "c", "p": "a"},
        {"p": "a", "q": "c", "r": None},
        ["a", "c", None],
        ["a", "c", ""],
        pl.Series(["a", "c", None]),
        pd.Series(["a", "c", None]),
        pd.Series({"q": "c", "p": "a"}),
        pd.DataFrame({"probe_id": ["q", "p"], "truth": ["c", "a"]}),
    ],
)
def test_one_mate_each_and_one_probe_without_a_label(truth):
    assert counts(truth) == (2, 2, [0.5, 0.5, 1])


@pytest.mark.parametrize(
    "truth",
    [
        {"p": ["a", "b"], "q": "c", "r": []},
        {"p": {"a": 1, "b": 2}, "q": {"c": 1, "a": 0}, "r": {"a": 0}},
        [{"a", "b"}, ("c",), ()],
        pd.DataFrame(JUDGEMENTS),
        pl.DataFrame(JUDGEMENTS),
    ],
)
def test_several_mates_and_one_probe_with_none(truth):
    assert counts(truth) == (3, 2, [0.5, 0.5, 1])
    assert evaluate(RUNS, truth).figures["fused"]["map"] == pytest.approx((1 + 1 / 3) / 2)


def test_training_takes_every_mate_as_one():
    rng = np.random.default_rng(0)
    mates = np.eye(60) + np.roll(np.eye(60), 1, axis=1)
    scores = rng.normal(size=(60, 60)) + 3 * mates
    model = streamfuse.fit(
        {"m": scores}, list(map(np.flatnonzero, mates)), normalizer="fnorm", fusion="sum", fpir=None
    )
    fused = (
        streamfuse.fuse({"m": scores}, model=model).to_pandas().astype({"probe_id": int, "candidate_id": int})
    )
    means = fused.groupby(mates[fused["probe_id"], fused["candidate_id"]])["score"].mean()
    # F-norm puts the means of the two classes at 0 and 1.
    assert list(means) == pytest.approx([0, 1], abs=1e-6)


def test_integer_labels_beside_a_gap_stay_integers():
    scorer = Scorer()
    scorer.score({"m": np.eye(3)}, pd.Series([0, 1, None]))
    assert (scorer.summary()["rank1"], scorer.summary()["labelled"]) == (1, 2)
    frame = pd.DataFrame({"probe_id": [0, 1, 2], "truth": [0, 1, None]})
    assert counts(frame, {"m": np.eye(3)})[2][0] == 1
    assert counts(None, {"m": pd.DataFrame(np.eye(3)).assign(truth=frame["truth"])}) == (2, 2, [1, 1, 1])


def test_row_numbers_left_by_a_shuffle_are_not_taken_for_ids():
    truth = pd.Series([0, 1, 2], index=[2, 0, 1])
    assert counts(truth, {"m": np.eye(3)})[2][0] == 1
    with pytest.raises(InputError, match="to_dict"):
        counts(truth, {"m": {probe: {probe: 1.0} for probe in range(3)}})


def test_labels_from_python_and_from_a_file_meet_scores_from_the_other(tmp_path):
    (tmp_path / "qrels").write_text("p 0 a 1\nq 0 c 1\n")
    lines = (
        f"{probe} Q0 {doc} {4 - score} {score} m\n"
        for probe, own in RUNS["m"].items()
        for doc, score in own.items()
    )
    (tmp_path / "m.trec").write_text("".join(lines))
    files = streamfuse.read([tmp_path / "m.trec"])
    assert counts(tmp_path / "qrels") == counts({"p": "a", "q": "c"}, files) == (2, 2, [0.5, 0.5, 1])
    assert counts("same-id", {"m": np.eye(3, 2)}) == (3, 2, [1, 1])


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (["a"], "1 labels for 3"),
        ({"P": "a"}, "None of its probes"),
        ({"p": {"a": "high"}}, "numbers as grades"),
        ([True, False, True], "id of a mate"),
        (np.eye(3), "matrix of flags"),
        (7, "truth takes"),
    ],
)
def test_unclear_labels_are_refused(truth, message):
    with pytest.raises(InputError, match=message):
        evaluate(RUNS, truth)

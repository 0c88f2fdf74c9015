from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from streamfuse import InputError, Scorer, make_batch

GALLERY = ["ann", "bo", "cy"]


@pytest.mark.parametrize(
    "face",
    [
        {"ann": 0.2, "bo": 0.9, "cy": 0.1},
        [("bo", 0.9), ("ann", 0.2), ("cy", 0.1)],
        [0.2, 0.9, 0.1],
        np.array([0.2, 0.9, 0.1]),
        np.array([[0.2, 0.9, 0.1]]),
        (np.array([[0.9, 0.2, 0.1]]), np.array([[1, 0, 2]])),
        (np.array([0.9, 0.2, 0.1]), np.array([1, 0, 2])),
    ],
)
def test_every_form_of_scores_gives_the_same_answer(face):
    answer = Scorer("raw", "sum").score_one({"face": face, "iris": None}, probe_id=7, gallery=GALLERY)
    assert answer == (["bo", "ann", "cy"], [0.9, 0.2, 0.1], None, None, "7", 0)


@pytest.mark.parametrize(
    "scores", [{}, [1.0], {"face": 0.5}, {"face": np.ones((2, 3))}, {"face": pd.Series({"ann": 1.0})}]
)
def test_what_is_not_one_probe_is_refused(scores):
    with pytest.raises(InputError, match="candidate: score"):
        Scorer().score_one(scores)


def test_labels_time_and_context_reach_the_monitor():
    one, batched, scores = Scorer(by="site"), Scorer(by="site"), {"ann": 3.0, "bo": 1.0}
    when = datetime(2025, 1, 31)
    one.score_one({"face": scores}, "ann", time=when, context={"site": "north"})
    batched.score(
        make_batch([0], {"face": [scores]}, truth=["ann"], time=[when], context={"site": ["north"]})
    )
    assert one.summary() == batched.summary()
    assert one.summary()["segments"]["north"]["rank1"] == 1

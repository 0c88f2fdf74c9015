"""A Client takes scores in the forms that a Scorer does."""

import numpy as np
import polars as pl
import pytest

from streamfuse import InputError, Scorer

RUNS = {
    "face": np.array([[0.9, 0.2], [0.3, 0.8]]),
    "iris": pl.DataFrame({"probe_id": ["q", "p"], "candidate_id": ["bo", "ann"], "score": [7, 9]}),
}


def test_arrays_and_frames_get_the_answers_of_a_scorer(start, protocol):
    arguments = {"truth": {"p": "ann"}, "probe_ids": ["p", "q"], "gallery": ["ann", "bo"]}
    with start().client(protocol) as client:
        assert client.score(RUNS, **arguments).to_pylist() == Scorer().score(RUNS, **arguments).to_pylist()
        with pytest.raises(InputError, match="probe_ids="):
            client.score({"face": RUNS["face"]})

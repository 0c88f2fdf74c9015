from itertools import combinations, permutations

import numpy as np
import pytest

from streamfuse import make_batch
from streamfuse.runtime.join.digests import agree
from streamfuse.runtime.join.submission import Submission, galleries


def digests(scores, gallery=None):
    batch = make_batch(range(len(scores)), {"face": scores}, gallery=gallery)
    return [row["face"] for row in Submission.of(batch, galleries(batch.schema, ["face"])).digests]


def test_the_same_scores_agree_in_every_encoding():
    found = [
        *digests(
            [{"7": 0.9, "8": 0.0}, {"8": -0.0, "7": 0.9}, {7: 0.9, 8: 0, 9: np.nan, -1: 0.0, 6: 3.4e38}]
        ),
        *digests(np.array([[0.1, 0.2], [0.9, 0.0]]), [7, 8])[1:],
        *digests(np.array([[0.0, np.nan, 0.9]], np.float32), ["8", "9", "7"]),
    ]
    assert all(agree(*pair) for pair in combinations(found, 2))


def test_other_scores_never_agree():
    lists = [dict(zip("abc", scores, strict=True)) for scores in permutations([0.0, 1.0, 2.0, 4.0, -1.0], 3)]
    lists += [None, {}, {"a": 0.0}, {"b": 0.0}, [("a", 1.0), ("a", 4.0)], [("a", 2.0), ("a", 2.0)]]
    assert not any(agree(*pair) for pair in combinations(digests(lists), 2))


@pytest.mark.parametrize("pair", [(1e-50, 1e-60), (1 - 1e-9, 1 - 1e-10), (2**40 + 1, 2**40 + 2)])
def test_scores_that_differ_beyond_float32_do_not_agree(pair):
    assert not agree(*digests([{"a": score} for score in pair]))


def test_the_least_change_to_any_score_of_a_long_row_shows():
    rows = np.tile(np.random.default_rng(0).random(1000, np.float32), (1001, 1))
    np.fill_diagonal(rows, np.nextafter(rows.diagonal(), np.float32(2)))
    *changed, same = digests(rows)
    assert not any(agree(same, other) for other in changed)

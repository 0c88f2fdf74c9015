from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.batch.merge import merge_batches
from streamfuse.errors import ConflictError

NOON, ONE = (datetime(2026, 5, 1, hour, tzinfo=UTC) for hour in (12, 13))


def merged(first, second):
    sides = {"face": first, "iris": second}
    return merge_batches(
        [
            pa.record_batch({"probe_id": ["p", "q"], name: [[{"id": "x", "score": 1.0}]] * 2, **columns})
            for name, columns in sides.items()
        ]
    )


@pytest.mark.parametrize(
    ("name", "first", "second", "kept"),
    [
        ("truth", ["ann", ""], ["ann", "bo"], ["ann", "bo"]),
        ("truth", [7, None], ["7", None], ["7", None]),
        ("time", [None, NOON], [ONE, NOON], [ONE, NOON]),
        ("time", [NOON, ONE], [ONE, NOON], [NOON, NOON]),
        ("gate", ["north", None], pa.array(["north", "east"]).dictionary_encode(), ["north", "east"]),
        ("gate", [None, None], [1.5, None], [1.5, None]),
        ("gate", [1, None], [1.0, 2.5], [1.0, 2.5]),
        ("gate", [[1], None], [[1], [3]], [[1], [3]]),
    ],
)
def test_any_batch_may_say_what_is_known(name, first, second, kept):
    assert merged({name: first}, {name: second})[name].to_pylist() == kept


def test_nan_agrees_with_nan():
    assert np.isnan(merged({"quality": [np.nan, 1]}, {"quality": [np.nan, 1]})["quality"][0].as_py())


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("truth", "ann", "bo"),
        ("gate", "a", "b"),
        ("box", [1], [2]),
        ("age", np.nan, 3.0),
    ],
)
def test_two_values_for_one_probe_are_refused(name, one, other):
    with pytest.raises(ConflictError, match=f"Probe 'q' is given two values of '{name}'"):
        merged({name: [one, one]}, {name: [one, other]})


def test_columns_of_unlike_types_are_refused():
    with pytest.raises(ConflictError, match="'gate' holds int64 beside one matcher and string"):
        merged({"gate": [1, 2]}, {"gate": ["a", "b"]})


def test_a_mate_in_any_gallery_makes_a_probe_enrolled():
    batch = merged({"enrolled": [False, False]}, {"truth": ["ann", None]})
    assert batch["enrolled"].to_pylist() == [True, False]


def test_a_matcher_keeps_its_direction():
    iris = make_batch(["p"], {"iris": [{"ann": 0.1, "bo": 0.9}]})
    marked = pa.schema(own.with_metadata({"streamfuse.direction": "distance"}) for own in iris.schema)
    batch = merge_batches(
        [make_batch(["p"], {"face": [{"ann": 1}]}), pa.record_batch(iris.columns, schema=marked)]
    )
    assert Scorer().score(batch).to_pylist()[0]["matchers"]["iris"]["top_candidate"] == "ann"


def test_each_matcher_keeps_its_own_gallery():
    face = make_batch(["p"], {"face": np.array([[0.9, 0.1]])}, gallery=["ann", "bo"])
    iris = make_batch(["p"], {"iris": np.array([[0.1, 0.9]])}, gallery=["bo", "ann"])
    (matchers,) = Scorer().score(merge_batches([face, iris]))["matchers"].to_pylist()
    assert [own["top_candidate"] for own in matchers.values()] == ["ann", "ann"]

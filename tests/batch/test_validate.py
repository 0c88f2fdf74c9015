import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError, Scorer, SettingsError, make_batch
from streamfuse.batch import schema, views

GOOD = make_batch(["p", "q"], {"face": np.array([[3.0, 1, 2], [1, 5, 2]], np.float32)})


def with_column(name, values):
    return GOOD.append_column(name, pa.array(values))


def with_gallery(text):
    return GOOD.replace_schema_metadata({"streamfuse.gallery": text})


def with_lying_offsets():
    offsets = np.array([0, 1, 2], np.int32)
    ids = pa.Array.from_buffers(pa.string(), 2, [None, pa.py_buffer(offsets), pa.py_buffer(b"pq")])
    offsets[1] = 10**9
    return GOOD.set_column(0, "probe_id", ids)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GOOD.drop_columns(["probe_id"]), "no probe_id column"),
        (lambda: GOOD.set_column(0, "probe_id", pa.array(["p", None])), "Row 1 has no probe_id"),
        (lambda: GOOD.set_column(0, "probe_id", pa.array([1.0, 2.0])), "text or integer ids, not double"),
        (lambda: with_column("Truth", ["0", "1"]), "must be spelled 'truth'"),
        (lambda: with_column("face", [1, 2]), "appears 2 times"),
        (lambda: with_column("enrolled", ["yes", "no"]), "true or false"),
        (lambda: with_column("time", ["noon", "one"]), "timestamps"),
        (
            lambda: with_column("truth", ["0", "1"]).append_column("enrolled", pa.array([True, False])),
            "Row 1 names",
        ),
        (lambda: with_column("iris", [[{"id": "a", "score": 1}]] * 2), "'iris' is not one of this stream's"),
        (lambda: GOOD.set_column(1, "face", pa.array([[1.0], [2.0]])), "must hold fixed_size_list"),
        (lambda: GOOD.set_column(1, "face", pa.array([[{"id": 1.5, "score": 1}]] * 2)), "integer ids"),
        (lambda: GOOD.set_column(1, "face", pa.array([[{"id": 1, "score": "9"}]] * 2)), "numbers as scores"),
        (lambda: with_gallery('["a", "b"]'), "has 2 ids, but each row has 3"),
        (lambda: with_gallery("a,b,c"), "not a JSON array"),
        (lambda: with_gallery('["a", null, 1.5]'), "not a JSON array"),
        (lambda: with_gallery('["a", "b", "\\ud800"]'), "not a JSON array"),
        (with_lying_offsets, "not valid Arrow data"),
        (lambda: [GOOD], "Expected a dictionary"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(make, message):
    scorer = Scorer()
    scorer.score(GOOD)
    before = scorer.summary()
    with pytest.raises(InputError, match=message):
        scorer.score(make())
    assert scorer.summary() == before
    assert scorer.score(GOOD)["sequence"].to_pylist() == [2, 3]


def test_a_refused_first_batch_does_not_fix_the_matchers():
    scorer = Scorer()
    with pytest.raises(InputError, match="No column holds a matcher's scores"):
        scorer.score(GOOD.select(["probe_id"]))
    with pytest.raises(InputError):
        scorer.score(make_batch(["p"], {"iris": np.ones((1, 2))}, gallery=["too few"]))
    assert scorer.score(GOOD)["counted"].to_pylist() == [["face"], ["face"]]


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_GALLERY", "gallery of 3"), ("MAX_BATCH_BYTES", "fewer probes")]
)
def test_input_past_a_limit_is_refused(limit, message, monkeypatch):
    monkeypatch.setattr(schema, limit, 2)
    monkeypatch.setattr("streamfuse.batch.validate._passed", [])  # under the real limit
    with pytest.raises(InputError, match=message):
        Scorer().score(GOOD)


def test_too_many_matchers_are_refused():
    with pytest.raises(SettingsError, match="1 to 64 matchers"):
        Scorer().score(make_batch(["p"], {f"m{number}": np.ones((1, 2)) for number in range(65)}))


def test_dense_rows_are_read_in_place():
    matrix = np.arange(12, dtype=np.float32).reshape(4, 3)
    rows = views.dense_rows(make_batch(range(4), {"face": matrix}).slice(1, 2)["face"])
    assert np.shares_memory(rows, matrix)
    assert rows.tolist() == matrix[1:3].tolist()


def test_a_misaligned_buffer_is_read_correctly():
    buffer = pa.py_buffer(b"\0" + np.array([1.0, 7.0, 2.0]).tobytes()).slice(1)
    column = pa.FixedSizeListArray.from_arrays(pa.Array.from_buffers(pa.float64(), 3, [None, buffer]), 3)
    assert Scorer().score(make_batch(["p"], {"face": column}))["candidates"].to_pylist() == [["1", "2", "0"]]


@pytest.mark.parametrize("ids", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
@pytest.mark.parametrize("make_list", [pa.list_, pa.large_list])
def test_other_arrow_spellings_of_a_shortlist_give_the_same_answer(ids, make_list):
    column = pa.array(
        [[(2, "a"), (9, "b"), (None, "c"), (4, None)]],
        make_list(pa.struct([("score", pa.int16()), ("id", ids)])),
    )
    batch = pa.record_batch(
        {"probe_id": pa.array(["p"], ids), "truth": pa.array(["b"], ids), "finger": column}
    )
    scorer = Scorer()
    assert scorer.score(batch)["candidates"].to_pylist() == [["b", "a"]]
    assert scorer.summary()["rank1"] == 1


def test_a_fields_gallery_comes_before_the_schemas():
    batch = make_batch(
        ["p"], {"a": np.array([[9.0, 1]]), "b": np.array([[1.0, 9]])}, gallery={"b": ["y", "x"]}
    )
    results = Scorer(fusion="sum").score(batch.replace_schema_metadata({"streamfuse.gallery": '["x", "y"]'}))
    assert (results["candidates"].to_pylist(), results["scores"].to_pylist()) == ([["x", "y"]], [[2, 0]])

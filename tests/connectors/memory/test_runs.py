"""However a program holds the same scores, it gets the same answers."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamfuse import InputError, Scorer, fuse, make_batch

PROBES, GALLERY = ["p", "q", "r"], ["ann", "bo", "cy", "di"]
FACE, IRIS = np.random.default_rng(0).random((2, 3, 4))
NAMED = {"probe_ids": PROBES, "gallery": GALLERY}
PLAIN = {"normalizer": "raw", "fusion": "sum"}


def nested(matrix):
    return {probe: dict(zip(GALLERY, row, strict=True)) for probe, row in zip(PROBES, matrix, strict=True)}


def long(**matrices):
    ids = {"probe_id": np.repeat(PROBES, 4), "candidate_id": np.tile(GALLERY, 3)}
    return pd.DataFrame(ids | {name: own.ravel() for name, own in matrices.items()}).sample(
        frac=1, random_state=0
    )


def searched(matrix):
    order = np.argsort(-matrix, axis=1)
    return np.take_along_axis(matrix, order, axis=1), order


ONE_MATCHER = {
    "matrix": lambda own: own,
    "rows": lambda own: own.tolist(),
    "nested": nested,
    "nested, in another order": lambda own: dict(reversed(nested(own).items())),
    "shortlists": lambda own: list(nested(own).values()),
    "faiss": searched,
    "long pandas": lambda own: long(score=own),
    "long pandas, indexed": lambda own: long(cosine=own).set_index(["probe_id", "candidate_id"]),
    "long Series": lambda own: long(score=own).set_index(["probe_id", "candidate_id"])["score"],
    "Series of shortlists": lambda own: pd.Series(nested(own)).iloc[::-1],
    "wide, with a column of ids": lambda own: pd.DataFrame(own, columns=GALLERY).assign(id=PROBES),
    "long polars": lambda own: pl.from_pandas(long(score=own)),
    "long arrow": lambda own: pa.Table.from_pandas(long(score=own), preserve_index=False),
    "long, as PyTerrier names it": lambda own: long(score=own).set_axis(["qid", "docno", "score"], axis=1),
    "pivoted": lambda own: long(score=own).pivot(index="probe_id", columns="candidate_id", values="score"),
    "wide pandas": lambda own: pd.DataFrame(own, PROBES, GALLERY).iloc[::-1, ::-1],
    "wide pandas, by row": lambda own: pd.DataFrame(own, columns=GALLERY),
    "wide polars": lambda own: pl.DataFrame(own, GALLERY).with_columns(probe_id=pl.Series(PROBES)),
}
STACKED = long(face=FACE, iris=IRIS).melt(
    ["probe_id", "candidate_id"], var_name="matcher", value_name="score"
)
BATCH = make_batch(PROBES, {"face": FACE, "iris": IRIS}, gallery=GALLERY)
ALL_MATCHERS = {
    "a column each": long(face=FACE, iris=IRIS),
    "categories": long(face=FACE, iris=IRIS).astype({"probe_id": "category", "candidate_id": "category"}),
    "a matcher column": STACKED,
    "lazy polars": pl.from_pandas(STACKED).lazy(),
    "a batch": BATCH,
    "a table in pieces": pa.Table.from_batches([BATCH[:1], BATCH[1:]]),
}


def check(table):
    found = {(row["probe_id"], row["rank"]): (row["candidate_id"], row["score"]) for row in table.to_pylist()}
    assert found == {
        (probe, rank): (GALLERY[place], pytest.approx(row[place]))
        for probe, row in zip(PROBES, FACE + IRIS, strict=True)
        for rank, place in enumerate(np.argsort(-row), 1)
    }


@pytest.mark.parametrize("form", ONE_MATCHER)
def test_each_form_of_one_matcher_fuses_with_a_matrix(form):
    check(fuse({"face": ONE_MATCHER[form](FACE), "iris": IRIS}, **NAMED, **PLAIN))


@pytest.mark.parametrize("form", ALL_MATCHERS)
def test_one_frame_can_hold_all_matchers(form):
    check(fuse(ALL_MATCHERS[form], **PLAIN))
    results = Scorer(top=1, **PLAIN).score(ALL_MATCHERS[form]).sort_by("probe_id")
    assert results["candidates"].flatten().to_pylist() == [
        GALLERY[own] for own in (FACE + IRIS).argmax(axis=1)
    ]


@pytest.mark.parametrize(
    "trip",
    [pl.from_arrow, lambda own: pl.from_arrow(own).to_arrow().to_batches()[0], pa.RecordBatch.to_pandas],
    ids=["polars", "polars and back", "pandas"],
)
def test_a_gallery_that_a_frame_lost_must_be_given_again(trip):
    with pytest.raises(InputError, match="gallery="):
        Scorer().score(trip(BATCH))
    check(fuse(trip(BATCH), gallery=GALLERY, **PLAIN))


def test_a_probe_that_one_matcher_lacks_rests_on_the_others():
    runs = {"face": {"p": {"ann": 1}}, "iris": {"q": {"bo": 2}, "p": {"ann": 3}}}
    assert fuse(runs, **PLAIN).to_pydict()["score"] == [4, 2]


def test_a_matcher_whose_frame_is_empty_has_failed():
    check(fuse({"face": nested(FACE + IRIS), "iris": long(score=IRIS)[:0]}, **PLAIN))


def test_context_that_differs_between_frames_is_kept_for_each_matcher():
    runs = {name: long(score=FACE).assign(site="north", version=name) for name in ("face", "iris")}
    row = Scorer().score(runs).to_pylist()[0]
    assert [row[key] for key in ("site", "face_version", "iris_version")] == ["north", "face", "iris"]


def test_a_column_of_distances_stays_one_under_another_name():
    table = fuse({"iris": long(distance=IRIS)}, top=1).sort_by("probe_id")
    assert table["candidate_id"].to_pylist() == [GALLERY[own] for own in IRIS.argmin(axis=1)]


def test_a_scorer_numbers_rows_across_its_batches():
    scorer = Scorer()
    assert [scorer.score({"face": FACE})["probe_id"].to_pylist() for _ in "ab"] == [list("012"), list("345")]
    with pytest.raises(InputError):
        scorer.score({"stranger": FACE})
    assert scorer.score({"face": FACE})["probe_id"].to_pylist() == list("678")


@pytest.mark.parametrize(
    ("runs", "arguments", "message"),
    [
        (FACE, {}, "dictionary from matchers' names"),
        ("scores.csv", {}, "streamfuse.read"),
        ({"face": {"ann": 0.9}}, {}, "score_one"),
        ({"face": FACE[0]}, {}, "probes x gallery"),
        ({"face": FACE, "iris": IRIS[:2]}, {}, "2 rows for 3"),
        ({"face": FACE, "iris": nested(IRIS)}, {}, "probe_ids="),
        ({"face": FACE, "iris": {n: {0: 1.0} for n in (1, 2, 3)}}, {}, "probe '3'"),
        ({"face": nested(FACE)}, {"probe_ids": PROBES}, "name their probes"),
        ({"face": nested(FACE), "iris": {"P": {"ann": 1}}}, {}, "no probe in common"),
        ({"face": FACE, "iris": nested(IRIS)}, {"probe_ids": "ppq"}, "'p' 2 times"),
        ({"face": FACE}, {"gallery": {"fase": GALLERY}}, "Did you mean 'face'"),
        ({"face": long(a=FACE, b=IRIS)}, {}, "several columns"),
        ({"face": pd.DataFrame({"from": [1], "to": [2], "score": [0.5]})}, {}, "candidate_id"),
        ({"face": pd.DataFrame(FACE).assign(label=[7, 8, 9])}, {}, "for each candidate"),
        ({"face": pd.DataFrame(FACE, columns=list("aabb"))}, {}, "two columns of one name"),
        ({"face": FACE}, {"gallery": dict(enumerate(GALLERY))}, "no matcher 0"),
        (pd.DataFrame(FACE), {}, "{name: frame}"),
        ({"face": [[0.1, 0.2], [0.3]]}, {}, "one length"),
        ({"face": {}}, {}, "no probes"),
    ],
)
def test_unclear_scores_are_refused_with_the_remedy(runs, arguments, message):
    with pytest.raises(InputError, match=message):
        fuse(runs, **arguments)


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
def test_a_batch_carries_context_and_times_into_the_results(column):
    times = [datetime(2025, 1, 31, hour) for hour in range(3)]
    batch = make_batch(PROBES, {"face": FACE}, time=column(times), context={"site": column(["a", "b", "a"])})
    results = Scorer().score(batch)
    assert results["site"].to_pylist() == ["a", "b", "a"]
    assert results["time"].to_pylist() == [own.replace(tzinfo=UTC) for own in times]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"context": {"site": "abc"}}, "one value for each probe"),
        ({"context": {"site": ["a"]}}, "1 rows for 3"),
        ({"context": {"site": ["a", 1, 2]}}, "not of one type"),
        ({"context": {"face": [1, 2, 3]}}, "cannot be called"),
        ({"time": [1, 2, 3]}, "datetimes"),
    ],
)
def test_bad_context_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_batch(PROBES, {"face": FACE}, **arguments)

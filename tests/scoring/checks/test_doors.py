"""Doubtful input has one outcome, whichever way it comes in."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamfuse import InputError, Scorer, faiss_shortlists, make_batch
from tests.support import doors

IRIS = {"matchers": {"iris": {"direction": "distance"}}}
FACE = {"ann": 0.9, "bo": 0.5, "cy": 0.1}
NAMES = [f"doc{number}" for number in range(200)]


def one(truth=None, **matchers):
    return make_batch(["p"], {name: [scores] for name, scores in matchers.items()}, truth=[truth])


def dense(truth=None, **matchers):
    arrays = {name: np.array([list(scores.values())], np.float32) for name, scores in matchers.items()}
    return make_batch(
        ["p"], arrays, gallery={name: list(own) for name, own in matchers.items()}, truth=[truth]
    )


def lists(ids, probes=30, length=3, seed=0, scores=(0.9, 0.5, 0.4, 0.3)):
    rng = np.random.default_rng(seed)
    return [dict(zip(rng.choice(ids, length, replace=False), scores, strict=False)) for _ in range(probes)]


def stream(**matchers):
    size = len(next(iter(matchers.values())))
    return make_batch([f"p{row}" for row in range(size)], matchers, truth=["doc0"] * size)


def searches(gallery=None):
    hits = faiss_shortlists([[0.9, 0.2], [0.8, 0.1]], [[1, 0], [0, 1]])
    return make_batch("pq", {"text": [{"bo": 9}, {"ann": 7}], "vector": hits}, gallery=gallery)


def neighbours():
    scores = np.array([[1.0, 0.8, 0.1], [0.8, 1.0, 0.2], [0.1, 0.2, 1.0]])
    return make_batch("abc", {"face": scores}, gallery="abc", truth="bab")


CODED = {"face": FACE, "iris": {"ann": 0.2, "bo": -1, "cy": 0.47}}
SPELLED = {"face": {"007": 0.9, "8": 0.8, "9": 0.1}, "iris": {"7": 0.1, "8": 0.2, "9": 0.9}}
BOTH = {"face": {"007": 0.9, "7": 0.5, "8": 0.1}, "iris": {"7": 0.4, "007": 0.2}}
RISING = {"7": 0.1, "8": 0.5, "9": 0.9}

# The input, its settings, and each probe's winner.
ANSWERED = {
    "a mate called unknown": (dense("unknown", face={"unknown": 0.9, "bo": 0.1}), {}, ["unknown"]),
    "-1 among distances": (one(**CODED), IRIS, ["ann"]),
    "-1 among dense distances": (dense(**CODED), IRIS, ["ann"]),
    "-1 said to be a distance": (one(iris=CODED["iris"]), {**IRIS, "missing": "none"}, ["bo"]),
    "-9999 among distances of both signs": (one(iris={"a": -0.2, "b": -9999, "c": 0.4}), IRIS, ["a"]),
    "-1 among negative distances": (one(iris={"a": -0.9, "b": -1, "c": 0.2}), IRIS, ["b"]),
    "-1 for every similarity": (dense(face={"a": -1, "b": -1}), {}, [None]),
    "spellings said to be the same": (one(**SPELLED), {**IRIS, "ids": "same"}, ["7"]),
    "galleries said to be the same": (dense(**SPELLED), {**IRIS, "ids": "same"}, ["7"]),
    "spellings said to be different": (one(**SPELLED), {**IRIS, "ids": "different"}, ["8"]),
    "a list with both spellings": (one("7", **BOTH), IRIS, ["007"]),
    "a gallery with both spellings": (dense("7", **BOTH), IRIS, ["007"]),
    "short lists that do not overlap": (one(face={"7": 9, "8": 1}, text={"ann": 2, "bo": 2}), {}, ["7"]),
    "positions that the gallery names": (searches(["ann", "bo"]), {}, ["bo", "ann"]),
    "a declared distance": (
        one(l2_distance=RISING),
        {"matchers": {"l2_distance": {"direction": "distance"}}},
        ["7"],
    ),
    "a declared similarity": (one(dist=RISING), {"matchers": {"dist": {"direction": "similarity"}}}, ["9"]),
    "similarities that rise": (stream(m=[{"a": 0.1, "b": 0.2, "c": 0.9}] * 30), {}, ["c"] * 30),
    "probes that find themselves": (neighbours(), {"exclude_self": True}, ["b", "a", "b"]),
}

# The input, its settings, and what the refusal says.
REFUSED = {
    "-1 as a label": (one("-1", face=FACE), {}, "is '-1', which is no candidate.*enrolled"),
    "-2 among distances": (
        one("a", iris={"a": 0.2, "b": -2, "c": 0.47}),
        IRIS,
        "'iris' gives -2.*--missing=-2",
    ),
    "9999 among cosines": (
        one("a", face={"a": 0.9, "b": 9999, "c": 0.1}),
        {},
        "'face' gives 9999.*--missing none",
    ),
    "two spellings": (one("8", **SPELLED), IRIS, "'007' of 'face' and '7' of 'iris'.*--ids same"),
    "two galleries' spellings": (
        dense("8", **SPELLED),
        IRIS,
        "'007' of 'face' and '7' of 'iris'.*--ids same",
    ),
    "a label's spelling": (one("7", face=SPELLED["face"]), {}, "'007' of 'face' and '7' of the labels"),
    "a label's spelling in a gallery": (
        dense("Ann", face=FACE),
        {},
        "'ann' of 'face' and 'Ann' of the labels",
    ),
    "a spelling late in the stream": (
        stream(face=[{"007": 0.9, "8": 0.1}] * 30, text=[{"007": 5, "8": 1}] * 29 + [{"7": 5, "8": 1}]),
        {},
        "'007' of 'face' and '7' of 'text'",
    ),
    "positions beside names": (
        stream(text=lists(NAMES), vector=lists(range(200), seed=1)),
        {},
        "'text' and 'vector' have no candidate in common.*--ids different",
    ),
    "a name like a distance": (one("7", l2_distance=RISING), {}, "--distance l2_distance"),
    "lists that rise": (stream(vector=lists(NAMES, scores=(0.1, 0.4, 0.5))), {}, "--distance vector"),
    "mates that come last": (
        make_batch(range(12), {"l": 1 - np.eye(12)}, truth=range(12)),
        {},
        "'l' gives most mates its lowest score.*--distance l",
    ),
    "an empty probe id": (make_batch(["p", ""], {"face": [FACE] * 2}, truth=["bo"] * 2), {}, "probe_id"),
}


def winners(candidates):
    return [own[0] if own else None for own in candidates]


@pytest.mark.parametrize("door", doors.DOORS)
@pytest.mark.parametrize("case", ANSWERED)
def test_the_right_candidate_wins(case, door, tmp_path):
    batch, settings, expected = ANSWERED[case]
    assert winners(door(batch, settings, tmp_path)) == expected


@pytest.mark.parametrize("door", doors.DOORS)
@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_cause_and_the_option(case, door, tmp_path):
    batch, settings, message = REFUSED[case]
    with pytest.raises(doors.REFUSALS, match=message):
        door(batch, settings, tmp_path)


@pytest.mark.parametrize("name", ["evaluate", "fit", "drill"])
@pytest.mark.parametrize("case", REFUSED)
def test_the_analysis_commands_refuse_the_same(case, name, tmp_path):
    batch, settings, message = REFUSED[case]
    options = ["--out", tmp_path / "model.json"] if name == "fit" else []
    with pytest.raises(doors.RefusedError, match=message):
        doors.command(name, batch, settings, tmp_path, *options)


@pytest.mark.parametrize("door", doors.DOORS)
def test_probes_that_find_themselves_are_pointed_out_once(door, tmp_path, caplog):
    assert winners(door(neighbours(), {}, tmp_path)) == ["a", "b", "c"]
    assert len(re.findall("find themselves.*--exclude-self", caplog.text)) == 1


def faiss_distances():
    hits = faiss_shortlists([[0.1, 0.5, 0.9], [0.2, 0.3, 3.4e38]], [[2, 0, 1], [1, 0, -1]])
    return make_batch("pq", {"vector": hits}, gallery=["ann", "bo", "cy"])


@pytest.mark.parametrize("door", [doors.python, doors.one_at_a_time, doors.run])
def test_a_new_stream_takes_its_direction_from_faiss(door, tmp_path):
    assert door(faiss_distances(), {}, tmp_path) == [["cy", "ann", "bo"], ["bo", "ann"]]


@pytest.mark.parametrize("door", [doors.flight, doors.separate_requests])
def test_a_service_that_was_not_told_of_a_distance_refuses_it(door, tmp_path):
    with pytest.raises(doors.REFUSALS, match="--distance vector"):
        door(faiss_distances(), {}, tmp_path)


@pytest.mark.parametrize("name", ["run", "evaluate"])
def test_a_label_column_that_pandas_made_floats_of(name, tmp_path):
    batch = make_batch("pqr", {"face": np.eye(3)}).append_column("truth", pa.array(pd.Series([0, 1, None])))
    options = ["--out", tmp_path / "out"] if name == "run" else []
    figures = doors.command(name, batch, {}, tmp_path, "--json", *options).json()
    if name == "run":
        assert (figures["rank1"], figures["labelled"]) == (1.0, 2)
    else:
        assert (figures["fused"]["rank1"], figures["probes"]) == (1.0, 2)


def test_a_probe_whose_id_the_gallery_spells_another_way_is_no_stranger(tmp_path):
    batch = make_batch(["7", "8", "9"], {"face": np.eye(3, 2)}, gallery=["007", "8"])
    options = "--truth", "same-id", "--json", "--overwrite", "--out", tmp_path / "out"
    with pytest.raises(doors.RefusedError, match="'007' of 'face' and '7' of the labels"):
        doors.command("run", batch, {}, tmp_path, *options)
    figures = doors.command("run", batch, {"ids": "same"}, tmp_path, *options).json()
    assert (figures["labelled"], figures["rank1"]) == (2, 1.0)


@pytest.mark.parametrize("ids", [None, "same"])
def test_a_late_label_in_another_spelling(ids):
    scorer = Scorer(ids=ids)
    scorer.score(one(face=SPELLED["face"]))
    if ids is None:
        with pytest.raises(InputError, match="'007' of the matchers and '07' of the labels"):
            scorer.label({"p": "07"})
        assert scorer.summary()["labelled"] == 0
    scorer.label({"p": "07" if ids else "007"})
    assert scorer.summary()["rank1"] == 1


def test_a_word_for_no_mate_is_refused_if_the_gallery_lacks_it():
    with pytest.raises(InputError, match=r"is 'None', which is no candidate.*enrolled"):
        Scorer().score(dense("None", face=FACE))
    assert len(Scorer(ids="different").score(dense("None", face=FACE))) == 1

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfuse import InputError, Scorer, SettingsError, faiss_shortlists, make_batch
from streamfuse.batch.ids import plain_spelling
from streamfuse.scoring.checks.spelling import loose_keys
from tests.support.serving import serving_here


def draws(ids, probes, length, seed):
    rng = np.random.default_rng(seed)
    picks = rng.integers(len(ids), size=(probes, length))
    return [{ids[pick]: 1 / rank for rank, pick in enumerate(row, 1)} for row in picks]


def pair(first, second, start=0):
    return make_batch(range(start, start + len(first)), {"a": first, "b": second})


def first_refusal(batch, size):
    """The start of the batch that is refused, or None."""
    scorer = Scorer()
    for start in range(0, len(batch), size):
        try:
            scorer.score(batch.slice(start, size))
        except InputError:
            return start
    return None


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ann", "ANN"),
        ("007", "7"),
        ("7", "7.0"),
        ("0", "000"),
        ("ann", "ann "),
        ("é", "e\u0301"),
        ("a", "\uff41"),
    ],
)
def test_each_kind_of_spelling_is_refused_or_made_one(one, other, dense):
    face = np.array([[0.1, 0.9]]) if dense else [{one: 0.9, "bo": 0.1}]
    batch = make_batch(
        ["p"], {"face": face, "iris": [{other: 9, "bo": 1}]}, gallery=["bo", one], truth=[other]
    )
    with pytest.raises(InputError, match=f"{one!r} of 'face' and {other!r} of 'iris'"):
        Scorer().score(batch)
    scorer = Scorer(ids="same")
    assert len(scorer.score(batch)["candidates"][0]) == 2
    assert scorer.summary()["rank1"] == 1


@given(st.text("01.aA \t\x1fé\u0301\uff21\uff10\u00a0", min_size=1, max_size=12))
def test_the_quick_filter_misses_no_other_spelling(text):
    plain = plain_spelling(pa.array([text]))[0].as_py()
    keys = loose_keys(pa.array([text, plain]))
    assert keys[0] == keys[1] or not plain


def test_ids_that_only_look_alike_to_the_filter_pass():
    assert (
        first_refusal(pair([{"0a": 1, "x@": 0.5, "10": 0.2}], [{"a": 1, "x`": 0.5, "100": 0.2}]), 1) is None
    )


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_matcher_that_has_listed_both_spellings_tells_them_apart(size):
    batch = pair([{"007": 1}, {"7": 1}, {"007": 1}], [{"8": 1}, {"8": 1}, {"7": 1}])
    assert first_refusal(batch, size) is None
    assert first_refusal(batch.take([0, 2, 1]), size) == 1 // size * size


def test_a_label_with_a_dense_gallery_that_holds_both_spellings():
    batch = make_batch(
        "p", {"a": np.array([[0.1, 0.9]]), "b": [{"007": 1}]}, gallery=["007", "7"], truth=["7"]
    )
    assert first_refusal(batch, 1) is None


RNG = np.random.default_rng(0)
GALLERIES = {
    "numbers": [str(number) for number in range(20_000)],
    "names": [
        "".join(RNG.choice(list("abcdefghijklmnopqrstuvwxyz"), RNG.integers(5, 20))) for _ in range(20_000)
    ],
    "uuids": [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(20_000)],
    "mixed": [f"{'x' * (number % 2)}{number}" for number in range(20_000)],
}


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("kind", GALLERIES)
def test_lists_from_one_gallery_need_not_overlap(kind, length):
    first, second = (
        draws(GALLERIES[kind][half::2] if kind != "mixed" else GALLERIES[kind], 2000, length, half)
        for half in (0, 1)
    )
    assert first_refusal(pair(first, second), 2000) is None


@pytest.mark.parametrize(
    ("ids", "others"),
    [
        (range(500), [f"doc{number}" for number in range(500)]),
        (range(500), range(100_000, 100_500)),
        ([f"img{number}" for number in range(500)], [f"doc{number}" for number in range(500)]),
    ],
)
@pytest.mark.parametrize("sound", [0, 70])
def test_ids_that_never_meet_are_refused_at_one_probe_for_any_batch_size(ids, others, sound):
    batch = pair(draws(ids, sound + 80, 3, 0), draws(ids, sound, 3, 1) + draws(others, 80, 3, 2))
    settings = {"rules": {"matcher_failure": {"enabled": False}}}
    probe = first_refusal(batch, 1)
    assert sound < probe < sound + 64
    assert [first_refusal(batch, size) for size in (7, 200)] == [probe // 7 * 7, 0]
    assert len(Scorer(ids="different", **settings).score(batch)) == len(batch)


def test_dense_galleries_that_never_meet_are_refused_at_once():
    batch = make_batch("p", {"a": np.eye(1, 2), "b": np.eye(1, 2)}, gallery={"b": ["ann", "bo"]})
    with pytest.raises(InputError, match="such as '0' and the other such as 'ann'"):
        Scorer().score(batch)


def test_a_third_gallery_can_join_two_that_do_not_meet():
    batch = make_batch("p", dict.fromkeys("abc", np.eye(1, 2)), gallery={"a": "wx", "b": "yz", "c": "xy"})
    assert first_refusal(batch, 1) is None


def test_a_matcher_in_shadow_costs_nobody_an_answer():
    batch = pair([{"007": 1}] * 20, [{"7": 1, "ann": 0}] * 20)
    assert len(Scorer(matchers={"b": {"mode": "shadow"}}).score(batch)) == 20


def test_a_refusal_changes_nothing_and_good_requests_go_on(tmp_path):
    names = GALLERIES["names"]
    good = [pair(draws(names, 5, 3, start), draws(names, 5, 3, start + 1), start) for start in (100, 200)]
    with serving_here(tmp_path, "ab") as server, server.client("http") as client:
        client.score(pair(draws(names, 3, 3, 0), draws(range(99), 3, 3, 1)))  # too few to tell
        with pytest.raises(InputError, match="no candidate in common"):
            client.score(pair(draws(names, 5, 3, 2), draws(range(99), 5, 3, 3), 100))
        assert client.summary()["probes"] == 3
        assert [client.score(batch)["sequence"][0].as_py() for batch in good] == [3, 8]


@pytest.mark.parametrize("dense", [False, True])
def test_a_probe_is_left_out_of_its_own_list_alone(dense):
    scores = np.array([[1.0, 0.8, 0.1], [0.8, 1.0, 0.2], [0.3, 0.2, 0.1]])
    column = scores if dense else [dict(zip("abc", row, strict=True)) for row in scores]
    results = Scorer(exclude_self=True).score(make_batch("abx", {"m": column}, gallery="abc"))
    assert results["candidates"].to_pylist() == [["b", "c"], ["a", "c"], ["a", "b", "c"]]
    assert scores[0, 0] == 1


def test_a_mate_with_the_probes_id_is_no_cause_for_a_warning(caplog):
    Scorer().score(make_batch("abc", {"m": np.eye(3)}, gallery="abc", truth="abc"))
    assert not caplog.text


@pytest.mark.parametrize(
    "name", ["Distance", "l2_dist", "faceDist", "L2", "hamming", "euclidean_512", "dissimilarity"]
)
def test_names_that_need_a_direction(name):
    with pytest.raises(SettingsError, match="named like a distance"):
        Scorer().score(make_batch("p", {name: np.eye(1, 2)}))


@pytest.mark.parametrize("name", ["distilbert", "neg_distance", "hamming_sim", "MiniLM-L2", "district"])
def test_names_that_do_not(name):
    assert Scorer().score(make_batch("p", {name: np.eye(1, 2)}))["candidates"][0].as_py() == ["0", "1"]


@pytest.mark.parametrize(
    "truth",
    [
        pd.Series([0, 1, None]),
        pd.Series([0, 1, None], dtype="Int64"),
        pd.Series(["0", "1", None], dtype="string"),
        pd.Series([0, 1, None], dtype="category"),
        np.array([0, 1, np.nan], np.float32),
        pa.array([0, 1, None]),
    ],
)
def test_labels_from_data_frames(truth):
    scorer = Scorer()
    scorer.score(
        make_batch(
            "pqr", {"m": np.eye(3)}, gallery=np.arange(3.0), truth=truth, enrolled=pd.Series([1, 1, None])
        )
    )
    assert (scorer.summary()["rank1"], scorer.summary()["labelled"]) == (1.0, 2)


@pytest.mark.parametrize(
    ("label", "message"), [(["a", "b"], "one mate"), (np.array([1]), "one mate"), (2.0**53, "lost digits")]
)
def test_a_label_that_is_no_id_is_refused(label, message):
    with pytest.raises(InputError, match=message):
        make_batch("p", {"m": np.eye(1)}, truth=[label])
    scorer = Scorer()
    scorer.score(make_batch("p", {"m": np.eye(1)}))
    with pytest.raises(InputError, match=message):
        scorer.label({"p": label})


def named(entries, gallery):
    batch = make_batch("p", {"m": faiss_shortlists([[0.9, 0.1]], [entries])}, gallery=gallery)
    return [entry["id"] for entry in batch["m"][0].as_py()]


def test_a_gallery_of_numbers_names_positions_where_that_is_clear():
    assert named([1, 0], [101, 205]) == ["205", "101"]
    assert named([205, 101], [101, 205]) == ["205", "101"]
    assert named([1, 2], {"m": [1, 2, 3]}) == ["2", "3"]
    with pytest.raises(InputError, match="positions in the gallery, or its ids"):
        named([1, 2], [1, 2, 3])

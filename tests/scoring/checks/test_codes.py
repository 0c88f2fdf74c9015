import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError, Scorer, SettingsError, make_batch

NAN = float("nan")


def scorer(direction, **settings):
    return Scorer("raw", top=50, matchers={"m": {"direction": direction}}, **settings)


def batch_of(rows, form="lists", gallery=None):
    gallery = gallery or [f"c{column}" for column in range(len(rows[0]))]
    if form == "lists":
        column = [[*zip(gallery, row, strict=True), ("-1", -0.5)] for row in rows]
    else:
        column = np.array(rows, form)
    return make_batch(range(len(rows)), {"m": column}, gallery=gallery)


@pytest.mark.parametrize("form", ["lists", "float32", "float64"])
@pytest.mark.parametrize(
    ("direction", "row", "failed"),
    [
        ("distance", [0.2, -1, 0.47], [1]),
        ("distance", [12, -1, 0, -999], [1, 3]),
        ("distance", [-1e-7, -1, 0.47], [1]),
        ("distance", [0.2, -1, -np.inf, NAN], [1, 2, 3]),
        ("distance", [-1], [0]),
        ("distance", [0.2, 9999, 0.47], [1]),
        ("distance", [0.2, 2**31 - 1, -1e30], [1, 2]),
        ("distance", [-0.3, -999, 0.4], [1]),
        ("distance", [-0.3, -1, 0.4], []),
        ("distance", [-3, -2, -1], []),
        ("distance", [-0.3, 0.1, 0.4], []),
        ("distance", [870, 999, 1200], []),
        ("similarity", [0.9, -1, 0.1], [1]),
        ("similarity", [70, -9999, 3], [1]),
        ("similarity", [0.9, -999, -0.4], [1]),
        ("similarity", [-1, -1, -1], [0, 1, 2]),
        ("similarity", [0.9, -1, -0.4], []),
        ("similarity", [-1, -2], []),
        ("similarity", [0, -1], []),
        ("similarity", [-1], []),
        ("similarity", [-80, -99, -100], []),
        ("similarity", [9999, 3, 0], []),
    ],
)
def test_a_code_must_stand_apart_from_its_row(direction, row, failed, form):
    batch = batch_of([row], form)
    before = batch.to_string()
    candidates = scorer(direction).score(batch)["candidates"][0].as_py()
    assert sorted(candidates) == [f"c{column}" for column in range(len(row)) if column not in failed]
    assert batch.to_string() == before


@pytest.mark.parametrize("form", ["lists", "float32"])
@pytest.mark.parametrize("direction", ["distance", "similarity"])
@pytest.mark.parametrize("people", [40, 15])
def test_codes_give_the_results_and_figures_of_nan(form, direction, people):
    rng = np.random.default_rng(0)
    rows, gallery = rng.random((60, 40)), [f"c{column % people}" for column in range(40)]
    failed = rng.random(rows.shape) < 0.02
    coded, clean = scorer(direction), scorer(direction)
    results = coded.score_all(
        batch_of(np.where(failed, -1, rows), form, gallery).slice(start, 25) for start in (0, 25, 50)
    )
    expected = clean.score(batch_of(np.where(failed, NAN, rows), form, gallery))
    assert pa.concat_batches(list(results)) == expected
    if people == 40:
        assert coded.summary() == clean.summary()


@pytest.mark.parametrize("missing", ["none", -999])
def test_a_setting_ends_the_guessing(missing):
    assert (
        scorer("distance", missing=missing).score(batch_of([[0.2, -1, 0.4]]))["candidates"][0][0].as_py()
        == "c1"
    )


def test_a_lone_whole_number_passes_once_distances_have_been_negative():
    rows = [[-0.5, 0.3, 0.7], [0.2, -2, 0.7]]
    assert [own[0] for own in scorer("distance").score(batch_of(rows))["candidates"].to_pylist()] == [
        "c0",
        "c1",
    ]


def test_minus_one_is_not_dropped_from_distances_that_are_often_negative():
    with pytest.raises(InputError, match=r"probe '3'.* real negative distances"):
        scorer("distance").score(batch_of([[-3, -2, 5]] * 3 + [[-1, 4, 5]]))


@pytest.mark.parametrize("missing", [True, "nan", "None of them", [1]])
def test_missing_is_a_number_or_none(missing):
    with pytest.raises(SettingsError, match='finite number, or "none"'):
        Scorer(missing=missing)

"""Re-identification, against the protocol written out plainly."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from streamfuse import InputError, evaluate, normalize
from tests.support.cli import cli

RNG = np.random.default_rng(0)
# Some probes are of people who have no image, or none from another camera.
PROBES, GALLERY = RNG.integers(0, 32, 60), RNG.integers(0, 30, 90)
CAMERAS = RNG.integers(0, 3, 60), RNG.integers(0, 3, 90)
SAME = PROBES[:, None] == GALLERY
DISTANCES = {name: 9 + RNG.normal(size=SAME.shape) - 1.5 * SAME for name in ("body", "gait")}


def plain(distances, left_out):
    precisions, firsts = [], []
    for row, same, out in zip(distances, SAME, left_out, strict=True):
        if same[~out].any():
            precisions.append(average_precision_score(same[~out], -row[~out]))
            firsts.append(same[~out][np.argsort(row[~out])].argmax())
    return [np.mean(precisions), *(np.mean(np.array(firsts) < rank) for rank in range(1, 11))]


@pytest.mark.parametrize("cameras", [None, CAMERAS])
def test_map_and_cmc_rank_every_image(cameras):
    left_out = SAME & (CAMERAS[0][:, None] == CAMERAS[1]) & bool(cameras)
    settings = {"distance": list(DISTANCES), "normalizer": "zscore", "fusion": "sum"}
    found = evaluate(DISTANCES, PROBES, gallery=GALLERY, cameras=cameras, **settings).figures
    fused = -sum(normalize(np.where(left_out, np.nan, -own), "zscore") for own in DISTANCES.values())
    for row, distances in zip(
        [*found["matchers"].values(), found["fused"]], [*DISTANCES.values(), fused], strict=True
    ):
        assert [row["reid_map"], *row["reid_cmc"][:10]] == pytest.approx(plain(distances, left_out))
    if cameras:  # the best person is the person of the best image
        assert found["matchers"]["body"]["rank1"] == pytest.approx(found["matchers"]["body"]["reid_cmc"][0])


def test_a_table_that_repeats_a_person_gets_both_maps(tmp_path):
    rows = zip([1, 1, 2, 2, 3], [0.1, 0.9, 0.5, 0.6, 0.7], strict=True)
    (tmp_path / "m.csv").write_text(
        "probe_id,candidate_id,score,truth\n" + "".join(f"p,{a},{b},1\n" for a, b in rows)
    )
    flags = ["evaluate", tmp_path / "m.csv", "--distance", "m"]
    found = cli(*flags, "--json").json()
    for row in (found["matchers"]["m"], found["fused"]):
        assert (row["map"], row["reid_map"]) == (1, pytest.approx(0.7))
    assert "70.00%" in cli(*flags).out


def test_images_are_not_fused_across_galleries_in_different_orders():
    runs = {"body": -DISTANCES["body"], "gait": -DISTANCES["gait"][:, ::-1]}
    found = evaluate(runs, PROBES, gallery={"body": GALLERY, "gait": GALLERY[::-1]}).figures
    assert found["matchers"]["gait"]["reid_map"] == pytest.approx(plain(DISTANCES["gait"], SAME & False)[0])
    assert found["fused"]["reid_map"] is None


def test_a_gallery_of_one_image_each_has_no_reid_figures():
    assert evaluate({"m": np.eye(3)}, range(3)).figures["fused"]["reid_map"] is None


@pytest.mark.parametrize(
    ("cameras", "message"),
    [((CAMERAS[0][1:], CAMERAS[1]), "59 entries for 60"), ((CAMERAS[0], CAMERAS[0]), "as many columns")],
)
def test_cameras_must_fit_the_matrix(cameras, message):
    with pytest.raises(InputError, match=message):
        evaluate({"m": -DISTANCES["body"]}, PROBES, gallery=GALLERY, cameras=cameras)


def test_a_probe_that_finds_itself_is_reported_and_can_be_left_out():
    ids = [f"image{number}" for number in range(40)]
    scores = 2 * np.eye(40) + np.roll(np.eye(40), 1, axis=1) + RNG.random((40, 40)) / 2
    arguments = {"runs": {"m": scores}, "truth": np.roll(ids, -1), "probe_ids": ids, "gallery": ids}
    found = evaluate(**arguments)
    assert found.figures["fused"]["rank1"] == 0
    assert "exclude" in found.figures["warnings"][0]
    assert "exclude" in repr(found)
    found = evaluate(**arguments, exclude_self=True).figures
    assert (found["matchers"]["m"]["rank1"], found["fused"]["rank1"], found["warnings"]) == (1, 1, [])

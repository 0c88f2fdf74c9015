import json
from dataclasses import replace
from pathlib import Path

import pytest

from streamfuse import Scorer, SettingsError, make_batch, normalize
from streamfuse.scoring.model import describe_model, write_model
from tests.support.methods import labelled, plan_for, results

STORED = Path(__file__).parent / "stored" / "v1.json"
BATCH = labelled(probes=40)
SETTINGS = {
    "normalizer": "logit+znorm:per_entry=true",
    "cutoff": 0.5,
    "missing": -1,
    "matchers": {"x": {"weight": 2}, "y": {"normalizer": "wscore:tail=7", "direction": "distance"}},
}


@pytest.fixture(scope="module")
def plan():
    return replace(plan_for(BATCH, **SETTINGS), threshold=2.0)


@pytest.fixture
def model(plan, tmp_path):
    write_model(tmp_path / "model.json", describe_model(plan, {}))
    return tmp_path / "model.json"


def test_a_model_of_version_one_still_gives_its_answers():
    lists = {"face": [{"ann": 4, "bo": 1}] * 2, "finger": [{"ann": 30, "bo": 60}, None]}
    both, alone = Scorer(model=STORED).score(make_batch("pq", lists)).to_pylist()
    # face is (s - 1) / 2 and finger is s / 10. Both: 2 face + finger / 2 - 1. Alone: 3 face.
    assert (both["candidates"], both["scores"], both["match"]) == (["ann", "bo"], [3.5, 2], True)
    assert (alone["scores"], alone["match"]) == ([4.5, 0], False)
    lenient = Scorer(model=STORED, threshold=4).score(make_batch("pq", lists))
    assert lenient["match"].to_pylist() == [False, True]


@pytest.mark.parametrize("repeated", [{}, SETTINGS, {"fusion": "sum"}])
def test_a_model_gives_the_bits_of_its_plan_and_its_settings_may_be_repeated(plan, model, repeated):
    assert Scorer(model=model, quarantine=False, **repeated).score(BATCH).to_pylist() == results(plan, BATCH)


def test_settings_that_leave_fused_scores_alone_apply(model):
    scorer = Scorer(model=model, top=1, missing=5)
    (result,) = scorer.score(
        make_batch(["p"], {"x": [{"a": 5}], "y": [{"a": 1, "b": 2, "c": 3}]})
    ).to_pylist()
    assert (result["candidates"], result["counted"]) == (["a"], ["y"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"normalizer": "surprisal"}, r"normalizer for 'x' \(logit\+znorm\)"),
        ({"matchers": {"x": {"normalizer": "logit+znorm"}}}, "normalizer for 'x'"),
        ({"matchers": {"y": {"normalizer": "wscore"}}}, "normalizer for 'y'"),
        ({"fusion": "mean"}, "fuser"),
        ({"fusion": "sum:delta=1"}, "fuser"),
        ({"cutoff": 0.2}, "cutoff"),
        ({"matchers": {"x": {"direction": "distance"}}}, "direction for 'x'"),
        ({"matchers": {"x": {"weight": 1}}}, "weight for 'x'"),
    ],
)
def test_a_setting_that_would_void_the_model_is_refused(model, change, named):
    with pytest.raises(SettingsError, match=f"fitted with another {named}.*streamfuse fit"):
        Scorer(model=model, **change)


@pytest.mark.parametrize("matchers", ["x", "xyz", "xz"])
def test_other_matchers_are_refused(model, matchers):
    with pytest.raises(SettingsError, match="fitted for the matchers x, y, but the input has"):
        Scorer(model=model).score(labelled(matchers))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3.*Upgrade"),
        ({"format": None}, "not a model"),
        ({"settings": []}, "names no matchers"),
        ({"settings": {"matchers": {"x": {}}, "threshold": float("nan")}}, "finite"),
        ({"settings": {"matchers": {"x": {}}, "fusion": "mine"}}, "cannot be used.*no fuser called 'mine'"),
        ({"settings": {"matchers": {"x": {}}, "fusion": "gmm"}}, "cannot be used.*has to be fitted"),
    ],
)
def test_a_damaged_model_is_refused(model, change, message):
    model.write_text(json.dumps(json.loads(model.read_text()) | change))
    with pytest.raises(SettingsError, match=message):
        Scorer(model=model)


def test_a_file_that_is_no_model_is_refused(model):
    model.write_bytes(model.read_bytes()[:200])
    with pytest.raises(SettingsError, match="not a model"):
        Scorer(model=model)
    with pytest.raises(SettingsError, match="Cannot read"):
        Scorer(model=model.with_name("absent.json"))


def test_normalize_refuses_an_unfitted_normalizer():
    with pytest.raises(SettingsError, match="streamfuse fit"):
        normalize([1, 2], "znorm")

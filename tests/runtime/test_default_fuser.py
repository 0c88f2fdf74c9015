import pytest

from streamfuse import Scorer, fit
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.support.engines import configured
from tests.support.methods import labelled

BATCH = labelled()
FIXED = [
    {"normalizer": "surprisal"},
    {"threshold": 0},
    {"cutoff": 0.5},
    {"matchers": {"x": {"weight": 1}}},
    {"matchers": {"x": {"normalizer": "zscore"}}},
]


def running(**settings):
    scorer = Scorer(**settings)
    scorer.score(BATCH)
    return scorer


@pytest.mark.parametrize("settings", FIXED)
def test_a_setting_that_needs_a_fixed_scale_means_the_fixed_methods(settings):
    assert Scorer(**settings).settings()["fusion"] == "sum"
    assert running().configure(**settings)["settings"]["fusion"] == "sum"


@pytest.mark.parametrize("settings", [{}, {"top": 3}, {"fpir": 0.01}, {"matchers": {"x": {"missing": -9}}}])
def test_no_other_does(settings):
    assert Scorer(**settings).settings()["fusion"] == "adaptive"
    assert running().configure(**settings)["settings"]["fusion"] == "adaptive"


def test_nor_does_a_shadow_with_a_weight_of_its_own():
    change = running().configure(matchers={"z": {"mode": "shadow", "weight": 2, "normalizer": "zscore"}})
    assert change["settings"]["fusion"] == "adaptive"


def test_a_stream_keeps_the_fixed_methods_until_told_otherwise():
    scorer = running(threshold=3)
    assert scorer.configure(threshold=None)["settings"]["fusion"] == "sum"
    assert scorer.configure(fusion="adaptive")["settings"]["fusion"] == "adaptive"
    assert running(threshold=3).configure(threshold=None, fpir=0.01)["settings"]["fusion"] == "adaptive"


def test_so_does_a_directory_that_is_restarted_without_its_flags(tmp_path):
    for settings in ({"threshold": 3}, {}, {}):
        store = Store(tmp_path, configured("xy", **settings), "xy")
        list(Partition(store).process([BATCH]))
        store.close()
        assert store.plan.fuser.name == "sum"


def test_fit_uses_the_fixed_methods_unless_told_otherwise():
    assert fit(BATCH)["settings"]["fusion"]["name"] == "sum"
    assert Scorer(model=fit(BATCH, fusion="adaptive")).score(BATCH)["match"].null_count == 0

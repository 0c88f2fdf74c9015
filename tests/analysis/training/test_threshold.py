import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError, make_batch
from streamfuse.analysis.training.labelled import TrainingSet
from streamfuse.analysis.training.threshold import fit_threshold
from tests.support.methods import labelled, plan_for, results


def with_threshold(batch, fpir, **settings):
    return fit_threshold(plan_for(batch, **settings), TrainingSet([batch].__iter__), fpir)


def matches(plan, batch, out=()):
    return np.mean([row["match"] for row in results(plan, batch, out)])


@pytest.mark.parametrize("fusion", ["sum", "mean", "logistic", "adaptive"])
def test_the_fpir_holds_on_new_strangers_whichever_matchers_are_out(fusion):
    plan, figures = with_threshold(labelled("xyz", 1500, 24), 0.05, fusion=fusion)
    strangers = labelled("xyz", 2000, 23, lift=0, seed=1)
    assert figures["non_mated"] == "mate_removed"
    for out in ("", "y", "xz", "yz"):
        assert matches(plan, strangers, out) == pytest.approx(0.05, abs=0.02), out


def test_among_many_matchers_a_set_without_a_threshold_gets_no_decision():
    batch = labelled("abcdefghi", 30, 6)
    plan, _ = with_threshold(batch, 0.1, fusion="sum")
    assert results(plan, batch[:1], out="abcd")[0]["match"] is not None
    assert results(plan, batch[:1], out="abcde")[0]["match"] is None


def test_the_reported_rates_are_those_of_scoring_without_the_mates():
    scores = np.random.default_rng(0).normal(size=(2, 199, 199)) + 2.5 * np.eye(199)
    batch = make_batch(range(199), dict(zip("xy", scores, strict=True)), truth=range(199))
    removed = make_batch(range(199), dict(zip("xy", np.where(np.eye(199), np.nan, scores), strict=True)))
    plan, figures = with_threshold(batch, 0.1, fusion="mean")
    assert figures["fpir"] == 19 / 199
    for out, rates in (((), figures), *figures["without"].items()):
        found = [row["match"] and row["candidates"][0] == row["truth"] for row in results(plan, batch, out)]
        assert (matches(plan, removed, out), 1 - np.mean(found)) == pytest.approx(
            (rates["fpir"], rates["fnir"])
        )


@pytest.mark.parametrize(
    ("strangers", "source", "searches"), [(19, "unenrolled", 19), (18, "mate_removed", 101)]
)
def test_unenrolled_probes_are_preferred_when_there_are_enough(strangers, source, searches):
    batch = labelled(probes=101 + strangers)
    truth = pa.array([None] * strangers + batch["truth"].to_pylist()[strangers:])
    batch = batch.set_column(1, "truth", truth).append_column("enrolled", truth.is_valid())
    _, figures = with_threshold(batch, 0.05)
    assert (figures["non_mated"], figures["non_mated_searches"], figures["mated_searches"]) == (
        source,
        searches,
        101,
    )


def test_without_mates_the_fnir_is_undefined():
    batch = make_batch(range(30), {"x": np.random.default_rng(0).random((30, 9))}, enrolled=[False] * 30)
    _, figures = with_threshold(batch, 0.1)
    assert (figures["fnir"], figures["without"]) == (None, {})


def test_tied_scores_fall_on_the_safe_side():
    plan, figures = with_threshold(labelled(), 0.01, fusion="vote")
    assert figures["fpir"] == matches(plan, labelled(lift=0, seed=1)) == 0


def test_too_few_probes_for_the_target_are_refused():
    with pytest.raises(InputError, match="at least 999 labelled probes, but the input has 120"):
        with_threshold(labelled(), 0.001)

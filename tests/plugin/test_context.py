"""Context columns reach each kind of method, and the built-in fuser that weighs by quality."""

import numpy as np
import pyarrow as pa
import pytest

import streamfuse
from streamfuse import InputError, PluginError, Scorer, SettingsError, make_batch
from streamfuse.plugin import AlertRule, Fuser, Normalizer
from streamfuse.scoring import block
from streamfuse.scoring.context import context_of
from tests.support.engines import configured


class Shifted(Normalizer):
    name = "shifted"
    monotonic = True
    context_columns = ("site", "{matcher}_gain")

    @property
    def depth(self):
        return 1

    def normalize(self, scores, rows):
        return scores * np.nan_to_num(rows.context["{matcher}_gain"], nan=1) + 100 * (
            rows.context["site"] == "north"
        )


@pytest.fixture(scope="module")
def given():
    random = np.random.default_rng(0)
    return random.normal(size=(2, 60, 80)), random.random((2, 60)), random.choice(["north", "south"], 60)


def batch_of(scores, **context):
    return make_batch(range(scores.shape[1]), dict(zip("xy", scores, strict=True)), context=context)


def best(results):
    return [own[0] for own in results["scores"].to_pylist()]


@pytest.mark.parametrize("normalizer", ["shifted", "raw+shifted"])
def test_a_normalizer_gets_each_probes_context_and_its_own_matchers(given, normalizer, monkeypatch):
    monkeypatch.setattr(block, "BLOCK_CELLS", 2000)
    scores, gains, sites = given
    results = Scorer(normalizer, "sum", plugins=[Shifted]).score(
        batch_of(scores, y_gain=gains[1], site=sites)
    )
    fused = scores[0] + scores[1] * gains[1, :, None] + 200 * (sites == "north")[:, None]
    assert best(results) == pytest.approx(fused.max(axis=1))


def test_a_rule_gets_a_column_for_each_matcher(given):
    class Last(AlertRule):
        name = "last"
        context_columns = ("site", "{matcher}_gain")

        def observe(self, evidence, state):
            state |= {
                "site": evidence.context["site"][-1],
                "gains": evidence.context["{matcher}_gain"][-1].tolist(),
            }

        def report(self, matchers, state):
            return state

    scores, gains, sites = given
    scorer = Scorer(plugins=[Last])
    scorer.score(batch_of(scores, y_gain=gains[1], x_gain=gains[0], site=sites))
    assert scorer.summary()["rules"]["last"] == {"site": sites[-1], "gains": gains[:, -1].tolist()}


def test_a_column_that_was_not_asked_for_is_named(given):
    class Forgetful(Fuser):
        name = "forgetful"

        def fuse(self, ballot):
            return ballot.scores[0] * ballot.context["site"]

    with pytest.raises(PluginError, match=r"'forgetful' .* 'site', name it in context_columns"):
        Scorer(fusion=Forgetful()).score(batch_of(given[0], site=given[2]))


def test_quality_weighs_its_matcher(given):
    scores, qualities, _ = given
    known = pa.array(100 * qualities[1], mask=np.arange(60) < 10)
    scorer = Scorer("raw", "quality:best=100", weights={"x": 2})
    results = scorer.score(batch_of(scores, x_quality=100 * qualities[0], y_quality=known))
    weights = np.stack([2 * qualities[0], np.where(np.arange(60) < 10, 1, qualities[1])])
    assert best(results) == pytest.approx((weights[..., None] * scores).sum(axis=0).max(axis=1))


def test_quality_helps_where_poor_captures_mislead():
    random = np.random.default_rng(0)
    scores, qualities = random.normal(size=(2, 1500, 100)), random.random((2, 1500))
    scores[:, :, 0] += 4 * qualities
    batch = make_batch(
        range(1500),
        dict(zip("xy", scores, strict=True)),
        truth=[0] * 1500,
        context={"x_quality": qualities[0], "y_quality": qualities[1]},
    )
    errors = {}
    for fusion in ("sum", "quality"):
        winners = Scorer("zscore", fusion, 1, quarantine=False).score(batch)["candidates"].flatten()
        errors[fusion] = np.mean(np.array(winners) != "0")
    assert errors["quality"] < 0.9 * errors["sum"]


@pytest.mark.parametrize(
    ("value", "message"), [(55, "holds 55.*best=100"), (-1, "holds -1"), ("good", "numbers")]
)
def test_a_quality_off_the_scale_is_refused(given, value, message):
    with pytest.raises(InputError, match=f"'quality' refuses the input: the column 'y_quality'.* {message}"):
        Scorer(fusion="quality").score(batch_of(given[0], y_quality=[value] * 60))


@pytest.mark.parametrize("door", [streamfuse.fuse, streamfuse.evaluate, streamfuse.fit])
def test_an_input_without_any_of_the_columns_is_refused(given, door):
    batch = batch_of(given[0], x_qualty=given[1][0]).append_column("truth", pa.array(["0"] * 60))
    with pytest.raises(SettingsError, match=r"no such column\. Did you mean 'x_qualty'"):
        door(batch, fusion="quality")


def test_qualities_in_a_table_are_context_and_not_matchers(tmp_path):
    (path := tmp_path / "scores.csv").write_text(
        "probe_id,candidate_id,face,iris,face_quality,iris_quality\n"
        "p,ann,9,1,0.1,\np,bo,1,3,0.1,\nq,ann,9,1,1,0.5\nq,bo,1,3,1,0.5\n"
    )
    (results,) = Scorer("raw", "quality").score_all(streamfuse.read([path]))
    assert results["candidates"].to_pylist() == [["bo", "ann"], ["ann", "bo"]]
    assert best(results) == pytest.approx([3.1, 9.5])


def test_text_reads_as_a_typed_column_would_unless_it_is_a_name():
    given = ["0.5", "-3", "1e-3", "", None, "007", "1234567890123456789", "north"]
    batch = make_batch(range(8), {"x": np.ones((8, 2))}, context={"site": given})
    plan = configured(["x"], normalizer=Shifted(), fusion="sum").plan
    np.testing.assert_equal(
        context_of(batch, plan)["site"].tolist(), [0.5, -3, 0.001, np.nan, np.nan, *given[5:]]
    )
    assert context_of(batch[:5], plan)["site"].dtype == np.float64

"""Where fused scores tie, the matchers' own order decides before the id does."""

import gzip
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.connectors.files.trec import write_trec
from streamfuse.errors import SettingsError
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.comparisons import all_comparisons
from streamfuse.scoring.planning import make_plan
from streamfuse.scoring.settings import make_settings
from tests.support.awkward import awkward
from tests.support.cli import cli
from tests.support.methods import FUSERS, NORMALIZERS, fused, labelled, plan_for, results

# These follow their training data, under which a higher score can count against a candidate.
UNORDERED = ("quadratic", "gmm", "bks", "fratio:signed")
ORDERED_FUSERS = [fuser for fuser in FUSERS if not fuser.startswith(UNORDERED)]

# Under these, the same raw score is worth more for some gallery entries than for others.
ORDERED_NORMALIZERS = [name for name in NORMALIZERS if "per_entry" not in name]

training = cache(labelled)


@cache
def plans(normalizer=None, fusion=None):
    """One method with each of several partners that it can be paired with."""
    pairs = (
        [(normalizer, "sum")] if normalizer else [(own, fusion) for own in ("surprisal", "wscore", "zscore")]
    )
    found = []
    for own, fuser in pairs:
        try:
            found.append(plan_for(training(), normalizer=own, fusion=fuser, top=100))
        except SettingsError as error:
            if "only sound" not in str(error):
                raise
    assert found
    return found


every_method = pytest.mark.parametrize(
    "method",
    [*({"normalizer": own} for own in ORDERED_NORMALIZERS), *({"fusion": own} for own in ORDERED_FUSERS)],
    ids=lambda method: next(iter(method.values())),
)


@pytest.mark.parametrize("top", [1, 30, 100])
@pytest.mark.parametrize("dense", [True, False])
def test_the_default_ranks_below_the_tail(top, dense):
    column = np.arange(100.0)[None] if dense else [dict(enumerate(range(100)))]
    answer = Scorer("surprisal", top=top).score(make_batch(["p"], {"x": column, "y": column}))
    assert answer["candidates"].to_pylist() == [[str(99 - rank) for rank in range(top)]]
    assert not any(answer["scores"][0].as_py()[19:])


@every_method
def test_a_candidate_that_no_matcher_likes_less_and_one_likes_more_comes_first(method):
    rng = np.random.default_rng(0)
    scores = np.round(rng.normal(size=(2, 12, 40)) * 2) / 2
    scores[rng.random(scores.shape) < np.linspace(0, 0.95, 12)[:, None]] = -np.inf
    lists = {
        name: [{f"{n:02}": score for n, score in enumerate(row) if score > -np.inf} for row in own]
        for name, own in zip("xy", scores, strict=True)
    }
    for plan in plans(**method):
        for probe, result in enumerate(results(plan, make_batch(range(12), lists))):
            ranked = scores[:, probe, [int(name) for name in result["candidates"]]]
            as_good = (ranked[:, :, None] >= ranked[:, None, :]).all(axis=0)
            assert not np.tril(as_good & ~as_good.T).any()


@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_a_lone_hit_counts(normalizer):
    lists = {"x": {"z": 14}, "y": {"a": 0.81, "z": 0.80, "c": 0.5, "d": 0.4}}
    (plan,) = plans(normalizer)
    assert list(fused(plan, lists)) == ["z", "a", "c", "d"]


@pytest.mark.parametrize("fusion", ORDERED_FUSERS)
def test_the_last_listed_beats_the_unlisted(fusion):
    lists = {"x": {"y": -1, "z": -2}, "y": {"a": 5, "y": 5, "z": 5}}
    for plan in plans(fusion=fusion):
        assert list(fused(plan, lists)) == ["y", "z", "a"]


@pytest.mark.parametrize(("weights", "order"), [((2, 1), ["a", "b"]), ((1, 2), ["b", "a"])])
def test_weights_bear_on_ties(weights, order):
    shared = {str(number): 10 + number for number in range(20)}
    lists = {"x": [{**shared, "a": 2, "b": 1}], "y": [{**shared, "a": 1, "b": 2}]}
    matchers = {name: {"weight": weight} for name, weight in zip("xy", weights, strict=True)}
    answer = Scorer("surprisal", top=22, matchers=matchers).score(make_batch(["p"], lists))
    assert answer["candidates"][0].as_py()[-2:] == order


@pytest.mark.parametrize("methods", [{"normalizer": "surprisal"}, {"normalizer": "wscore", "fusion": "mean"}])
def test_evaluation_sees_the_order_of_the_results(methods):
    registry = Registry()
    for seed in range(3000, 3025):
        batch, settings, *_ = awkward(seed)
        plan = make_plan(make_settings(settings, methods), list(settings["matchers"]), registry)
        expected = []
        for part in all_comparisons(batch, plan):
            for standing, ids in zip(part.standing, part.block.ids(part.refs), strict=True):
                listed = ~np.isnan(standing)
                order = sorted(zip(-standing[listed], ids[listed], strict=True))
                expected.append([name for _, name in order[: plan.top]])
        assert [result["candidates"] for result in results(plan, batch)] == expected, seed


def test_a_trec_run_keeps_its_order_when_sorted_by_single_precision_scores(tmp_path):
    scores = [1e100, 1e99, 7.0, 7.0, 7 - 1e-12, 3.25, 0.0, 0.0, 0.0, -1e-30, -2.5, -1e100, -1e100]
    row = {"probe_id": "q", "candidates": list("abcdefghijklm"), "scores": scores}
    write_trec([pa.RecordBatch.from_pylist([row])], tmp_path / "run")
    written = np.loadtxt(tmp_path / "run", usecols=4)
    assert (np.diff(written.astype(np.float32)) < 0).all()
    assert written[[2, 5, 6, 10]].tolist() == [7.0, 3.25, 0.0, -2.5]
    assert written[2:11] == pytest.approx(scores[2:11], abs=1e-5)


def test_trec_eval_finds_the_deep_ranks_of_a_written_run(data, tmp_path):
    import pytrec_eval

    runs, written = sorted((data / "trec").glob("input.*")), tmp_path / "fused.txt"
    options = ["--normalizer", "surprisal", "--top", 1000, "--out", tmp_path / "out", "--trec", written]
    assert cli("run", *runs, *options).status == 0
    with gzip.open(data / "trec/qrels.txt.gz", "rt") as judgements, written.open() as run:
        judge = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(judgements), {"map"})
        by_query = judge.evaluate(pytrec_eval.parse_run(run))
    assert np.mean([figures["map"] for figures in by_query.values()]) >= 0.27

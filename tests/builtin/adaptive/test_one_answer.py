"""Nothing but the input and the settings decides an answer."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, evaluate
from streamfuse.analysis.simulate import Simulation
from streamfuse.analysis.training.stream import learned_from
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from streamfuse.scoring import ranking
from streamfuse.scoring.comparisons import all_comparisons
from streamfuse.scoring.score import score
from streamfuse.testing import check_fuser
from tests.support.awkward import awkward
from tests.support.cli import cli
from tests.support.engines import MATCHERS, configured, cut
from tests.support.methods import labelled
from tests.support.sets import is_right
from tests.support.streams import eventful, read_output, write_arrow

STREAM = eventful(hubs=0.2, unenrolled=0.1)[:1000]


@pytest.fixture(scope="module")
def expected():
    results = Scorer(fpir=0.05).score(STREAM)
    assert results["match"][-1].is_valid
    assert results["probability"][-1].is_valid
    return results


@pytest.mark.parametrize("size", [13, 250])
def test_batch_size_changes_not_one_bit(expected, size):
    assert pa.concat_batches(list(Scorer(fpir=0.05).score_all(cut(STREAM, size)))).equals(expected)


def test_nor_does_a_restart(expected, tmp_path):
    results = []
    for part in cut(STREAM, 270):
        store = Store(tmp_path, configured(fpir=0.05), MATCHERS)
        results += Partition(store).process([part])
        store.close()
    assert pa.concat_batches(results).equals(expected)


@pytest.mark.parametrize("top", [1, 50])
def test_nor_does_top(expected, top):
    results = Scorer(fpir=0.05, top=top).score(STREAM)
    decided = ["match", "probability", "matchers"]
    assert results.select(decided).equals(expected.select(decided))
    assert [own[0] for own in results["candidates"].to_pylist()] == [
        own[0] for own in expected["candidates"].to_pylist()
    ]


def test_a_learned_fuser_conforms():
    check_fuser(learned_from(configured("abc").plan, [labelled("abc", 200, lift=[3, 2, 1])]).fuser)


def test_the_fast_path_is_exact_and_is_taken(monkeypatch):
    stream = Simulation(gallery=400, hubs=0.3, unenrolled=0.3)
    plan, batch = learned_from(configured().plan, [stream.batch(0, 400)]), stream.batch(400, 200)
    with monkeypatch.context() as patch:
        patch.delattr(ranking, "whole_comparisons")
        pruned = score(batch, plan).results
    monkeypatch.setattr(ranking, "MAX_PRUNING_DEPTH", 0)
    assert score(batch, plan).results.equals(pruned)
    for found in all_comparisons(batch, plan):
        assert np.array_equal(plan.fuser.fuse(found.ballot)[:, :-1], found.fused[:, :-1])


def test_it_is_exact_on_awkward_rows_with_large_discounts(monkeypatch):
    for seed in range(40):
        batch, settings, *_ = awkward(seed, probes=6)
        matchers = {name: {"direction": own.get("direction")} for name, own in settings["matchers"].items()}
        plan = Configuration.of(
            {"top": settings["top"], "matchers": matchers, "missing": "none", "ids": "different"}
        ).plan
        ids = np.unique(score(batch, plan).evidence.top_ids)[1:]
        discounts = {name: np.random.default_rng(seed).normal(size=len(ids)) for name in matchers}
        hubs = (ids >> np.uint64(32)).astype(np.uint32) | 1
        plan = replace(plan, fuser=plan.fuser.updated(hubs=hubs, discounts=discounts))
        with monkeypatch.context() as patch:
            pruned = score(batch, plan)
            patch.setattr(ranking, "MAX_PRUNING_DEPTH", 0)
            whole = score(batch, plan)
        assert whole.results.equals(pruned.results), seed
        assert np.array_equal(whole.evidence.contender_ids, pruned.evidence.contender_ids), seed


def test_an_exported_plan_gives_the_streams_answers_and_learns_no_more(tmp_path):
    batch = Simulation(gallery=80, hubs=0.2).batch(0, 600)
    path = write_arrow(tmp_path / "in.arrow", batch[:500])
    assert cli("run", path, "--out", tmp_path / "out", "--fpir", 0.05).status == 0
    assert cli("export", tmp_path / "out", "--out", tmp_path / "model.json").status == 0
    results = read_output(tmp_path / "out")["results"]
    frozen, answer = Scorer(model=tmp_path / "model.json"), ["candidates", "scores", "match", "probability"]
    first = frozen.score(batch[499:500]).select(answer)
    assert first.to_pylist() == [{name: results[-1][name] for name in answer}]
    frozen.score(batch)
    assert frozen.score(batch[499:500]).select(answer).equals(first)
    shown = cli("explain", tmp_path / "out", "probe-499").out
    assert "contribution" in shown
    assert "Of answers like this one" in shown
    assert sum(own["contribution"] for own in results[-1]["matchers"].values()) == pytest.approx(
        results[-1]["scores"][0]
    )


def test_evaluate_gives_the_streams_figure_and_says_what_kind_it_is():
    batch = labelled("xyz", 400, lift=[2.5, 1.5, 1])
    found = evaluate(batch)
    assert found.figures["fused"]["rank1"] == pytest.approx(
        is_right(Scorer(quarantine=False).score(batch), batch).mean()
    )
    assert any(note.startswith("adaptive was judged progressively") for note in found.figures["notes"])

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.plugin import Normalizer
from streamfuse.scoring import block, ranking
from tests.support import definition
from tests.support.awkward import awkward

NORMALIZERS = ["surprisal", "wscore", "zscore"]


@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_results_are_those_of_the_plain_definition(normalizer):
    for seed in range(120):
        batch, settings, rows, weights = awkward(seed)
        results = Scorer(normalizer, **settings).score(batch).to_pylist()
        for result, row in zip(results, rows, strict=True):
            expected = definition.fuse(row, normalizer, weights)
            best = sorted(expected.values(), reverse=True)[: settings["top"]]
            assert result["scores"] == pytest.approx(best, rel=1e-7, abs=1e-7), seed
            assert [expected[name] for name in result["candidates"]] == pytest.approx(
                best, rel=1e-7, abs=1e-7
            )
            ties = definition.own_order(row, weights)
            order = [
                (-score, -ties[name][0], -ties[name][1], name)
                for score, name in zip(result["scores"], result["candidates"], strict=True)
            ]
            assert order == sorted(set(order)), seed
            leaders = [min(own, key=lambda name, own=own: (-own[name], name), default=None) for own in row]
            assert [own["top_candidate"] for own in result["matchers"].values()] == leaders


@pytest.mark.parametrize("normalizer", [*NORMALIZERS, "surprisal:tail=50", "wscore:tail=30,shift=libmr"])
def test_pruning_changes_not_one_bit(normalizer, monkeypatch):
    for seed in range(1000, 1100):
        batch, settings, *_ = awkward(seed)
        pruned = Scorer(normalizer, **settings).score(batch)
        with monkeypatch.context() as patch:
            patch.setattr(ranking, "MAX_PRUNING_DEPTH", 0)
            assert pruned.to_pylist() == Scorer(normalizer, **settings).score(batch).to_pylist(), seed


@pytest.mark.parametrize("normalizer", [*NORMALIZERS, "zscore+wscore"])
def test_batch_and_block_sizes_change_not_one_bit(normalizer, monkeypatch):
    for seed in range(2000, 2030):
        batch, settings, *_ = awkward(seed, probes=12)
        whole = Scorer(normalizer, **settings).score(batch).to_pylist()
        size = 1 + seed % 5
        pieces = Scorer(normalizer, **settings).score_all(batch.slice(at, size) for at in range(0, 12, size))
        assert pa.Table.from_batches(pieces).to_pylist() == whole, seed
        with monkeypatch.context() as patch:
            patch.setattr(block, "BLOCK_CELLS", 500)
            assert Scorer(normalizer, **settings).score(batch).to_pylist() == whole, seed


def test_a_plain_numpy_plugin_sees_only_the_candidates_that_matter():
    widths = []

    class Lead(Normalizer):
        name = "lead"
        bounds = (0, np.inf)
        monotonic = True

        @property
        def depth(self):
            return 15

        def normalize(self, scores, rows):
            widths.append(scores.shape[1])
            return np.maximum(scores - rows.top[:, -1:], 0)

    scores = np.random.default_rng(0).normal(size=(2, 8, 5000))
    results = Scorer(Lead()).score(make_batch(range(8), {"a": scores[0], "b": scores[1]}))
    expected = np.maximum(scores - np.sort(scores)[..., -15, None], 0).sum(axis=0)
    assert results["candidates"].to_pylist() == np.argsort(-expected)[:, :10].astype(str).tolist()
    assert max(widths[-2:]) < 100  # before these, its claim to be monotonic is tried on whole rows


def test_a_winner_outside_every_top_list_is_found():
    scores = np.random.default_rng(1).normal(size=(4, 1, 3000))
    scores[:, 0, 77] = np.sort(scores[:, 0])[:, -30]
    results = Scorer("zscore").score(make_batch(["p"], dict(zip("abcd", scores, strict=True))))
    assert results["candidates"][0][0].as_py() == "77"


@pytest.mark.parametrize(("share", "kept"), [(0.07, 7), (0.001, 1), (1, 10)])
def test_the_cutoff_keeps_each_matchers_top_share(share, kept):
    batch = make_batch(["p"], {"a": np.arange(100.0)[None]})
    (candidates,) = Scorer("zscore", cutoff=share).score(batch)["candidates"].to_pylist()
    assert candidates == [str(99 - rank) for rank in range(kept)]

"""`Scorer.score`, with statistics and every alert rule on, beside its peers. One core."""

import os
import tempfile
from functools import partial

import numba
import numpy as np
import pyarrow as pa

from streamfuse import Scorer, make_batch
from tests.benchmarks.timing import cpu_times, one_core, table

MATCHERS, TOP = 4, 10
LEARNING_INTERVAL = 4096
NORMALIZERS = ("wscore", "surprisal")
SUM = {"normalizer": "surprisal", "fusion": "sum"}

# Gallery size, probes per batch, and probes for the libMR loop.
DENSE = [(517, 4000, 1000), (3000, 2000, 400), (100_000, 256, 16), (1_000_000, 32, 2)]


def dense_scores(probes, gallery, matchers=MATCHERS):
    """Normal non-mates, and a mate that each matcher alone puts first about nine times in ten."""
    rng = np.random.default_rng(gallery)
    scores = rng.standard_normal((matchers, probes, gallery), np.float32)
    scores[:, np.arange(probes), rng.integers(gallery, size=probes)] += np.sqrt(2 * np.log(gallery)) + 1
    return scores


def dense_batch(scores):
    matchers = {f"m{number}": matrix for number, matrix in enumerate(scores)}
    return make_batch(
        range(scores.shape[1]), matchers, gallery=(f"{id:07d}" for id in range(scores.shape[2]))
    )


def steady(batch, **settings):
    """A job that scores a stream past its early learning, and how many probes: enough for a learning step."""
    scorer, repeats = Scorer(**settings), -(-LEARNING_INTERVAL // len(batch))

    def job():
        for _ in range(repeats):
            scorer.score(batch)

    for _ in range(1 if settings else 8):
        job()
    return job, repeats * len(batch)


def libmr_loop(scores):
    import libmr

    best = []
    for probe in range(scores.shape[1]):
        fused = 0
        for row in scores[:, probe]:
            row = row.astype(np.float64)
            fit = libmr.MR()
            fit.fit_high(np.sort(np.partition(row, -5)[-5:])[:-1], 4)
            fused = fused + fit.w_score_vector(row)
        best.append(np.sort(np.partition(fused, -TOP)[-TOP:])[::-1])
    return np.array(best)


def dense_times(gallery, probes, looped):
    """Seconds a probe: for libMR, for one read, and with each normalizer."""
    scores = dense_scores(probes, gallery)
    batch = dense_batch(scores)
    ours = Scorer("wscore:shift=libmr", "sum").score(batch.slice(0, looped))["scores"].to_pylist()
    assert np.abs(libmr_loop(scores[:, :looped]) - ours).max() < 1e-4, "libMR gives other scores"
    scorers = [Scorer(normalizer, "sum") for normalizer in NORMALIZERS]
    loop, *times = cpu_times(
        partial(libmr_loop, scores[:, :looped]),
        partial(scores.max, axis=2),
        *(partial(scorer.score, batch) for scorer in scorers),
    )
    assert not any(scorer.alerts for scorer in scorers), "the stream is meant to be healthy"
    return loop / looped, *(time / probes for time in times)


def dense_rows():
    for gallery, probes, looped in DENSE:
        loop, read, *times = dense_times(gallery, probes, looped)
        for normalizer, time in zip(NORMALIZERS, times, strict=True):
            figures = f"{time * 1e6:,.1f}", f"{loop / time:.1f}x", f"{time / read:.2f}x"
            yield [f"{gallery:,}", f"{probes:,}", normalizer, *figures]


def shortlist_batch(pool=300, probes=2000, length=100, spell="id{:07d}".format):
    """Each matcher's best 100 of a pool that the probe brings up, out of a million ids."""
    rng = np.random.default_rng(0)
    pools = np.array([rng.choice(1_000_000, pool, replace=False) for _ in range(probes)])
    shared = rng.normal(size=pools.shape) * (300 / pool)
    shared[:, 0] += 8
    columns = {}
    for number in range(MATCHERS):
        scores = (shared + rng.normal(size=pools.shape)).astype(np.float32)
        best = np.argsort(-scores)[:, :length]
        ids = pa.array(list(map(spell, np.take_along_axis(pools, best, 1).ravel().tolist())))
        entries = pa.StructArray.from_arrays(
            [ids, np.take_along_axis(scores, best, 1).ravel()], ["id", "score"]
        )
        columns[f"m{number}"] = pa.ListArray.from_arrays(np.arange(probes + 1) * length, entries)
    return make_batch(range(probes), columns)


def shortlist_times(pool):
    """The distinct ids of a probe, and its seconds: in ranx, with text ids, and with integer ids."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["IR_DATASETS_HOME"] = scratch  # or importing ranx writes to the home folder
        from ranx import Run, fuse

    numba.set_num_threads(1)
    batch = shortlist_batch(pool)
    probe_ids = batch["probe_id"].to_pylist()
    lists = [
        [{entry["id"]: entry["score"] for entry in row} for row in column.to_pylist()]
        for column in batch.columns[1:]
    ]
    runs = [Run(dict(zip(probe_ids, own, strict=True))) for own in lists]
    scorer = Scorer("zscore", "sum")
    ours, theirs = scorer.score(batch).to_pylist(), fuse(runs, norm="zmuv", method="sum").to_dict()
    # An unlisted candidate gets 0 from ranx and the list's lowest from us: compare those that all list.
    gaps = [
        abs(score - theirs[result["probe_id"]][candidate])
        for row, result in enumerate(ours)
        for candidate, score in zip(result["candidates"], result["scores"], strict=True)
        if all(candidate in own[row] for own in lists)
    ]
    assert len(gaps) > len(batch) / 2
    assert max(gaps) < 1e-6, "ranx gives other scores"
    numbered = shortlist_batch(pool, spell=int)
    assert Scorer("zscore", "sum").score(numbered)["scores"].to_pylist() == [own["scores"] for own in ours]
    times = cpu_times(
        partial(fuse, runs, norm="zmuv", method="sum"),
        partial(scorer.score, batch),
        partial(Scorer("zscore", "sum").score, numbered),
        rounds=5,
    )
    return np.mean([len(fused) for fused in theirs.values()]), *(time / len(batch) for time in times)


def shortlist_rows():
    for distinct, peer, *times in map(shortlist_times, [300, 5000]):
        for ids, time in zip(("text", "integer"), times, strict=True):
            yield [f"{distinct:.0f}", ids, f"{time * 1e6:.1f}", f"{peer * 1e6:,.0f}", f"{peer / time:.0f}x"]


def main():
    with one_core():
        ratios = ["Speed-up on libMR", "Time against one read"]
        table(["Gallery", "Batch", "Normalizer", "µs a probe", *ratios], dense_rows())
        table(["Distinct ids of 400", "Ids", "µs a probe", "ranx, µs a probe", "Speed-up"], shortlist_rows())


if __name__ == "__main__":
    main()

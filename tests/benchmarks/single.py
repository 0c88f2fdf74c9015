"""`Scorer.score_one` against a plain dictionary RRF, and against a probe's cost in a large batch."""

import sys
import time
from functools import partial
from operator import itemgetter

import numpy as np

from streamfuse import Scorer, make_batch
from tests.benchmarks.timing import one_core, table

MATCHERS, GALLERY, LENGTH = ("a", "b", "c"), 3000, 100
PROBES, ROUNDS = 1024, 6
IDS = [f"doc{number}" for number in range(GALLERY)]


def dictionary_rrf(lists, k=60, top=10):
    fused = {}
    for scores in lists.values():
        for rank, candidate in enumerate(sorted(scores, key=scores.get, reverse=True), 1):
            fused[candidate] = fused.get(candidate, 0.0) + 1 / (k + rank)
    return sorted(fused.items(), key=itemgetter(1), reverse=True)[:top]


def matrices():
    """Each matcher puts the mate first about four times in five."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((len(MATCHERS), PROBES, GALLERY), np.float32)
    scores[:, np.arange(PROBES), rng.integers(GALLERY, size=PROBES)] += 4.4
    return dict(zip(MATCHERS, scores, strict=True))


def shortlist(row):
    return {IDS[column]: float(row[column]) for column in np.argsort(-row)[:LENGTH]}


def microseconds(*jobs):
    """Each job's CPU time for a probe, in its best round. A round includes all the monitoring."""
    times = np.empty((ROUNDS, len(jobs)))
    for turn in times:
        for place, job in enumerate(jobs):
            start = time.process_time()
            job()
            turn[place] = time.process_time() - start
    return times.min(axis=0) / PROBES * 1e6


def one_by_one(scorer, probes, **arguments):
    def job():
        for scores in probes:
            scorer.score_one(scores, **arguments)
        scorer.summary()

    return job


def rows(fusions):
    dense = matrices()
    arrays = [{name: matrix[probe] for name, matrix in dense.items()} for probe in range(PROBES)]
    lists = [{name: shortlist(row) for name, row in probe.items()} for probe in arrays]
    batch = make_batch(range(PROBES), dense, gallery=IDS)
    for fusion in fusions:
        ours, batched = Scorer(fusion=fusion), Scorer(fusion=fusion)
        for scores in lists[:5] if fusion == "rrf" else ():
            assert np.allclose(ours.score_one(scores).scores, [own for _, own in dictionary_rrf(scores)])
        of_lists, plain, of_rows, in_batch = microseconds(
            one_by_one(ours, lists),
            lambda: list(map(dictionary_rrf, lists)),
            one_by_one(Scorer(fusion=fusion), arrays, gallery=IDS),
            partial(batched.score, batch),
        )
        yield [
            fusion,
            f"{of_lists:,.0f}",
            f"{plain:,.0f}",
            f"{of_lists / plain:.1f}",
            f"{of_rows:,.0f}",
            f"{in_batch:,.0f}",
            f"{of_rows / in_batch:.1f}",
        ]


if __name__ == "__main__":
    headings = ["Three lists of 100, µs", "Dictionary RRF, µs", "Ratio (target 3)"]
    headings += ["Three rows of 3,000, µs", "In a batch, µs", "Ratio (target 10)"]
    with one_core():
        table(["Fusion", *headings], rows(sys.argv[1:] or ["adaptive", "sum", "rrf"]))

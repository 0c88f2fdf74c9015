"""`Scorer.score_one` against a plain dictionary RRF, and against a probe's cost in a large batch."""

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
    mates = rng.integers(GALLERY, size=PROBES)
    scores[:, np.arange(PROBES), mates] += 4.4
    return dict(zip(MATCHERS, scores, strict=True)), [IDS[mate] for mate in mates]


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


def one_by_one(scorer, probes, labels, gallery=None):
    def job():
        for scores, truth in zip(probes, labels, strict=True):
            scorer.score_one(scores, truth, gallery=gallery)
        scorer.summary()

    return job


def slowest_call(scorer, probes, labels):
    times = [time.process_time()]
    for scores, truth in zip(probes, labels, strict=True):
        scorer.score_one(scores, truth)
        times.append(time.process_time())
    return np.diff(times).max()


def rows():
    dense, mates = matrices()
    arrays = [{name: matrix[probe] for name, matrix in dense.items()} for probe in range(PROBES)]
    lists = [{name: shortlist(row) for name, row in probe.items()} for probe in arrays]
    for scores in lists[:5]:
        expected = [score for _, score in dictionary_rrf(scores)]
        assert np.allclose(Scorer(fusion="rrf").score_one(scores).scores, expected), "RRF gives other scores"
    for fusion, labelled in [("adaptive", False), ("adaptive", True), ("sum", False), ("rrf", False)]:
        labels = mates if labelled else [None] * PROBES
        batch = make_batch(range(PROBES), dense, gallery=IDS, truth=labels)
        for_lists, for_rows, for_batches = (Scorer(fusion=fusion) for _ in range(3))
        of_lists, plain, of_rows, in_batch = microseconds(
            one_by_one(for_lists, lists, labels),
            lambda: list(map(dictionary_rrf, lists)),
            one_by_one(for_rows, arrays, labels, IDS),
            partial(for_batches.score, batch),
        )
        yield [
            f"`{fusion}`" + ", with labels" * labelled,
            *(f"{of_lists:,.0f}", f"{plain:,.0f}", f"{of_lists / plain:.1f}x"),
            f"{slowest_call(for_lists, lists, labels) * 1e3:.0f}",
            *(f"{of_rows:,.0f}", f"{in_batch:,.0f}", f"{of_rows / in_batch:.1f}x"),
        ]


if __name__ == "__main__":
    headings = ["Three lists of 100, µs", "Dictionary RRF, µs", "Ratio (3x)", "Slowest call, ms"]
    headings += ["Three rows of 3,000, µs", "In a batch, µs", "Ratio (10x)"]
    with one_core():
        table(["Fusion", *headings], rows())

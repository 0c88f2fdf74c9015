"""What the input checks add to `Scorer.score`, against settings that leave nothing to check. One core."""

from functools import partial

import numpy as np

from streamfuse import Scorer
from tests.benchmarks.scoring import MATCHERS, dense_batch, dense_scores, shortlist_batch
from tests.benchmarks.timing import cpu_times, one_core, table


def cases():
    scores = dense_scores(2000, 3000)
    distances = 20 - scores
    yield "Dense, gallery 517", dense_batch(dense_scores(4000, 517)), None, "none"
    yield "Dense, gallery 3,000", dense_batch(scores), None, "none"
    yield "Dense distances, gallery 3,000", dense_batch(distances), "distance", "none"
    yield "Shortlists of 100", shortlist_batch(), None, "none"
    yield "Shortlists of 10", shortlist_batch(length=10), None, "none"
    yield "Shortlists of 100, one probe a call", shortlist_batch(probes=1), None, "none"
    failed = np.random.default_rng(0).random(scores.shape, np.float32) < 0.001
    yield "Dense distances, 0.1% of them -1", dense_batch(np.where(failed, -1, distances)), "distance", -1


def rows():
    for name, batch, direction, missing in cases():
        own, given = (
            {f"m{number}": {"direction": value} for number in range(MATCHERS)}
            for value in (direction, direction or "similarity")
        )
        scorers = Scorer(matchers=own), Scorer(matchers=given, missing=missing, ids="different")
        rounds = 500 if len(batch) == 1 else 25
        checked, settled = cpu_times(*(partial(one.score, batch) for one in scorers), rounds=rounds)
        yield [name, f"{settled / len(batch) * 1e6:,.1f}", f"{checked / settled - 1:+.1%}"]


if __name__ == "__main__":
    with one_core():
        table(["Input", "µs a probe", "Checks add (target 5%)"], rows())

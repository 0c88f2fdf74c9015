"""How the cost of `Scorer.score` grows, what the monitor takes of it, and the worst cases. One core."""

import tracemalloc
from functools import partial

import numpy as np

from streamfuse import Scorer, make_batch
from streamfuse.monitor import fold
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.planning import make_plan
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import make_settings
from tests.benchmarks.scoring import SUM, dense_batch, dense_scores
from tests.benchmarks.timing import cpu_times, one_core, table

PROBES, GALLERY = 1000, 3000


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def case_rows():
    base = dense_scores(PROBES, GALLERY)
    cases = {
        "1,000 probes, gallery 3,000, 4 matchers": (base, {}),
        "10 times the probes": (dense_scores(10 * PROBES, GALLERY), {}),
        "10 times the gallery": (dense_scores(PROBES, 10 * GALLERY), {}),
        "10 times the matchers": (dense_scores(PROBES, GALLERY, 40), {}),
        "Rows in ascending order": (np.sort(base), {}),
        "All scores tied": (np.ones_like(base), {}),
        "One score in a hundred NaN": (
            np.where(np.random.default_rng(0).random(base.shape) < 0.01, np.nan, base),
            {},
        ),
        "`zscore`": (base, {"normalizer": "zscore"}),
        "`rrf`": (base, {"fusion": "rrf"}),
        "`borda`, which needs whole rows sorted": (base, {"fusion": "borda"}),
    }
    jobs = [
        partial(Scorer(quarantine=False, **SUM | options).score, dense_batch(scores))
        for scores, options in cases.values()
    ]
    times = cpu_times(*jobs, rounds=4)
    for name, job, time in zip(cases, jobs, times, strict=True):
        yield [name, f"{time * 1e3:,.0f}", f"{time / times[0]:.1f}x", f"{peak_bytes(job) / 2**20:.0f}"]


def monitor_rows():
    for matchers, probes, labelled in [(4, 1, False), (4, 1000, False), (4, 1000, True), (40, 1000, False)]:
        scores = dense_scores(probes, GALLERY, matchers)
        names = [f"m{number}" for number in range(matchers)]
        truth = scores.sum(axis=0).argmax(axis=1) if labelled else None
        batch = make_batch(range(probes), dict(zip(names, scores, strict=True)), truth=truth)
        plan = make_plan(make_settings(SUM), names, Registry())
        scored, state = score(batch, plan), fold.start(plan)
        for _ in range(5):
            state = fold.observe(plan, state, scored.evidence).state
        monitor, scoring = cpu_times(
            partial(fold.observe, plan, state, scored.evidence),
            partial(score, batch, plan),
        )
        figures = (monitor / probes * 1e6, scoring / probes * 1e6)
        yield [
            matchers,
            f"{probes:,}",
            "yes" if labelled else "no",
            *(f"{figure:,.1f}" for figure in figures),
        ]


def main():
    with one_core():
        table(["One batch", "ms", "Against the first", "Peak MiB beside the input"], case_rows())
        table(["Matchers", "Batch", "Labels", "Monitor, µs a probe", "Scoring, µs a probe"], monitor_rows())


if __name__ == "__main__":
    main()

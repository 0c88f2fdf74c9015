"""The BSSR1 experiments of Scheirer et al. (2010), beside the figures that the paper prints. Not a timing.

Every setting is the paper's or a default, and was fixed before the first run.
"""

import logging

import numpy as np

from streamfuse import Scorer, make_batch
from streamfuse.analysis.evaluation.chimeric import Chimeras
from streamfuse.analysis.evaluation.reading import read_scores
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.planning import make_plan
from streamfuse.scoring.settings import Settings
from tests.benchmarks.timing import table
from tests.conftest import DATA
from tests.support.bssr1 import read_bssr1
from tests.support.cli import cli

MATCHERS = {"C": "face-C", "G": "face-G", "LI": "finger-left", "RI": "finger-right"}
SETS = 10

# The paper's share of errors saved against z-scores, in percent. A star marks a failing matcher.
PAIRS = {"C LI": 65.9, "C RI": 25.0, "G LI": 57.7, "G RI": 22.2}
FAILING = {"*C LI": 63.6, "*C RI": 71.8, "*G LI": 60.6, "*G RI": 63.6}
CHIMERIC = {
    "C G": 49.1,
    "C LI": 48.1,
    "C RI": 59.1,
    "G LI": 42.4,
    "G RI": 54.3,
    "C G LI": 38.9,
    "C G RI": 35.3,
}
CHIMERIC_FAILING = {
    "*C LI": 57.2,
    "*C RI": 71.3,
    "*G LI": 57.5,
    "*G RI": 70.1,
    "LI *RI": 54.4,
    "RI *LI": 46.2,
    "*C *G LI": 55.8,
    "*C *G RI": 68.9,
}

# Title, claims, candidates kept per matcher (2% of 517; 0.2% and 0.3% of 3,000), chimeric sets.
EXPERIMENTS = [
    ("Table 1, true users", PAIRS, 11, 0),
    ("Table 2, true users", FAILING, 11, 0),
    ("Table 1, chimeric users", CHIMERIC, 6, SETS),
    ("Table 2, chimeric users", CHIMERIC_FAILING, 9, SETS),
]
HEADINGS = ["Matchers", "Paper", "Ours", "Ours, cut", "z", "w", "z, cut", "w, cut", "surprisal", "quarantine"]


def without_mates(matrix):
    """Each mate's score gives way to that of a random non-mate of the same probe."""
    probes = np.arange(len(matrix))
    failing = matrix.copy()
    others = (probes + np.random.default_rng(0).integers(1, len(matrix), len(matrix))) % len(matrix)
    failing[probes, probes] = matrix[probes, others]
    return failing


def streams(bssr1, combination, sets):
    scores = {}
    for word in combination.split():
        matrix = bssr1.scores[MATCHERS[word.lstrip("*")]]
        scores[word] = without_mates(matrix) if word.startswith("*") else matrix
    batch = make_batch(bssr1.ids, scores, gallery=bssr1.ids, truth=bssr1.ids)
    if not sets:
        return [[batch]]
    true = read_scores([batch], make_plan(Settings(), list(scores), Registry()))
    return [chimera.batches for chimera in Chimeras(true, [[name] for name in scores]).draw(sets)]


def errors(batches, normalizer, cutoff=None, quarantine=False):
    """At rank 1, with a tie split evenly."""
    total = 0.0
    for results in Scorer(normalizer, top=30, cutoff=cutoff, quarantine=quarantine).score_all(batches):
        for mate, candidates, scores in zip(
            *results.select(["truth", "candidates", "scores"]).to_pydict().values(), strict=True
        ):
            leaders = candidates[: scores.count(scores[0])] if scores else []
            total += 1 - 1 / len(leaders) if mate in leaders else 1
    return total


def row(bssr1, combination, claim, candidates, sets):
    cutoff = candidates / len(bssr1.ids)
    methods = [
        ("zscore",),
        ("wscore",),
        ("zscore", cutoff),
        ("wscore", cutoff),
        ("surprisal",),
        ("surprisal", None, True),
    ]
    counts = np.mean(
        [[errors(own, *method) for method in methods] for own in streams(bssr1, combination, sets)], axis=0
    )
    saved = [f"{1 - w / z:+.0%}" for z, w in (counts[:2], counts[2:4])]
    name = " & ".join(combination.split()).replace("*", r"\*")
    return [name, f"+{claim}%", *saved, *(f"{round(count, 1):g}" for count in counts)]


def true_against_chimeric():
    """Poh and Bengio's question: do chimeric users give the result of true ones?"""
    matrices = ["--probes", "columns", "--missing=-1", "--truth", "same-id"]
    inputs = {
        "BSSR1 " + " & ".join(pair.split()): [
            *(DATA / "bssr1" / f"{MATCHERS[word]}.csv" for word in pair.split()),
            *matrices,
        ]
        for pair in [*PAIRS, "C G", "LI RI"]
    }
    inputs["XM2VTS"] = sorted((DATA / "xm2vts").glob("*.scores"))
    for name, arguments in inputs.items():
        found = cli("evaluate", *arguments, "--chimeric", 40, "--json").json()["fused"]["chimeric"]
        cells = [
            [f"{own['true']:.2%}", f"{own['low']:.2%} to {own['high']:.2%}", "yes" if own["within"] else "no"]
            if own
            else ["-"] * 3
            for own in (found["rank1"], found["eer"])
        ]
        yield [name, *cells[0], *cells[1]]


def main():
    logging.getLogger("streamfuse.alerts").setLevel(logging.ERROR)  # the faults are on purpose
    bssr1 = read_bssr1(DATA / "bssr1")
    for title, claims, candidates, sets in EXPERIMENTS:
        print(f"{title}\n")
        table(HEADINGS, (row(bssr1, *claim, candidates, sets) for claim in claims.items()))
    print("True against chimeric users\n")
    table(["Scores", "Rank 1", "Chimeric", "Within", "EER", "Chimeric", "Within"], true_against_chimeric())


if __name__ == "__main__":
    main()

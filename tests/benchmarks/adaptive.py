"""`adaptive` on the public sets, in one pass from a cold start, beside the fixed methods.

Name parts to run only those: accuracy, lopsided, poisoned, retrieval, calibration, fpir, speed.
"""

import logging
import sys
import time
from functools import cache, partial
from itertools import combinations

import numpy as np
import pyarrow as pa

import streamfuse
from streamfuse import Scorer
from streamfuse.analysis.faults import Fault, shift_labels
from streamfuse.analysis.simulate import Simulation
from tests.benchmarks.scoring import dense_batch, dense_scores
from tests.benchmarks.timing import one_core, table
from tests.conftest import DATA
from tests.support import sets
from tests.support.sets import is_wrong, only_labelled, share_labelled

FIXED = {"`surprisal`, `sum`": {"fusion": "sum"}, "`zscore`, `sum`": {"normalizer": "zscore"}}
streams = cache(partial(sets.read_sets, DATA))


def errors(batch, given=None, among=True, **settings):
    """`given` is what is scored: the batch with other labels or faults. By default it has no labels."""
    results = Scorer(**settings).score(only_labelled(batch, False) if given is None else given)
    return int((is_wrong(results, batch) & among).sum())


def by_set(count):
    return np.array([sum(map(count, batches)) for batches in streams().values()])


def error_table(rows):
    """Each row is set against the first, by the geometric mean over the sets."""
    first = next(iter(rows.values()))
    cells = [
        [name, *found, f"{np.exp(np.log(found / first).mean()) - 1:+.1%}"] for name, found in rows.items()
    ]
    table(["Rank-1 errors", *streams(), "Change"], cells)


def best_matcher(batch):
    names = sets.matchers_of(batch)
    return min(errors(batch, batch.drop_columns(set(names) - {name}), normalizer="raw") for name in names)


def trained_logistic(batch):
    """Fitted to every second probe and tested on the others, both ways round."""
    halves = [batch.take(np.arange(start, len(batch), 2)) for start in (0, 1)]
    models = [streamfuse.fit(half, fusion="logistic", fpir=None) for half in halves]
    return sum(errors(half, model=model) for half, model in zip(halves, models[::-1], strict=True))


def accuracy():
    rows = {name: by_set(partial(errors, **settings)) for name, settings in FIXED.items()}
    rows["`rrf`"] = by_set(partial(errors, fusion="rrf"))
    rows["The best matcher alone"] = by_set(best_matcher)
    rows["`logistic`, trained on half"] = by_set(trained_logistic)
    for name, share in {"no labels": 0, "a tenth labelled": 0.1, "all labelled": 1}.items():
        rows[f"`adaptive`, {name}"] = by_set(lambda batch, n=share: errors(batch, share_labelled(batch, n)))
    error_table(rows)
    print("Targets: -10%, -22% and -28%.\n")


def lopsided():
    print("Five people make two probes in three. Errors are counted on the original probes.\n")

    def count(batch, **settings):
        mixed, original = sets.lopsided(batch)
        return errors(mixed, among=original, **settings)

    error_table({name: by_set(partial(count, **own)) for name, own in {**FIXED, "`adaptive`": {}}.items()})


def poisoned():
    def shifted(batch, start, stop):
        start, stop = int(start * len(batch)), int(stop * len(batch))
        middle = shift_labels(batch.slice(start, stop - start))
        return errors(batch, pa.concat_batches([batch.slice(0, start), middle, batch.slice(stop)]))

    def chosen(batch, choose):
        """Labels come 50 probes late, for the probes that `choose` picks from their results."""
        scorer, wrong = Scorer(), 0
        for start in range(0, len(batch), 50):
            part = batch.slice(start, 50)
            results = scorer.score(only_labelled(part, False))
            wrong += is_wrong(results, part).sum()
            picked = part.filter(choose(results, part)).select(["probe_id", "truth"]).to_pylist()
            scorer.label({row["probe_id"]: row["truth"] or False for row in picked})
        return wrong

    def doubtful(results, _):
        leads = [own[0] - own[1] if len(own) > 1 else np.inf for own in results["scores"].to_pylist()]
        return leads <= np.quantile(leads, 0.2, method="lower")

    def wrong_or_audited(results, part):
        return is_wrong(results, part) | (np.asarray(results["sequence"]) % 20 == 0)

    def after_fault(batch, share):
        """The last matcher is shuffled for a tenth of the stream. Only later probes are counted."""
        start, size = len(batch) // 4, len(batch) // 10
        given = share_labelled(batch, share)
        broken = Fault("shuffled", sets.matchers_of(batch)[-1])(given.slice(start, size))
        given = pa.concat_batches(
            [given.slice(0, start), broken.cast(given.schema), given.slice(start + size)]
        )
        return errors(batch, given, np.arange(len(batch)) >= len(batch) // 2)

    error_table(
        {
            "No labels": by_set(errors),
            "All labels shifted by one": by_set(partial(shifted, start=0, stop=1)),
            "The middle third shifted": by_set(partial(shifted, start=1 / 3, stop=2 / 3)),
            "Labels for the most doubtful fifth": by_set(partial(chosen, choose=doubtful)),
            "Labels for wrong answers only": by_set(partial(chosen, choose=is_wrong)),
            "Those, and one answer in 20": by_set(partial(chosen, choose=wrong_or_audited)),
        }
    )
    later = by_set(lambda batch: errors(batch, among=np.arange(len(batch)) >= len(batch) // 2))
    error_table(
        {
            "Second half, no fault, no labels": later,
            "After a fault, no labels": by_set(partial(after_fault, share=0)),
            "After a fault, all labelled": by_set(partial(after_fault, share=1)),
        }
    )


def retrieval():
    runs = streamfuse.read(sorted((DATA / "trec").glob("input.*")), truth=DATA / "trec" / "qrels.txt.gz")
    found = streamfuse.evaluate(runs, fusion=["adaptive", "sum", "rrf"], ties="trec")
    table(
        ["TREC 2003 Robust", "MAP"], ([own["name"], f"{own['map']:.4f}"] for own in found.figures["fusions"])
    )
    print("Target: 0.28.\n")


def calibration():
    rows = []
    for name, batches in streams().items():
        results = [Scorer().score(batch) for batch in batches]
        right = np.concatenate([sets.is_right(*pair)[300:] for pair in zip(results, batches, strict=True)])
        given = np.concatenate([own["probability"].to_numpy(False)[300:] for own in results])
        known = ~np.isnan(given)
        error = sets.calibration_error(given[known], right[known])
        rows.append([name, f"{known.sum():,} of {len(known):,}", f"{error:.3f}"])
    table(["After 300 labels", "Probes with a probability", "Expected calibration error (0.04)"], rows)


def fpir():
    def rates(model, strangers):
        names = sets.matchers_of(strangers)
        absent = (out for size in range(len(names)) for out in combinations(names, size))
        found = [
            sets.match_rate(Scorer(model=model).score(sets.without_matchers(strangers, out)))
            for out in absent
        ]
        return [
            f"{len(strangers):,}",
            *(f"{rate:.1%}" for rate in (found[0], np.mean(found), min(found), max(found))),
        ]

    simulation = Simulation(gallery=300, correlation=0.3, hubs=0.1)
    cases = {
        name: (batch[:1000], sets.as_strangers(batch[1000:]))
        for name, (batch, *_) in streams().items()
        if len(batch) >= 1500
    }
    cases["Simulated"] = simulation.batch(0, 1000), sets.as_strangers(simulation.batch(1000, 6000))
    rows = []
    for name, (labelled, strangers) in cases.items():
        scorer = Scorer(fpir=0.01)
        scorer.score(labelled)
        rows.append([name, *rates(scorer.model(), strangers)])
    table(
        [
            "FPIR asked 1%, after 1,000 labels",
            "Strangers",
            "All matchers",
            "Mean of sets",
            "Lowest",
            "Highest",
        ],
        rows,
    )

    grown, rows = Simulation(gallery=3000, correlation=0.3, hubs=0.1, unenrolled=0.5), []
    for labels in (False, True):
        scorer, decided = Scorer(fpir=0.01), []
        scorer.score(simulation.batch(0, 1000))
        for start in range(1000, 9000, 1000):
            batch = grown.batch(start, 1000)
            decided.append(scorer.score(only_labelled(batch, labels)).filter(batch["truth"].is_null()))
        results = pa.concat_batches(decided)
        name = "Labels go on" if labels else "No more labels"
        rows.append(
            [name, f"{len(results):,}", results["match"].null_count, f"{sets.match_rate(results):.1%}"]
        )
    table(["Simulated gallery, from 300 to 3,000", "Strangers", "Without a decision", "FPIR"], rows)


def speed():
    """Learning steps included. The first 40,960 probes, where they come closer together, are timed apart."""
    scores, rows = dense_scores(2048, 3000), []
    plain = dense_batch(scores)
    mates = pa.array([f"{mate:07d}" for mate in scores.sum(axis=0).argmax(axis=1)])
    labelled = plain.append_column("truth", mates)
    cases = {
        "No labels": (plain, {}),
        "All labelled": (labelled, {}),
        "With `fpir`": (labelled, {"fpir": 0.01}),
    }
    for name, (batch, settings) in cases.items():
        Scorer(**settings).score(batch[:512]), Scorer(fusion="sum").score(batch[:512])
        scorers, times = (Scorer(fusion="sum"), Scorer(**settings)), np.zeros((40, 2))
        for turn, which in np.ndindex(times.shape):
            start = time.process_time()
            scorers[which].score(batch)
            times[turn, which] = (time.process_time() - start) / len(batch) * 1e6
        early, (fixed, later) = times[:20].mean(axis=0), times[20:].mean(axis=0)
        rows.append(
            [name, f"{fixed:.1f}", f"{later:.1f}", f"{later / fixed:.2f}x", f"{early[1] / early[0]:.2f}x"]
        )
    table(["Gallery 3,000", "`sum`, µs a probe", "`adaptive`", "Ratio (1.5x)", "In the first 40,960"], rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = (accuracy, lopsided, poisoned, retrieval, calibration, fpir, speed)
    with one_core():
        for part in parts:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()

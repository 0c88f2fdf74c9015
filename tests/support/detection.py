"""Streams of evidence for the alert rules. Drawing from evidence that is already scored saves rescoring."""

from dataclasses import fields, replace

import numpy as np
import pyarrow as pa

from streamfuse import make_batch
from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import SCALES, SimulatedMatcher, Simulation, shortlisted
from streamfuse.batch.schema import matcher_names
from streamfuse.monitor.axes import start_state
from streamfuse.plugin import Evidence
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.planning import make_plan
from streamfuse.scoring.score import score
from streamfuse.scoring.settings import make_settings

OF_THE_STREAM = ("matchers", "shadow", "segments", "context", "clues")
ARRAYS = [field.name for field in fields(Evidence) if field.name not in OF_THE_STREAM]
REGISTRY = Registry(())


def plan_for(names, **settings):
    return make_plan(make_settings(settings), names, REGISTRY)


def witness(batch, *faults, plan=None):
    """The evidence of a batch, after each (fault, matcher) has been injected."""
    for seed, (kind, matcher) in enumerate(faults):
        batch = Fault(kind, matcher, seed=seed)(batch)
    names = matcher_names(batch.schema)
    return score(batch, plan or plan_for(names, top=1)).evidence


def take(evidence, rows):
    taken = replace(evidence, **{name: getattr(evidence, name)[rows] for name in ARRAYS})
    return replace(taken, sequence=np.arange(len(taken.sequence)))


def joined(*parts):
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS}
    return replace(parts[0], **{**arrays, "sequence": np.arange(len(arrays["sequence"]))})


def drawn(evidence, size, random, start=0):
    sample = take(evidence, random.integers(len(evidence.sequence), size=size))
    return replace(sample, sequence=sample.sequence + start)


def state_for(rule, evidence):
    return start_state(rule, evidence.matchers, len(evidence.segments))


def alerts_of(rule, evidence, state=None):
    return list(rule.observe(evidence, state or state_for(rule, evidence)))


def story(alerts):
    """Each alert as (state, matcher or rule, cause)."""
    return [(alert.state, alert.matcher or alert.rule, alert.figures.get("cause")) for alert in alerts]


def matrix_batch(ids, scores, shortlist=None, truth=None):
    """Probes x gallery matrices as dense columns, or cut to their best entries."""
    if shortlist:
        gallery = pa.array(ids)
        scores = {name: shortlisted(rows, gallery, shortlist) for name, rows in scores.items()}
    size = len(next(iter(scores.values())))
    return make_batch(range(size), scores, gallery=None if shortlist else ids, truth=truth)


def without_mates(scores):
    """Square matrices with nobody enrolled: a random non-mate's score replaces each mate's."""
    size = len(next(iter(scores.values())))
    others = (np.arange(size) + np.random.default_rng(0).integers(1, size, size)) % size
    return {
        name: np.where(np.eye(size, dtype=bool), rows[np.arange(size), others][:, None], rows)
        for name, rows in scores.items()
    }


def weakened(rows, rank1, seed=0):
    """A square matrix with noise added until about this share of its probes lead with their mate."""
    noise = np.random.default_rng(seed).standard_normal(rows.shape) * np.nanstd(rows)
    for size in np.geomspace(0.1, 100, 200):
        noisy = rows + size * noise
        if np.mean(np.nan_to_num(noisy, nan=-np.inf).argmax(axis=1) == np.arange(len(rows))) <= rank1:
            return noisy
    raise AssertionError("no amount of noise was enough")


def simulated(probes=400, **options):
    return Simulation(**{"labelled": False, **options}).batch(0, probes)


def matchers(*accuracies, traits=None):
    """Simulated matchers a, b, c and so on. Those that share a letter of `traits` can be correlated."""
    scales = list(SCALES)
    return tuple(
        SimulatedMatcher(chr(ord("a") + n), rank1, scales[n % len(scales)], traits[n] if traits else "shared")
        for n, rank1 in enumerate(accuracies)
    )


def episode(healthy, broken, random, before=200, during=300, after=200):
    return joined(
        drawn(healthy, before, random), drawn(broken, during, random), drawn(healthy, after, random)
    )


def mixed(enrolled, unenrolled, share, size, random):
    """A stream in which this share of the probes is not enrolled."""
    absent = random.random(size) < share
    pools = len(enrolled.sequence), len(unenrolled.sequence)
    rows = np.where(
        absent, pools[0] + random.integers(pools[1], size=size), random.integers(pools[0], size=size)
    )
    return take(joined(enrolled, unenrolled), rows)

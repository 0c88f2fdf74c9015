"""Tests whether a matcher leads with the mate less often than it did.

The CUSUM is self-starting: each trial is judged against all earlier ones, and then joins them. So the test
begins after a few trials, and needs no allowance for a small reference until that stops growing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys
from streamfuse.monitor.kernels.cusum import Cusum, advance, is_firing
from streamfuse.monitor.kernels.expectation import CLARITY_LEVELS, clarity_level
from streamfuse.monitor.kernels.repeats import is_regular, start_recent
from streamfuse.monitor.kernels.traffic import Traffic, follow_traffic
from streamfuse.scoring.kernels.compiled import inner, kernel

# How many probes the mix of traffic is averaged over, and how many it takes to be known at all.
SPAN, SETTLING = 512.0, 32
# Among strangers clarity is skewed, and its mean deviation so small that each lull would pass for a new mix.
LEAST_DEVIATION = 0.8
# However good the matcher was, fewer misses than this never fire.
FEWEST_MISSES = 16
FEWEST_TRIALS = 10


class Reference(NamedTuple):
    """Segments x matchers. Among strangers a favourite is less often right, so each mix has its counts."""

    hits: AnyArray  # x (clarity levels, then labels)
    trials: AnyArray
    recent: AnyArray
    quick: Floats  # the share of hits in the last 16 trials or so
    share: Floats  # and in the last 100
    usual: Floats  # what the reference gave for those
    tried: Floats
    rate: Floats  # the share of probes that have a target
    regulars: Floats  # the share of recent targets that had been seen shortly before


class Trials(NamedTuple):
    sequence: Ints
    segment: Ints
    # The rest are probes x matchers.
    target: Keys  # the label or the others' favourite, or 0
    labelled: Bools
    hit: Bools
    clarity: Floats
    count: Ints  # type: ignore[assignment]  # hides tuple.count, to keep the name in Evidence
    dense: Bools
    quarantined: Bools


def start_reference(matchers: int) -> dict[str, Any]:
    return {
        **{name: np.zeros((1, matchers, CLARITY_LEVELS + 1), np.float32) for name in ("hits", "trials")},
        "recent": start_recent(matchers),
        **{name: np.zeros((1, matchers)) for name in Reference._fields[3:]},
    }


@kernel
def follow(
    cusum: Cusum, traffic: Traffic, known: Reference, trials: Trials, kept: float, size: int, start: int
) -> int:
    """`kept` is the share of its accuracy that a decayed matcher keeps, and `size` that of the reference."""
    for row in range(start, len(trials.sequence)):
        segment, sequence, changed = trials.segment[row], trials.sequence[row], False
        for number in range(trials.target.shape[1]):
            at, test, target = (segment, number), (segment, number, 0), trials.target[row, number]
            accused = is_firing(cusum, 0, number) or is_firing(cusum, segment, number)
            if trials.quarantined[row, number]:
                if not accused:  # What led up to the quarantine was the fault.
                    advance(cusum, test, -cusum.limit, sequence, True)
                continue
            count, labelled = trials.count[row, number], trials.labelled[row, number]
            if not count:
                continue
            traffic.deviation[at] = max(traffic.deviation[at], LEAST_DEVIATION)
            if follow_traffic(traffic, at, trials.clarity[row, number], 0.0, 0.0, SPAN) and not accused:
                advance(cusum, test, -0.5, sequence, False)
            known.rate[at] += ((target != 0) - known.rate[at]) / min(traffic.age[at], SPAN)
            if not (target and (labelled or traffic.age[at] > SETTLING)):
                continue
            regular = is_regular(known.recent[at], target, count, trials.dense[row, number])
            known.regulars[at] += (regular - known.regulars[at]) / 64
            if regular:
                continue
            # Where most targets are regulars, so are many of the rest, from further back than is remembered.
            weight, hit = min(2 * (1 - known.regulars[at]), 1.0), trials.hit[row, number]
            cell = CLARITY_LEVELS if labelled else clarity_level(traffic.clarity[at])
            hits, tried = _reference(known, at, cell)
            for scope in range(2 if segment else 1):
                _note(known, (scope * segment, number), hit, hits / tried if tried else 1.0 * hit)
            # A full reference keeps its error for good, and the segments' errors add up in the whole stream.
            usual = _lower_bound(hits, tried, 2.0 if tried >= size else 1.0 if segment else 0.0)
            if tried >= FEWEST_TRIALS and usual > 0.01:
                if 2 * known.quick[at] < usual**2:  # A collapse is left to `matcher_failure`.
                    continue
                step = _step(hit, usual, kept, known.rate[at], cusum.limit)
                changed |= advance(cusum, test, weight * step, sequence, True)
            if tried < size and not accused:
                known.hits[segment, number, cell] += weight * hit
                known.trials[segment, number, cell] += weight
        if changed:
            return row
    return len(trials.sequence)


@inner
def _lower_bound(hits: float, tried: float, errors: float) -> float:
    share = (hits + 0.5) / (tried + 1)
    return share - errors * math.sqrt(share * (1 - share) / (tried + 1))


@inner
def _step(hit: bool, usual: float, kept: float, rate: float, limit: float) -> float:
    """The log-likelihood ratio, scaled so that false alarms come about once in exp(limit) probes.

    A level that falls by d a probe reaches h once in about exp(h) / d probes. So where trials are few or say
    little, a lower level is as rare.
    """
    found, missed = math.log(kept), math.log((1 - kept * usual) / (1 - usual))
    drift = -rate * (usual * found + (1 - usual) * missed)
    needed = max(limit + math.log(min(drift, 1.0)), limit / 2, FEWEST_MISSES * missed)
    return (found if hit else missed) * limit / needed


@inner
def _reference(known: Reference, at: tuple[int, int], cell: int) -> tuple[float, float]:
    """With the neighbouring mixes, and chiefly the less clear ones, in which it can only have done worse."""
    first, end = (
        (cell, cell + 1) if cell == CLARITY_LEVELS else (max(cell - 3, 0), min(cell + 2, CLARITY_LEVELS))
    )
    hits = tried = 0.0
    for near in range(first, end):
        hits, tried = hits + known.hits[at][near], tried + known.trials[at][near]
    return hits, tried


@inner
def _note(known: Reference, at: tuple[int, int], hit: bool, usual: float) -> None:
    tried = known.tried[at] = known.tried[at] + 1
    known.quick[at] += (hit - known.quick[at]) / min(tried, 16)
    known.share[at] += (hit - known.share[at]) / min(tried, 100)
    known.usual[at] += (usual - known.usual[at]) / min(tried, 100)

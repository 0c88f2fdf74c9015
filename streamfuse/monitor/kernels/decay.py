"""Tests whether a matcher leads with the mate less often than it did."""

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
# However good the matcher was, fewer misses than this never fire.
FEWEST_MISSES = 32
# A sudden fall below this share of the reference is left to `matcher_failure`.
COLLAPSE = 0.25


class Reference(NamedTuple):
    """Segments x matchers. Among strangers a favourite is less often right, so each mix has its counts."""

    hits: AnyArray  # x (clarity levels, then labels)
    trials: AnyArray
    recent: AnyArray
    quick: Floats  # the share of hits in the last 16 trials or so
    share: Floats  # and in the last 100
    usual: Floats  # what the reference gave for those
    tried: Floats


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
        **{name: np.zeros((1, matchers)) for name in ("quick", "share", "usual", "tried")},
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
            count, labelled, hit = (
                trials.count[row, number],
                trials.labelled[row, number],
                trials.hit[row, number],
            )
            if (
                count
                and follow_traffic(traffic, at, trials.clarity[row, number], 0.0, 0.0, SPAN)
                and not accused
            ):
                advance(cusum, test, -0.5, sequence, False)
            if not (count and target and (labelled or traffic.age[at] > SETTLING)):
                continue
            if is_regular(known.recent[at], target, count, trials.dense[row, number]):
                continue
            cell = CLARITY_LEVELS if labelled else clarity_level(traffic.clarity[at])
            hits, tried = _reference(known, at, cell)
            for scope in range(2 if segment else 1):
                _note(known, (scope * segment, number), hit, hits / tried if tried else 1.0 * hit)
            if (
                tried < size
                and not accused
                and 4 * max(cusum.level[test], cusum.level[0, number, 0]) < cusum.limit
            ):
                known.hits[segment, number, cell] += hit
                known.trials[segment, number, cell] += 1
            # The level climbs below about halfway to `kept`. That must be clear of the reference's error.
            share = (hits + 1) / (tried + 2)
            error = math.sqrt(share * (1 - share) / (tried + 2))
            usual = min(share - error, (share - 4.5 * error) / (1 + kept) * 2)
            if usual > 0.01 and known.quick[at] > COLLAPSE * usual:
                missed = math.log((1 - kept * usual) / (1 - usual))
                scale = min(cusum.limit / FEWEST_MISSES / missed, 1.0)
                changed |= advance(cusum, test, scale * (math.log(kept) if hit else missed), sequence, True)
        if changed:
            return row
    return len(trials.sequence)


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

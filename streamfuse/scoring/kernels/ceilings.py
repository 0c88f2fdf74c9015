"""Looks up how far each candidate's terms can rise. `scoring.ceilings` has the ladder and the proof."""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Floats, Ints, Refs
from streamfuse.scoring.kernels.compiled import choose, inner, kernel, lowest_bit
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.simd import LANES, look_up, passing

# The rungs below a row's best scores. With the last of those, they fill one vector.
STEPS = LANES - 1
# Rounding must never put a score on a rung below it. Anything smaller than TINY is not divided by.
SHORTENED, TINY = 1 - 1e-6, 1e-30


class Picks(NamedTuple):
    refs: Refs  # probes x places, padded with NO_REF
    rest: Ints  # (the fusion, then with each matcher toggled) x probes: how far those left out can rise


def empty_picks(changes: Ints, places: int) -> Picks:
    matchers, probes = changes.shape
    return Picks(np.full((probes, places), NO_REF, np.int32), np.empty((1 + matchers, probes), np.int64))


@kernel
def fill_rungs(top: Floats, low: Floats, rungs: Floats) -> None:
    """The best scores, padded with the lowest, and in any rungs that are left even steps down to that."""
    depth, steps = top.shape[1], rungs.shape[1] - top.shape[1]
    for probe in range(len(top)):
        best, own, lowest = top[probe], rungs[probe], low[probe]
        for place in range(depth):
            own[place] = choose(best[place] > lowest, best[place], lowest)
        cut, lower = own[depth - 1], own[depth:]
        for step in range(steps):
            lower[step] = max(cut - (cut - lowest) / steps * (step + 1), lowest)


@kernel
def measure_rises(
    terms: Floats, weights: Floats, most: int, changes: Ints, floors: Floats, rises: AnyArray, units: Floats
) -> None:
    """The highest rises of a probe add up to `most` units, before each is rounded up."""
    for probe in range(len(units)):
        span = TINY
        for matcher in range(len(terms)):
            own, weight = terms[matcher, probe], weights[matcher]
            floors[matcher, probe] = weight * own[-1] if changes[matcher, probe] else 0.0
            span += weight * (own[0] - own[-1]) if changes[matcher, probe] else 0.0
        units[probe] = span / most
        for matcher in range(len(terms)):
            own, rise = terms[matcher, probe], rises[matcher, probe]
            last, scale = own[-1], weights[matcher] / units[probe] * abs(changes[matcher, probe])
            for rung in range(len(own)):
                height = np.ceil((own[rung] - last) * scale)
                rise[rung] = np.int32(choose(height > 0, height, 0.0))


@kernel
def pick_from_lists(refs: Refs, rises: Refs, changes: Ints, slots: Refs, totals: Refs, picks: Picks) -> None:
    """`refs` is probes x matchers x places. A candidate's total is kept in the first cell that names it.

    `slots` is zeros by ref. It gets cells' numbers from 1, so those of earlier probes need no clearing.
    """
    depth = refs.shape[2]
    for probe in range(len(refs)):
        totals[:], first = 0, probe * len(totals) + 1
        for matcher in range(len(rises)):
            own, rise = refs[probe, matcher], rises[matcher, probe]
            for place in range(depth if changes[matcher, probe] < 0 else 0):
                if own[place] != NO_REF:
                    ref = np.uint32(own[place])
                    cell = choose(slots[ref] >= first, np.int64(slots[ref]), first + matcher * depth + place)
                    slots[ref] = cell
                    totals[np.uint64(cell - first)] += rise[place]
        rest = picks.rest[0, probe] = _pick(totals, refs[probe].reshape(len(totals)), picks.refs[probe])
        for matcher in range(len(rises)):
            picks.rest[1 + matcher, probe] = rest + (changes[matcher, probe] > 0) * rises[matcher, probe, 0]


@kernel
def pick_from_rows(
    rises: AnyArray, changes: Ints, probes: Ints, refs: Refs, totals: Refs, picks: Picks
) -> None:
    """`rises` is matchers x these probes x columns, which `refs` names."""
    for row, probe in enumerate(probes):
        totals[:] = 0
        for matcher in range(len(rises)):
            own = rises[matcher, row]
            for column in range(len(totals) if changes[matcher, probe] < 0 else 0):
                totals[column] += own[column]
        picks.rest[0, probe] = _pick(totals, refs, picks.refs[probe])
        for matcher in range(len(rises)):
            own, change, highest = rises[matcher, row], np.int32(changes[matcher, probe]), np.int32(0)
            for column in range(len(totals)):
                highest = max(highest, np.int32(totals[column] + change * own[column]))
            picks.rest[1 + matcher, probe] = highest


@inner
def _pick(totals: Refs, refs: Refs, picked: Refs) -> int:
    """Takes out the highest totals that there is room for, and returns a level that no other passes."""
    low, high = np.int32(0), np.int32(0)
    for cell in range(len(totals)):
        high = max(high, totals[cell])
    while low < high:
        middle, above = np.int32((low + high) // 2), np.int32(0)
        for cell in range(len(totals)):
            above = np.int32(above + (totals[cell] > middle))
        if above > len(picked):
            low = np.int32(middle + 1)
        else:
            high = middle
            if above == len(picked):
                break
    found = 0
    for start in range(0, len(totals), LANES):
        bits = passing(totals, start, high)
        while bits:
            cell = start + lowest_bit(bits)
            picked[found], totals[cell] = refs[cell], -(2**30)
            found, bits = found + 1, bits & (bits - 1)
    return int(high)


@kernel
def look_up_rises(
    matrix: AnyArray,
    sign: float,
    rows: Ints,
    top_columns: Refs,
    rungs: Floats,
    rises: AnyArray,
    probes: Ints,
    found: AnyArray,
) -> None:
    """One matcher's, as these probes x columns. Whatever a failed comparison gets is a ceiling for it."""
    depth = top_columns.shape[1]
    for number, probe in enumerate(probes):
        row, own, lower = matrix[rows[probe]], found[number], rises[probe, depth - 1 :]
        cut = rungs[probe, depth - 1]
        fall = cut - rungs[probe, -1]
        pace = SHORTENED * STEPS / fall if fall > TINY else 0.0
        for start in range(0, len(row), LANES):
            look_up(row, start, sign, cut, pace, lower, own)
        for place, column in enumerate(top_columns[probe]):
            if column != NO_REF:
                own[column] = rises[probe, place]

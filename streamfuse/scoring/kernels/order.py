"""Puts candidates in order: by fused score, then by the matchers' own order, then by id.

The matchers' own order is the weighted sum of where each one has the candidate between its lowest and highest
score, and then the number that list it. Neither falls when a score rises or is listed, so the fast path's
bound holds for the whole order.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Refs, frozen
from streamfuse.scoring.kernels.compiled import choose, inner, kernel
from streamfuse.scoring.kernels.ids import NO_REF, Text, precedes


class Candidates(NamedTuple):
    """Each probe's last cell is no real candidate: it scores at least as well as any that is not here."""

    refs: Refs  # probes x cells
    raw: Floats  # matchers x probes x cells
    listed: Bools
    low: Floats  # matchers x probes
    high: Floats
    cuts: Floats  # matchers x probes: a candidate that passes none of those that count loses `penalty`
    penalty: float
    weights: Floats  # matchers
    text: Text
    earliest: int  # every ref below this is among the cells


class Best(NamedTuple):
    cells: Refs  # probes x places; NO_REF for an empty place
    scores: Floats
    exact: Bools  # probes: no candidate that is not here could have taken a place


@kernel
def own_order(candidates: Candidates, counted: Bools, levels: Floats, listings: Ints) -> None:
    """The two tie-breakers of every cell. `counted` is probes x matchers, here and below."""
    for probe in range(len(levels)):
        for cell in range(levels.shape[1]):
            levels[probe, cell], listings[probe, cell] = _own_order(candidates, counted, probe, cell)


def find_best(candidates: Candidates, counted: Bools, fused: Floats, places: int) -> Best:
    """`fused` is NaN for a cell that holds no candidate."""
    shape = (len(fused), places)
    best = Best(np.full(shape, NO_REF, np.int32), np.full(shape, np.nan), np.empty(len(fused), bool))
    fill_best(candidates, counted, frozen(fused), np.empty(fused.shape[1]), best)
    return best


@kernel
def fill_best(candidates: Candidates, counted: Bools, fused: Floats, levels: Floats, best: Best) -> None:
    top, bound = best.cells.shape[1], fused.shape[1] - 1
    for probe in range(len(fused)):
        row, cells, scores = fused[probe], best.cells[probe], best.scores[probe]
        kept, floor, has_levels = 0, -np.inf, False
        for cell in range(bound):
            score = row[cell]
            if not score >= floor:
                continue
            place = kept
            while place > 0 and scores[np.uint64(place - 1)] < score:
                place -= 1
            first = 0 if place > 0 and scores[np.uint64(place - 1)] == score else place
            if first < place and not has_levels:
                _fill_levels(candidates, counted, probe, levels)
                has_levels = True
            # Among equals, bisect. Most lose to the last, so that one is tried first.
            middle = place - 1
            while first < place:
                other = cells[np.uint64(middle)]
                wins = scores[np.uint64(middle)] == score and levels[cell] >= levels[other]
                if wins and (
                    levels[cell] > levels[other] or wins_tie(candidates, counted, probe, cell, other)
                ):
                    place = middle
                else:
                    first = middle + 1
                middle = (first + place) // 2
            if place < top:
                kept = min(kept + 1, top)
                for moved in range(kept - 1, place, -1):
                    here, above = np.uint64(moved), np.uint64(moved - 1)
                    cells[here], scores[here] = cells[above], scores[above]
                cells[place], scores[place] = cell, score
                floor = scores[top - 1] if kept == top else floor
        best.exact[probe] = beats_bound(
            candidates, counted, probe, cells[top - 1], scores[top - 1], row[bound]
        )


@inner
def wins_tie(candidates: Candidates, counted: Bools, probe: int, cell: int, other: int) -> bool:
    own, others = _own_order(candidates, counted, probe, cell), _own_order(candidates, counted, probe, other)
    if own != others:
        return own > others
    return precedes(candidates.text, candidates.refs[probe, cell], candidates.refs[probe, other])


@inner
def beats_bound(
    candidates: Candidates, counted: Bools, probe: int, cell: int, score: float, bound: float
) -> bool:
    """Whether the cell comes before every candidate that is not here."""
    if score != bound:
        return np.isnan(bound) or score > bound
    own = _own_order(candidates, counted, probe, cell)
    unseen = _own_order(candidates, counted, probe, candidates.refs.shape[1] - 1)
    return own > unseen or (own == unseen and candidates.refs[probe, cell] < candidates.earliest)


@inner
def _own_order(candidates: Candidates, counted: Bools, probe: int, cell: int) -> tuple[float, int]:
    level, listings = 0.0, 0
    for matcher in range(len(candidates.weights)):
        if counted[probe, matcher] and candidates.listed[matcher, probe, cell]:
            low, high = candidates.low[matcher, probe], candidates.high[matcher, probe]
            level += candidates.weights[matcher] * _share(candidates.raw[matcher, probe, cell], low, high)
            listings += 1
    return level, listings


@inner
def _fill_levels(candidates: Candidates, counted: Bools, probe: int, levels: Floats) -> None:
    """The same levels for a whole row, which is vectorized. Rows without a tie never need them."""
    levels[:] = 0.0
    for matcher in range(len(candidates.weights)):
        if counted[probe, matcher]:
            raw, listed = candidates.raw[matcher, probe], candidates.listed[matcher, probe].view(np.uint8)
            low, high = candidates.low[matcher, probe], candidates.high[matcher, probe]
            weight = candidates.weights[matcher]
            for cell in range(len(levels)):
                levels[cell] += choose(listed[cell] != 0, weight * _share(raw[cell], low, high), 0.0)


@inner
def _share(score: float, low: float, high: float) -> float:
    return float(choose(high > low, (score - low) / (high - low), 1.0))

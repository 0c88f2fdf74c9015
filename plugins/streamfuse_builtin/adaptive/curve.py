"""From a raw score to a matcher's term: a height in the row's tail, then a rising curve over that height."""

from typing import NamedTuple

import numpy as np
from numba import njit

from streamfuse.plugin import Array, Floats

kernel = njit(cache=True, nogil=True, error_model="numpy")

TAIL = 20
# With fewer scores than this, those between the first and the last say too little about the scale.
SHORTEST_TAIL = 5
# A matcher's usual scale and level are heeded only this far, so that stale ones do bounded harm.
MOST_RESCALING, MOST_SHIFT = 8.0, 3.0
# Heights are kept in half precision, and none this large needs telling from a larger one.
HIGHEST = 1e4
UNLISTED_GAP = 3.0
CLEAR = 3.0  # about the height of the best non-mate

# The slopes of `pieces` before there are labels.
PLAIN = np.array([1.0, 1.0, 0.0, 0.0])


class Tails(NamedTuple):
    """Probes x matchers: height = (score - origin) / scale."""

    origin: Floats
    scale: Floats
    floor: Floats  # the height of an unlisted candidate
    knot: Floats  # the height at which the tail usually begins
    own_scale: Floats  # of this row alone; 0 if its tail is flat


class Learned(NamedTuple):
    """By matcher."""

    usual: Floats  # x (scale, origin); NaN until they are known
    slopes: Floats  # x pieces
    discounts: Floats  # x places


@kernel
def heights_of(
    scores: Floats, top: Floats, low: Floats, places: Array, learned: Learned
) -> tuple[Floats, Floats]:
    """The fields of `Tails`, and heights like the matchers x probes x cells `scores`, where NaN is unlisted.

    `places` says where each cell's entry is among the discounts.
    """
    tails, heights = np.empty((5, scores.shape[1], len(scores))), np.empty(scores.shape)
    for matcher in range(len(scores)):
        own, discounts = tails[:, :, matcher], learned.discounts[matcher]
        _fill_tails(top[matcher], low[matcher], learned.usual[matcher, 0], learned.usual[matcher, 1], own)
        for probe in range(scores.shape[1]):
            origin, slope, floor = own[0, probe], 1 / own[1, probe], own[2, probe]
            row, place, found = scores[matcher, probe], places[probe], heights[matcher, probe]
            for cell in range(len(row)):
                height = (row[cell] - origin) * slope - discounts[place[cell]]
                found[cell] = min(height, HIGHEST) if height > floor else floor
    return tails, heights


@kernel
def terms_of(scores: Floats, top: Floats, low: Floats, places: Array, learned: Learned) -> Floats:
    tails, terms = heights_of(scores, top, low, places, learned)
    for matcher in range(len(terms)):
        apply_curve(terms[matcher], tails[3, :, matcher].copy(), learned.slopes[matcher])
        for probe in range(terms.shape[1]):
            if np.isnan(low[matcher, probe]):
                terms[matcher, probe] = 0.0
    return terms


@kernel
def _fill_tails(top: Floats, low: Floats, usual_scale: float, usual_origin: float, found: Floats) -> None:
    for probe in range(len(top)):
        size = TAIL
        while size > 1 and np.isnan(top[probe, size - 1]):
            size -= 1
        last, excess = top[probe, size - 1], 0.0
        for rank in range(1, size - 1):
            excess += top[probe, rank] - last
        if size >= SHORTEST_TAIL and excess > 0:
            own = excess / (size - 2)
        else:
            own = (excess + (top[probe, 0] - last)) / max(size - 1, 1)
        if usual_scale > 0:
            scale = (own + min(usual_scale, MOST_RESCALING * own)) / 2 if own > 0 else usual_scale
        else:
            scale = own if own > 0 else last - low[probe]
        scale = scale if scale > 0 else 1.0
        # Under an exponential tail, this is where a short list's 20th score would have been.
        origin = last - scale * np.log(TAIL / size)
        shift = (usual_origin - origin) / scale
        found[0, probe], found[1, probe], found[4, probe] = origin, scale, own
        found[2, probe] = max((low[probe] - origin) / scale - UNLISTED_GAP, -HIGHEST)
        found[3, probe] = 0.0 if np.isnan(shift) else min(max(shift, -MOST_SHIFT), MOST_SHIFT)


@kernel
def apply_curve(heights: Floats, knots: Floats, slopes: Floats) -> None:
    """Replaces each height by the sum of its `pieces`, each times its slope."""
    first, second, third, fourth = slopes
    for probe in range(len(heights)):
        row, knot = heights[probe], knots[probe]
        for cell in range(len(row)):
            above, below, clear, usual = _pieces(row[cell], knot)
            row[cell] = first * above + second * below + third * clear + fourth * usual


@kernel
def pieces(heights: Floats, knots: Floats, usable: Array) -> Floats:
    """Probes x matchers x cells become probes x cells x matchers x pieces, with 0 where not `usable`."""
    probes, matchers, cells = heights.shape
    found = np.zeros((probes, cells, matchers, len(PLAIN)))
    for probe in range(probes):
        for matcher in range(matchers):
            for cell in range(cells if usable[probe, matcher] else 0):
                own = found[probe, cell, matcher]
                own[0], own[1], own[2], own[3] = _pieces(heights[probe, matcher, cell], knots[probe, matcher])
    return found


@njit(inline="always", error_model="numpy")
def _pieces(height: float, knot: float) -> tuple[float, float, float, float]:
    """None falls as the height rises. The second levels off at -2: no matcher can veto a candidate."""
    depth = min(height, 0.0)
    return max(height, 0.0), depth / (2 - depth / 2), max(height - CLEAR, 0.0), max(height - knot, 0.0)

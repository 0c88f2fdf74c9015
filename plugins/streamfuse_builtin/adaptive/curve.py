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
    """For one matcher, by probe: height = (score - origin) / scale."""

    origin: Floats
    scale: Floats
    floor: Floats  # the height of an unlisted candidate
    knot: Floats  # the height at which the tail usually begins
    own_scale: Floats  # of this row alone; 0 if its tail is flat


def tails_of(top: Floats, low: Floats, usual_scale: float | None, usual_origin: float | None) -> Tails:
    usual = (np.nan if value is None else value for value in (usual_scale, usual_origin))
    return Tails(*_tails(np.array(top[:, :TAIL]), np.array(low), *usual))


@kernel
def _tails(top: Floats, low: Floats, usual_scale: float, usual_origin: float) -> Floats:
    found = np.empty((5, len(top)))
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
    return found


@kernel
def fill_heights(scores: Floats, tails: Tails, places: Array, discounts: Floats, heights: Floats) -> None:
    """`places` says where each cell's entry is in `discounts`. An unlisted cell has the score NaN."""
    for probe in range(len(scores)):
        origin, slope, floor = tails.origin[probe], 1 / tails.scale[probe], tails.floor[probe]
        row, place, found = scores[probe], places[probe], heights[probe]
        for cell in range(len(row)):
            height = (row[cell] - origin) * slope - discounts[place[cell]]
            found[cell] = min(height, HIGHEST) if height > floor else floor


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

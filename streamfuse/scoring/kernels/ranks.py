"""The ranks of a ballot. `comparisons.mean_ranks` is the definition."""

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, frozen
from streamfuse.scoring.kernels.compiled import choose, kernel
from streamfuse.scoring.kernels.scan import Reading, is_valid

# Scores that are counted at a time, so that they stay in the nearest cache.
STRETCH = 4096


def listed_ranks(raw: Floats, listed: Bools) -> Floats:
    """Along the last axis, from 1 for the highest. Equal scores share their mean rank; NaN if not listed."""
    # NumPy's vectorized sort gives up on a row with a NaN.
    keys, ranks = np.fmin(-raw, np.inf).reshape(-1, raw.shape[-1]), np.empty(raw.shape)
    _fill_ranks(keys, keys.argsort(), frozen(listed).reshape(keys.shape), ranks.reshape(keys.shape))
    return ranks


@kernel
def _fill_ranks(keys: Floats, orders: Ints, listed: Bools, ranks: Floats) -> None:
    for row in range(len(keys)):
        order, first = orders[row], 0
        ranks[row][:] = np.nan
        while first < len(order) and keys[row, order[first]] < np.inf:
            end = first + 1
            while end < len(order) and keys[row, order[end]] == keys[row, order[first]]:
                end += 1
            for cell in order[first:end]:
                if listed[row, cell]:
                    ranks[row, cell] = (first + 1 + end) / 2
            first = end


def counted_ranks(matrix: AnyArray, reading: Reading, rows: Ints, scores: Floats, ties: bool) -> Floats:
    """The same for a few scores of each row, without sorting it. Without `ties`, equals share the first."""
    stored, valid = scores.astype(matrix.dtype), np.empty(STRETCH, matrix.dtype)
    above = np.nextafter(stored, np.inf)
    levels = np.concatenate([above, stored], axis=1) if ties else above
    counts = np.zeros(levels.shape, np.int64)
    _count_at_least(frozen(matrix), reading, rows, levels, valid, counts)
    first = counts[:, : scores.shape[1]] + 1
    last = counts[:, scores.shape[1] :] if ties else first
    return np.where(np.isnan(scores), np.nan, (first + last) / 2)


@kernel
def _count_at_least(
    matrix: AnyArray, reading: Reading, rows: Ints, levels: AnyArray, valid: AnyArray, counts: Ints
) -> None:
    for probe in range(len(rows)):
        for first in range(0, matrix.shape[1], STRETCH):
            stored = matrix[rows[probe]][first : first + STRETCH]
            for column in range(len(stored)):
                valid[column] = choose(
                    is_valid(stored[column], reading), reading.sign * stored[column], np.nan
                )
            for cell in range(levels.shape[1]):
                level, count = levels[probe, cell], np.int32(0)  # of 32 bits, to fill the vectors
                for column in range(np.uint64(len(stored))):
                    count = np.int32(count + (valid[column] >= level))
                counts[probe, cell] += count

"""The ranks of a ballot. `comparisons.mean_ranks` is the definition."""

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, frozen
from streamfuse.scoring.kernels.compiled import kernel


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

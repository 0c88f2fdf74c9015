"""The passes over normalized scores that come before and after a fuser."""

from functools import partial

import numpy as np

from streamfuse.arrays import Bools, Floats
from streamfuse.scoring.kernels.compiled import choose, kernel


@kernel
def count_outside(values: Floats, wanted: Bools, low: float, high: float) -> int:
    count = 0
    for i in range(len(values)):
        count += wanted[i] & ~((values[i] >= low) & (values[i] <= high))
    return count


# Listed results are known to be finite, and saying so lets the minimum be vectorized.
@partial(kernel, fastmath={"nnan", "nsz", "reassoc"})
def fill_unlisted(results: Floats, listed: Bools, lowest: float, filled: Floats) -> None:
    """Unlisted cells get `lowest` or, if that is infinite, the lowest listed result of their row."""
    for probe in range(len(results)):
        given, known, row = results[probe], listed[probe].view(np.uint8), filled[probe]
        floor = lowest
        if floor == -np.inf:
            floor = np.inf
            for cell in range(len(row)):
                floor = min(floor, choose(known[cell] != 0, given[cell], np.inf))
        for cell in range(len(row)):
            row[cell] = choose(known[cell] != 0, given[cell], floor)

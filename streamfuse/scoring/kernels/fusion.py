"""The passes over normalized scores that come before and after a fuser."""

from functools import partial

import numpy as np

from streamfuse.arrays import Bools, Floats
from streamfuse.scoring.kernels.compiled import choose, kernel

LARGEST = float(np.finfo(np.float64).max)


@kernel
def count_outside(values: Floats, wanted: Bools, low: float, high: float) -> int:
    count = 0
    for i in range(len(values)):
        count += wanted[i] & ~((values[i] >= low) & (values[i] <= high))
    return count


@kernel
def copy_listed(results: Floats, raw: Floats, low: float, high: float, listed: Bools, filled: Floats) -> int:
    """Marks the cells with a raw score, and gives the others `low`. Returns `count_outside` of the first."""
    count, marks = 0, listed.view(np.uint8)
    for i in range(len(results)):
        result, known = results[i], not np.isnan(raw[i])
        marks[i], filled[i] = known, choose(known, result, low)
        count += known & ~((result >= low) & (result <= high))
    return count


# Listed results are known to be finite, and saying so lets the minimum be vectorized.
@partial(kernel, fastmath={"nnan", "nsz", "reassoc"})
def fill_unlisted(results: Floats, listed: Bools, lowest: float, filled: Floats) -> None:
    """Unlisted cells get `lowest` or, if that is infinite, the lowest listed result of their row.

    Where all the listed results are equal, as for a lone hit, that would erase the one thing that the matcher
    said. Unlisted cells then get one less.
    """
    for probe in range(len(results)):
        given, known, row = results[probe], listed[probe].view(np.uint8), filled[probe]
        floor = lowest
        if floor == -np.inf:
            # In passes of their own: together they would not be vectorized, and would branch on every cell.
            for cell in range(len(row)):
                row[cell] = choose(known[cell] != 0, given[cell], LARGEST)
            floor, higher = LARGEST, 0
            for cell in range(len(row)):
                floor = min(floor, row[cell])
            for cell in range(len(row)):
                higher += (known[cell] != 0) & (row[cell] > floor)
            floor -= not higher
        for cell in range(len(row)):
            row[cell] = choose(known[cell] != 0, given[cell], floor)

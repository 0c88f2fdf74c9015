"""Looks up chosen candidates in dense rows."""

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Refs
from streamfuse.scoring.kernels.compiled import choose, kernel
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.scan import Reading, is_valid
from streamfuse.scoring.kernels.simd import prefetch

# A row has left the cache between its scan and its look-ups, so those are started this many probes early.
GATHER_AHEAD = 2


@kernel
def blank_repeats(refs: Refs, seen_in_row: Refs) -> None:
    """`seen_in_row` has a spare last entry for refs outside the galleries, which stay as they are."""
    spare = np.uint32(len(seen_in_row) - 1)
    for probe in range(len(refs)):
        own = refs[probe]
        for slot in range(len(own)):
            place = min(np.uint32(own[slot]), spare)
            own[slot] |= NO_REF * ((seen_in_row[place] == probe + 1) & (place != spare))
            seen_in_row[place] = probe + 1


@kernel
def gather(
    matrix: AnyArray,
    column_of_ref: Refs,
    reading: Reading,
    skip: Bools,
    rows: Ints,
    refs: Refs,
    scores: Floats,
) -> None:
    outside = np.uint32(len(column_of_ref) - 1)
    for probe in range(len(rows)):
        row, wanted, found = matrix[rows[probe]], refs[probe], scores[probe]
        if skip[rows[probe]]:
            found[:] = np.nan
            continue
        later = min(probe + GATHER_AHEAD, len(rows) - 1)
        later_row = matrix[rows[later]]
        for ref in refs[later]:
            prefetch(later_row, column_of_ref[min(np.uint32(ref), outside)])
        # No branch depends on what is loaded, so the cache misses overlap.
        for slot in range(len(wanted)):
            column = column_of_ref[min(np.uint32(wanted[slot]), outside)]
            stored = row[np.uint32(max(column, 0))]
            found[slot] = choose((column >= 0) & is_valid(stored, reading), reading.sign * stored, np.nan)

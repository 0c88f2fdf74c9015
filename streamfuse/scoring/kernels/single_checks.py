"""Whether an input check could refuse one probe. Where it could, the probe goes through the check itself."""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys, Refs
from streamfuse.scoring.kernels.compiled import inner, kernel
from streamfuse.scoring.kernels.ids import NO_REF, Text, find_sorted
from streamfuse.scoring.kernels.scan import Scan
from streamfuse.scoring.kernels.single_read import read_only
from streamfuse.scoring.kernels.spelling import INITIAL, KIND, LENGTH, NO_ID, NOT_ASCII, summarize_ids

FACETS = tuple(map(np.uint64, (KIND, LENGTH, INITIAL)))
CLEAR, DOUBTFUL, ALIKE = range(3)


class Doubts(NamedTuple):
    """What is still to be checked. Arrays are by matcher unless marked."""

    codes: Floats  # every failure code, sorted
    signs: Floats  # 0 where failure codes are not guessed at
    may_rise: Bools
    may_be_reversed: Bools
    spelled: Bools  # its ids are compared with the others'
    recent: Keys  # matchers x earlier probes: their forms, oldest first; no rows if forms are not checked
    enrolled: Keys  # the galleries' loose keys, sorted
    refs: Refs  # scratch: the top of each matcher's list, and then a row for the label
    loose: Keys
    forms: Keys


@kernel
def screen(
    doubts: Doubts, found: Scan, text: Text, keys: Keys, spans: Ints, scores: Floats, label: int
) -> int:
    """`label` is the ref of the mate's id, if there is one."""
    refs, recent = doubts.refs, doubts.recent
    for number in range(len(spans)):
        sign, worst, best = doubts.signs[number], found.low[number], found.top[number, 0]
        if sign and (_holds(doubts.codes, sign * worst) or _holds(doubts.codes, sign * best)):
            return DOUBTFUL
        if sign < 0 and best > 0 and best == np.rint(best):
            return DOUBTFUL
        if found.valid[number] >= 3 and worst < best:
            if doubts.may_rise[number] and scores[spans[number, 0] - text.ordered] == worst:
                return DOUBTFUL
            if doubts.may_be_reversed[number] and keys[found.low_refs[number]] == keys[label]:
                return DOUBTFUL
        for place in range(refs.shape[1]):
            refs[number, place] = found.top_refs[number, place] if doubts.spelled[number] else NO_REF
    refs[-1, 0] = label if label != NO_REF and find_sorted(text, text, label) == NO_REF else NO_REF
    summarize_ids(text, read_only(refs), doubts.loose, doubts.forms)
    shared = ~np.uint64(0)
    for number in range(len(recent)):
        own = newer = doubts.forms[number]
        for place in range(recent.shape[1] - 1, -1, -1):
            recent[number, place], newer = newer, recent[number, place]
            own |= newer
        shared &= own if own else ~own
    if not (shared & FACETS[0] and shared & FACETS[1] and shared & FACETS[2]):
        return DOUBTFUL
    return ALIKE if look_alike(refs, doubts.loose, keys, doubts.enrolled) else CLEAR


@kernel
def look_alike(refs: Refs, loose: Keys, keys: Keys, enrolled: Keys) -> bool:
    """Whether an id from outside the galleries has another's loose key, or has none yet."""
    all_refs, all_loose = refs.reshape(-1), loose.reshape(-1)
    for cell in range(len(all_refs)):
        ref, own = all_refs[cell], all_loose[cell]
        if ref < len(enrolled) or own == NO_ID:
            continue
        if own == NOT_ASCII or _holds(enrolled, own):
            return True
        for other in range(cell):
            if all_loose[other] == own and keys[all_refs[other]] != keys[ref]:
                return True
    return False


@inner
def _holds(ordered: AnyArray, value: float) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low < len(ordered) and bool(ordered[low] == value)

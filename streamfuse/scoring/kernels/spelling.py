"""Quick summaries of how ids are written, by which the input checks find the few that need a closer look."""

import numpy as np

from streamfuse.arrays import Bools, Keys, Refs
from streamfuse.scoring.kernels.compiled import inlined, kernel
from streamfuse.scoring.kernels.ids import Text, extent, word_at

SPACE, POINT, ZERO, NINE = b" .09"
LOWER_CASE, HIGH_BITS = np.uint64(0x2020202020202020), np.uint64(0x8080808080808080)

NO_ID, NOT_ASCII = np.uint64(0), np.uint64(1)

# An id's form has one bit on in each of these: whether it is a number, its length, and its first character.
KIND, LENGTH, INITIAL = 0b11, 2**32 - 4, 2**64 - 2**32


@kernel
def summarize_ids(text: Text, refs: Refs, loose_keys: Keys, forms: Keys) -> None:
    """For each row of refs, a loose key for each id, and the union of their forms.

    ASCII ids with one `plain_spelling` have one loose key, and few others do.
    """
    for row in range(len(refs)):
        form = np.uint64(0)
        for slot in range(refs.shape[1]):
            loose_keys[row, slot] = NO_ID
            if refs[row, slot] >= 0:
                start, size = extent(text, refs[row, slot])
                if size:
                    form |= _form(text, start, size)
                    loose_keys[row, slot] = _loose_key(text, start, start + size)
        forms[row] = form


@kernel
def mark_lookalikes(loose_keys: Keys, keys: Keys, table: Refs, marks: Bools) -> None:
    """Marks the rows in which two different ids have one loose key. `table` is 2^n entries of -1."""
    mask, width = np.uint64(len(table) - 1), keys.shape[1]
    for row in range(len(keys)):
        # Entries hold a cell's number, so those of earlier rows count as empty and need no clearing.
        first = row * width
        for slot in range(width):
            loose = loose_keys[row, slot]
            if loose == NO_ID:
                continue
            bucket = (loose >> np.uint64(40)) & mask
            while table[bucket] >= first and loose_keys[row, table[bucket] - first] != loose:
                bucket = (bucket + np.uint64(1)) & mask
            if table[bucket] < first:
                table[bucket] = first + slot
            elif keys[row, table[bucket] - first] != keys[row, slot]:
                marks[row] = True


@inlined
def _form(text: Text, start: int, size: int) -> np.uint64:
    first, last = text.data[np.uint64(start)], text.data[np.uint64(start + size - 1)]
    leading_digit = (first >= ZERO) & (first <= NINE)
    number = leading_digit & (last >= ZERO) & (last <= NINE)
    one, initial = np.uint64(1), (first & 31) * (not leading_digit)
    return one << np.uint64(number) | one << np.uint64(2 + min(size, 29)) | one << np.uint64(32 + initial)


@inlined
def _loose_key(text: Text, start: int, stop: int) -> np.uint64:
    data = text.data
    while stop > start and data[np.uint64(stop - 1)] <= SPACE:
        stop -= 1
    end = stop
    while end > start and data[np.uint64(end - 1)] == ZERO:
        end -= 1
    if start < end < stop and data[np.uint64(end - 1)] == POINT:
        stop = end - 1
    while start < stop and (data[np.uint64(start)] <= SPACE or data[np.uint64(start)] == ZERO):
        start += 1
    key, seen = np.uint64(stop - start), np.uint64(0)
    for at in range(start, stop, 8):
        word = word_at(data, at, stop)
        seen |= word
        key = (key ^ (key >> np.uint64(29)) ^ (word | LOWER_CASE)) * np.uint64(0x9E3779B97F4A7C15)
    return NOT_ASCII if seen & HIGH_BITS else max(key, np.uint64(2))

"""Remembers who has probed lately, so that a few people count once however often they come."""

import numpy as np

from streamfuse.arrays import AnyArray
from streamfuse.scoring.kernels.compiled import inner

# Slow changes need a long memory, since other regulars would pass for one. It holds half of each id.
LONG_MEMORY = 48


def start_recent(matchers: int) -> AnyArray:
    return np.zeros((1, matchers, LONG_MEMORY), np.uint32)


@inner
def is_regular(recent: AnyArray, key: np.uint64, count: int, dense: bool) -> bool:
    return is_repeat(recent, np.uint32(key ^ (key >> np.uint64(32))), count / 4 if dense else LONG_MEMORY)


@inner
def is_repeat(recent: AnyArray, key: np.uint64 | np.uint32, depth: float) -> bool:
    """Whether the key is among the last `depth` distinct ones, which should be few in a small gallery."""
    found = 0
    for place in range(int(min(depth + 1, len(recent)))):
        found += recent[place] == key
    if not found:
        # Unsigned, so that numba adds no check for a negative index, and the shift becomes one copy.
        for place in range(len(recent) - 1, 0, -1):
            recent[np.uint64(place)] = recent[np.uint64(place - 1)]
        recent[0] = key
    return found > 0

"""Page's CUSUM, run in each segment and in the whole stream at once. Every built-in rule rests on it.

A step is the log of how much likelier a probe is under a fault than without. The level adds steps up, never
falls below 0, and fires at `limit`, which healthy probes reach at most about once in exp(limit) (Lorden,
1971). It resolves when it is back at 0.

Arrays are segments x subjects x tests. A subject, such as a matcher, has one alert for all of its tests.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints
from streamfuse.plugin import State
from streamfuse.scoring.kernels.compiled import inner

FIELDS = ("level", "onset", "firing")


class Cusum(NamedTuple):
    level: Floats
    onset: Ints  # the first probe after the last that looked healthy, or -1 before any
    firing: Bools
    limit: float


def start_cusum(subjects: int, tests: int) -> State:
    shape = (1, subjects, tests)
    return {"level": np.zeros(shape), "onset": np.full(shape, -1), "firing": np.zeros(shape, bool)}


def open_cusum(state: State, false_alarms: float) -> Cusum:
    return Cusum(state["level"], state["onset"], state["firing"], -math.log(false_alarms))


def changes(run: Callable[[int], int], rows: int, watched: Bools | Ints) -> Iterator[tuple[int, int, int]]:
    """The row, segment and subject of each change in `watched`.

    `run` goes from a given row to the first that changes anything and returns that, or else `rows`.
    """
    row, before = -1, watched.copy()
    while (row := run(row + 1)) < rows:
        changed = (watched != before).reshape(*watched.shape[:2], -1).any(axis=2)
        for segment, subject in np.argwhere(changed).tolist():
            yield row, segment, subject
        before = watched.copy()


@inner
def is_firing(cusum: Cusum, segment: int, subject: int) -> bool:
    found = False
    for test in range(cusum.firing.shape[2]):
        found |= cusum.firing[segment, subject, test]
    return found


@inner
def advance(cusum: Cusum, at: tuple[int, int, int], step: float, sequence: int, healthy: bool) -> bool:
    """Add a step at (segment, subject, test). Returns whether a test fired or resolved.

    One segment can take the whole stream only halfway to the limit. So a fault in one segment is reported
    there, while a fault everywhere fires first in the whole, which then stands for all segments.
    `healthy` says whether this probe is reason to think that a fault had not begun yet.
    """
    segment, subject, test = at
    whole = (0, subject, test)
    if not segment:
        return _add(cusum, whole, step, sequence, healthy)
    covered, own = is_firing(cusum, 0, subject), is_firing(cusum, segment, subject)
    if covered and not own:
        cusum.level[at], cusum.onset[at] = 0.0, sequence + 1
        return _add(cusum, whole, step, sequence, healthy)
    shared = (covered and step < 0) if own else 2 * cusum.level[at] < cusum.limit
    changed = shared and _add(cusum, whole, step, sequence, healthy)
    return _add(cusum, at, step, sequence, healthy) or changed


@inner
def _add(cusum: Cusum, at: tuple[int, int, int], step: float, sequence: int, healthy: bool) -> bool:
    level = cusum.level[at] = min(max(cusum.level[at] + step, 0.0), cusum.limit)
    if healthy and not level:
        cusum.onset[at] = sequence + 1
    elif cusum.onset[at] < 0:
        cusum.onset[at] = sequence
    was = cusum.firing[at]
    cusum.firing[at] = level > 0 if was else level >= cusum.limit
    return bool(cusum.firing[at] != was)


@inner
def upper_bound(events: float, trials: float) -> float:
    """Wilson's bound on a share, three standard errors up. A learned share is trusted no further."""
    if trials <= 0:
        return 1.0
    return min(
        (events + 4.5 + 3 * math.sqrt(max(events * (1 - events / trials), 0) + 2.25)) / (trials + 9), 1.0
    )

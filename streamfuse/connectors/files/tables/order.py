"""What the ranks of a file's lists say about their scores."""

import numpy as np

from streamfuse.arrays import Floats, Ints

# The share of steps down the lists that must go one way. A few failed comparisons may go the other.
CLEAR = 0.9


def read_order(probe: Ints, ranks: Floats, scores: Floats) -> tuple[Floats, str | None]:
    """The scores and their direction, if the ranks show it. Scores that never differ become 1 / rank."""
    order = np.lexsort((ranks, probe))
    steps = _steps(probe[order], scores[order])
    if (steps == 0).any() and not (np.abs(steps) > 0).any():
        places = np.empty(len(order))
        places[order] = np.arange(len(order)) - np.searchsorted(probe[order], probe[order]) + 1
        return np.where(np.isnan(scores), np.nan, 1 / places), "similarity"
    by_rank = _direction(steps[_steps(probe[order], ranks[order]) > 0])
    # Some files list the best first and count their ranks down.
    lines = np.argsort(probe, kind="stable")
    by_line = _direction(_steps(probe[lines], scores[lines]))
    return scores, None if (by_rank, by_line) == ("distance", "similarity") else by_rank


def _steps(probe: Ints, values: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        steps: Floats = np.diff(values)[np.diff(probe) == 0]
    return steps


def _direction(steps: Floats) -> str | None:
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if max(rises, falls) <= CLEAR * (rises + falls):
        return None
    return "distance" if rises > falls else "similarity"

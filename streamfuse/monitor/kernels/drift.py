"""Follows the level of each matcher's non-mate scores against that of its segment's warm-up."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys
from streamfuse.monitor.kernels.cusum import Cusum, advance, is_firing
from streamfuse.monitor.kernels.repeats import is_regular, start_recent
from streamfuse.scoring.kernels.compiled import inner, kernel

# The score at this rank is a non-mate's, and high enough to matter for false matches.
RANK = 10
# In units of the reference's spread. It keeps wild probes from adding up to a lasting change.
CLIP = 1.5
LEADERS = 4
# Of the probes whose leaders were seen a moment ago, one in this many counts.
THINNING = 32
# A segment is followed from this many probes on, with an allowance for how little is known of it.
FEWEST = 10
RISE, FALL = range(2)
SCORE, MEAN, DEVIATION = range(3)


class Track(NamedTuple):
    """Segments x matchers."""

    gathered: Ints
    centres: Floats  # x (the followed score, and the row's mean and deviation without its leader)
    scatter: Floats  # x the same: how far each varies between probes
    spread: Floats  # the unit of a shift
    slack: Floats  # how far a mate moves the followed score, by pushing each non-mate down one rank
    shift: Floats
    leaders: Keys  # x LEADERS
    recent: AnyArray
    repeats: Ints


class Rows(NamedTuple):
    sequence: Ints
    segment: Ints
    top_scores: Floats
    top_ids: Keys
    count: Ints  # type: ignore[assignment]  # hides tuple.count, to keep the name in Evidence
    dense: Bools
    mean: Floats
    std: Floats
    quarantined: Bools


def start_track(matchers: int) -> dict[str, Any]:
    return {
        **{name: np.zeros((1, matchers), np.int64) for name in ("gathered", "repeats")},
        **{name: np.zeros((1, matchers, 3)) for name in ("centres", "scatter")},
        **{name: np.zeros((1, matchers)) for name in ("spread", "slack", "shift")},
        "recent": start_recent(matchers),
        "leaders": np.zeros((1, matchers, LEADERS), np.uint64),
    }


@kernel
def follow(cusum: Cusum, track: Track, rows: Rows, warm_up: int, shift: float, start: int) -> int:
    for row in range(start, len(rows.sequence)):
        segment, sequence, changed = rows.segment[row], rows.sequence[row], False
        for number in range(rows.count.shape[1]):
            at, count, gathered = (segment, number), rows.count[row, number], track.gathered[segment, number]
            firing = is_firing(cusum, 0, number) or is_firing(cusum, segment, number)
            if rows.quarantined[row, number]:
                # What led up to the quarantine was the fault, not the matcher's normal level.
                track.gathered[at] = gathered * (gathered >= warm_up)
                for test in range(0 if firing else 2):
                    advance(cusum, (segment, number, test), -cusum.limit, sequence, True)
                continue
            if count < 3 or _repeats(track, at, rows, row):
                continue
            if gathered >= (FEWEST if segment else warm_up):
                score = rows.top_scores[row, number, min(count, RANK) - 1]
                change = (score - track.centres[segment, number, SCORE]) / track.spread[at]
                # The reference is itself an estimate, so the allowance grows by two of its standard errors.
                allowance = shift / 2 + track.slack[at] + (0.0 if firing else 2 / math.sqrt(gathered))
                for test in range(2):
                    step = min(max(change if test == RISE else -change, -CLIP), CLIP) - allowance
                    changed |= advance(cusum, (segment, number, test), shift * step, sequence, True)
                for scope in range(2 if segment else 1):
                    track.shift[scope * segment, number] += (
                        change - track.shift[scope * segment, number]
                    ) / 16
            for scope in range(2 if segment else 1):
                if track.gathered[scope * segment, number] < warm_up and not firing:
                    _gather(track, (scope * segment, number), rows, row)
        if changed:
            return row
    return len(rows.sequence)


@inner
def _gather(track: Track, at: tuple[int, int], rows: Rows, row: int) -> None:
    """Clipped running means from the median of the first three, so that a few wild probes do no harm."""
    scores, count, mean = rows.top_scores[row, at[1]], rows.count[row, at[1]], rows.mean[row, at[1]]
    rank, excess = min(count, RANK) - 1, scores[0] - mean
    variance = (rows.std[row, at[1]] ** 2 - excess**2 / (count - 1)) * count / (count - 1)
    values = scores[rank], mean - excess / (count - 1), math.sqrt(max(variance, 0.0))
    seen = track.gathered[at] = track.gathered[at] + 1
    centres, scatter = track.centres[at], track.scatter[at]
    for part in range(3):
        value, first, second = values[part], centres[part], scatter[part]
        if seen <= 2:  # the first two wait where the estimates will be
            centres[part], scatter[part] = (value, 0.0) if seen == 1 else (first, value)
        elif seen == 3:
            low, high = min(first, second, value), max(first, second, value)
            centres[part] = max(min(first, second), min(max(first, second), value))
            scatter[part] = min(centres[part] - low, high - centres[part])
        else:
            # With nothing but equal scores so far, there is no unit to clip by.
            reach = CLIP * track.spread[at] if centres[DEVIATION] or scatter[SCORE] else math.inf
            centres[part] += min(max(value - first, -reach), reach) / seen
            scatter[part] += (1.25 * min(abs(value - first), 3 * reach) - second) / seen
    spread = max(math.hypot(centres[DEVIATION], scatter[MEAN]), scatter[SCORE], 1e-6 * abs(centres[SCORE]))
    track.spread[at] = spread or 1e-6
    slack = min((scores[rank - 1] - scores[rank]) / track.spread[at], CLIP) if seen > 2 else 0.0
    track.slack[at] += (slack - track.slack[at]) / max(seen - 2, 1)


@inner
def _repeats(track: Track, at: tuple[int, int], rows: Rows, row: int) -> bool:
    """One person probing again and again is one observation, however unusual their scores."""
    shared, leaders, ids = 0, track.leaders[at], rows.top_ids[row, at[1]]
    regular = is_regular(track.recent[at], ids[0], rows.count[row, at[1]], rows.dense[row, at[1]])
    for place in range(LEADERS):
        for before in range(LEADERS):
            shared += ids[place] == leaders[before] and ids[place] != 0
    again = regular or shared > 1
    track.repeats[at] += again
    for place in range(LEADERS):
        leaders[place] = ids[place]
    return bool(again and track.repeats[at] % THINNING)

"""Tests whether an event, such as a rejection, has become more common than it usually is."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Keys, frozen
from streamfuse.monitor.kernels import cusum as sums
from streamfuse.monitor.kernels.cusum import Cusum, advance, is_firing, upper_bound
from streamfuse.plugin import Evidence, State
from streamfuse.scoring.kernels.compiled import inner, kernel

# A fault is taken to multiply the event's odds by this. Half as much, if it lasts, is enough to fire.
ODDS = 4.0
# However rare the event, fewer than this never fire: real traffic comes in bursts.
FEWEST_EVENTS = 40
MEMORY = 5000.0
# What a probe counts for if its winner is that of the probe before: one person, trying again.
REPEAT_WEIGHT = 0.25
FALSE_ALARMS = 1e-7

LEARNED = ("level", "usual_events", "usual_trials", "events", "trials")
FIELDS = (*sums.FIELDS, *LEARNED[1:], "previous")


class Shares(NamedTuple):
    """`events` and `trials` cover the run since the level left 0. They join the usual ones when it ends."""

    usual_events: Floats
    usual_trials: Floats
    events: Floats
    trials: Floats
    previous: Keys
    bounds: Floats
    downs: Floats  # the step down at each lower bound, which most probes take
    adoption: float


class ShareTest(NamedTuple):
    """Each test's usual share is learned in each segment, within its `bounds`.

    `adoption` is how fast that goes on while the test fires, from 0 to 1.
    """

    bounds: tuple[tuple[float, float], ...]
    adoption: float = 0.0

    def start(self, subjects: int) -> State:
        state = sums.start_cusum(subjects, len(self.bounds))
        counts = {name: np.zeros_like(state["level"]) for name in LEARNED[1:]}
        return {**state, **counts, "previous": np.zeros((1, subjects), np.uint64)}

    def observe(
        self, evidence: Evidence, state: State, tried: Bools, happened: list[Bools]
    ) -> Iterator[tuple[int, int, int]]:
        """The sequence, segment and subject of each change. Arrays are probes, or probes x subjects."""
        cusum, size = sums.open_cusum(state, FALSE_ALARMS), len(tried)
        downs = np.array([math.log1p((ODDS - 1) * least) for least, _ in self.bounds])
        fields: Any = [
            *(state[name] for name in Shares._fields[:5]),
            np.array(self.bounds),
            downs,
            self.adoption,
        ]
        events = np.stack(happened, axis=-1).reshape(size, -1, len(happened))
        arrays = (evidence.sequence, evidence.segment, evidence.winner, tried.reshape(size, -1), events)
        probes: Any = [frozen(np.ascontiguousarray(array)) for array in arrays]
        found = sums.changes(lambda row: _follow(cusum, Shares(*fields), row, *probes), size, cusum.firing)
        return ((int(evidence.sequence[row]), segment, subject) for row, segment, subject in found)

    def figures(self, state: State, segment: int, subject: int) -> tuple[int, dict[str, Any]]:
        """The number of the subject's highest test, and its figures."""
        test = int(state["level"][segment, subject].argmax())
        at = segment, subject, test

        def share(events: str, trials: str) -> float | None:
            return float(state[events][at] / state[trials][at]) if state[trials][at] else None

        return test, {
            "share": share("events", "trials"),
            "usual": share("usual_events", "usual_trials"),
            "onset": max(int(state["onset"][at]), 0),
        }

    def tolerated(self, state: State, at: tuple[int, int, int]) -> float:
        """The share above which the level climbs."""
        bound = upper_bound.py_func(state["usual_events"][at], state["usual_trials"][at])  # type: ignore[attr-defined]
        return math.log1p((ODDS - 1) * np.clip(bound, *self.bounds[at[2]])) / math.log(ODDS)


def tolerating(share: float) -> tuple[float, float]:
    """The bounds of a test that learns nothing, and climbs above this share."""
    usual = (ODDS**share - 1) / (ODDS - 1)
    return usual, usual


@kernel
def _follow(
    cusum: Cusum,
    shares: Shares,
    start: int,
    sequence: Ints,
    segments: Ints,
    winners: Keys,
    tried: Bools,
    happened: Bools,
) -> int:
    for row in range(start, len(tried)):
        segment, changed = segments[row], False
        for subject in range(tried.shape[1]):
            if tried[row, subject]:
                again = winners[row] != 0 and winners[row] == shares.previous[segment, subject]
                shares.previous[segment, subject] = winners[row]
                for test in range(happened.shape[2]):
                    event, weight = happened[row, subject, test], REPEAT_WEIGHT if again else 1.0
                    changed |= _try(cusum, shares, (segment, subject, test), event, weight, sequence[row])
        if changed:
            return row
    return len(tried)


@inner
def _try(
    cusum: Cusum, shares: Shares, at: tuple[int, int, int], event: bool, weight: float, sequence: int
) -> bool:
    segment, subject, test = at
    usual, most = shares.bounds[test, 0], shares.bounds[test, 1]
    if most > usual:
        usual = min(max(upper_bound(shares.usual_events[at], shares.usual_trials[at]), usual), most)
    down = shares.downs[test] if usual == shares.bounds[test, 0] else math.log1p((ODDS - 1) * usual)
    up = math.log(ODDS) - down
    scale = min(cusum.limit / FEWEST_EVENTS / max(up, 1e-9), 1.0)
    changed = advance(cusum, at, weight * scale * (up if event else -down), sequence, True)
    firing = is_firing(cusum, 0, subject) or is_firing(cusum, segment, subject)
    _count(cusum, shares, at, event, weight, firing)
    if segment:
        _count(cusum, shares, (0, subject, test), event, weight, firing)
    return changed


@inner
def _count(
    cusum: Cusum, shares: Shares, at: tuple[int, int, int], event: bool, weight: float, firing: bool
) -> None:
    shares.events[at] += weight * event
    shares.trials[at] += weight
    if firing:
        _learn(shares, at, shares.adoption * weight * event, shares.adoption * weight)
        shares.events[at] *= 0.99
        shares.trials[at] *= 0.99
    elif not cusum.level[at]:
        _learn(shares, at, shares.events[at], shares.trials[at])
    if not cusum.level[at]:
        shares.events[at] = shares.trials[at] = 0.0


@inner
def _learn(shares: Shares, at: tuple[int, int, int], events: float, trials: float) -> None:
    kept = MEMORY / max(shares.usual_trials[at] + trials, MEMORY)
    shares.usual_events[at] = kept * (shares.usual_events[at] + events)
    shares.usual_trials[at] = kept * (shares.usual_trials[at] + trials)

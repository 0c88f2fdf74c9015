"""The faults that need no witness: probes in a row without an answer, or with the same answer."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Floats, Keys
from streamfuse.monitor.kernels.consensus import Probes
from streamfuse.monitor.kernels.cusum import Cusum, advance, is_firing
from streamfuse.monitor.kernels.diagnosis import SILENT, STUCK
from streamfuse.monitor.kernels.shares import REPEAT_WEIGHT
from streamfuse.monitor.kernels.traffic import LONG_SPAN
from streamfuse.plugin import Status
from streamfuse.scoring.kernels.compiled import inner


class Counters(NamedTuple):
    """Segments x matchers: its last answer, and the share of probes that it usually fails."""

    last_id: Keys
    last_top: Floats
    last_min: Floats
    absent: Floats
    run: Floats  # x (silent, stuck): the length of the present run


def start_counters(matchers: int) -> dict[str, Any]:
    state = {name: np.zeros((1, matchers)) for name in Counters._fields}
    return state | {"last_id": np.zeros((1, matchers), np.uint64), "run": np.zeros((1, matchers, 2))}


@inner
def count_runs(cusum: Cusum, counters: Counters, probes: Probes, row: int, views: Any) -> None:
    segment, sequence = probes.segment[row], probes.sequence[row]
    answers = all_frozen = same_leaders = 0
    for number in range(len(views)):
        at, view, count = (segment, number), views[number], probes.count[row, number]
        leader, top, low = (
            probes.top_ids[row, number, 0],
            probes.top_scores[row, number, 0],
            probes.min[row, number],
        )
        view.same_leader = leader == counters.last_id[at]
        view.frozen = view.same_leader and top == counters.last_top[at] and low == counters.last_min[at]
        if count:
            counters.last_id[at], counters.last_top[at], counters.last_min[at] = leader, top, low
        if count and not probes.shadow[number]:
            answers += 1
            all_frozen, same_leaders = all_frozen + view.frozen, same_leaders + view.same_leader
    for number in range(len(views)):
        at, count = (segment, number), probes.count[row, number]
        among = count > 0 and not probes.shadow[number]
        others, frozen = answers - among, all_frozen - (among & views[number].frozen)
        same_leader = same_leaders - (among & views[number].same_leader)
        # If the others' answers repeat, so does the probe. If their leaders do, one person is trying again.
        weight = 0.0 if 0 < others == frozen else REPEAT_WEIGHT if 2 * same_leader > others else 1.0
        absent = probes.status[row, number] >= Status.FAILED.value
        usual = min(max(counters.absent[at], 0.5), 0.9)
        _count(cusum, counters, (segment, number, int(SILENT)), absent, -weight * math.log(usual), sequence)
        if not (is_firing(cusum, segment, number) or is_firing(cusum, 0, number)):
            counters.absent[at] += (absent - counters.absent[at]) / LONG_SPAN
        if count:
            flat = count > 1 and probes.dense[row, number] and counters.last_top[at] == counters.last_min[at]
            _count(
                cusum,
                counters,
                (segment, number, int(STUCK)),
                views[number].frozen or flat,
                weight * math.log(2),
                sequence,
            )


@inner
def _count(
    cusum: Cusum, counters: Counters, at: tuple[int, int, int], happened: bool, step: float, sequence: int
) -> None:
    """One good answer ends a run, but it takes a dozen to end an alert."""
    whole = 0, at[1], at[2]
    counters.run[at] = (counters.run[at] + 1) * happened
    if at[0]:
        counters.run[whole] = (counters.run[whole] + 1) * happened
    if not happened:
        step = -math.log(4) if cusum.firing[at] or cusum.firing[whole] else -cusum.limit
    advance(cusum, at, step, sequence, not happened)

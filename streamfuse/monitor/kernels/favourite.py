"""A stand-in for the label: the candidate that the other matchers clearly lead with."""

import math
from typing import Any

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Keys, frozen
from streamfuse.monitor.kernels.consensus import RANK_WEIGHTS, SHORTEST_MEASURED, SURE, overlap_of, tail_scale
from streamfuse.monitor.kernels.traffic import PRESUMED_OVERLAP
from streamfuse.plugin import Evidence, State
from streamfuse.scoring.kernels.compiled import kernel

# The mean weight that all of the others give it if it barely stands out, or two in three if it is sure.
CLEAR = 3.1
# Probes with two other answers; those with a clear favourite; those on which the matcher led with it; and the
# sums of its runners-up's overlap with the others', and of theirs with each other.
COUNTS = ("probes", "judged", "right", "own_overlap", "others_overlap")


def clear_favourites(evidence: Evidence) -> tuple[Keys, Floats]:
    """Probes x matchers: the favourite, or 0 if there is no clear one, and the best leader's clarity."""
    favourites, clarity = np.zeros(evidence.count.shape, np.uint64), np.zeros(evidence.count.shape)
    read = (evidence.top_ids, evidence.top_scores, evidence.count, evidence.counted, evidence.shadow)
    arrays: Any = [*map(frozen, read), np.empty(len(evidence.matchers)), favourites, clarity]
    _find(*arrays)
    return favourites, clarity


@kernel
def _find(
    ids: Keys,
    scores: Floats,
    counts: Ints,
    counted: Bools,
    shadow: Bools,
    weights: Floats,
    favourites: Keys,
    clarity: Floats,
) -> None:
    size, active = len(shadow), 0
    for number in range(size):
        active += not shadow[number]
    sure = RANK_WEIGHTS[0] + 2 * math.log1p(SURE / 2)
    for row in range(len(ids)):
        for number in range(size):
            own, count = scores[row, number], counts[row, number]
            standout = (own[0] - own[1]) / tail_scale(own, count)
            # Ties are broken by id, so tied leaders would agree for no reason.
            leads = counted[row, number] and (count == 1 or own[0] > own[1])
            weights[number] = leads * (
                RANK_WEIGHTS[0] + 2 * math.log1p(min(standout, 20.0) / 2 if standout >= 0 else 0.5)
            )
        for source in range(size):
            leader, total, votes, earlier = ids[row, source, 0], 0.0, 0, 0
            for other in range(size):
                if ids[row, other, 0] == leader and weights[other]:
                    total, votes, earlier = total + weights[other], votes + 1, earlier + (other < source)
                    if earlier == 2:  # Each matcher has been offered this leader by one of those.
                        break
            for number in range(size if weights[source] and earlier < 2 else 0):
                agrees, voices = (
                    weights[number] > 0 and ids[row, number, 0] == leader,
                    active - (not shadow[number]),
                )
                if number != source:
                    support = (total - agrees * weights[number]) / voices
                    if support > clarity[row, number]:
                        clear = support > sure if voices == 1 else support > CLEAR and votes - agrees > 1
                        favourites[row, number], clarity[row, number] = (
                            leader if clear else np.uint64(0),
                            support,
                        )


def count_favourites(evidence: Evidence, state: State) -> None:
    """Adds to `COUNTS`, which are segments x matchers."""
    read = (evidence.segment, evidence.top_ids, evidence.count, evidence.dense, evidence.counted)
    arrays: Any = [*map(frozen, read), clear_favourites(evidence)[0], tuple(state[name] for name in COUNTS)]
    arrays.append(np.empty(len(evidence.matchers)))
    _count(*arrays)


@kernel
def _count(
    segments: Ints,
    ids: Keys,
    counts: Ints,
    dense: Bools,
    counted: Bools,
    favourites: Keys,
    totals: tuple[Floats, ...],
    overlaps: Floats,
) -> None:
    probes, judged, right, own_overlap, others_overlap = totals
    size = len(overlaps)
    for row in range(len(ids)):
        witnesses, among_witnesses = 0, 0.0
        for number in range(size):
            witnesses, overlaps[number] = witnesses + counted[row, number], 0.0
            for other in range(number):
                shared = PRESUMED_OVERLAP
                if min(counts[row, number], counts[row, other]) >= SHORTEST_MEASURED:
                    # Chance alone makes four runners-up overlap four times as often as two leaders.
                    shared = (
                        overlap_of(ids[row, number], ids[row, other])
                        - dense[row, number] * 3 / counts[row, number]
                    )
                overlaps[number] += shared * counted[row, other]
                overlaps[other] += shared * counted[row, number]
                among_witnesses += shared * counted[row, number] * counted[row, other]
        for number in range(size):
            others, favourite = witnesses - counted[row, number], favourites[row, number]
            for scope in range(0 if others < 2 else 2 if segments[row] else 1):
                at = scope * segments[row], number
                probes[at] += 1
                judged[at] += favourite != 0
                right[at] += favourite != 0 and favourite == ids[row, number, 0]
                own_overlap[at] += overlaps[number] / others
                among_others = among_witnesses - overlaps[number] * counted[row, number]
                others_overlap[at] += 2 * among_others / others / (others - 1)

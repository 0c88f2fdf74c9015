"""What one matcher's answer shows by itself: its leader, whether that stands out, and whether it is new."""

import math

import numpy as np

from streamfuse.arrays import Floats, Keys
from streamfuse.monitor.jury.records import RECENT, SKETCH, Probes, Record
from streamfuse.plugin import Status
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.scoring.kernels.compiled import inner

# A leader is sure if the best of a row of non-mates would stand out so far this seldom.
SURE_BY_CHANCE = 0.02
SHORTEST_MEASURED = 4
MOST_EVIDENCE = 5.0


# In an exponential tail the gap below rank r is exponential with mean 1/r (Renyi, 1953). The distance from
# second place to last is then close to a gamma variable, and the first gap over it to a Lomax variable.
# By list length: that distance's mean, the Lomax shape, and the standout of a sure leader.
_GAPS = [1 / np.arange(2, max(length, 3)) for length in range(EVIDENCE_DEPTH + 1)]
SPANS = np.array([gaps.sum() for gaps in _GAPS])
SHAPES = SPANS**2 / np.array([(gaps**2).sum() for gaps in _GAPS])
SURE_STANDOUTS = SHAPES * (SURE_BY_CHANCE ** (-1 / SHAPES) - 1)


@inner
def read_answer(answer: Record, probes: Probes, row: int, number: int, gallery: float) -> None:
    scores, count = probes.top_scores[row, number], probes.count[row, number]
    answer.count = count
    answer.absent = probes.status[row, number] >= Status.FAILED.value
    answer.gallery = max(count if probes.dense[row, number] else gallery, count, 2)
    answer.first = probes.top_ids[row, number, 0]
    # Ties are broken by id, so tied leaders would agree for no reason.
    answer.leader = answer.first if count == 1 or scores[0] > scores[1] else np.uint64(0)
    answer.flat = count > 1 and scores[0] == probes.min[row, number]
    answer.last = probes.min_id[row, number] if count > 1 and not answer.flat else np.uint64(0)

    length = min(count, EVIDENCE_DEPTH)
    answer.measured = length >= SHORTEST_MEASURED and scores[2] > scores[length - 1]
    answer.sure = answer.runner_up_sure = False
    if answer.measured:
        # A list that reaches deep into a small gallery is no exponential tail. For normal scores the first
        # gap is then smaller than the rest suggest, by about this factor.
        taper = 1 - 1 / (1.7 + 1.5 * math.log(answer.gallery / length))
        gap, next_gap = (scores[0] - scores[1]) / taper, (scores[1] - scores[2]) / taper
        answer.standout = gap / (scores[1] - scores[length - 1]) * SPANS[length]
        decoy = next_gap / (scores[2] - scores[length - 1]) * SPANS[length - 1]
        answer.sure = answer.standout > SURE_STANDOUTS[length]
        answer.runner_up_sure = decoy > SURE_STANDOUTS[length - 1]


@inner
def evidence_of(answer: Record) -> float:
    """Minus the log of the chance that a non-mate stands out as far as this leader."""
    shape = SHAPES[min(answer.count, EVIDENCE_DEPTH)]
    return float(min(shape * math.log1p(answer.standout / shape), MOST_EVIDENCE))


@inner
def is_frozen(matcher: Record, answer: Record, top: float, low: float) -> bool:
    """Whether the leader and the range of the scores are as they were before, to the last digit."""
    if not answer.count:
        return False
    same = answer.first == matcher.previous_first and top == matcher.previous_top
    same = same and low == matcher.previous_low
    matcher.previous_first, matcher.previous_top, matcher.previous_low = answer.first, top, low
    return bool(same)


@inner
def seen_lately(recent: Keys, key: np.uint64, gallery: float) -> bool:
    """Remembers the key. A small gallery repeats itself by chance, so it looks back less far."""
    if not key:
        return False
    seen = False
    for place in range(min(int(gallery / 16) + 1, RECENT)):
        seen |= recent[place] == key
    if recent[0] != key:
        for place in range(RECENT - 1, 0, -1):
            recent[place] = recent[place - 1]
        recent[0] = key
    return seen


@inner
def count_ids(stream: Record, sketch: Keys, ids: Keys) -> None:
    """Shortlists do not say how large the gallery is, so count the ids seen, by their k smallest hashes."""
    for key in ids:
        mixed = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        if not key or mixed >= sketch[SKETCH - 1]:
            continue
        place = 0
        while sketch[place] < mixed:
            place += 1
        if sketch[place] > mixed:
            for later in range(SKETCH - 1, place, -1):
                sketch[later] = sketch[later - 1]
            sketch[place] = mixed
            stream.listed = max(
                min(stream.listed + 1, SKETCH), (SKETCH - 1) * 2.0**64 / sketch[SKETCH - 1] - SKETCH
            )


@inner
def find_place(ids: Keys, scores: Floats, answer: Record, candidate: np.uint64) -> tuple[int, int, int]:
    """How many entries are above the candidate, how many are above or level with it, and how many count.

    The first two are 0 if it is not among those that count. The last score in sight does not: its ties may
    run on out of sight, and last place is where a reversed matcher puts the mate.
    """
    depth = min(answer.count, EVIDENCE_DEPTH)
    unranked = answer.flat and answer.count == depth and answer.count < answer.gallery
    if depth > 1 and not unranked:
        floor = scores[depth - 1]
        while depth and scores[depth - 1] == floor:
            depth -= 1
    for place in range(depth):
        if ids[place] == candidate:
            above, through = place, place + 1
            while above and scores[above - 1] == scores[place]:
                above -= 1
            while through < depth and scores[through] == scores[place]:
                through += 1
            return above, through, depth
    return 0, 0, max(depth, 1)

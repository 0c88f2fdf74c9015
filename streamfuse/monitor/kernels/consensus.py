"""For one probe: whom the other matchers favour, how clearly, and where each matcher ranks that candidate."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.scoring.kernels.compiled import inner

# About 2% of leaders that are no mate stand out this far.
SURE = 4.0
SHORTEST_MEASURED = 5
RANK_WEIGHTS = np.log(EVIDENCE_DEPTH / np.arange(1, EVIDENCE_DEPTH + 1))

# One matcher on one probe. A witness is a matcher whose list helps to judge the others. Of the other
# witnesses, `leading` put the candidate first, `listing` have it in their top ten, and `allies` share this
# matcher's leader; `source` proposed it. `clarity` is its mean weight, and `margin` its lead over the next.
VIEW = np.dtype(
    [("candidate", "u8")]  # the other witnesses' favourite, or 0
    + [(name, "i8") for name in ("rank", "witnesses", "leading", "listing", "allies", "source")]
    + [(name, "f8") for name in ("scale", "standout", "clarity", "margin", "agreement", "overlap")]
    + [(name, "?") for name in ("witness", "runner_up_sure", "labelled", "lagging", "same_leader", "frozen")],
    align=True,
)


class Probes(NamedTuple):
    """The fields of `Evidence` that the failure detector reads. None depends on the fusion."""

    sequence: Ints
    segment: Ints
    shadow: Bools
    status: AnyArray
    dense: Bools
    count: Ints  # type: ignore[assignment]  # hides tuple.count, to keep the name in Evidence
    min: Floats
    min_id: Keys
    top_scores: Floats
    top_ids: Keys
    lacks: Bools
    truth: Keys


class Scratch(NamedTuple):
    """Each witness proposes its first two candidates. `ranks` and `weights` are proposals x matchers."""

    views: AnyArray
    ranks: Ints
    weights: Floats
    totals: Floats


def make_scratch(matchers: int) -> Scratch:
    shape = 2 * matchers, matchers
    return Scratch(np.zeros(matchers, VIEW), np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape[0]))


@inner
def tail_scale(scores: Floats, count: int) -> float:
    """The scale of an exponential tail fitted from third place down, or NaN if the list is too short.

    It errs high where few scores show it, so that a short list seldom looks sure by chance.
    """
    depth = min(count, EVIDENCE_DEPTH)
    if depth < SHORTEST_MEASURED:
        return math.nan
    total = 2 * (scores[2] - scores[depth - 1])
    for place in range(2, depth - 1):
        total += scores[place] - scores[depth - 1]
    return float(max(total / (depth - 4.5), 1e-3 * (scores[0] - scores[depth - 1]), 1e-300))


@inner
def rank_of(probes: Probes, row: int, number: int, key: np.uint64) -> int:
    """The last place that the candidate shares, or 0 if that is out of sight."""
    count = probes.count[row, number]
    depth = min(count, EVIDENCE_DEPTH)
    for place in range(depth):
        if probes.top_ids[row, number, place] == key:
            score, last = probes.top_scores[row, number, place], place + 1
            while last < depth and probes.top_scores[row, number, last] == score:
                last += 1
            # Last place is where a reversed matcher puts the mate, unless the list is in no order.
            ordered = depth > 3 and score < probes.top_scores[row, number, 0]
            return 0 if last == depth and (ordered or depth < count) else last
    return 0


@inner
def weight_of(scores: Floats, rank: int, scale: float) -> float:
    """How much a list favours the candidate at this rank. No score, however wild, outweighs two witnesses."""
    if not rank:
        return 0.0
    lead = (scores[rank - 1] - scores[3]) / scale if rank <= 3 and scale > 0 else 0.0
    return float(RANK_WEIGHTS[rank - 1] + (2 * math.log1p(min(lead, 20.0) / 2) if lead else 0.0))


@inner
def overlap_of(ids: Keys, other_ids: Keys) -> float:
    """Runners-up are no mates, so their overlap shows how often two matchers share a mistake."""
    shared = 0
    for place in range(1, SHORTEST_MEASURED):
        for other_place in range(1, SHORTEST_MEASURED):
            shared += ids[place] == other_ids[other_place] and ids[place] != 0
    return shared / (SHORTEST_MEASURED - 1)


@inner
def find_consensus(scratch: Scratch, probes: Probes, row: int) -> None:
    """Fills in the views, whose `witness` is given."""
    views, ranks, size = scratch.views, scratch.ranks, len(scratch.views)
    for number in range(size):
        view, scores = views[number], probes.top_scores[row, number]
        view.scale = tail_scale(scores, probes.count[row, number])
        view.standout = (scores[0] - scores[1]) / view.scale
        view.runner_up_sure = scores[1] - scores[2] > SURE * view.scale
        view.agreement = view.overlap = 0.0
    agreement = overlap = 0.0
    for proposal in range(2 * size):
        source, total = proposal // 2, 0.0
        key = probes.top_ids[row, source, proposal % 2]
        for number in range(size):
            view = views[number]
            rank = ranks[proposal, number] = rank_of(probes, row, number, key) if key else 0
            weight = weight_of(probes.top_scores[row, number], rank, view.scale) if view.witness else 0.0
            scratch.weights[proposal, number] = weight
            total += weight
            if view.witness and views[source].witness and number > source and not proposal % 2:
                agreed, shared = (
                    rank == 1 and ranks[proposal, source] == 1,
                    overlap_of(probes.top_ids[row, source], probes.top_ids[row, number]),
                )
                agreement, overlap = agreement + agreed, overlap + shared
                for party in (view, views[source]):
                    party.agreement += agreed
                    party.overlap += shared
        scratch.totals[proposal] = total
    for number in range(size):
        view = views[number]
        _choose(scratch, probes, row, number)
        pairs = max(view.witnesses * (view.witnesses - 1) // 2, 1)
        view.agreement, view.overlap = (agreement - view.agreement) / pairs, (overlap - view.overlap) / pairs


@inner
def _choose(scratch: Scratch, probes: Probes, row: int, number: int) -> None:
    views, chosen, best, second, voices = scratch.views, 0, 0.0, 0.0, 0
    view = views[number]
    view.candidate = view.witnesses = view.leading = view.listing = view.allies = 0
    for proposal in range(len(scratch.totals)):
        key = probes.top_ids[row, proposal // 2, proposal % 2]
        if proposal // 2 != number and views[proposal // 2].witness and key != view.candidate:
            support = scratch.totals[proposal] - scratch.weights[proposal, number]
            if support > best:
                view.candidate, chosen, best, second = key, proposal, support, best
            else:
                second = max(second, support)
    for other in range(len(views)):
        voices += other != number and not probes.shadow[other]
        if other != number and views[other].witness:
            view.witnesses += 1
            view.leading += scratch.ranks[chosen, other] == 1
            view.listing += 0 < scratch.ranks[chosen, other] <= 10
            view.allies += scratch.ranks[2 * number, other] == 1
    view.rank, view.source = scratch.ranks[chosen, number], chosen // 2
    # A witness that is missing makes the probe less clear, so that the others are held to less.
    view.clarity, view.margin = best / max(voices, 1), (best - second) / max(voices, 1)

"""For one probe: whom the other matchers favour, how clearly, and where each matcher ranks that candidate."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys
from streamfuse.monitor.kernels.simd import searcher
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.scoring.kernels.compiled import count_bits, inner, lowest_bit

# About 2% of leaders that are no mate stand out this far.
SURE = 4.0
SHORTEST_MEASURED = 5
RANK_WEIGHTS = np.log(EVIDENCE_DEPTH / np.arange(1, EVIDENCE_DEPTH + 1))

_search_list, _search_runners_up = searcher(EVIDENCE_DEPTH), searcher(SHORTEST_MEASURED - 1)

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
# One candidate on one probe: its summed weight, and how many witnesses have it first and in their top ten.
# A proposal that repeats an earlier one has only the number of that, which is its `original`.
PROPOSAL = np.dtype(
    [("key", "u8"), ("original", "u8"), ("total", "f8"), ("leading", "i8"), ("listing", "i8")]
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
    proposals: AnyArray


def make_scratch(matchers: int) -> Scratch:
    shape = 2 * matchers, matchers
    return Scratch(
        np.zeros(matchers, VIEW), np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape[0], PROPOSAL)
    )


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
    """The last place that the candidate shares, or 0 if that is out of sight. The key is not 0."""
    places = _search_list(probes.top_ids[row, number], 0, key)
    if not places:
        return 0
    count, scores, last = probes.count[row, number], probes.top_scores[row, number], lowest_bit(places) + 1
    depth, score = min(count, EVIDENCE_DEPTH), scores[last - 1]
    while last < depth and scores[last] == score:
        last += 1
    # Last place is where a reversed matcher puts the mate, unless the list is in no order.
    ordered = depth > 3 and score < scores[0]
    return 0 if last == depth and (ordered or depth < count) else int(last)


@inner
def weight_of(scores: Floats, rank: int, scale: float) -> float:
    """How much a list favours the candidate at this rank. No score, however wild, outweighs two witnesses."""
    lead = (scores[rank - 1] - scores[3]) / scale if rank <= 3 and scale > 0 else 0.0
    return float(RANK_WEIGHTS[rank - 1] + (2 * math.log1p(min(lead, 20.0) / 2) if lead else 0.0))


@inner
def overlap_of(ids: Keys, other_ids: Keys) -> float:
    """Runners-up are no mates, so their overlap shows how often two matchers share a mistake."""
    shared = 0
    for place in range(1, SHORTEST_MEASURED):
        shared += count_bits(_search_runners_up(other_ids, 1, ids[place])) * (ids[place] != 0)
    return shared / (SHORTEST_MEASURED - 1)


@inner
def find_consensus(scratch: Scratch, probes: Probes, row: int) -> None:
    """Fills in the views, whose `witness` is given."""
    views, witnesses, voices = scratch.views, 0, 0
    for number in range(len(views)):
        view, scores = views[number], probes.top_scores[row, number]
        view.scale = tail_scale(scores, probes.count[row, number])
        view.standout = (scores[0] - scores[1]) / view.scale
        view.runner_up_sure = scores[1] - scores[2] > SURE * view.scale
        view.agreement = view.overlap = 0.0
        witnesses, voices = witnesses + view.witness, voices + (not probes.shadow[number])
    for proposal in range(2 * len(views)):
        _weigh(scratch, probes, row, proposal)
    agreement, overlap = _compare_witnesses(scratch, probes, row)
    for number in range(len(views)):
        view = views[number]
        view.witnesses = witnesses - view.witness
        # A witness that is missing makes the probe less clear, so that the others are held to less.
        _choose(scratch, number, max(voices - (not probes.shadow[number]), 1))
        pairs = max(view.witnesses * (view.witnesses - 1) // 2, 1)
        view.agreement, view.overlap = (agreement - view.agreement) / pairs, (overlap - view.overlap) / pairs


@inner
def _weigh(scratch: Scratch, probes: Probes, row: int, proposal: int) -> None:
    own, key, original = scratch.proposals[proposal], probes.top_ids[row, proposal >> 1, proposal & 1], 0
    own.key = key
    while scratch.proposals[original].key != key:
        original += 1
    own.original = original
    if original < proposal:
        return
    total, leading, listing = 0.0, 0, 0
    for number in range(len(scratch.views)):
        view, rank, weight = scratch.views[number], rank_of(probes, row, number, key) if key else 0, 0.0
        if rank and view.witness:
            weight = weight_of(probes.top_scores[row, number], rank, view.scale)
            total, leading, listing = total + weight, leading + (rank == 1), listing + (rank <= 10)
        scratch.ranks[proposal, number], scratch.weights[proposal, number] = rank, weight
    own.total, own.leading, own.listing = total, leading, listing


@inner
def _compare_witnesses(scratch: Scratch, probes: Probes, row: int) -> tuple[float, float]:
    """The agreement and overlap of all pairs. Each view gets those of the pairs that it is in."""
    views, agreement, overlap = scratch.views, 0.0, 0.0
    for source in range(len(views)):
        ranks, agreements, overlaps = scratch.ranks[scratch.proposals[2 * source].original], 0.0, 0.0
        for number in range(source + 1, len(views) if views[source].witness else 0):
            if views[number].witness:
                agreed = (ranks[number] == 1) & (ranks[source] == 1)
                shared = overlap_of(probes.top_ids[row, source], probes.top_ids[row, number])
                agreements, overlaps = agreements + agreed, overlaps + shared
                views[number].agreement += agreed
                views[number].overlap += shared
        views[source].agreement += agreements
        views[source].overlap += overlaps
        agreement, overlap = agreement + agreements, overlap + overlaps
    return agreement, overlap


@inner
def _choose(scratch: Scratch, number: int, voices: int) -> None:
    views, proposals, chosen, best, second = scratch.views, scratch.proposals, 0, 0.0, 0.0
    view, candidate = views[number], np.uint64(0)
    for proposal in range(len(proposals)):
        key, original, source = proposals[proposal].key, proposals[proposal].original, proposal >> 1
        if key != candidate and source != number and views[source].witness:
            support = proposals[original].total - scratch.weights[original, number]
            if support > best:
                candidate, chosen, best, second = key, proposal, support, best
            else:
                second = max(second, support)
    favourite, leader = proposals[chosen].original, proposals[2 * number].original
    view.candidate, view.source, view.rank = candidate, chosen >> 1, scratch.ranks[favourite, number]
    view.leading = proposals[favourite].leading - (view.witness & (view.rank == 1))
    view.listing = proposals[favourite].listing - (view.witness & (0 < view.rank <= 10))
    view.allies = proposals[leader].leading - (view.witness & (scratch.ranks[leader, number] == 1))
    view.clarity, view.margin = best / voices, (best - second) / voices

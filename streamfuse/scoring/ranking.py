"""Finds each probe's best candidates, fusing as few as it takes to be sure.

This is Fagin's threshold algorithm. Fuse the candidates near the top of any matcher, together with an
imaginary one that has each matcher's lowest score among those. With monotonic methods nobody unseen can beat
the imaginary candidate, so a list whose last entry does is exact, and so is a winner with a matcher toggled.
Other probes are fused in full.
"""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Keys, Refs
from streamfuse.scoring import calls
from streamfuse.scoring.block import Block
from streamfuse.scoring.comparisons import Comparisons, whole_comparisons
from streamfuse.scoring.contenders import contenders, places_wanted
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.order import find_best
from streamfuse.scoring.monotonic import check_monotonic
from streamfuse.scoring.other_winners import other_winners
from streamfuse.scoring.plan import Plan

# The scan keeps its top list by insertion, which stops paying beyond this.
MAX_PRUNING_DEPTH = 256


class Ranking(NamedTuple):
    refs: Refs  # probes x top, padded with NO_REF
    scores: Floats
    winner_raw: Floats  # probes x matchers
    winner_normalized: Floats
    contributions: Floats  # to the winner's fused score; NaN unless the fuser is additive
    fallback: Bools
    other_refs: Refs  # probes x matchers: the winner with that matcher toggled
    other_scores: Floats
    contender_ids: Keys
    contender_scores: Floats
    contender_fused: Floats


def pruning_depth(plan: Plan) -> int | None:
    """How far down each dense row to look for candidates, or None if the plan needs them all."""
    monotonic = plan.fuser.monotonic and all(matcher.normalizer.monotonic for matcher in plan.matchers)
    if None in plan.depths or not monotonic or plan.cutoff is not None:
        return None
    depth = max(places_wanted(plan) + 1, *(depth or 0 for depth in plan.depths))
    return depth if depth <= MAX_PRUNING_DEPTH else None


def rank(plan: Plan, block: Block, quarantined: Bools) -> Ranking:
    unsure, tries = np.arange(block.size), []
    if block.columns.dense and (shallow := pruning_depth(plan)):
        # The second try looks as deep as the scan went. It adds the earliest ids, which fill the list
        # where many candidates have the same raw scores.
        deep = block.scans[0].top.shape[1]
        for depth, earliest in ((shallow, 0), (deep, min(places_wanted(plan), block.columns.index.size))):
            if len(unsure):
                found, exact = _ranked(_pruned_comparisons(plan, block, unsure, quarantined, depth, earliest))
                tries.append((unsure, found))
                unsure = unsure[~exact]
    if len(unsure) or not tries:
        whole = whole_comparisons(plan, block, unsure, quarantined)
        tries += [(comparisons.probes, _ranked(comparisons)[0]) for comparisons in whole]
    if len(tries) == 1:
        return tries[0][1]
    parts: list[Any] = [np.empty((block.size, *part.shape[1:]), part.dtype) for part in tries[0][1]]
    for probes, found in tries:
        for part, own in zip(parts, found, strict=True):
            part[probes] = own
    return Ranking(*parts)


def _pruned_comparisons(
    plan: Plan, block: Block, probes: Ints, quarantined: Bools, depth: int, earliest: int
) -> Comparisons:
    at = block.select(probes)
    extra = [np.broadcast_to(np.arange(earliest, dtype=np.int32), (len(probes), earliest))]
    for number in block.columns.dense:
        extra.append(block.scans[number].top_refs[at, :depth])
        if plan.matchers[number].normalizer.bounds[0] == -np.inf:
            # What an unlisted candidate gets depends on its lowest result.
            extra.append(block.scans[number].low_refs[at, None])
    refs = block.candidates(probes, extra)
    raw = block.scores(probes, refs)
    for number in block.columns.dense:
        found = block.scans[number]
        raw[number, :, -1] = np.where(found.valid[at] > depth, found.top[at, depth - 1], np.nan)
    pruned = Comparisons(plan, block, probes, refs, raw, quarantined[:, at], whole=False, earliest=earliest)
    check_monotonic(pruned)
    return pruned


def _ranked(comparisons: Comparisons) -> tuple[Ranking, Bools]:
    """With the probes for which no other candidate could change anything."""
    plan, refs, counted = comparisons.plan, comparisons.refs, comparisons.counted
    best = find_best(comparisons.candidates, counted, comparisons.fused, places_wanted(plan))
    others = other_winners(comparisons, best)
    # An empty place picks the last cell of the row before, whose ref is NO_REF too.
    starts = np.arange(0, refs.size, refs.shape[1])[:, None]
    winners = starts + best.cells[:, :1] + np.arange(len(plan.matchers)) * refs.size
    by_matcher = zip(plan.matchers, comparisons.rows, strict=True)
    terms = np.full(counted.shape, np.nan) if comparisons.terms is None else comparisons.terms.take(winners)
    normalized = terms if plan.fuser.normalizes else comparisons.full_ballot.scores.take(winners)
    ids, scores, fused = contenders(comparisons, best)
    ranking = Ranking(
        refs=refs.take(starts + best.cells[:, : plan.top]),
        scores=best.scores[:, : plan.top],
        winner_raw=np.where(best.cells[:, :1] == NO_REF, np.nan, comparisons.raw.take(winners)),
        winner_normalized=np.where(counted, normalized, np.nan),
        contributions=np.where(counted, terms * comparisons.candidates.weights, np.nan),
        fallback=np.stack([calls.fallbacks(own.normalizer, rows) for own, rows in by_matcher], axis=1),
        other_refs=refs.take(starts + others.cells),
        other_scores=others.scores,
        contender_ids=ids,
        contender_scores=scores,
        contender_fused=fused,
    )
    return ranking, best.exact & others.exact

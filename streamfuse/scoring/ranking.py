"""Finds each probe's best candidates, fusing as few as it takes to be sure.

This is Fagin's threshold algorithm. Fuse the candidates near the top of any matcher, together with an
imaginary one that has each matcher's lowest score among those. With monotonic methods nobody unseen can beat
the imaginary candidate, so a list whose last entry does is exact, and so is a winner with a matcher toggled.
`ceilings` has a tighter proof for additive fusers. Probes for which no proof holds are fused in full.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Keys, Refs
from streamfuse.scoring import calls, ceilings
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

# Compares some probes of a block with the candidates that it chooses. It may pass over probes.
Selection = Callable[[Plan, Block, Ints, Bools], Iterator[Comparisons]]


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
    return scan_depth(plan) if plan.fuser.monotonic else None


def scan_depth(plan: Plan) -> int | None:
    """How many of each row's best scores are of use in leaving candidates out, or None if none can be."""
    fuses = plan.fuser.monotonic or ceilings.suit(plan)
    normalizes = all(matcher.normalizer.monotonic for matcher in plan.matchers)
    if None in plan.depths or not (fuses and normalizes) or plan.cutoff is not None:
        return None
    depth = max(places_wanted(plan) + 1, *(depth or 0 for depth in plan.depths))
    return depth if depth <= MAX_PRUNING_DEPTH else None


def rank(plan: Plan, block: Block, quarantined: Bools) -> Ranking:
    unsure, tries = np.ones(block.size, bool), []
    for selection in _selections(plan, block):
        for comparisons in selection(plan, block, np.flatnonzero(unsure), quarantined):
            found, exact = _ranked(comparisons)
            tries.append((comparisons.probes, found))
            unsure[comparisons.probes] = ~exact
        if not unsure.any():
            break
    if len(tries) == 1:
        return tries[0][1]
    parts: list[Any] = [np.empty((block.size, *part.shape[1:]), part.dtype) for part in tries[0][1]]
    for probes, found in tries:
        for part, own in zip(parts, found, strict=True):
            part[probes] = own
    return Ranking(*parts)


def _selections(plan: Plan, block: Block) -> Iterator[Selection]:
    """Those worth trying, in order. The choice decides how long the answers take, and nothing else."""
    if block.size and block.columns.dense and scan_depth(plan):
        shallow, rows = pruning_depth(plan), ceilings.rows_repay(plan, block)
        if rows_first := rows and ceilings.rows_come_first(plan, block):
            yield ceilings.from_whole_rows
        elif shallow and ceilings.lists_repay(plan, block):
            yield ceilings.from_top_lists
        elif shallow:
            yield partial(_near_top, depth=shallow, earliest=0)
        if shallow:
            # As deep as the scan went. The earliest ids fill the list where many have the same raw scores.
            earliest = min(places_wanted(plan), block.columns.index.size)
            yield partial(_near_top, depth=block.scans[0].top.shape[1], earliest=earliest)
        if rows and not rows_first:
            yield ceilings.from_whole_rows
    yield whole_comparisons


def _near_top(
    plan: Plan, block: Block, probes: Ints, quarantined: Bools, depth: int, earliest: int
) -> Iterator[Comparisons]:
    for some in block.runs(probes, block.union.refs.shape[1] - 1 + len(block.columns.dense) * depth):
        yield _pruned_comparisons(plan, block, some, quarantined, depth, earliest)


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
    if comparisons.ceilings is None:
        return ranking, best.exact & others.exact
    beaten = np.column_stack([best.scores[:, -1], others.scores]) > comparisons.ceilings
    # Without the only matcher that counts, there is no winner to find.
    beaten[:, 1:] |= counted & (counted.sum(axis=1, keepdims=True) == 1)
    return ranking, np.asarray(beaten.all(axis=1))

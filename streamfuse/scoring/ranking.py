"""Finds each probe's best candidates, fusing as few as it takes to be sure.

This is Fagin's threshold algorithm. Fuse the candidates near the top of any matcher, together with an
imaginary one that has each matcher's lowest score among those. With monotonic methods nobody unseen can beat
the imaginary candidate, so a list whose last entry does is exact. Other probes are fused in full.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Refs
from streamfuse.scoring import calls
from streamfuse.scoring.block import Block
from streamfuse.scoring.comparisons import Comparisons, whole_comparisons
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.scan import Reading, scan
from streamfuse.scoring.plan import Plan

# The scan keeps its top list by insertion, which stops paying beyond this.
MAX_PRUNING_DEPTH = 256


class Ranking(NamedTuple):
    refs: Refs  # probes x top, padded with NO_REF
    scores: Floats
    winner_raw: Floats  # probes x matchers
    winner_normalized: Floats
    fallback: Bools


def pruning_depth(plan: Plan) -> int | None:
    """How far down each dense row to look for candidates, or None if the plan needs them all."""
    depths = [matcher.normalizer.depth if matcher.normalizer.monotonic else None for matcher in plan.matchers]
    if None in depths or not plan.fuser.monotonic or plan.cutoff is not None:
        return None
    depth = max(plan.top + 1, *(depth or 0 for depth in depths))
    return depth if depth <= MAX_PRUNING_DEPTH else None


def rank(plan: Plan, block: Block, quarantined: Bools) -> Ranking:
    by_matcher = (block.size, len(plan.matchers))
    ranking = Ranking(
        np.empty((block.size, plan.top), np.int32),
        np.empty((block.size, plan.top)),
        np.empty(by_matcher),
        np.empty(by_matcher),
        np.empty(by_matcher, bool),
    )
    unsure = np.arange(block.size)
    if block.columns.dense and (shallow := pruning_depth(plan)):
        # The second try looks as deep as the scan went. It adds the earliest ids, which fill the list
        # where many candidates tie at a normalizer's floor.
        deep = block.scans[0].top.shape[1]
        for depth, earliest in ((shallow, 0), (deep, min(plan.top, block.columns.index.size))):
            if len(unsure):
                trials = _pruned_trials(plan, block, unsure, quarantined, depth, earliest)
                _record(trials, ranking)
                unsure = unsure[~_is_exact(trials, ranking, earliest)]
    for trials in whole_comparisons(plan, block, unsure, quarantined) if len(unsure) else ():
        _record(trials, ranking)
    return ranking


def _pruned_trials(
    plan: Plan, block: Block, probes: Ints, quarantined: Bools, depth: int, earliest: int
) -> Comparisons:
    extra = [np.broadcast_to(np.arange(earliest, dtype=np.int32), (len(probes), earliest))]
    for number in block.columns.dense:
        extra.append(block.scans[number].top_refs[probes, :depth])
        if plan.matchers[number].normalizer.bounds[0] == -np.inf:
            # Its lowest result is what an unlisted candidate gets.
            extra.append(block.scans[number].low_refs[probes, None])
    imaginary = np.full((len(probes), 1), NO_REF, np.int32)
    refs = block.candidates(probes, np.concatenate([*extra, imaginary], axis=1))
    raw = block.scores(probes, refs)
    for number in block.columns.dense:
        found = block.scans[number]
        raw[number, :, -1] = np.where(found.valid[probes] > depth, found.top[probes, depth - 1], np.nan)
    return Comparisons(plan, block, probes, refs, raw, quarantined[:, probes], whole=False)


def _is_exact(trials: Comparisons, ranking: Ranking, earliest: int) -> Bools:
    bound = trials.fused[:, -1]
    last, last_ref = ranking.scores[trials.probes, -1], ranking.refs[trials.probes, -1]
    return np.asarray(np.isnan(bound) | (last > bound) | ((last == bound) & (last_ref < earliest)))


def _record(trials: Comparisons, ranking: Ranking) -> None:
    probes, refs, ballot = trials.probes, trials.refs, trials.ballot
    real = np.where(refs == NO_REF, np.nan, trials.fused)
    nobody = np.zeros(len(probes), bool)
    best = scan(real, refs, trials.block.columns.pool.text, Reading(limit=np.inf), trials.plan.top, nobody)
    ranking.refs[probes], ranking.scores[probes] = best.top_refs, best.top

    winner = (slice(None), np.arange(len(probes)), np.argmax(refs == best.top_refs[:, :1], axis=1))
    ranking.winner_raw[probes] = np.where(best.valid > 0, trials.raw[winner], np.nan).T
    ranking.winner_normalized[probes] = np.where(ballot.counted[..., 0], ballot.scores[winner], np.nan).T
    for number, matcher in enumerate(trials.plan.matchers):
        ranking.fallback[probes, number] = calls.fallbacks(matcher.normalizer, trials.rows[number])

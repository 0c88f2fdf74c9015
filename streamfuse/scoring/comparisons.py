"""Normalizes and fuses chosen candidates. On all of a probe's candidates, this is the dense definition."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools, Floats, Ints, Refs, frozen
from streamfuse.plugin import Ballot, Rows
from streamfuse.plugin.method import fault
from streamfuse.plugin.rows import best_first
from streamfuse.scoring import calls
from streamfuse.scoring.block import Block, read_blocks, spans_within_budget
from streamfuse.scoring.columns import admitted, open_columns
from streamfuse.scoring.kernels.fusion import fill_unlisted
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.plan import Plan


@dataclass(frozen=True)
class Comparisons:
    """Some probes of a block against some candidates. Each stage is worked out when first asked for."""

    plan: Plan
    block: Block
    probes: Ints
    refs: Refs  # probes x candidates
    raw: Floats  # matchers x probes x candidates; distances negated; NaN where unlisted
    quarantined: Bools  # matchers x probes
    whole: bool  # whether every candidate is here

    @cached_property
    def rows(self) -> list[Rows]:
        # Nothing cached here may point back at self: a cycle would keep these large arrays alive.
        ids = cache(partial(self.block.ids, self.refs))
        tops = []
        for raw, found, matcher in zip(self.raw, self.block.scans, self.plan.matchers, strict=True):
            depth = matcher.normalizer.depth
            scanned = depth is not None and depth <= found.top.shape[1]
            tops.append(
                partial(_take, found.top, self.probes, depth) if scanned else partial(best_first, raw, depth)
            )
        return [self.block.rows(number, self.probes, top, ids) for number, top in enumerate(tops)]

    @cached_property
    def ballot(self) -> Ballot:
        plan = self.plan
        counted = np.stack([rows.count > 0 for rows in self.rows]) & ~self.quarantined[..., None]
        listed = ~np.isnan(self.raw) & counted
        if plan.cutoff is not None:
            listed &= self.raw >= np.stack([_cut(raw, plan.cutoff) for raw in self.raw])
        scores = np.empty(self.raw.shape)
        for number, matcher in enumerate(plan.matchers):
            results = calls.normalized(matcher.normalizer, frozen(self.raw[number]), self.rows[number])
            fill_unlisted(results, listed[number], float(matcher.normalizer.bounds[0]), scores[number])
            scores[number, ~counted[number, :, 0]] = 0.0
        weights = np.array([matcher.weight for matcher in plan.matchers])[:, None, None] * counted
        return Ballot(
            plan.names,
            frozen(scores),
            frozen(listed),
            frozen(counted),
            frozen(weights),
            _ranks=partial(_ranks, plan, self.raw, listed, self.whole),
            _log_survival=partial(_log_survival, plan, self.raw, listed, self.rows),
        )

    @cached_property
    def fused(self) -> Floats:
        """Probes x candidates; NaN where no matcher that counts lists the candidate."""
        listed = np.asarray(self.ballot.listed.any(axis=0))
        return np.where(listed, calls.fused(self.plan.fuser, self.ballot, listed), np.nan)


def whole_comparisons(plan: Plan, block: Block, probes: Ints, quarantined: Bools) -> Iterator[Comparisons]:
    """These probes against every candidate, a few at a time. `quarantined` is matchers x block probes."""
    everyone = np.append(np.arange(block.columns.index.size, dtype=np.int32), np.int32(NO_REF))
    cells = (len(everyone) + block.union.refs.shape[1]) * len(plan.matchers)
    for span in spans_within_budget(np.full(len(probes), cells)):
        some = probes[span]
        refs = block.candidates(some, np.broadcast_to(everyone, (len(some), len(everyone))))
        yield Comparisons(plan, block, some, refs, block.scores(some, refs), quarantined[:, some], whole=True)


def all_comparisons(batch: pa.RecordBatch, plan: Plan) -> Iterator[Comparisons]:
    """Every comparison of a batch, in probe order, for training and evaluation.

    The probes' rows in the batch are `comparisons.block.span.start + comparisons.probes`.
    """
    batch = admitted(batch, plan)
    for block in read_blocks(open_columns(batch, plan), depth=1) if len(batch) else ():
        nobody = np.zeros((len(plan.matchers), block.size), bool)
        yield from whole_comparisons(plan, block, np.arange(block.size), nobody)


def _take(top: Floats, probes: Ints, depth: int | None) -> Floats:
    return np.ascontiguousarray(top[probes, :depth])


def _cut(raw: Floats, share: float) -> Floats:
    """Each row's lowest score that is still within its top share. Ties with it stay in."""
    # Rounded first, or 0.07 of 100 would be a little over 7.
    kept = np.ceil(np.round(share * (~np.isnan(raw)).sum(axis=1, keepdims=True), 9)).astype(np.int64)
    return np.take_along_axis(best_first(raw), np.maximum(kept - 1, 0), axis=1)


def _ranks(plan: Plan, raw: Floats, listed: Bools, whole: bool) -> Floats:
    if plan.fuser.monotonic or not whole:
        raise fault(plan.fuser, "reads ballot.ranks, which needs whole rows: set monotonic = False.")
    return np.where(listed, mean_ranks(raw), np.nan)


def mean_ranks(scores: Floats) -> Floats:
    """Along the last axis, from 1 for the highest. Equal scores share their mean rank; NaN comes last."""
    order = np.argsort(-scores, axis=-1)
    ordered = np.take_along_axis(scores, order, axis=-1)
    places = np.arange(1, scores.shape[-1] + 1)
    starts = np.ones(scores.shape, bool)
    starts[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    first = np.maximum.accumulate(np.where(starts, places, 0), axis=-1)
    ends = np.where(np.roll(starts, -1, axis=-1), places, places[-1])
    last = np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(scores.shape)
    np.put_along_axis(ranks, order, (first + last) / 2, axis=-1)
    return ranks


def _log_survival(plan: Plan, raw: Floats, listed: Bools, rows: list[Rows]) -> Floats:
    results = [
        calls.log_survival(matcher.normalizer, frozen(scores), own)
        for matcher, scores, own in zip(plan.matchers, raw, rows, strict=True)
    ]
    return np.where(listed, results, 0.0)

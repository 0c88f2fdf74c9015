"""Normalizes and fuses chosen candidates. On all of a probe's candidates, this is the dense definition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools, Floats, Ints, Keys, Refs, frozen
from streamfuse.plugin import AdditiveFuser, Ballot, Rows
from streamfuse.plugin.method import fault
from streamfuse.plugin.rows import best_first
from streamfuse.scoring import calls
from streamfuse.scoring.block import Block, read_blocks
from streamfuse.scoring.columns import admitted, open_columns
from streamfuse.scoring.kernels.additive import add_terms, penalize
from streamfuse.scoring.kernels.order import Candidates, own_order
from streamfuse.scoring.kernels.ranks import listed_ranks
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
    earliest: int = 0  # if not, every ref below this is
    # If the candidates were picked by ceiling: probes x (the fusion, then with each matcher toggled).
    ceilings: Floats | None = None
    ranks: Callable[[], Floats] | None = None  # for a fuser that needs them, if not every candidate is here

    @cached_property
    def rows(self) -> list[Rows]:
        # Nothing cached here may point back at self: a cycle would keep these large arrays alive.
        ids = cache(partial(self.block.ids, self.refs))
        at, tops = self.block.select(self.probes), []
        for raw, found, depth in zip(self.raw, self.block.scans, self.plan.depths, strict=True):
            scanned = depth is not None and depth <= found.top.shape[1]
            tops.append(partial(_take, found.top, at, depth) if scanned else partial(best_first, raw, depth))
        return [self.block.rows(number, at, top, ids) for number, top in enumerate(tops)]

    @cached_property
    def answered(self) -> Bools:
        """Probes x matchers."""
        return np.concatenate([rows.count > 0 for rows in self.rows], axis=1)

    @cached_property
    def counted(self) -> Bools:
        """Probes x matchers."""
        shadow = np.array([matcher.shadow for matcher in self.plan.matchers])
        return np.ascontiguousarray(self.answered & ~self.quarantined.T & ~shadow)

    @cached_property
    def full_ballot(self) -> Ballot:
        """The ballot if every matcher that answered were to count."""
        plan, answered = self.plan, self.answered.T[..., None]
        listed, scores = (~np.isnan(self.raw), self.raw) if plan.fuser.normalizes else self._normalized()
        return Ballot(
            plan.names,
            frozen(scores),
            frozen(listed),
            frozen(answered),
            frozen(self.weights[:, None, None] * answered),
            self.rows,
            _keys=partial(_keys, self.block, self.refs),
            _ranks=self.ranks or partial(ballot_ranks, plan, self.raw, listed, self.whole),
            _log_survival=partial(ballot_log_survival, plan, self.raw, listed, self.rows),
        )

    @cached_property
    def ballot(self) -> Ballot:
        return self._ballot_of(self.counted)

    @cached_property
    def terms(self) -> Floats | None:
        """Those of an additive fuser, for every matcher that answered."""
        fuser = self.plan.fuser
        return calls.terms(fuser, self.full_ballot) if isinstance(fuser, AdditiveFuser) else None

    @cached_property
    def fused(self) -> Floats:
        """Probes x candidates; NaN where no matcher that counts lists the candidate."""
        return self.fused_with(self.counted)

    def fused_with(self, counted: Bools) -> Floats:
        """The same if these matchers counted instead."""
        if self.terms is None:
            return self._fuse(self._ballot_of(counted))
        listed, fused = self.full_ballot.listed, np.empty(self.refs.shape)
        if (counted != self.answered).any():
            listed = listed & counted.T[..., None]
        known = np.asarray(listed.any(axis=0))
        add_terms(self.terms, self.weights, counted, known, fused)
        if self.candidates.penalty:
            penalize(self.candidates, counted, np.empty(self.refs.shape[1], np.bool_), fused)
        return calls.checked(self.plan.fuser, fused, known, (-np.inf, np.inf))

    @cached_property
    def candidates(self) -> Candidates:
        fuser, cuts, penalty = self.plan.fuser, np.empty((0, 0)), 0.0
        if isinstance(fuser, AdditiveFuser) and fuser.normalizes:
            cuts, penalty = fuser.cuts(self.full_ballot), float(fuser.penalty)
        return Candidates(
            self.refs,
            self.raw,
            self.full_ballot.listed,
            np.array([rows.min[:, 0] for rows in self.rows]),
            np.array([rows.max[:, 0] for rows in self.rows]),
            cuts,
            penalty,
            self.weights,
            self.block.columns.pool.text,
            self.earliest,
        )

    @cached_property
    def standing(self) -> Floats:
        """Like `fused`, but in the order of the results: equal only where the id decides.

        It compares candidates of one probe, and means nothing between probes.
        """
        levels, listings = np.empty(self.refs.shape), np.empty(self.refs.shape, np.int64)
        own_order(self.candidates, self.counted, levels, listings)
        keys = (listings, levels, self.fused)
        order = np.lexsort(keys, axis=1)
        rises = np.zeros(order.shape, bool)
        for key in keys:
            ordered = np.take_along_axis(key, order, axis=1)
            rises[:, 1:] |= ordered[:, 1:] != ordered[:, :-1]
        standing = np.empty(order.shape)
        np.put_along_axis(standing, order, rises.cumsum(axis=1), axis=1)
        return np.where(np.isnan(self.fused), np.nan, standing)

    @cached_property
    def weights(self) -> Floats:
        return np.array([matcher.weight for matcher in self.plan.matchers], np.float64)

    def _normalized(self) -> tuple[Bools, Floats]:
        listed, scores = np.empty(self.raw.shape, bool), np.empty(self.raw.shape)
        for number, (matcher, raw) in enumerate(zip(self.plan.matchers, frozen(self.raw), strict=True)):
            cut = None if self.plan.cutoff is None else _cut(raw, self.plan.cutoff)
            calls.normalize_into(
                matcher.normalizer, raw, self.rows[number], cut, listed[number], scores[number]
            )
        scores[~self.answered.T] = 0.0
        return listed, scores

    def _ballot_of(self, counted: Bools) -> Ballot:
        full, kept = self.full_ballot, frozen(counted.T[..., None])
        if (counted == self.answered).all():
            return full
        scores = full.scores.copy()
        scores[~counted.T] = np.nan if self.plan.fuser.normalizes else 0.0
        return Ballot(
            full.matchers,
            frozen(scores),
            frozen(full.listed & kept),
            kept,
            frozen(full.weights * kept),
            full.rows,
            _keys=lambda: full.keys,
            _ranks=lambda: np.where(kept, full.ranks, np.nan),
            _log_survival=lambda: np.where(kept, full.log_survival, 0.0),
        )

    def _fuse(self, ballot: Ballot) -> Floats:
        listed = np.asarray(ballot.listed.any(axis=0))
        if not listed.any():
            return np.full(listed.shape, np.nan)
        return np.where(listed, calls.fused(self.plan.fuser, ballot, listed), np.nan)


def whole_comparisons(plan: Plan, block: Block, probes: Ints, quarantined: Bools) -> Iterator[Comparisons]:
    """These probes against every candidate, a few at a time. `quarantined` is matchers x block probes."""
    everyone = np.arange(block.columns.index.size, dtype=np.int32)
    for some in block.runs(probes, len(everyone) + block.union.refs.shape[1]):
        refs = block.candidates(some, [np.broadcast_to(everyone, (len(some), len(everyone)))])
        yield Comparisons(plan, block, some, refs, block.scores(some, refs), quarantined[:, some], whole=True)


def all_comparisons(batch: pa.RecordBatch, plan: Plan) -> Iterator[Comparisons]:
    """Every comparison of a batch, in probe order, for training and evaluation.

    The probes' rows in the batch are `comparisons.block.span.start + comparisons.probes`.
    """
    batch = admitted(batch, plan)
    for block in read_blocks(open_columns(batch, plan), depth=1) if len(batch) else ():
        nobody = np.zeros((len(plan.matchers), block.size), bool)
        yield from whole_comparisons(plan, block, np.arange(block.size), nobody)


def _keys(block: Block, refs: Refs) -> Keys:
    return block.columns.pool.keys.take(refs)


def _take(top: Floats, probes: Ints | slice, depth: int | None) -> Floats:
    return np.ascontiguousarray(top[probes, :depth])


def _cut(raw: Floats, share: float) -> Floats:
    """Each row's lowest score that is still within its top share. Ties with it stay in."""
    # Rounded first, or 0.07 of 100 would be a little over 7.
    kept = np.ceil(np.round(share * (~np.isnan(raw)).sum(axis=1, keepdims=True), 9)).astype(np.int64)
    return np.take_along_axis(best_first(raw), np.maximum(kept - 1, 0), axis=1)


def ballot_ranks(plan: Plan, raw: Floats, listed: Bools, whole: bool) -> Floats:
    if plan.fuser.monotonic or not whole:
        raise fault(plan.fuser, "reads ballot.ranks, which needs whole rows: set monotonic = False.")
    return listed_ranks(raw, listed)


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


def ballot_log_survival(plan: Plan, raw: Floats, listed: Bools, rows: list[Rows]) -> Floats:
    results = [
        calls.log_survival(matcher.normalizer, frozen(scores), own)
        for matcher, scores, own in zip(plan.matchers, raw, rows, strict=True)
    ]
    return np.where(listed, results, 0.0)

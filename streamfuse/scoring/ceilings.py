"""Picks the candidates worth fusing by a ceiling on their fused score, which costs far less than the score.

An additive fuser is run on a ladder of scores from each row: its best ones, and then even steps down to its
lowest. Terms never fall as scores rise, so a candidate's term is at most that of the rung above it, and the
sum of those is its ceiling. Answers that beat the highest ceiling among the candidates left out are exact.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, frozen
from streamfuse.plugin import AdditiveFuser, Learner
from streamfuse.plugin.method import is_built_in
from streamfuse.scoring.block import Block
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.kernels.ceilings import (
    STEPS,
    Picks,
    empty_picks,
    fill_rungs,
    look_up_rises,
    measure_rises,
    pick_from_lists,
    pick_from_rows,
)
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.scan import SHORT_ROW
from streamfuse.scoring.other_winners import toggles
from streamfuse.scoring.plan import Plan

# How many more candidates are picked than are wanted, since a ceiling can overrate one.
SPARE = 6
# Far more than the rounding of a ceiling, as a share of the size of its terms.
SLACK = 1e-12
# Ceilings have costs of their own, which fewer scores than this do not repay.
WORTHWHILE = 2**15


class Ladder(NamedTuple):
    """A weighted term is at most its matcher's floor, which is the last rung's, plus its rise in units."""

    rungs: Comparisons
    changes: AnyArray  # matchers x probes: -1 or 1 if the other winners take it out or put it in, else 0
    floors: Floats  # matchers x probes
    rises: AnyArray  # matchers x probes x rungs: whole numbers, whose sum over matchers cannot overflow
    units: Floats  # probes


def suit(plan: Plan) -> bool:
    """Rungs are made-up scores, which a plugin may not expect. A learner needs every matcher's leaders."""
    fuser = plan.fuser
    additive = isinstance(fuser, AdditiveFuser) and not (fuser.normalizes or isinstance(fuser, Learner))
    built_in = is_built_in(fuser) and all(is_built_in(own.normalizer) for own in plan.matchers)
    return additive and built_in and (fuser.monotonic or getattr(fuser, "falls_with_rank", False))


def lists_repay(plan: Plan, block: Block) -> bool:
    """`from_top_lists` saves look-ups, which grow with the matchers squared, and are slow in long rows."""
    columns = block.columns
    saving = len(columns.dense) ** 2 * min(columns.index.size, 8 * block.size)
    return saving >= WORTHWHILE and suit(plan) and not columns.listed


def rows_repay(plan: Plan, block: Block) -> bool:
    """`from_whole_rows` needs one gallery for all, with many more entries than it has rungs and picks."""
    columns, size = block.columns, block.columns.index.size
    shared = not columns.listed and len({id(own.gallery) for own in columns.dense.values()}) == 1
    large = size > 4 * (STEPS + 2 * plan.top) and len(columns.dense) * size * block.size >= WORTHWHILE
    return shared and large and suit(plan)


def rows_come_first(plan: Plan, block: Block) -> bool:
    """Top lists seldom settle a normalizer that ignores the best scores, and short rows are quickly read."""
    return 0 in plan.depths and len(block.columns.dense) > 1 and block.columns.index.size <= SHORT_ROW


def from_top_lists(plan: Plan, block: Block, probes: Ints, quarantined: Bools) -> Iterator[Comparisons]:
    """Without reading the rows again: whoever is not among a row's best is taken to be just below them."""
    ladder = _ladder(plan, block, probes, quarantined, 0, np.int32)
    refs = np.stack([found.top_refs[block.select(probes)] for found in block.scans], axis=1)
    picks, slots = empty_picks(ladder.changes, plan.top + SPARE), np.zeros(block.columns.index.size, np.int32)
    pick_from_lists(refs, ladder.rises, ladder.changes, slots, np.empty(refs[0].size, np.int32), picks)
    yield _comparisons(ladder, picks)


def from_whole_rows(plan: Plan, block: Block, probes: Ints, quarantined: Bools) -> Iterator[Comparisons]:
    """With one more pass over the rows, for terms that go on falling below the best."""
    dense, size = block.columns.dense, block.columns.index.size
    gallery = next(iter(dense.values())).gallery
    ladder = _ladder(plan, block, probes, quarantined, STEPS, np.int16)
    rows, picks = probes + block.span.start, empty_picks(ladder.changes, 2 * plan.top + SPARE)
    best = [gallery.column_of_ref[found.top_refs[probes]] for found in block.scans]
    for some in block.runs(np.arange(len(probes)), size):
        rises = np.empty((len(plan.matchers), len(some), size + STEPS), np.int16)
        for number, (matrix, _, reading) in dense.items():
            own = best[number], ladder.rungs.raw[number], ladder.rises[number]
            look_up_rises(frozen(matrix), reading.sign, rows, *own, some, rises[number])
        pick_from_rows(rises, ladder.changes, some, gallery.ref_of_column, np.empty(size, np.int32), picks)
    yield _comparisons(ladder, picks)


def _ladder(plan: Plan, block: Block, probes: Ints, quarantined: Bools, steps: int, kind: type) -> Ladder:
    at, depth = block.select(probes), block.scans[0].top.shape[1]
    raw = np.empty((len(block.scans), len(probes), depth + steps))
    for found, own in zip(block.scans, raw, strict=True):
        fill_rungs(found.top[at], found.low[at], own)
    nobody = np.full(raw.shape[1:], NO_REF, np.int32)
    ranks = partial(block.dense_ranks, probes, raw, ties=False)
    rungs = Comparisons(plan, block, probes, nobody, raw, quarantined[:, at], whole=False, ranks=ranks)
    changes = np.ascontiguousarray((toggles(rungs) * np.where(rungs.counted, -1, 1)).T)
    ladder = Ladder(rungs, changes, np.empty(changes.shape), np.empty(raw.shape, kind), np.empty(len(probes)))
    assert rungs.terms is not None
    measure_rises(rungs.terms, rungs.weights, np.iinfo(kind).max - len(raw), *ladder[1:])
    return ladder


def _comparisons(ladder: Ladder, picks: Picks) -> Comparisons:
    rungs, floors = ladder.rungs, ladder.floors
    block, probes = rungs.block, rungs.probes
    # What an unlisted candidate gets depends on the lowest and highest results, unless there is a bound.
    ends = [
        refs[block.select(probes)]
        for matcher, found in zip(rungs.plan.matchers, block.scans, strict=True)
        if matcher.normalizer.bounds[0] == -np.inf
        for refs in (found.top_refs[:, :1], found.low_refs[:, None])
    ]
    refs = block.candidates(probes, [picks.refs, *ends])
    floor = (floors * (ladder.changes < 0) + SLACK * np.abs(floors)).sum(axis=0)
    # One more unit covers the rounding of the rises.
    ceilings = floor + (picks.rest + 1) * ladder.units
    ceilings[1:] += ladder.changes * floors
    raw = block.scores(probes, refs)
    ranks = partial(block.dense_ranks, probes, raw, ties=True)
    return replace(rungs, refs=refs, raw=raw, ceilings=ceilings.T, ranks=ranks)

"""From one probe's grid to its evidence, its ballot and its best candidates."""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys
from streamfuse.plugin import Status
from streamfuse.scoring.kernels.additive import add_terms, penalize
from streamfuse.scoring.kernels.compiled import inner, kernel
from streamfuse.scoring.kernels.fusion import LARGEST, copy_listed, count_outside, fill_unlisted
from streamfuse.scoring.kernels.ids import NO_REF, extent
from streamfuse.scoring.kernels.order import Best, Candidates, fill_best
from streamfuse.scoring.kernels.single_read import FAILED, Grid, read_only


class Noted(NamedTuple):
    """The fields of `Evidence` with these names."""

    status: AnyArray
    count: Ints  # type: ignore[assignment]  # hides tuple.count
    min_id: Keys
    top_scores: Floats
    top_ids: Keys
    lacks: Bools


class Votes(NamedTuple):
    """The arrays behind a `Ballot` and its `Candidates`. The first are by matcher, the last by cell."""

    out: Bools  # given: in quarantine or in shadow
    weights: Floats  # given
    counted: Bools  # 1 x matchers
    voting: Bools  # those that count, or for an additive fuser those that answered
    voting_weights: Floats
    counts: Floats
    high: Floats
    cuts: Floats
    keys: Keys
    listed: Bools


@kernel
def note(
    matchers: AnyArray,
    grid: Grid,
    keys: Keys,
    additive: bool,
    depth: int,
    noted: Noted,
    votes: Votes,
    lengths: Ints,
) -> None:
    """`depth` is the fuser's, below which a candidate is penalized."""
    _note_evidence(matchers, grid, keys, lengths, noted)
    _note_votes(grid, keys, additive, depth, votes)


@inner
def _note_evidence(matchers: AnyArray, grid: Grid, keys: Keys, lengths: Ints, noted: Noted) -> None:
    """A matcher that is not in the probe counts as failed, and not as late."""
    found = grid.found
    for number in range(len(matchers)):
        own, count = matchers[number], found.valid[number]
        failure = own.list < 0 or lengths[own.list] == FAILED or grid.invalid[0, number] > 0
        status = Status.SCORED.value if count else Status.FAILED.value if failure else Status.EMPTY.value
        noted.status[0, number], noted.count[0, number] = status, count
        noted.min_id[0, number] = keys[found.low_refs[number]]
        for place in range(noted.top_ids.shape[2]):
            noted.top_scores[0, number, place] = found.top[number, place]
            noted.top_ids[0, number, place] = keys[found.top_refs[number, place]]
        cell = 0
        while count and grid.refs[0, cell] != found.top_refs[number, 0]:
            cell += 1
        for other in range(len(matchers)):
            unscored = np.isnan(grid.raw[other, 0, cell])
            noted.lacks[0, other, number] = count > 0 and matchers[other].columns > 0 and unscored


@inner
def _note_votes(grid: Grid, keys: Keys, additive: bool, depth: int, votes: Votes) -> None:
    found = grid.found
    for cell in range(grid.refs.shape[1]):
        votes.keys[0, cell] = keys[grid.refs[0, cell]]
    for number in range(len(votes.out)):
        count, raw, listed = found.valid[number], grid.raw[number, 0], votes.listed[number, 0]
        votes.counted[0, number] = count > 0 and not votes.out[number]
        votes.voting[number] = count > 0 and (additive or not votes.out[number])
        votes.voting_weights[number] = votes.weights[number] * votes.voting[number]
        votes.counts[number], votes.high[number] = count, found.top[number, 0]
        votes.cuts[number] = found.top[number, depth - 1] if count > depth else -np.inf
        for cell in range(len(raw)):
            listed[cell] = not np.isnan(raw[cell])


@kernel
def fill_ballot(
    matchers: AnyArray, voting: Bools, results: Floats, raw: Floats, listed: Bools, filled: Floats
) -> bool:
    """From each normalizer's results. Returns whether all were within their bounds."""
    for number in range(len(matchers)):
        own, given = matchers[number], read_only(results[number])
        low, high = max(own.lowest, -LARGEST), min(own.highest, LARGEST)
        if copy_listed(given[0], read_only(raw[number, 0]), low, high, listed[number, 0], filled[number, 0]):
            return False
        if not voting[number]:
            listed[number, 0][:] = False
            filled[number, 0][:] = 0.0
        elif own.lowest == -np.inf:
            fill_unlisted(given, listed[number], own.lowest, filled[number])
    return True


@kernel
def choose_best(
    terms: Floats,
    additive: bool,
    candidates: Candidates,
    counted: Bools,
    flags: Bools,
    scratch: Floats,
    best: Best,
    names: AnyArray,
) -> int:
    """Writes their ids to `names`, each ended by NUL, and returns the bytes; -1 if they are not certain.

    `terms` holds the fused scores alone if the fuser is not additive.
    """
    known, fused, marks = flags[:1], scratch[:1], flags[0].view(np.uint8)
    marks[:] = 0
    for number in range(counted.shape[1]):
        listed = candidates.listed[number, 0].view(np.uint8)
        for cell in range(len(marks) if counted[0, number] else 0):
            marks[cell] |= listed[cell]
    if additive:
        add_terms(terms, candidates.weights, counted, known, fused)
        if candidates.penalty:
            penalize(candidates, counted, flags[1], fused)
    else:
        for cell in range(len(marks)):
            fused[0, cell] = terms[0, 0, cell] if marks[cell] else np.nan
    best.cells[0][:] = NO_REF
    best.scores[0][:] = np.nan
    fill_best(candidates, counted, read_only(fused), scratch[1], best)
    if not best.exact[0] or count_outside(read_only(fused[0]), read_only(known[0]), -LARGEST, LARGEST):
        return -1
    written = 0
    for cell in best.cells[0]:
        if cell != NO_REF:
            start, size = extent(candidates.text, candidates.refs[0, cell])
            for at in range(size + 1):
                names[written + at] = candidates.text.data[start + at] if at < size else 0
            written += size + 1
    return written

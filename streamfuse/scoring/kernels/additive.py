"""Shortcuts for fusers that add up a term from each matcher. Sums run in matcher order, as in NumPy."""

import numpy as np

from streamfuse.arrays import Bools, Floats, Refs
from streamfuse.scoring.kernels.compiled import choose, inner, kernel
from streamfuse.scoring.kernels.ids import NO_REF
from streamfuse.scoring.kernels.order import Best, Candidates, beats_bound, wins_tie

# Far more than the rounding error of a sum, as a share of the size of its terms.
SLACK = 1e-12


@kernel
def add_terms(terms: Floats, weights: Floats, counted: Bools, listed: Bools, fused: Floats) -> None:
    """`listed` is probes x cells. The other cells get NaN."""
    for probe in range(len(fused)):
        total, known = fused[probe], listed[probe].view(np.uint8)
        for cell in range(len(total)):
            total[cell] = choose(known[cell] != 0, 0.0, np.nan)
        for matcher in range(len(terms)):
            if counted[probe, matcher]:
                own, weight = terms[matcher, probe], weights[matcher]
                for cell in range(len(total)):
                    total[cell] += weight * own[cell]


@kernel
def penalize(candidates: Candidates, counted: Bools, scratch: Bools, fused: Floats) -> None:
    spared = scratch.view(np.uint8)
    for probe in range(len(fused)):
        spared[:] = 0
        for matcher in range(counted.shape[1]):
            own, cut = candidates.raw[matcher, probe], candidates.cuts[matcher, probe]
            for cell in range(len(own) if counted[probe, matcher] else 0):
                spared[cell] |= own[cell] > cut
        total = fused[probe]
        for cell in range(len(total)):
            total[cell] -= choose(spared[cell] != 0, 0.0, candidates.penalty)


@kernel
def find_other_winners(
    candidates: Candidates,
    counted: Bools,
    toggled: Bools,
    terms: Floats,
    winners: Refs,
    ceilings: Floats,
    best: Best,
) -> None:
    """The winner with each `toggled` matcher taken out or put in. `best` has a place for each matcher.

    Taking a term from a total rounds differently from leaving it out. So that only picks the few cells that
    could win, and they are added up again. `counted` is changed and changed back; `ceilings` is scratch.
    """
    bound = len(ceilings) - 1
    for probe in range(len(counted)):
        ceilings[:] = 0.0
        for matcher in range(len(terms)):
            if counted[probe, matcher] or toggled[probe, matcher]:
                own, weight = terms[matcher, probe], candidates.weights[matcher]
                share, slack = weight * counted[probe, matcher], weight * SLACK
                for cell in range(bound):
                    ceilings[cell] += share * own[cell] + slack * abs(own[cell])
        for matcher in range(len(terms)):
            if not toggled[probe, matcher]:
                continue
            counted[probe, matcher] = not counted[probe, matcher]
            own, change = terms[matcher, probe], candidates.weights[matcher]
            change = change if counted[probe, matcher] else -change
            # The winner mostly stays, and then one vectorized pass shows that nobody comes near.
            winner = winners[probe]
            score = np.nan if winner == NO_REF else _total(candidates, counted, terms, probe, winner)
            if np.isnan(score):
                winner, score = NO_REF, -np.inf
            rivals = 0
            for cell in range(bound):
                rivals += ceilings[cell] + change * own[cell] >= score
            for cell in range(bound if rivals > 1 or winner == NO_REF else 0):
                if ceilings[cell] + change * own[cell] >= score and cell != winner:
                    total = _total(candidates, counted, terms, probe, cell)
                    if total > score or (
                        total == score and wins_tie(candidates, counted, probe, cell, winner)
                    ):
                        winner, score = cell, total
            score = np.nan if winner == NO_REF else score
            best.cells[probe, matcher], best.scores[probe, matcher] = winner, score
            unseen = _total(candidates, counted, terms, probe, bound)
            best.exact[probe] &= beats_bound(candidates, counted, probe, winner, score, unseen)
            counted[probe, matcher] = not counted[probe, matcher]


@inner
def _total(candidates: Candidates, counted: Bools, terms: Floats, probe: int, cell: int) -> float:
    total, listed, spared = 0.0, False, candidates.penalty == 0
    for matcher in range(len(terms)):
        if counted[probe, matcher]:
            total += candidates.weights[matcher] * terms[matcher, probe, np.uint64(cell)]
            listed |= candidates.listed[matcher, probe, np.uint64(cell)]
            spared = spared or candidates.raw[matcher, probe, cell] > candidates.cuts[matcher, probe]
    return (total if spared else total - candidates.penalty) if listed else np.nan

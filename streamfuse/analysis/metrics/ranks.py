"""Where each probe's mates land in its ranked list, under a stated rule for equal scores."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Floats, Ints

Ties = Literal["worst", "split", "trec"]

TIE_RULES: dict[Ties, str] = {
    "worst": "a mate ranks below every non-mate with the same score",
    "split": "figures are the average over every order of equal scores",
    "trec": "equal scores are ordered by candidate id, descending, as in trec_eval",
}


class Ranked(NamedTuple):
    """One row per probe. Under the rule "split", counts and flags are expected values."""

    hit: Floats  # probes x ranks: whether a mate is at this rank or better
    found: Floats  # probes x ranks: how many are
    precisions: Floats  # the sum, over the listed mates, of the precision at their rank
    gain: Floats  # probes x ranks: the discounted cumulative gain
    reciprocal: Floats  # one over the rank of the first mate; 0 if none is listed
    top: Floats  # the best score; NaN if there was no answer

    @classmethod
    def joined(cls, parts: Sequence["Ranked"]) -> "Ranked":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def hit_at(self, rank: int) -> Floats:
        return at_rank(self.hit, rank)


def at_rank(running: Floats, rank: int) -> Floats:
    """A column of probes x ranks. Nothing changes beyond the end of the lists."""
    return running[:, min(rank, running.shape[1]) - 1]


def discounts(depth: int) -> Floats:
    return np.asarray(1 / np.log2(np.arange(depth) + 2))


def rank_mates(scores: Floats, grades: AnyArray, candidates: Ints, ties: Ties, depth: int) -> Ranked:
    """Arrays are probes x candidates, with NaN for no score. Candidates are numbered in order of id.

    A mate has a grade above 0.
    """
    order = np.lexsort((-candidates if ties == "trec" else grades, -scores), axis=1)
    ordered = np.take_along_axis(scores, order, axis=1)
    gains = np.take_along_axis(grades, order, axis=1) * ~np.isnan(ordered)
    mates = gains > 0

    # A group is a run of cells whose order is left to chance: a single cell, unless ties are split.
    opens = np.ones(scores.shape, bool)
    if ties == "split":
        opens[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts, group = np.flatnonzero(opens), opens.cumsum().reshape(scores.shape) - 1
    size = np.diff(starts, append=scores.size)[group]
    inside = np.add.reduceat(mates.ravel().astype(np.int64), starts)[group]
    above = (mates.cumsum(axis=1) - mates).ravel()[starts][group]
    earlier = np.arange(scores.size).reshape(scores.shape) - starts[group]

    # McSherry and Najork (2008): the chance of a mate in a cell, times the mates expected down to it.
    chance = inside / size
    precision = (above + 1 + earlier * (inside - 1) / np.maximum(size - 1, 1)) / np.arange(
        1, scores.shape[1] + 1
    )
    missed = np.cumprod(1 - np.minimum(inside / (size - earlier), 1), axis=1)
    first = -np.diff(missed, axis=1, prepend=1)
    gain = (np.add.reduceat(gains.ravel().astype(np.float64), starts)[group] / size)[:, :depth]
    columns = np.minimum(np.arange(depth), scores.shape[1] - 1)
    return Ranked(
        hit=1 - missed[:, columns],
        found=chance[:, :depth].cumsum(axis=1)[:, columns],
        precisions=(chance * precision).sum(axis=1),
        gain=(gain * discounts(gain.shape[1])).cumsum(axis=1)[:, columns],
        reciprocal=first @ (1 / np.arange(1, scores.shape[1] + 1)),
        top=ordered[:, 0].copy(),
    )

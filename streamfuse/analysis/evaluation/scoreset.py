"""Every comparison of the labelled probes, held in memory and aligned across matchers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from streamfuse.analysis.metrics.ranks import discounts
from streamfuse.analysis.metrics.verification import Claims
from streamfuse.analysis.training.labelled import Mates
from streamfuse.arrays import AnyArray, Bools, Floats, Ints
from streamfuse.scoring.comparisons import Comparisons, all_comparisons
from streamfuse.scoring.plan import Plan

Task = Literal["identification", "verification", "retrieval"]

# Lists that cover less than this share of the gallery, on average, are taken to be cut off at the top.
COMPLETE = 0.9


class ScoreGrid(NamedTuple):
    """A run of probes against their candidates. People are numbered in the order of their ids."""

    probes: Ints
    candidates: Ints  # probes x slots; -1 for padding
    grades: AnyArray  # of relevance; plain flags unless there are judgements
    raw: Floats  # matchers x probes x slots; distances negated; NaN where there is no score

    @property
    def is_mate(self) -> Bools:
        return self.grades > 0


class MateTable(NamedTuple):
    """Every pair of a probe and one of its mates, as a sorted number."""

    pairs: Ints
    grades: AnyArray
    people: int

    def look_up(self, probes: Ints, candidates: Ints) -> AnyArray:
        """The grade of each of probes x candidates; 0 for a non-mate or padding."""
        if not len(self.pairs):
            return np.zeros(candidates.shape, bool)
        wanted = probes[:, None] * self.people + candidates
        places = np.searchsorted(self.pairs[:-1], wanted)
        return np.asarray(self.grades[places] * ((self.pairs[places] == wanted) & (candidates >= 0)))

    def ideal_gains(self, probes: int, rank: int) -> Floats:
        """Each probe's discounted cumulative gain at this rank, had its mates come first, best first."""
        probe = self.pairs // self.people
        grades = self.grades[np.lexsort((-self.grades.astype(np.float64), probe))]
        place = np.arange(len(probe)) - np.searchsorted(probe, probe)
        kept = place < rank
        return np.asarray(
            np.bincount(probe[kept], grades[kept] * discounts(rank)[place[kept]], probes), np.float64
        )


@dataclass(frozen=True)
class ScoreSet:
    """A system's scores are a list with one probes x slots array for each grid."""

    plan: Plan
    batches: list[pa.RecordBatch]
    grids: list[ScoreGrid]
    ids: pa.Array
    person: Ints  # per probe: its mate, or itself if it has none or several
    mates: Ints  # per probe: how many
    empty: Bools  # matchers x probes: the matcher ran and found nothing
    unlabelled: int
    unanswered: dict[str, bool]  # labelled probes that are not in the input, and whether each has a mate
    declared_task: Task | None
    dense: Bools  # per matcher
    judgements: Mates | None
    mate_table: MateTable

    def raw(self, matcher: int) -> list[Floats]:
        return [grid.raw[matcher] for grid in self.grids]

    def comparisons(self, plan: Plan) -> Iterator[Comparisons]:
        """The grids again, under another plan. How probes are grouped does not depend on its methods."""
        return (found for batch in self.batches for found in all_comparisons(batch, plan))

    def claims(self, scores: Sequence[Floats]) -> Claims:
        flat = _flat(scores)
        return Claims(flat, *self._cells).take(~np.isnan(flat))

    def by_claim(self, values: Floats | float, scores: Sequence[Floats]) -> Floats:
        """Each probe's value, for each of the claims that these scores make."""
        counts = np.concatenate([(~np.isnan(part)).sum(axis=1) for part in scores])
        return np.repeat(np.broadcast_to(values, len(counts)), counts)

    def classes(self, scores: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Genuine and impostor trials x matchers, from an array shaped like `raw` for each grid."""
        table = np.concatenate([part.reshape(len(part), -1) for part in scores], axis=1).T
        scored = ~np.isnan(table).all(axis=1)
        return table[scored & self._cells[0]], table[scored & ~self._cells[0]]

    def batches_of(self, kept: Bools) -> list[pa.RecordBatch]:
        ends = np.cumsum([len(batch) for batch in self.batches])
        parts = zip(self.batches, np.split(kept, ends[:-1]), strict=True)
        return [batch.filter(own) for batch, own in parts if own.any()]

    @cached_property
    def counts(self) -> Ints:
        """Matchers x probes: how many scores."""
        return np.concatenate([(~np.isnan(grid.raw)).sum(axis=2) for grid in self.grids], axis=1)

    @cached_property
    def _one_each(self) -> bool:
        return all((grid.candidates >= 0).sum(axis=1).max() <= 1 for grid in self.grids)

    @cached_property
    def task(self) -> Task:
        if self.declared_task:
            return self.declared_task
        return "verification" if self._one_each else "retrieval" if self.judgements else "identification"

    @property
    def claims_only(self) -> bool:
        return self.task == "verification" and self._one_each

    @cached_property
    def truncated(self) -> Bools:
        """Per matcher: whether its lists hold only the best candidates, and so only the best impostors."""
        cut = ~self.dense & (self.task != "verification")
        for number in np.flatnonzero(cut):
            counts, gallery = self.counts[number], np.unique(self.claims(self.raw(int(number))).candidate)
            cut[number] = counts.sum() < COMPLETE * len(gallery) * np.count_nonzero(counts)
        return cut

    @cached_property
    def half(self) -> Bools:
        """Per person: a fixed random half of those who have a genuine trial, and half of the rest."""
        people = np.random.default_rng(0).permutation(np.unique(self.person))
        genuine = np.isin(people, self._cells[1][self._cells[0]])
        half = np.zeros(len(self.ids), bool)
        half[people[np.argsort(genuine, kind="stable")][::2]] = True
        return half

    @cached_property
    def _cells(self) -> tuple[Bools, Ints, Ints]:
        return (
            _flat([grid.is_mate for grid in self.grids]),
            _flat([np.repeat(self.person[grid.probes], grid.is_mate.shape[1]) for grid in self.grids]),
            _flat([grid.candidates for grid in self.grids]),
        )


def _flat(arrays: Sequence[AnyArray]) -> AnyArray:
    return np.concatenate([array.ravel() for array in arrays])

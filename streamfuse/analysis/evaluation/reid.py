"""Re-identification: the gallery holds several images of a person, and each is ranked by itself.

Everywhere else a person's images are collapsed to the best one before anything is ranked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.analysis.evaluation.schedule import PlanSchedule
from streamfuse.analysis.evaluation.scoreset import ScoreSet
from streamfuse.analysis.metrics.identification import Searches
from streamfuse.analysis.metrics.ranks import Ranked, Ties, rank_mates
from streamfuse.arrays import AnyArray, Floats, Ints
from streamfuse.batch import views
from streamfuse.batch.build import dense_column
from streamfuse.batch.gallery import gallery_metadata, gallery_text, parse_gallery
from streamfuse.batch.schema import PADDING_IDS, is_dense, matcher_names
from streamfuse.scoring.comparisons import all_comparisons
from streamfuse.scoring.gallery_index import index_of
from streamfuse.scoring.plan import Plan


class Images(NamedTuple):
    """One matcher's scores in one batch, as they were given."""

    people: Ints  # probes x images, or one row for all probes; -1 for padding
    scores: AnyArray


class ImageRanker:
    def __init__(self, scores: ScoreSet, ties: Ties, depth: int) -> None:
        self._scores, self._ties, self._depth = scores, ties, depth
        self._repeats = any(
            _has_repeats(batch, name, scores.ids)
            for batch in scores.batches
            for name in matcher_names(batch.schema)
        )

    @cached_property
    def _images(self) -> list[dict[str, Images]]:
        batches, ids = self._scores.batches if self._repeats else [], self._scores.ids
        return [{name: _images(own, name, ids) for name in matcher_names(own.schema)} for own in batches]

    def matcher(self, number: int) -> Searches | None:
        return self._searches([self._scores.plan.names[number]], None, number)

    def fusion(self, schedule: PlanSchedule) -> Searches | None:
        """Images have no ids, so they can be fused only where all matchers list the same people in order."""
        for found in self._images:
            first, *others = (own.people for own in found.values())
            if not all(np.array_equal(first, people) for people in others):
                return None
        return self._searches(self._scores.plan.names, schedule)

    def _searches(
        self, names: Sequence[str], schedule: PlanSchedule | None, number: int = 0
    ) -> Searches | None:
        if not self._repeats or any(set(names) - found.keys() for found in self._images):
            return None
        parts, mates = [], []
        for probes, people, standing in self._standings(names, schedule, number):
            is_mate = self._scores.mate_table.look_up(probes, people) > 0
            places = np.broadcast_to(np.arange(people.shape[1]), people.shape)
            parts.append(rank_mates(standing, is_mate, places, self._ties, self._depth))
            # A search that failed has missed its mate. A probe whose person has no image is left out.
            failed = np.isnan(standing).all(axis=1) & (self._scores.mates[probes] > 0)
            mates.append(np.maximum((is_mate & ~np.isnan(standing)).sum(axis=1), failed))
        return Searches(Ranked.joined(parts), np.concatenate(mates), self._scores.person)

    def _standings(
        self, names: Sequence[str], schedule: PlanSchedule | None, number: int
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Probes, the person of each of their images, and the images' order."""
        first, plan = 0, self._scores.plan
        for batch, found in zip(self._scores.batches, self._images, strict=True):
            people = np.broadcast_to(found[names[0]].people, found[names[0]].scores.shape)
            matrices = {name: found[name].scores for name in names}
            if plan.exclude_self:
                itself = people == _numbers(batch["probe_id"], self._scores.ids)[:, None]
                matrices = {name: np.where(itself, np.nan, own) for name, own in matrices.items()}
            for comparisons in all_comparisons(_by_position(matrices), _plain(plan)):
                rows = comparisons.block.span.start + comparisons.probes
                standing = (
                    schedule.fuse(comparisons, first + rows)[1] if schedule else comparisons.raw[number]
                )
                yield first + rows, people[rows], standing[:, : people.shape[1]]
            first += len(batch)


def _plain(plan: Plan) -> Plan:
    return replace(plan, exclude_self=False, ids="different")


def _by_position(matrices: dict[str, AnyArray]) -> pa.RecordBatch:
    """A batch whose candidates are the images. Their ids sort in the order of the columns."""
    probes, images = next(iter(matrices.values())).shape
    columns = {name: dense_column(matrix) for name, matrix in matrices.items()}
    batch = pa.record_batch({"probe_id": np.arange(probes), **columns})
    return batch.replace_schema_metadata(gallery_metadata(f"image {place:09}" for place in range(images)))


def _images(batch: pa.RecordBatch, name: str, ids: pa.Array) -> Images:
    column = batch[name]
    if is_dense(column.type):
        gallery = parse_gallery(gallery_text(batch.schema, name), column.type.list_size, name)
        scores = views.dense_rows(column)
        if column.null_count:
            scores = np.where(views.null_cells(column)[:, None], np.nan, scores)
        return Images(_numbers(gallery, ids)[None], scores)
    lists = views.shortlists(column)
    lengths = np.diff(lists.offsets)
    filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    people, scores = np.full(filled.shape, -1), np.full(filled.shape, np.nan)
    people[filled] = np.where(pc.is_in(lists.ids, PADDING_IDS), -1, _numbers(lists.ids, ids))
    scores[filled] = lists.scores
    return Images(people, np.where(people < 0, np.nan, scores))


def _numbers(some: pa.Array, ids: pa.Array) -> Ints:
    return np.asarray(pc.index_in(some.cast(pa.string()), ids).fill_null(-1), np.int64)


def _has_repeats(batch: pa.RecordBatch, name: str, ids: pa.Array) -> bool:
    column = batch[name]
    if is_dense(column.type):
        return index_of(batch.schema).galleries[name].templates is not None
    lists = views.shortlists(column)
    probes = np.repeat(np.arange(len(column)), np.diff(lists.offsets))
    pairs = (probes * len(ids) + _numbers(lists.ids, ids))[~np.asarray(pc.is_in(lists.ids, PADDING_IDS))]
    return len(np.unique(pairs)) < len(pairs)

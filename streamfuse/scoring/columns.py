"""A checked batch, opened for the kernels: each matcher's column as a dense matrix or as entries."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Refs
from streamfuse.batch import views
from streamfuse.batch.ids import plain_spelling
from streamfuse.batch.schema import SCORE_LIMIT, is_shortlist
from streamfuse.batch.validate import check_batch, probe_columns
from streamfuse.plugin.context import Context
from streamfuse.scoring.checks.codes import drop_codes
from streamfuse.scoring.checks.direction import check_shown
from streamfuse.scoring.checks.spelling import check_galleries, in_plain_spelling
from streamfuse.scoring.context import context_of
from streamfuse.scoring.gallery_index import Gallery, GalleryIndex, index_of
from streamfuse.scoring.kernels.ids import IdPool
from streamfuse.scoring.kernels.scan import Reading
from streamfuse.scoring.kernels.union import Entries
from streamfuse.scoring.plan import MatcherPlan, Plan


class Dense(NamedTuple):
    matrix: AnyArray
    gallery: Gallery
    reading: Reading


@dataclass(frozen=True)
class Columns:
    """Matchers are numbered as in the plan. One that is in neither dictionary gave nothing for any probe."""

    dense: dict[int, Dense]
    listed: dict[int, Entries]
    late: Bools  # matchers x probes
    absent: Bools  # matchers x probes: late or null
    index: GalleryIndex
    pool: IdPool
    unsifted: list[int]  # the matchers whose failure codes, if they have any, are still among their scores
    dropped: Floats  # matchers x probes: what `drop_codes` returned, filled in as blocks are read
    context: Context

    @property
    def entries_per_probe(self) -> Ints:
        lengths = (np.diff(entries.lists.offsets) for entries in self.listed.values())
        return sum(lengths, np.zeros(self.late.shape[1], np.int64))

    def reading(self, number: int) -> Reading:
        return self.dense[number].reading if number in self.dense else self.listed[number].reading

    def without_codes(self, number: int, probes: Ints) -> "Columns":
        """With NaN for one matcher's failure codes in these probes. The input is not written to."""
        distance = self.reading(number).sign < 0
        if number in self.dense:
            matrix, first = self.dense[number].matrix.copy(), probes[0]
            # The rows in between end in no code, and so stay as they are.
            self.dropped[number, probes] = drop_codes(matrix[first : probes[-1] + 1], distance)[
                probes - first
            ]
            return replace(self, dense=self.dense | {number: self.dense[number]._replace(matrix=matrix)})
        lists = self.listed[number].lists
        starts, ends = lists.offsets[probes, None], lists.offsets[probes + 1, None]
        entries = starts + np.arange((ends - starts).max())
        real = entries < ends
        real[real] = ~views.is_padding(lists.ids.take(entries[real]))
        rows, scores = np.where(real, lists.scores.take(entries, mode="clip"), np.nan), lists.scores.copy()
        self.dropped[number, probes] = drop_codes(rows, distance)
        scores[entries[real]] = rows[real]
        cleaned = self.listed[number]._replace(lists=replace(lists, scores=scores))
        return replace(self, listed=self.listed | {number: cleaned})


def admitted(batch: pa.RecordBatch, plan: Plan) -> pa.RecordBatch:
    """The batch as the plan reads it. Doing this twice changes nothing more."""
    if retired := [name for name in plan.retired if name in batch.schema.names]:
        batch = batch.drop_columns(retired)
    check_batch(batch, plan.names)
    return in_plain_spelling(batch) if plan.ids == "same" else batch


def open_columns(batch: pa.RecordBatch, plan: Plan) -> Columns:
    schema = batch.schema
    index, present = index_of(schema), set(schema.names)
    if plan.ids != "different":
        check_galleries(index, plan.active)
    late = np.zeros((len(plan.matchers), len(batch)), bool)
    late[[name not in present for name in plan.names]] = True
    absent, dropped, unsifted = late.copy(), np.full(late.shape, np.nan), []
    selves = _own_ids(batch, plan) if plan.exclude_self else None
    dense: dict[int, Dense] = {}
    listed: dict[int, Entries] = {}
    next_ref = index.size
    for number, matcher in enumerate(plan.matchers):
        if matcher.name not in present:
            continue
        column = batch[matcher.name]
        if not (matcher.declared or matcher.shadow):
            check_shown(schema.field(matcher.name))
        absent[number] |= views.null_cells(column)
        guessing = matcher.missing is None
        if gallery := index.galleries.get(matcher.name):
            own = Dense(views.dense_rows(column), gallery, _reading(matcher, column))
            if gallery.templates and guessing:  # before a code can pass for a person's best template
                own, guessing = own._replace(matrix=own.matrix.copy()), False
                dropped[number] = np.where(absent[number], np.nan, drop_codes(own.matrix, matcher.distance))
            own = _collapsed(own)
            dense[number] = own if selves is None else _dense_without(own, index.pool.find(selves))
        elif is_shortlist(column.type):
            lists = views.shortlists(column)
            lists = lists if selves is None else _lists_without(lists, selves)
            listed[number] = Entries(lists, next_ref, _reading(matcher, column), absent[number])
            next_ref += len(lists.ids)
        if guessing and (number in dense or number in listed):
            unsifted.append(number)
    pool = index.pool.extended([entries.lists.ids for entries in listed.values()]) if listed else index.pool
    return Columns(dense, listed, late, absent, index, pool, unsifted, dropped, context_of(batch, plan))


def _reading(matcher: MatcherPlan, column: pa.Array) -> Reading:
    return Reading(matcher.sign, np.nan if matcher.code is None else views.as_stored(matcher.code, column))


def _collapsed(dense: Dense) -> Dense:
    """With one column for each person: the best of their templates."""
    matrix, gallery, reading = dense
    if gallery.templates is None:
        return dense
    stored = matrix[:, gallery.templates.order]
    scores = np.where(
        (np.abs(stored) < SCORE_LIMIT) & (stored != reading.missing), reading.sign * stored, np.nan
    )
    best = np.fmax.reduceat(scores, gallery.templates.starts, axis=1)
    return Dense(np.ascontiguousarray(best), gallery, Reading())


def _own_ids(batch: pa.RecordBatch, plan: Plan) -> pa.Array:
    ids = probe_columns(batch)["probe_id"]
    return plain_spelling(ids) if plan.ids == "same" else ids


def _dense_without(dense: Dense, refs: Refs) -> Dense:
    matrix, columns = dense.matrix.copy(), dense.gallery.column_of_ref[refs]
    matrix[columns >= 0, columns[columns >= 0]] = np.nan
    return dense._replace(matrix=matrix)


def _lists_without(lists: views.Shortlists, ids: pa.Array) -> views.Shortlists:
    unwanted = ids.take(np.repeat(np.arange(len(ids)), np.diff(lists.offsets)))
    return replace(lists, ids=pc.if_else(pc.equal(lists.ids, unwanted), "", lists.ids))

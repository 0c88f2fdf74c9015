"""A checked batch, opened for the kernels: each matcher's column as a dense matrix or as entries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray, Bools, Ints
from streamfuse.batch import views
from streamfuse.batch.schema import SCORE_LIMIT, is_shortlist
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

    @property
    def entries_per_probe(self) -> Ints:
        lengths = (np.diff(entries.lists.offsets) for entries in self.listed.values())
        return sum(lengths, np.zeros(self.late.shape[1], np.int64))


def open_columns(batch: pa.RecordBatch, plan: Plan) -> Columns:
    schema = batch.schema
    index, present = index_of(schema), set(schema.names)
    late = np.zeros((len(plan.matchers), len(batch)), bool)
    late[[name not in present for name in plan.names]] = True
    absent = late.copy()
    dense: dict[int, Dense] = {}
    listed: dict[int, Entries] = {}
    next_ref = index.size
    for number, matcher in enumerate(plan.matchers):
        if matcher.name not in present:
            continue
        column = batch[matcher.name]
        absent[number] |= views.null_cells(column)
        if matcher.name in index.galleries:
            dense[number] = _dense(column, index.galleries[matcher.name], _reading(matcher, column))
        elif is_shortlist(column.type):
            lists = views.shortlists(column)
            listed[number] = Entries(lists, next_ref, _reading(matcher, column), absent[number])
            next_ref += len(lists.ids)
    pool = index.pool.extended([entries.lists.ids for entries in listed.values()]) if listed else index.pool
    return Columns(dense, listed, late, absent, index, pool)


def _reading(matcher: MatcherPlan, column: pa.Array) -> Reading:
    return Reading(
        matcher.sign, np.nan if matcher.missing is None else views.as_stored(matcher.missing, column)
    )


def _dense(column: pa.Array, gallery: Gallery, reading: Reading) -> Dense:
    matrix = views.dense_rows(column)
    if gallery.templates is None:
        return Dense(matrix, gallery, reading)
    stored = matrix[:, gallery.templates.order]
    scores = np.where(
        (np.abs(stored) < SCORE_LIMIT) & (stored != reading.missing), reading.sign * stored, np.nan
    )
    best = np.fmax.reduceat(scores, gallery.templates.starts, axis=1)
    return Dense(np.ascontiguousarray(best), gallery, Reading())

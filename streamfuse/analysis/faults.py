"""Breaks one matcher's column of a batch in the ways that real matchers break."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Bools, Floats
from streamfuse.batch import views
from streamfuse.batch.build import dense_column
from streamfuse.batch.gallery import gallery_text, parse_gallery
from streamfuse.batch.schema import SCORE_LIMIT, is_dense

# Each fault, and the cause that matcher_failure should give for it.
FAULTS = {
    "shuffled": "misaligned",  # the gallery's ids are in another order
    "lagging": "misaligned",  # each answer belongs to the probe before
    "dead": "dead",  # non-mates' scores, dealt out at random
    "reversed": "reversed",  # scores change sign
    "stuck": "stuck",  # one answer, repeated
    "silent": "silent",  # null cells
}


@dataclass
class Fault:
    """Call it on each batch of a stream for as long as the fault lasts.

    `distance` and `missing` say how the matcher's scores are read. The column keeps its form, dense or
    shortlist, and its type if its scores are floats and its ids strings.
    """

    kind: str
    matcher: str
    distance: bool = False
    missing: float | None = None
    seed: int = 0
    _held: pa.Array | None = field(default=None, init=False)
    _aliases: dict[str, str] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.kind not in FAULTS:
            raise ValueError(f"{self.kind!r} is not one of {', '.join(FAULTS)}")
        self._random = np.random.default_rng(self.seed)

    def __call__(self, batch: pa.RecordBatch, rows: Bools | None = None) -> pa.RecordBatch:
        """Given `rows`, it sees and breaks only those probes."""
        rows = np.ones(len(batch), bool) if rows is None else rows
        if not rows.any() or self.matcher not in batch.schema.names:
            return batch
        column = batch[self.matcher]
        if rows.all():
            return _with_column(batch, self.matcher, self._broken(column))
        broken = self._broken(column.filter(rows))
        if broken.type != column.type:
            column = _with_scores(column, self._readable(_scores(column), column))
        order = np.where(rows, len(column) + rows.cumsum() - 1, np.arange(len(column)))
        return _with_column(batch, self.matcher, pa.concat_arrays([column, broken]).take(order))

    def _broken(self, column: pa.Array) -> pa.Array:
        if self.kind == "silent" or column.null_count == len(column):
            return pa.nulls(len(column), column.type)
        if self.kind == "stuck":
            self._held = column.drop_null()[:1] if self._held is None else self._held
            return self._held.take(np.zeros(len(column), np.int64))
        if self.kind == "lagging":
            before, self._held = column[:1] if self._held is None else self._held, column[-1:]
            return pa.concat_arrays([before, column[:-1]])
        return self._dense(column) if is_dense(column.type) else self._listed(column)

    def _dense(self, column: pa.Array) -> pa.Array:
        scores = self._readable(views.dense_rows(column), column)
        if self.kind == "shuffled":
            return _with_scores(column, scores[:, _cycle(scores.shape[1], np.random.default_rng(self.seed))])
        if self.kind == "reversed":
            return _with_scores(column, -scores)
        for row in scores:
            self._deaden(row)
        return _with_scores(column, scores)

    def _listed(self, column: pa.Array) -> pa.Array:
        lists = views.shortlists(column)
        ids, scores = lists.ids, self._readable(lists.scores, column)
        if self.kind == "reversed":
            scores = -scores
        elif self.kind == "shuffled":
            known = pc.unique(ids)
            new = [entry for entry in known.to_pylist() if entry not in self._aliases]
            self._aliases.update(zip(new, (new[n] for n in _cycle(len(new), self._random)), strict=True))
            aliases = pa.array([self._aliases[entry] for entry in known.to_pylist()], pa.string())
            ids = aliases.take(pc.index_in(ids, known))
        else:
            known = pc.unique(ids)
            ids = known.take(self._random.integers(max(len(known), 1), size=len(ids)))
            for row in np.split(scores, lists.offsets[1:-1]):
                self._deaden(row)
        return _with_scores(column, scores, ids)

    def _readable(self, stored: AnyArray, column: pa.Array) -> Floats:
        """A copy in which every failed comparison is NaN, so that none turns into a score."""
        missing = np.nan if self.missing is None else views.as_stored(self.missing, column)
        return np.where((np.abs(stored) < SCORE_LIMIT) & (stored != missing), stored, np.nan)

    def _deaden(self, row: Floats) -> None:
        """The leader is the only score that may be a mate's, so it gives way to the worst."""
        if not np.isnan(row).all():
            ends = [np.nanargmax(row), np.nanargmin(row)]
            best, worst = ends[::-1] if self.distance else ends
            row[best] = row[worst]
            self._random.shuffle(row)


class Decay:
    """A batch in any of whose probes a matcher can be made to lose the mates.

    In a dense row a mate gets the score of a random non-mate. In a shortlist it loses its score.
    """

    def __init__(self, batch: pa.RecordBatch, matcher: str, mates: Sequence[set[str]]) -> None:
        self._batch, self._matcher, self._both = batch, matcher, None
        if matcher in batch.schema.names:
            column = batch[matcher]
            sunk = self._sunk_rows(column, mates) if is_dense(column.type) else _sunk_lists(column, mates)
            self._both = pa.concat_arrays([_with_scores(column, own) for own in (_scores(column), sunk)])

    def __len__(self) -> int:
        return len(self._batch)

    def __call__(self, rows: Bools) -> pa.RecordBatch:
        if self._both is None:
            return self._batch
        return _with_column(
            self._batch, self._matcher, self._both.take(np.arange(len(self)) + rows * len(self))
        )

    def _sunk_rows(self, column: pa.Array, mates: Sequence[set[str]]) -> AnyArray:
        scores, random = views.dense_rows(column).copy(), np.random.default_rng(0)
        text = gallery_text(self._batch.schema, self._matcher)
        places: dict[str, list[int]] = {}  # a person may have several templates
        for place, entry in enumerate(parse_gallery(text, scores.shape[1], self._matcher).to_pylist()):
            places.setdefault(entry, []).append(place)
        for row, own in zip(scores, mates, strict=True):
            lost = sorted(place for mate in own for place in places.get(mate, ()))
            others = np.delete(row, lost)
            row[lost] = random.choice(others, len(lost)) if len(others) else np.nan
        return scores


def _sunk_lists(column: pa.Array, mates: Sequence[set[str]]) -> AnyArray:
    lists = views.shortlists(column)
    rows = np.arange(len(column)).repeat(np.diff(lists.offsets))
    lost = [entry in mates[row] for entry, row in zip(lists.ids.to_pylist(), rows.tolist(), strict=True)]
    return np.where(lost, np.nan, lists.scores)


def _scores(column: pa.Array) -> AnyArray:
    return views.dense_rows(column) if is_dense(column.type) else views.shortlists(column).scores


def _with_scores(column: pa.Array, scores: AnyArray, ids: pa.Array | None = None) -> pa.Array:
    """A column of the same shape and with the same null cells."""
    if is_dense(column.type):
        rebuilt = dense_column(scores)
    else:
        lists, kind = views.shortlists(column), column.type.value_type["score"].type
        stored = pa.array(scores).cast(kind if pa.types.is_floating(kind) else pa.float64())
        entries = pa.StructArray.from_arrays([lists.ids if ids is None else ids, stored], ["id", "score"])
        rebuilt = pa.ListArray.from_arrays(lists.offsets.astype(np.int32), entries)
    return rebuilt.take(pa.array(np.arange(len(column)), mask=views.null_cells(column)))


def _with_column(batch: pa.RecordBatch, name: str, column: pa.Array) -> pa.RecordBatch:
    place = batch.schema.get_field_index(name)
    return batch.set_column(place, batch.field(place).with_type(column.type).with_nullable(True), column)


def shift_labels(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give each probe the label of the one before it, and the first that of the last."""
    order = np.roll(np.arange(len(batch)), 1)
    for name in {"truth", "enrolled"} & set(batch.schema.names):
        batch = batch.set_column(batch.schema.get_field_index(name), name, batch[name].take(order))
    return batch


def _cycle(size: int, random: np.random.Generator) -> AnyArray:
    """A random order that leaves nothing in its place."""
    ring = random.permutation(size)
    order = np.empty(size, np.int64)
    order[ring] = np.roll(ring, 1)
    return order

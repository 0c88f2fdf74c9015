"""Takes from each probe what the checks of the whole stream need. A clue that cannot apply is left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys, Refs, frozen
from streamfuse.errors import InputError
from streamfuse.scoring.checks import codes, spelling
from streamfuse.scoring.columns import Columns
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.kernels.scan import Scan
from streamfuse.scoring.kernels.spelling import mark_lookalikes
from streamfuse.scoring.plan import Plan

# How far down each list the checks look. To compare every entry would cost as much as scoring it.
DEPTH = 10

# It outweighs any run of lists that rose.
NOT_RISING = -100

# Arrays of NumPy or Arrow, each with one entry per probe.
Clues = dict[str, Any]


def find_clues(
    plan: Plan,
    columns: Columns,
    scans: Sequence[Sequence[Scan]],
    probes: Mapping[str, pa.Array],
    mates: spelling.Mates | None = None,
) -> Clues:
    """`scans` has each block's. `mates` replaces the truth column, where a probe can have several."""
    top = _Top(plan, columns, scans, probes, mates)
    _check_ceilings(top)
    clues = {**_distances(top), **_rising(top), **_own_ids(top)}
    if plan.ids != "different" and columns.listed:
        leaders = pa.FixedSizeListArray.from_arrays(columns.pool.take(top.refs[:, :, 0]), len(plan.matchers))
        listed = np.minimum(top.stacked("valid"), DEPTH)
        clues |= {"keys": top.keys, "forms": top.summary[1], "listed": listed, "leaders": leaders}
    if plan.ids is None and len(suspects := _lookalikes(top)):
        clues["twins"] = np.full(len(probes["probe_id"]), None)
        for probe in suspects:
            clues["twins"][probe] = list(_twins(top, probe))
    return clues


@dataclass(frozen=True)
class _Top:
    """The top of every list of a batch. Arrays are probes x matchers, and made when first asked for."""

    plan: Plan
    columns: Columns
    scans: Sequence[Sequence[Scan]]
    probes: Mapping[str, pa.Array]
    mates: spelling.Mates | None

    def of(self, number: int, part: str) -> AnyArray:
        arrays = [getattr(block[number], part) for block in self.scans]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def stacked(self, part: str) -> AnyArray:
        return np.stack([self.of(number, part) for number in range(len(self.plan.matchers))], axis=1)

    def probe(self, row: int) -> str:
        return f"probe {self.probes['probe_id'][int(row)].as_py()!r:.80}"

    @cached_property
    def counting(self) -> list[int]:
        """A matcher on trial must not cost anyone an answer."""
        return [number for number, own in enumerate(self.plan.matchers) if not own.shadow]

    @cached_property
    def refs(self) -> Refs:
        refs = np.full((len(self.probes["probe_id"]), len(self.plan.matchers), DEPTH), -1, np.int32)
        for number in self.counting:
            refs[:, number] = self.of(number, "top_refs")[:, :DEPTH]
        return refs

    @cached_property
    def keys(self) -> Keys:
        return self.columns.pool.keys.take(self.refs)

    @cached_property
    def summary(self) -> tuple[Keys, Keys]:
        return spelling.summarized(self.columns.pool.ids, self.refs)

    @cached_property
    def labels(self) -> tuple[Ints, pa.Array]:
        """Each label's probe, in order, and its id."""
        if self.mates is None:
            truth = self.probes["truth"]
            if truth.null_count == len(truth):
                return np.empty(0, np.int64), truth[:0]
            return np.flatnonzero(truth.is_valid()), truth.drop_null()
        own = [self.mates.get(probe, ()) for probe in self.probes["probe_id"].to_pylist()]
        ids = pa.array([mate for some in own for mate in some], pa.string())
        return np.repeat(np.arange(len(own)), list(map(len, own))), ids


def _check_ceilings(top: _Top) -> None:
    """9999 may be a perfect score, but hardly beside fractions between -1 and 1."""
    for number in top.counting:
        matcher = top.plan.matchers[number]
        if matcher.distance or matcher.missing is not None:
            continue
        scores = top.of(number, "top")[:, :DEPTH]
        if len(rows := np.flatnonzero(scores[:, 0] >= codes.SMALLEST_LARGE)):
            rows = rows[codes.is_code(scores[rows, 0])]
            rest = np.where(scores[rows] < scores[rows, :1], scores[rows], 0)
            for row in rows[(np.abs(rest) <= 1).all(axis=1) & _has_fraction(rest)]:
                raise InputError(
                    f"For {top.probe(row)}, {matcher.name!r} gives {scores[row, 0]:.15g} beside scores of at "
                    f"most 1. {codes.how_to_settle(scores[row, 0])}"
                )


def _distances(top: _Top) -> Clues:
    """Negative distances: those that are plainly real, lone whole numbers, and those taken for codes."""
    matchers = top.plan.matchers
    numbers = [
        number for number in top.counting if matchers[number].distance and matchers[number].missing is None
    ]
    if not numbers:
        return {}
    dropped = top.columns.dropped.T
    signed, lone = np.zeros(dropped.shape, bool), np.full(dropped.shape, np.nan)
    for number in numbers:
        negated = top.of(number, "top")[:, :DEPTH]
        signed[:, number] = negated[:, 0] > codes.ROUNDING
        if len(rows := np.flatnonzero(signed[:, number] & (negated[:, 0] == np.rint(negated[:, 0])))):
            rest = np.where(negated[rows] < negated[rows, :1], negated[rows], 0)
            rows = rows[
                (rest <= codes.ROUNDING).all(axis=1) & _has_fraction(rest) & ~np.isnan(negated[rows, 2])
            ]
            signed[rows, number], lone[rows, number] = False, -negated[rows, 0]
    return {
        "signed": signed,
        "lone": lone,
        "dropped": dropped,
        "probe_ids": pa.concat_arrays([top.probes["probe_id"]]),
    }


def _rising(top: _Top) -> Clues:
    """For lists without a direction that run from their lowest score to their highest: 1 or -1.

    The best scores of a list lie furthest apart, so 1 says that it rises as distances do, steeply at first.
    """
    numbers = [n for n in top.counting if n in top.columns.listed and not top.plan.matchers[n].declared]
    if not numbers:
        return {}
    rising = np.zeros((len(top.probes["probe_id"]), len(top.plan.matchers)), np.int8)
    for number in numbers:
        lists, count = top.columns.listed[number].lists, top.of(number, "valid")
        low, high = top.of(number, "low"), top.of(number, "top")[:, 0]
        rows = np.flatnonzero((count >= 3) & (low < high))
        first = lists.offsets[rows]
        rises = (lists.scores[first] == low[rows]) & (lists.scores[first + count[rows] - 1] == high[rows])
        rising[rows, number] = NOT_RISING
        if rises.any():
            rows, first = rows[rises], first[rises]
            steep = lists.scores[first + 1] - low[rows] >= high[rows] - top.of(number, "top")[rows, 1]
            rising[rows, number] = 2 * steep - 1
    return {"rising": rising}


def _own_ids(top: _Top) -> Clues:
    """1 where a matcher leads with the id of a probe whose mate is someone else, and -1 where none does."""
    rows, labels = top.labels
    if not len(rows) or top.plan.exclude_self:
        return {}
    own, found = id_keys(top.probes["probe_id"]), np.zeros(len(top.probes["probe_id"]), bool)
    for number in top.counting:
        found |= top.columns.pool.keys[top.of(number, "top_refs")[:, 0]] == own
    if found.any():
        found[rows[id_keys(labels) == own[rows]]] = False
    itself = np.zeros(len(own), np.int8)
    itself[rows] = 2 * found[rows] - 1
    return {"itself": itself}


def _lookalikes(top: _Top) -> Ints:
    """The probes that may have twins: among their shortlists, their labels and the galleries."""
    index, (rows, labels) = top.columns.index, top.labels
    marks = np.zeros(len(top.probes["probe_id"]), bool)
    if index.size and len(rows):
        outside = index.pool.find(labels) < 0
        rows, labels = rows[outside], labels.filter(outside) if outside.any() else labels[:0]
    loose_labels = spelling.loose_keys(labels) if len(rows) else np.empty(0, np.uint64)
    if index.size and len(rows):
        marks[rows[_in_galleries(top, loose_labels)]] = True
    if top.columns.listed and len(marks):
        loose, keys = (array.reshape(len(marks), -1) for array in (top.summary[0], top.keys))
        mark_lookalikes(
            frozen(loose), frozen(keys), np.full(16 << keys.shape[1].bit_length(), -1, np.int32), marks
        )
        if len(rows):
            label, slot = np.divmod(np.flatnonzero(loose[rows] == loose_labels[:, None]), loose.shape[1])
            marks[rows[label[keys[rows[label], slot] != id_keys(labels)[label]]]] = True
        if index.size and len(cells := np.flatnonzero(top.refs >= index.size)):
            marks[cells[_in_galleries(top, loose.ravel()[cells])] // loose.shape[1]] = True
    return np.flatnonzero(marks)


def _in_galleries(top: _Top, loose: Keys) -> Bools:
    known, _ = spelling.by_loose_key(top.columns.index)
    return np.asarray(known.take(known.searchsorted(loose), mode="clip") == loose)


def _twins(top: _Top, probe: int) -> Iterator[spelling.Twins]:
    columns, sources = top.columns, {}
    for number in top.counting:
        if number in columns.listed:
            lists = columns.listed[number].lists
            ids = lists.ids[lists.offsets[probe] : lists.offsets[probe + 1]]
            sources[repr(top.plan.names[number])] = set(ids.to_pylist())
    rows, labels = top.labels
    sources[spelling.LABELS] = set(labels[slice(*rows.searchsorted([probe, probe + 1]))].to_pylist())
    if columns.index.size:
        wanted = spelling.loose_keys(pa.array(set.union(*sources.values()), pa.string()))
        known, refs = spelling.by_loose_key(columns.index)
        ends = zip(known.searchsorted(wanted), known.searchsorted(wanted, "right"), strict=True)
        alike = np.concatenate([refs[start:stop] for start, stop in ends])
        galleries = {
            repr(top.plan.names[number]): set(
                columns.pool.take(alike[dense.gallery.column_of_ref[alike] >= 0]).to_pylist()
            )
            for number, dense in columns.dense.items()
            if number in top.counting
        }
        sources = galleries | sources
    return spelling.twins_among(sources)


def _has_fraction(rows: Floats) -> Bools:
    return np.asarray((rows != np.rint(rows)).any(axis=1))

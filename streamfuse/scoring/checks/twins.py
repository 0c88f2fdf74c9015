"""Finds a probe's twins among its shortlists, its labels and the galleries: roughly first, then exactly."""

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools, Ints, Keys, frozen
from streamfuse.scoring.checks.spelling import LABELS, Twins, alike_in, by_loose_key, loose_keys, twins_among
from streamfuse.scoring.checks.top import Top
from streamfuse.scoring.gallery_index import GalleryIndex
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.kernels.spelling import mark_lookalikes


def lookalikes(top: Top) -> Ints:
    """The probes that may have twins."""
    index, (rows, labels) = top.columns.index, top.labels
    marks = np.zeros(top.size, bool)
    if index.size and len(rows):
        outside = np.flatnonzero(index.pool.find(labels) < 0)
        rows, labels = rows[outside], labels.take(outside)
    loose_labels = loose_keys(labels) if len(rows) else np.empty(0, np.uint64)
    if index.size and len(rows):
        marks[rows[_in_galleries(index, loose_labels)]] = True
    if top.columns.listed and top.size:
        loose, keys = top.summary[0].reshape(top.size, -1), top.keys.reshape(top.size, -1)
        width = keys.shape[1]
        mark_lookalikes(frozen(loose), frozen(keys), np.full(16 << width.bit_length(), -1, np.int32), marks)
        if len(rows):
            label, slot = np.divmod(np.flatnonzero(loose[rows] == loose_labels[:, None]), width)
            marks[rows[label[keys[rows[label], slot] != id_keys(labels)[label]]]] = True
        if index.size and len(cells := np.flatnonzero(top.refs >= index.size)):
            marks[cells[_in_galleries(index, loose.ravel()[cells])] // width] = True
    return np.flatnonzero(marks)


def twins_of(top: Top, probe: int) -> list[Twins]:
    columns, (rows, labels), sources = top.columns, top.labels, {}
    for number in top.active:
        if number in columns.listed:
            lists = columns.listed[number].lists
            ids = lists.ids[lists.offsets[probe] : lists.offsets[probe + 1]]
            sources[repr(top.plan.names[number])] = set(ids.to_pylist()) - {""}
    sources[LABELS] = set(labels[slice(*rows.searchsorted([probe, probe + 1]))].to_pylist())
    if columns.index.size:
        alike = alike_in(columns.index, loose_keys(pa.array(set.union(*sources.values()), pa.string())))
        galleries = {
            repr(top.plan.names[number]): columns.pool.ids.take(
                alike[dense.gallery.column_of_ref[alike] >= 0]
            )
            for number, dense in columns.dense.items()
            if number in top.active
        }
        sources = {name: set(ids.to_pylist()) for name, ids in galleries.items()} | sources
    return list(twins_among(sources))


def _in_galleries(index: GalleryIndex, loose: Keys) -> Bools:
    known, _ = by_loose_key(index)
    return np.asarray(known.take(known.searchsorted(loose), mode="clip") == loose)

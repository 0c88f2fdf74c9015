"""The re-identification protocol: an image of the probe's own person from its own camera does not count."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools
from streamfuse.batch import views
from streamfuse.batch.build import dense_column
from streamfuse.batch.gallery import gallery_text, parse_gallery
from streamfuse.batch.ids import id_array
from streamfuse.batch.schema import is_dense, matcher_names
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError

Cameras = tuple[Iterable[Any], Iterable[Any]]


def without_same_camera(batches: Iterable[pa.RecordBatch], cameras: Cameras) -> Iterator[pa.RecordBatch]:
    """Those scores become NaN. A probe that is left with no image of its person has no mate."""
    if not isinstance(cameras, tuple | list) or len(cameras) != 2:
        raise InputError("cameras takes two lists: each probe's camera, and each gallery entry's.")
    of_probes, of_gallery = map(id_array, cameras)
    first = 0
    for batch in batches:
        own = of_probes[first : first + len(batch)]
        first += len(batch)
        if len(own) == len(batch):
            yield _masked(batch, own, of_gallery)
    if first != len(of_probes):
        raise InputError(f"cameras has {len(of_probes):,} entries for {first:,} probes.")


def _masked(batch: pa.RecordBatch, of_probes: pa.Array, of_gallery: pa.Array) -> pa.RecordBatch:
    probes, same_camera = probe_columns(batch), _equal(of_probes, of_gallery)
    remains = np.zeros(len(batch), bool)
    for name in matcher_names(batch.schema):
        column, place = batch[name], batch.schema.names.index(name)
        if not is_dense(column.type) or column.type.list_size != len(of_gallery):
            raise InputError(
                f"cameras names {len(of_gallery):,} gallery entries, so matcher {name!r} must be a matrix "
                "with as many columns."
            )
        gallery = parse_gallery(gallery_text(batch.schema, name), len(of_gallery), name)
        same_person = _equal(probes["truth"], gallery)
        remains |= (same_person & ~same_camera).any(axis=1)
        left_out = (same_person & same_camera) | views.null_cells(column)[:, None]
        masked = dense_column(np.where(left_out, np.nan, views.dense_rows(column)))
        batch = batch.set_column(place, batch.field(place).with_type(masked.type), masked)
    alone = np.asarray(probes["truth"].is_valid()) & ~remains
    labels = {"truth": None, "enrolled": False}
    batch = batch.drop_columns([name for name in labels if name in batch.schema.names])
    for name, value in labels.items():
        batch = batch.append_column(name, pc.if_else(alone, value, probes[name]))
    return batch


def _equal(rows: pa.Array, columns: pa.Array) -> Bools:
    """Rows x columns. Null equals nothing."""
    known = pc.unique(columns).drop_null()
    left, right = (
        np.asarray(pc.index_in(own, known).fill_null(gap)) for own, gap in [(rows, -1), (columns, -2)]
    )
    return np.asarray(left[:, None] == right)

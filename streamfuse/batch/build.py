"""Builds input batches from NumPy arrays and plain Python."""

import struct
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Floats
from streamfuse.batch.gallery import NAMED, gallery_metadata, named_field
from streamfuse.batch.ids import id_array, is_missing, label_array
from streamfuse.batch.schema import POSITIONS_KEY, PROBE_FIELDS, is_dense, is_shortlist
from streamfuse.errors import InputError

SHORTLIST = pa.list_(pa.struct([("id", pa.string()), ("score", pa.float64())]))

Id: TypeAlias = str | int
Shortlist: TypeAlias = Mapping[Any, float] | Iterable[tuple[Id, float]] | None


def make_batch(
    probe_ids: Iterable[Id],
    matchers: Mapping[str, "AnyArray | Sequence[Shortlist] | pa.Array"],
    *,
    gallery: Iterable[Id] | Mapping[str, Iterable[Id]] | None = None,
    truth: Iterable[Id | None] | None = None,
    enrolled: Iterable[bool | None] | None = None,
    time: Iterable[Any] | None = None,
    context: Mapping[str, Iterable[Any]] | None = None,
) -> pa.RecordBatch:
    """An input batch with one row per probe.

    Each matcher is a probes x gallery NumPy array, a list with one `{id: score}` per probe (None where
    the matcher failed), or a ready Arrow column. `gallery` names the columns of the arrays and the
    positions in `faiss_shortlists`: one list for all of them, or one per matcher. `time` holds datetimes, in
    UTC unless they have a zone. `context` maps the names of further columns, such as a site, to their values.

    >>> scores = {"face": np.array([[0.9, 0.1]]), "finger": [{"ann": 71}]}
    >>> make_batch(["p"], scores, gallery=["ann", "bo"]).schema.names
    ['probe_id', 'face', 'finger']
    """
    columns = {"probe_id": id_array(probe_ids)}
    if truth is not None:
        columns["truth"] = label_array(truth)
    if enrolled is not None:
        columns["enrolled"] = pa.array(map(_flag, enrolled), pa.bool_())
    if time is not None:
        columns["time"] = time_column(time)
    for name, values in (context or {}).items():
        if name in PROBE_FIELDS.names or name in matchers:
            raise InputError(f"A context column cannot be called {name!r}.")
        columns[name] = context_column(name, values)
    own = {name: list(ids) for name, ids in gallery.items()} if isinstance(gallery, Mapping) else {}
    shared = None if gallery is None or isinstance(gallery, Mapping) else list(gallery)
    for name, scores in matchers.items():
        if name in columns:
            raise InputError(f"A matcher cannot be called {name!r}.")
        columns[name] = _matcher_column(name, scores)
        if _has_positions(columns[name].type) and (names := own.get(name, shared)) is not None:
            columns[name] = _named(name, columns[name], id_array(names), meant=name in own)
    for name, column in columns.items():
        if len(column) != len(columns["probe_id"]):
            raise InputError(f"{name!r} has {len(column)} rows for {len(columns['probe_id'])} probes.")

    metadata = None if shared is None else gallery_metadata(shared)
    fields = []
    for name, column in columns.items():
        field = pa.field(name, column.type)
        if is_dense(column.type) and name in own:
            field = named_field(field, own[name])
        elif is_dense(column.type) and shared is not None:
            field = field.with_metadata(NAMED)
        fields.append(field)
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=pa.schema(fields, metadata=metadata))


def dense_column(matrix: AnyArray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(np.ascontiguousarray(matrix).ravel()), matrix.shape[1])


def name_positions(positions: AnyArray, gallery: pa.Array) -> pa.Array:
    if len(outside := positions[(positions < 0) | (positions >= len(gallery))]):
        raise InputError(f"The index returned entry {outside[0]}, but the gallery has {len(gallery):,}.")
    return gallery.take(positions).cast(pa.string())


def _matcher_column(name: str, scores: Any) -> pa.Array:
    if isinstance(scores, pa.Array):
        return scores
    try:
        if not isinstance(scores, np.ndarray):
            return _shortlists(scores)
        if scores.ndim != 2 or not scores.shape[1] or scores.dtype.kind not in "fiu":
            raise ValueError(f"it is an array of {scores.dtype} with shape {scores.shape}")
        return dense_column(scores)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Matcher {name!r} must be a probes x gallery array, or one {{id: score}} per probe: {error}."
        ) from error


def _shortlists(shortlists: Iterable[Shortlist]) -> pa.Array:
    ids: list[Any] = []
    scores: list[Any] = []
    offsets, failed = [0], []
    for own in shortlists:
        failed.append(own is None or is_missing(own))
        if isinstance(own, Mapping):
            ids += own
            scores += own.values()
        elif own is not None and not failed[-1]:
            pairs = list(own)
            if pairs and isinstance(pairs[0], str):
                raise InputError(
                    "A shortlist needs a score for each id. For a bare order, use minus the rank."
                )
            ids += [candidate for candidate, _ in pairs]
            scores += [score for _, score in pairs]
        offsets.append(len(ids))
    try:
        numbers = pa.array(packed_scores(scores))
    except struct.error:  # a None among them, or something for Arrow to refuse
        numbers = pa.array(scores, pa.float64())
    entries = pa.StructArray.from_arrays([id_array(ids), numbers], fields=list(SHORTLIST.value_type))
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), entries, mask=pa.array(failed, pa.bool_()))


def packed_scores(scores: list[Any]) -> Floats:
    """Three times as fast as NumPy's conversion, and it takes no text for a number."""
    return np.frombuffer(struct.pack(f"{len(scores)}d", *scores))


def context_column(name: str, values: Any) -> pa.Array:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name!r} takes one value for each probe, not {values!r:.60}.")
    try:
        # A polars Series is a stream of arrays.
        streams = hasattr(values, "__arrow_c_stream__")
        column = pa.chunked_array(values) if streams else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"The values of {name!r} are not of one type: {error}") from error
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def time_column(values: Any) -> pa.Array:
    column = context_column("time", values)
    if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type) or column.type == pa.null()):
        raise InputError(f"time takes datetimes, not {column.type}.")
    return pc.cast(column, options=pc.CastOptions(PROBE_FIELDS.field("time").type, allow_time_truncate=True))


def _flag(value: Any) -> bool | None:
    value = value.as_py() if isinstance(value, pa.Scalar) else value
    if is_missing(value):
        return None
    if isinstance(value, Sized) or value not in (0, 1):
        raise InputError(f"enrolled must be true, false or None, not {value!r:.60}.")
    return bool(value)


def _has_positions(kind: pa.DataType) -> bool:
    return is_shortlist(kind) and POSITIONS_KEY in (kind.value_type["id"].metadata or {})


def _named(name: str, column: pa.Array, gallery: pa.Array, meant: bool) -> pa.Array:
    """`meant` says that the gallery is this matcher's own. A shared one may be for the dense ones alone."""
    ids = column.values.field("id")
    positions = np.asarray(ids.cast(pa.int64()))
    if not meant and len(ids) and not pc.is_in(ids, gallery).false_count:
        if not 0 <= positions.min() <= positions.max() < len(gallery):
            return column  # an index with ids of its own
        if not gallery.take(positions).equals(ids):
            raise InputError(
                f"The entries of {name!r} could be positions in the gallery, or its ids. Give a gallery for "
                f"each matcher, with one for {name!r} only if they are positions."
            )
    entries = pa.StructArray.from_arrays(
        [name_positions(positions, gallery), column.values.field("score")],
        fields=[SHORTLIST.value_type["id"], column.type.value_type["score"]],
    )
    return pa.ListArray.from_arrays(column.offsets, entries)

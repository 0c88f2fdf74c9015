"""Reads probes that are shaped like an earlier one, and makes one batch of many."""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.arrays import frozen
from streamfuse.batch.build import SHORTLIST, context_column, dense_column, packed_scores, time_column
from streamfuse.batch.ids import id_text
from streamfuse.batch.probe import Layout, Probe
from streamfuse.batch.schema import is_dense, matcher_names
from streamfuse.connectors.memory.labels import with_truth
from streamfuse.connectors.memory.single import Query
from streamfuse.errors import InputError

LABEL_TYPES = (str, int, np.str_, np.int32, np.int64)
_NO_SCORES = frozen(np.empty(0))


class Template:
    """The matchers, galleries and context columns of a query, given the batch that it made."""

    def __init__(self, query: Query, batch: pa.RecordBatch) -> None:
        self.batch = batch.select([name for name in batch.schema.names if name not in ("truth", "enrolled")])
        kinds = {field.name: field.type for field in self.batch.schema}
        self._matchers, self._gallery = set(query.scores), _kept(query.gallery)
        self._others = {name: kinds[name] for name in kinds.keys() - {"probe_id", *query.scores}}
        dense = {name: kinds[name] for name in query.scores if is_dense(kinds[name])}
        lists = tuple(name for name in query.scores if name not in dense)
        self._rows = {
            name: (np.dtype(kind.value_type.to_pandas_dtype()), ((kind.list_size,), (1, kind.list_size)))
            for name, kind in dense.items()
        }
        types = {kind for kind, _ in self._rows.values()}
        ends = pairwise(accumulate((kind.list_size for kind in dense.values()), initial=0))
        spans = {name: slice(*own) for name, own in zip(dense, ends, strict=True)}
        self.layout = Layout(lists, spans, np.float32 if types == {np.dtype("f4")} else np.float64)
        # Every row must keep its values in one type. FAISS results say more than their ids and scores.
        self._usable = (
            all(kind == self.layout.row_type or (kind.kind in "iu" and kind.itemsize < 8) for kind in types)
            and all(kinds[name].equals(SHORTLIST, check_metadata=True) for name in lists)
            and set(matcher_names(batch.schema)) == self._matchers
        )

    def read(self, query: Query) -> Probe | None:
        """None if the query has another shape, or anything about it is unusual or wrong."""
        try:
            alike = query.scores.keys() == self._matchers and _same(query.gallery, self._gallery)
            return self._read(query) if alike and self._usable else None
        except (AttributeError, TypeError, ValueError, struct.error, InputError):
            return None

    def batch_of(self, probes: Sequence[Probe]) -> pa.RecordBatch:
        columns = {"probe_id": pa.array([probe.probe_id for probe in probes], pa.string())}
        columns |= {name: pa.concat_arrays([own.others[name] for own in probes]) for name in self._others}
        if self.layout.lists:
            columns |= zip(self.layout.lists, _shortlists(probes), strict=True)
        for name, span in self.layout.rows.items():
            columns[name] = dense_column(np.array([own.rows[span] for own in probes], self._rows[name][0]))
        schema = self.batch.schema
        batch = pa.RecordBatch.from_arrays([columns[name] for name in schema.names], schema=schema)
        labels = [probe.truth for probe in probes]
        return batch if labels.count(None) == len(labels) else with_truth([batch], labels, True).batches[0]

    def _read(self, query: Query) -> Probe | None:
        scores, truth, probe_id, _, time, context = query
        ids: list[Any] = []
        values: list[Any] = []
        lengths = []
        for name in self.layout.lists:
            if isinstance(own := scores[name], dict):
                ids += own
                values += own.values()
            elif type(own) is list:
                ids += [candidate for candidate, _ in own]
                values += [score for _, score in own]
            elif own is not None:
                return None
            lengths.append(-1 if own is None else len(own))
        if truth is not None and truth is not False:
            if not (type(truth) in LABEL_TYPES and (truth := str(truth))):
                return None
            ids.append(truth)
        text, rows = _joined(ids), _NO_SCORES
        if self._rows:
            for name, (kind, shapes) in self._rows.items():
                if (
                    type(row := scores[name]) is not np.ndarray
                    or row.dtype != kind
                    or row.shape not in shapes
                ):
                    return None
            rows = np.concatenate([scores[name] for name in self._rows], None, dtype=self.layout.row_type)
        others, probe_id = {}, id_text(probe_id) or ""
        size = len(probe_id.encode()) + len(text) + 8 * len(values) + rows.nbytes
        if time is not None or context is not None or self._others:
            others = {name: context_column(name, [value]) for name, value in (context or {}).items()}
            if "time" in others:
                return None
            others |= {} if time is None else {"time": time_column([time])}
            if {name: column.type for name, column in others.items()} != self._others:
                return None
            size += sum(column.get_total_buffer_size() for column in others.values())
        if not probe_id or text.count(0) != len(ids):
            return None
        return Probe(probe_id, truth, text, packed_scores(values), np.array(lengths, int), rows, others, size)


def _joined(ids: list[Any]) -> bytes:
    try:
        text = "\0".join(ids)
    except TypeError:
        spell: Any = str if set(map(type, ids)).issubset(LABEL_TYPES) else id_text
        text = "\0".join(map(spell, ids))
    return (text + "\0").encode() if ids else b""


def _shortlists(probes: Sequence[Probe]) -> list[pa.Array]:
    """A column for each of the probes' lists."""
    lengths = np.array([own.lengths for own in probes])
    # Without the mate's id, where there is one.
    text = b"".join(own.ids[: own.ids.rfind(0, 0, -1) + 1] if own.truth else own.ids for own in probes)
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
    ids = pa.StringArray.from_buffers(
        len(ends), pa.py_buffer(offsets), pa.py_buffer(text.translate(None, b"\0"))
    )
    scores = pa.array(np.concatenate([own.scores for own in probes]))
    everyone = pa.ListArray.from_arrays(
        np.append(0, lengths.clip(0).cumsum()),
        pa.StructArray.from_arrays([ids, scores], fields=list(SHORTLIST.value_type)),
        mask=pa.array(lengths.ravel() < 0),
    )
    return [everyone.take(cells) for cells in np.arange(lengths.size).reshape(lengths.shape).T]


def _kept(gallery: Any) -> Any:
    """A copy, since the caller may enrol someone in the original."""
    if isinstance(gallery, Mapping):
        return {name: _kept(own) for name, own in gallery.items()}
    if isinstance(gallery, list):
        return gallery.copy()
    return np.array(gallery) if hasattr(gallery, "__array__") else gallery


def _same(gallery: Any, kept: Any) -> bool:
    if kept is None or type(kept) in (list, tuple, range):
        return type(gallery) is type(kept) and gallery == kept
    if isinstance(kept, dict):
        return gallery.keys() == kept.keys() and all(_same(gallery[name], kept[name]) for name in kept)
    given = np.asarray(gallery)
    return isinstance(kept, np.ndarray) and given.dtype == kept.dtype and np.array_equal(given, kept)

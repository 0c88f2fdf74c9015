"""Labels, as Python programs hold them, written into input batches."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pyarrow as pa

from streamfuse.batch.ids import id_array, id_text, is_missing
from streamfuse.connectors.files.chunks import MemoryChunk
from streamfuse.connectors.files.truth import SameId, TruthTable, open_truth, truth_of
from streamfuse.connectors.memory import frames
from streamfuse.errors import InputError

Grades = dict[str, float]


class LabelledBatches(NamedTuple):
    batches: Sequence[pa.RecordBatch]
    truth: SameId | TruthTable | None = None


def with_truth(batches: Sequence[pa.RecordBatch], truth: Any, by_row: bool) -> LabelledBatches:
    """`by_row` says that the caller put the probes in this order, as the rows of an array."""
    probes = [probe for batch in batches for probe in batch["probe_id"].cast(pa.string()).to_pylist()]
    truth = _by_index(truth, probes, by_row)
    if hasattr(truth, "to_dict") and not hasattr(truth, "__array__") and not frames.is_frame(truth):
        truth = truth.to_dict()  # the Qrels of ranx
    if isinstance(truth, str | os.PathLike):
        return with_table(batches, open_truth(truth))
    if isinstance(truth, Mapping):
        return with_table(batches, _table(truth, list(truth.values())))
    if frames.is_frame(truth):
        return with_table(batches, truth_of(frames.table_of(truth)))
    # Looked up by row, since probes may share an id.
    labels, rows = _listed(truth, len(probes)), id_array(range(len(probes)))
    columns = _table(rows.to_pylist(), labels).columns_for(rows)
    starts = np.cumsum([0, *map(len, batches)])
    labelled = [
        _with(own, columns.slice(start, len(own))) for own, start in zip(batches, starts, strict=False)
    ]
    return LabelledBatches(labelled, _table(probes, labels))


def with_table(batches: Sequence[pa.RecordBatch], truth: SameId | TruthTable) -> LabelledBatches:
    chunks = [MemoryChunk("The scores", batch) for batch in batches]
    truth.check(chunks)
    return LabelledBatches([_with(chunk.batch, truth.labels(chunk)) for chunk in chunks], truth)


def _by_index(truth: Any, probes: list[str], by_row: bool) -> Any:
    """A pandas Series as a dictionary, if its index holds the probes' ids."""
    if not nw.dependencies.is_pandas_series(truth):
        return truth
    index = id_array(truth.index).to_pylist()
    if index == probes or set(index).isdisjoint(probes):
        return truth
    # Plain integers may be ids, or only what is left of some frame's row numbers.
    if truth.index.dtype.kind in "iu" and not truth.index.name:
        if by_row:
            return truth
        raise InputError(
            "The index of the truth Series may or may not hold the probes' ids. Give truth.to_dict() if it "
            "does, or truth.tolist() if the labels are in the order of the probes."
        )
    return (
        truth.dropna().groupby(level=0, sort=False).agg(list).to_dict()
        if truth.index.has_duplicates
        else truth.to_dict()
    )


def _listed(truth: Any, probes: int) -> list[Any]:
    if not isinstance(truth, Iterable) or isinstance(truth, set | frozenset):
        raise InputError(
            f"truth takes {{probe: mate}}, a label for each probe, or a table. Got: {truth!r:.60}."
        )
    if (
        isinstance(truth, np.ndarray)
        and truth.ndim == 2
        and np.isin(truth, (0, 1)).all()
        and truth.shape[1] > 1
    ):
        raise InputError("truth takes the ids of each probe's mates, not a matrix of flags.")
    labels = truth.to_pylist() if isinstance(truth, pa.Array | pa.ChunkedArray) else list(truth)
    if len(labels) != probes:
        raise InputError(f"There are {len(labels):,} labels for {probes:,} probes.")
    return labels


def _table(probes: Iterable[Any], labels: list[Any]) -> TruthTable:
    pairs = zip(map(id_text, probes), map(_grades, labels), strict=True)
    judged = {probe: grades for probe, grades in pairs if probe is not None and grades is not None}
    return TruthTable(judged, "retrieval" if any(isinstance(own, Mapping) for own in labels) else None)


def _grades(label: Any) -> Grades | None:
    """The mates that a label names, or None if it says nothing."""
    if isinstance(label, Mapping):
        if not all(
            isinstance(grade, Real | np.bool_) and np.isfinite(float(grade)) for grade in label.values()
        ):
            raise InputError(
                f"Judgements are {{candidate: grade}}, with numbers as grades. Got: {label!r:.60}."
            )
        pairs = [(mate, float(grade)) for mate, grade in label.items() if grade > 0]
    elif isinstance(label, Iterable) and not isinstance(label, str | bytes):
        pairs = [(mate, 1.0) for mate in label]
    elif isinstance(label, bool | np.bool_):
        if label:
            raise InputError("A label is the id of a mate, or False for none, but never True.")
        pairs = []
    elif is_missing(label) or label == "":
        return None
    else:
        pairs = [(label, 1.0)]
    return {text: grade for mate, grade in pairs if (text := id_text(mate))}


def _with(batch: pa.RecordBatch, labels: pa.RecordBatch) -> pa.RecordBatch:
    batch = batch.drop_columns([name for name in labels.schema.names if name in batch.schema.names])
    for field, column in zip(labels.schema, labels.columns, strict=True):
        batch = batch.append_column(field, column)
    return batch

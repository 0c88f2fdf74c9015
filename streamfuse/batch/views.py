"""A matcher's column as NumPy arrays. Well-formed float scores are not copied."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, frozen
from streamfuse.batch.plain import plain_column
from streamfuse.batch.schema import PADDING_IDS


@dataclass(frozen=True)
class Shortlists:
    """Probe p's entries are `offsets[p]` to `offsets[p + 1]` of `ids` and `scores`."""

    offsets: Ints
    ids: pa.Array
    scores: Floats


def dense_rows(column: pa.Array) -> AnyArray:
    """Probes x gallery, float32 or float64. The row of a null cell holds nothing meaningful."""
    size = column.type.list_size
    values = column.values.slice(column.offset * size, len(column) * size)
    return _as_floats(values).reshape(len(column), size)


def shortlists(column: pa.Array) -> Shortlists:
    """A null cell has no entries. Ids become text; a null id is empty text and a null score is NaN."""
    if column.null_count or not len(column) or pa.types.is_fixed_size_list(column.type):
        offsets = np.append(0, pc.list_value_length(column).fill_null(0).to_numpy().cumsum(dtype=np.int64))
    else:
        offsets = np.subtract(starts := column.offsets.to_numpy(), starts[0], dtype=np.int64)
    entries = column.flatten()
    parts = dict(zip(entries.type.names, entries.flatten(), strict=True))
    ids, scores = parts["id"], parts["score"]
    # Each of these calls has a fixed cost, even where it changes nothing.
    if ids.type != pa.string() or ids.null_count:
        ids = plain_column(ids).cast(pa.string()).fill_null("")
    return Shortlists(offsets, ids, _as_floats(scores).astype(np.float64, copy=False))


def is_padding(ids: pa.Array) -> Bools:
    return np.asarray(pc.is_in(ids, PADDING_IDS))


def null_cells(column: pa.Array) -> Bools:
    if not column.null_count:
        return np.zeros(len(column), bool)
    return np.asarray(column.is_null())


def as_stored(value: float, column: pa.Array) -> float:
    """What a typed-in number becomes in this column: -0.1 is another number in float32."""
    kind = column.type.value_type
    kind = kind["score"].type if pa.types.is_struct(kind) else kind
    with np.errstate(over="ignore"):
        return float(np.dtype(f"f{kind.byte_width}").type(value)) if pa.types.is_floating(kind) else value


def _as_floats(values: pa.Array) -> AnyArray:
    if values.type not in (pa.float32(), pa.float64()):
        values = values.cast(pa.float64(), safe=False)
    # Flight hands over buffers at odd addresses, and compiled code may assume alignment.
    aligned: AnyArray = np.require(values.to_numpy(zero_copy_only=False), requirements="A")
    return frozen(aligned)

"""The circumstances of each probe: its segment, and the columns that methods ask for."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Ints, frozen
from streamfuse.batch.plain import plain_column
from streamfuse.batch.schema import is_id
from streamfuse.errors import InputError

# Names are kept in the state, and go into alerts and metrics.
LONGEST_SEGMENT = 200


def segments_of(batch: pa.RecordBatch, by: str | None) -> tuple[tuple[str | None, ...], Ints]:
    """None and then the segments in order of appearance, and each probe's place among them."""
    if by not in batch.schema.names:
        return (None,), np.zeros(len(batch), np.int64)
    column = batch[by]
    if not (is_id(column.type) or column.type == pa.bool_()):
        raise InputError(f"The segments in column {by!r} must be text or integers, not {column.type}.")
    text = plain_column(column).cast(pa.string())
    encoded = pc.if_else(pc.equal(text, ""), None, text).dictionary_encode()
    names = encoded.dictionary.to_pylist()
    if any(len(name) > LONGEST_SEGMENT for name in names):
        raise InputError(f"A segment in column {by!r} has a name of over {LONGEST_SEGMENT} characters.")
    return (None, *names), np.asarray(encoded.indices.fill_null(-1), np.int64) + 1


def context_of(batch: pa.RecordBatch, names: tuple[str, ...]) -> dict[str, AnyArray]:
    """Numbers become floats, and anything else objects. A probe without a value has NaN in either."""
    return {
        name: frozen(_values(batch[name]) if name in batch.schema.names else np.full(len(batch), np.nan))
        for name in names
    }


def _values(column: pa.Array) -> AnyArray:
    column, kinds = plain_column(column), pa.types
    tests = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean, kinds.is_null)
    if any(test(column.type) for test in tests):
        return np.array(column.cast(pa.float64(), safe=False))
    # NaN, not None: a batch that lacks the column cannot know its type, and must read the same.
    return np.fromiter((np.nan if value is None else value for value in column.to_pylist()), object)

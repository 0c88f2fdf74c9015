"""The circumstances of each probe: its segment, and the columns that methods ask for."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import AnyArray, Ints, frozen
from streamfuse.batch.plain import plain_column
from streamfuse.batch.schema import is_id
from streamfuse.errors import InputError, SettingsError, suggest
from streamfuse.plugin.chain import steps_of
from streamfuse.plugin.context import EACH_MATCHER, Context, column_names
from streamfuse.scoring.plan import Plan

# Names are kept in the state, and go into alerts and metrics.
LONGEST_SEGMENT = 200
# Not 007, nor an integer too long for a float: those are names.
NUMBER = re.compile(r"\s*[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?\s*", re.ASCII)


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


def context_of(batch: pa.RecordBatch, plan: Plan) -> Context:
    """A value for each probe or, for a name with "{matcher}", probes x matchers."""
    context = Context()
    for name in plan.context_columns:
        columns = [
            _values(batch[own]) if own in batch.schema.names else np.full(len(batch), np.nan)
            for own in column_names([name], plan.names)
        ]
        context[name] = frozen(np.stack(columns, axis=1) if EACH_MATCHER in name else columns[0])
    return context


def no_context(names: Iterable[str], probes: int) -> Context:
    """For rows that come from no batch."""
    return Context((name, np.full(probes, np.nan)) for name in names)


def require_context(plan: Plan, schema: pa.Schema) -> None:
    """A misspelt column would otherwise read as one without values."""
    for method in (*(step for own in plan.matchers for step in steps_of(own.normalizer)), plan.fuser):
        wanted = list(column_names(method.context_columns, plan.names))
        if wanted and not method.optional_context and not set(wanted) & set(schema.names):
            raise SettingsError(
                f"The {method.kind} {method.name!r} reads the context {', '.join(map(repr, wanted))}, but "
                f"the input has no such column. {suggest(wanted[0], schema.names)}"
            )


def _values(column: pa.Array) -> AnyArray:
    column, kinds = plain_column(column), pa.types
    tests = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean, kinds.is_null)
    if any(test(column.type) for test in tests):
        numbers = np.array(column.cast(pa.float64(), safe=False))
        if not (kinds.is_integer(column.type) and (np.abs(numbers) >= 1e15).any()):
            return numbers
        column = column.cast(pa.string())  # as floats, neighbouring ids would be equal
    values = list(map(_value, column.to_pylist()))
    return np.fromiter(values, np.float64 if all(isinstance(own, float) for own in values) else object)


def _value(value: object) -> object:
    """A text file has no types, and must read as Parquet would. Value by value, so batches cannot matter."""
    if value is None or value == "":
        return np.nan  # not None: a batch that lacks the column cannot know its type, and must read the same
    return float(value) if isinstance(value, str) and NUMBER.fullmatch(value) else value

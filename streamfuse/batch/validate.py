"""Checks that a batch follows the input contract. What its scores and ids mean is for `scoring.checks`."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch import schema as contract
from streamfuse.batch.ids import id_array
from streamfuse.batch.plain import has_plain_form, plain_column
from streamfuse.errors import InputError

_PROBE_TYPES = {field.name: field.type for field in contract.PROBE_FIELDS}

# Streams repeat their schema, and checking it costs more than scoring a probe.
_passed: deque[tuple[pa.Schema, tuple[str, ...]]] = deque(maxlen=4)


def check_arrow(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Kernels trust offsets and lengths, so whatever takes a batch from outside calls this once, first."""
    try:
        batch.validate(full=True)
    except pa.ArrowException as error:
        raise InputError(f"The batch is not valid Arrow data: {error}") from error
    return batch


def check_batch(batch: pa.RecordBatch, matchers: Sequence[str]) -> None:
    """Refuse a batch that these matchers' stream cannot score. It reads no score, and so is cheap."""
    check_schema(batch.schema, matchers)
    if batch.get_total_buffer_size() > contract.MAX_BATCH_BYTES and batch.nbytes > contract.MAX_BATCH_BYTES:
        raise InputError(
            f"The batch holds {batch.nbytes:,} bytes and the limit is {contract.MAX_BATCH_BYTES:,}. "
            "Send fewer probes at a time."
        )
    probes = probe_columns(batch)
    if probes["probe_id"].null_count:
        raise InputError(f"Row {pc.index(probes['probe_id'].is_null(), True).as_py()} has no probe_id.")
    if not (sizes := pc.binary_length(probes["probe_id"]).to_numpy()).all():
        raise InputError(f"Row {sizes.argmin()} has an empty probe_id.")
    if probes["enrolled"].false_count:
        row = pc.index(pc.and_(probes["truth"].is_valid(), pc.invert(probes["enrolled"])), True).as_py()
        if row >= 0:
            raise InputError(f"Row {row} names a mate in truth, but says that the probe is not enrolled.")


def check_schema(schema: pa.Schema, matchers: Sequence[str]) -> None:
    if (given := (schema, tuple(matchers))) in tuple(_passed):
        return
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise InputError(f"The column {name!r} appears {count} times.")
        if name not in contract.PROBE_FIELDS.names and name.casefold() in contract.PROBE_FIELDS.names:
            raise InputError(f"The column {name!r} must be spelled {name.casefold()!r}.")
    if "probe_id" not in schema.names:
        raise InputError(f"There is no probe_id column. The columns are: {', '.join(schema.names)}.")
    for field in schema:
        _check_field(field, matchers)
    _passed.append(given)


def find_matchers(schema: pa.Schema) -> tuple[str, ...]:
    """The matchers of a stream that begins with this schema."""
    names = contract.matcher_names(schema)
    if not names:
        found = ", ".join(f"{field.name} ({field.type})" for field in schema)
        raise InputError(
            "No column holds a matcher's scores: fixed_size_list<float> for dense rows, or "
            f"list<struct<id, score>> for shortlists. The columns are: {found}."
        )
    return names


def probe_columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """probe_id, truth, enrolled and time in their standard types; all null where the batch has none."""
    present = set(batch.schema.names)
    columns = {
        name: _as(batch[name], kind) if name in present else pa.nulls(len(batch), kind)
        for name, kind in _PROBE_TYPES.items()
    }
    # Spreadsheets and data frames spell "unknown" as empty text.
    truth = columns["truth"]
    if truth.null_count < len(truth):
        columns["truth"] = pc.if_else(pc.equal(truth, ""), None, truth)
    return columns


def labels_in(batch: pa.RecordBatch) -> dict[str, str | Literal[False]]:
    """By probe id: its mate, or False if it is not enrolled."""
    probes = probe_columns(batch)
    if probes["truth"].null_count == len(batch) and not probes["enrolled"].false_count:
        return {}
    rows = zip(*(probes[name].to_pylist() for name in ("probe_id", "truth", "enrolled")), strict=True)
    return {probe_id: truth or False for probe_id, truth, enrolled in rows if truth or enrolled is False}


def _as(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if pa.types.is_floating(column.type):
        return id_array(column.to_numpy(zero_copy_only=False))
    try:
        return pc.cast(plain_column(column), options=pc.CastOptions(kind, allow_time_truncate=True))
    except pa.ArrowException as error:
        raise InputError(f"A column of {column.type} cannot be read as {kind}: {error}") from error


def _check_field(field: pa.Field, matchers: Sequence[str]) -> None:
    name, kind = field.name, field.type
    if not has_plain_form(kind):
        raise InputError(
            f"The column {name!r} holds {kind!s:.200}. Write it with ordinary lists and strings."
        )
    is_matcher = contract.is_dense(kind) or contract.is_shortlist(kind)
    if name in ("probe_id", "truth"):
        # pandas makes floats of integer labels that have a gap.
        from_pandas = name == "truth" and pa.types.is_floating(kind)
        _expect(contract.is_id(kind) or from_pandas, field, "text or integer ids")
    elif name == "enrolled":
        _expect(kind in (pa.bool_(), pa.null()), field, "true or false")
    elif name == "time":
        _expect(pa.types.is_timestamp(kind) or kind == pa.null(), field, "timestamps")
    elif name in matchers:
        _expect(is_matcher or kind == pa.null(), field, "fixed_size_list<float> or list<struct<id, score>>")
    elif is_matcher:
        raise InputError(f"{name!r} is not one of this stream's matchers: {', '.join(matchers)}.")

    if contract.is_dense(kind) and not 0 < kind.list_size <= contract.MAX_GALLERY:
        raise InputError(
            f"Matcher {name!r} has a gallery of {kind.list_size:,}; "
            f"the limit is 1 to {contract.MAX_GALLERY:,}."
        )
    if contract.is_shortlist(kind):
        parts = kind.value_type
        _expect(len({part.name for part in parts}) == len(parts), field, "one id and one score per entry")
        _expect(contract.is_id(parts["id"].type), field, "text or integer ids")
        _expect(contract.is_score(parts["score"].type), field, "numbers as scores")


def _expect(holds: bool, field: pa.Field, expected: str) -> None:
    if not holds:
        raise InputError(f"The column {field.name!r} must hold {expected}, not {field.type}.")

"""Checks a client's batch in full, on the client's own thread, before it can meet anyone else's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.gallery import gallery_text, parse_gallery
from streamfuse.batch.keys import keys_in
from streamfuse.batch.plain import plain_batch
from streamfuse.batch.validate import check_arrow, check_batch, check_schema
from streamfuse.errors import InputError
from streamfuse.runtime.checkpoint import PARTITION
from streamfuse.runtime.join.submission import Submission, galleries
from streamfuse.runtime.store.parts import MAX_COLUMNS
from streamfuse.scoring.checks.direction import check_shown
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import passed_through, result_schema
from streamfuse.service.answer_size import ENTRY_BYTES
from streamfuse.service.limits import Limits
from streamfuse.service.refusals import TooLargeError

_types = pa.types
_PLAIN = (_types.is_null, _types.is_boolean, _types.is_integer, _types.is_floating, _types.is_decimal)
_VIEWS = (pa.string_view(), pa.binary_view())
_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), *_VIEWS)
_LISTS = (_types.is_list, _types.is_large_list, _types.is_fixed_size_list)
_LONGEST_TYPE = 2000  # characters, which bounds both its depth and its width
LONGEST_NAME = 256  # characters. The results keep a column for ever, and JSON names it in every row


@dataclass(frozen=True)
class Checked:
    submission: Submission
    size: int  # bytes held until it is answered
    answer_schema: pa.Schema


class Validator:
    """For the batches of one schema, so that a stream pays for its gallery once."""

    def __init__(self, schema: pa.Schema, plan: Plan, limits: Limits) -> None:
        self.plan = plan
        self._schema, self._names, self._limits = schema, (*plan.names, *plan.retired), limits
        try:
            self._matchers = galleries(schema, self._check_columns())
        except UnicodeError as error:
            raise InputError("A column's name or time zone is not UTF-8.") from error
        self._metadata_bytes = sum(
            len(text) for holder in (schema, *schema) for text in (holder.metadata or {}).values()
        )
        self._id_bytes = max(map(self._long_id_bytes, self._matchers))
        self._passed = passed_through(schema, self._names)
        kept = [field for field in self._passed.values() if field.type != pa.null()]
        self.answer_schema = pa.schema([*result_schema(plan.names), *kept])

    def check(self, batch: pa.RecordBatch, given: Sequence[Collection[str]] | None = None) -> Checked:
        """`given` says which matchers each row has. By default it has every column."""
        size = self._check_size(batch)
        check_batch(batch, self._names)
        batch = plain_batch(batch)
        if len(batch):
            self._check_values(batch)
        return Checked(Submission.of(batch, self._matchers, given), size, self.answer_schema)

    def _check_columns(self) -> tuple[str, ...]:
        schema = self._schema
        if len(schema) > MAX_COLUMNS:
            raise TooLargeError(f"The batch has {len(schema):,} columns and the limit is {MAX_COLUMNS}.")
        if any(len(name) > LONGEST_NAME and name not in self._names for name in schema.names):
            raise TooLargeError(f"A column's name has more than {LONGEST_NAME} characters.")
        check_schema(schema, self._names)
        for field in schema:
            scores = field.name in self._names and _types.is_fixed_size_list(field.type)
            kind = field.type.value_type if scores else field.type
            if len(str(kind)) > _LONGEST_TYPE or not _is_supported(kind):
                raise InputError(
                    f"The column {field.name!r} holds {kind!s:.200}, which the service does not take."
                )
        matchers = tuple(name for name in self._names if name in schema.names)
        if not matchers:
            raise InputError(f"No column is one of this stream's matchers: {', '.join(self._names)}.")
        # Scoring would refuse these too, but with the other producers' scores for the same probes.
        present = [own for own in self.plan.matchers if own.name in matchers]
        for own in [own for own in present if not own.shadow] or present:
            if not own.declared:
                check_shown(schema.field(own.name))
        return matchers

    def _long_id_bytes(self, matcher: str) -> int:
        """A gallery is sent once, but each result repeats some of its ids. Short ones are not counted."""
        if self._matchers[matcher] is None or (text := gallery_text(self._schema, matcher)) is None:
            return 0
        size = self._schema.field(matcher).type.list_size
        return max(_longest_id(text, size) - ENTRY_BYTES, 0) * (
            min(self.plan.top, size) + len(self._matchers)
        )

    def _check_size(self, batch: pa.RecordBatch) -> int:
        if len(batch) > self._limits.pending_probes:
            raise TooLargeError(
                f"The request has {len(batch):,} probes and the limit is {self._limits.pending_probes:,}. "
                "Use a smaller batch size."
            )
        size = batch.get_total_buffer_size() + self._metadata_bytes
        if size <= self._limits.request_bytes:
            size = max(size, sum(map(_expanded_size, check_arrow(batch).columns)))
            size += len(batch) * self._id_bytes
        if size > self._limits.request_bytes:
            raise TooLargeError(
                f"The request takes {size:,} bytes in memory; the limit is {self._limits.request_bytes:,}. "
                "Send fewer probes at a time."
            )
        return int(size)

    def _check_values(self, batch: pa.RecordBatch) -> None:
        """A stored answer must be fit to give as JSON, whichever way its probe came."""
        for name in ("time", *self._passed):
            if name in batch.schema.names and _types.is_temporal(batch[name].type):
                try:
                    if name == "time":
                        pc.min_max(batch[name].cast(pa.timestamp("us", "UTC"), safe=False)).as_py()
                    else:
                        batch[name].cast(pa.string())
                except (pa.ArrowException, OverflowError, ValueError) as error:
                    raise InputError(
                        f"The column {name!r} holds a time that cannot be read: {error}."
                    ) from error


class KeyedValidator(Validator):
    """For a stream with partitions, whose probes go by the column `by` if they have a value there."""

    def __init__(self, schema: pa.Schema, plan: Plan, limits: Limits, by: str | None) -> None:
        super().__init__(schema, plan, limits)
        refuse_partition_column(schema)
        self.answer_schema = self.answer_schema.insert(len(result_schema(())), PARTITION)
        self._by = by

    def check(self, batch: pa.RecordBatch, given: Sequence[Collection[str]] | None = None) -> Checked:
        checked, active = super().check(batch, given), set(self.plan.active)
        if self._by:
            keys = keys_in(checked.submission.batch, self._by)
            for row, (key, sent) in enumerate(zip(keys, checked.submission.digests, strict=True)):
                if not key and not active <= sent.keys():
                    raise InputError(
                        f"Row {row} has only some of the matchers, and no {self._by!r}. That column decides "
                        "the partition, so each part of a probe needs it to meet the others."
                    )
        return checked


def refuse_partition_column(schema: pa.Schema) -> None:
    if PARTITION.name in schema.names:
        raise InputError(f"The results of this stream have a column {PARTITION.name!r}. Rename yours.")


@lru_cache(maxsize=8)
def _longest_id(gallery: bytes, size: int) -> int:
    return int(pc.max(pc.binary_length(parse_gallery(gallery, size, ""))).as_py() or 0)


def _is_supported(kind: pa.DataType, nested: bool = False) -> bool:
    """Not a fixed-size list, for one: every other probe's result would need that much room for a null."""
    if _types.is_struct(kind):
        return len(set(kind.names)) == len(kind) and all(_is_supported(field.type, True) for field in kind)
    if _types.is_dictionary(kind):
        return kind.value_type in _TEXT or bool(_types.is_integer(kind.value_type))
    if _types.is_list(kind) or _types.is_large_list(kind):
        return _is_supported(kind.value_type, True)
    if _types.is_temporal(kind):
        return not nested and not _types.is_interval(kind)
    return kind in _TEXT or any(test(kind) for test in _PLAIN)


def _expanded_size(array: pa.Array) -> int:
    """Bytes once read. Nulls and flags take little room on the wire; dictionaries and views repeat text."""
    kind = array.type
    if _types.is_struct(kind):
        return sum(_expanded_size(array.field(number)) for number in range(len(kind)))
    if any(test(kind) for test in _LISTS):
        return _expanded_size(array.values)
    if _types.is_dictionary(kind) and kind.value_type in _TEXT:
        return int(pc.sum(_lengths(array.dictionary).take(array.indices)).as_py() or 0)
    if kind in _VIEWS:
        return int(pc.sum(_lengths(array)).as_py() or 0)
    return 8 * len(array) if kind in (pa.null(), pa.bool_()) else int(array.get_total_buffer_size())


def _lengths(texts: pa.Array) -> pa.Array:
    if texts.type not in _VIEWS:
        return pc.binary_length(texts)
    # A view is four int32s, and the first is its length.
    words = pa.Array.from_buffers(
        pa.uint32(), 4 * len(texts), [None, texts.buffers()[1] or pa.py_buffer(b"")], offset=4 * texts.offset
    )
    return pa.array(words.to_numpy()[::4])

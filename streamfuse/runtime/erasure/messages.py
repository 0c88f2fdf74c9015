"""Erases ids from the bodies of messages, which are JSON or Arrow."""

import json
import secrets
from contextlib import suppress
from typing import Any

import pyarrow as pa

from streamfuse.batch.plain import plain_batch
from streamfuse.batch.schema import GALLERY_KEY, POSITIONS_KEY, is_dense, is_shortlist
from streamfuse.runtime.erasure import columns
from streamfuse.runtime.erasure.erasure import Erasure

ARROW_START = b"\xff\xff\xff\xff"
PACKED = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")  # how frames of LZ4 and Zstandard begin
ID_KEYS = ("probe_id", "truth", "id", "gallery")


class Messages:
    """A message that waits in the join has other probes, and must stay valid.

    So each id gets a stand-in of its own, which is the same in every matcher's message.
    """

    def __init__(self, erasure: Erasure) -> None:
        self._erasure, own = erasure, secrets.token_hex(2)
        self._names = {name: f"[erased {own}-{number}]" for number, name in enumerate(erasure.people)}

    def erased(self, body: bytes) -> bytes:
        """For a message that has passed the checks."""
        if body.startswith(ARROW_START):
            return self._arrow(body)
        old = json.loads(body)
        return body if (new := self._json(old)) == old else json.dumps(new).encode()

    def may_hold(self, body: bytes) -> bool:
        """For any bytes. Those that are packed may be too large to unpack, so they are taken to."""
        ids = self._erasure.people
        if not body.startswith((ARROW_START, b"ARROW1")):
            with suppress(ValueError, RecursionError):
                if self._json(old := json.loads(body)) != old:
                    return True
            with suppress(UnicodeError):
                return self._erasure.is_in(body.decode())
        numbers = [int(own) for own in ids if own.isdecimal() and len(own) < 20]
        spellings = [
            *(own.encode() for own in ids),
            *(json.dumps(own)[1:-1].encode() for own in ids),
            *(number.to_bytes(8 if number >> 32 else 4, "little") for number in numbers),
        ]
        return any(own in body for own in (*spellings, *PACKED))

    def _json(self, value: Any, is_id: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                self._names.get(key, key): self._json(item, is_id or key in ID_KEYS)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [
                item if type(item) in (int, float) and not is_id else self._json(item, is_id)
                for item in value
            ]
        if is_id:
            return self._names.get(str(value), value) if type(value) in (str, int) else value
        return None if type(value) in (str, int) and self._erasure.is_in(str(value)) else value

    def _arrow(self, body: bytes) -> bytes:
        if not self.may_hold(body):
            return body
        table = pa.ipc.open_stream(body).read_all()
        old = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
        new = [self._batch(plain_batch(batch)) for batch in old]
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), new[0].schema) as writer:
            for batch in new:
                writer.write_batch(batch)
        return bytes(sink.getvalue())

    def _batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [self._column(field, batch[field.name]) for field in batch.schema]
        fields = [
            pa.field(field.name, array.type, metadata=self._metadata(field.metadata))
            for field, array in zip(batch.schema, arrays, strict=True)
        ]
        return pa.RecordBatch.from_arrays(
            arrays, schema=pa.schema(fields, self._metadata(batch.schema.metadata))
        )

    def _column(self, field: pa.Field, column: pa.Array) -> pa.Array:
        def ids(name: str, values: pa.Array) -> pa.Array:
            return columns.replaced(values.cast(pa.string()), self._names) if name in ID_KEYS else values

        if field.name in ("probe_id", "truth"):
            return ids(field.name, column)
        if is_dense(field.type):
            return column
        if not is_shortlist(field.type):
            return columns.emptied(column, columns.mentioning(column, self._erasure.distinctive))
        if POSITIONS_KEY in (field.type.value_type.field("id").metadata or {}):
            return column
        lists = pa.concat_arrays([column.cast(pa.list_(field.type.value_type))])
        entries = columns.with_fields(lists.values, ids)
        return pa.ListArray.from_arrays(lists.offsets, entries, mask=lists.is_null())

    def _metadata(self, metadata: dict[bytes, bytes] | None) -> dict[bytes, bytes] | None:
        if not metadata or GALLERY_KEY not in metadata:
            return metadata
        gallery = self._json(json.loads(metadata[GALLERY_KEY]), is_id=True)
        return {**metadata, GALLERY_KEY: json.dumps(gallery, separators=(",", ":")).encode()}

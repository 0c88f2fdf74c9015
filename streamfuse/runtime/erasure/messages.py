"""Erases ids from the bodies of messages, which are JSON or Arrow."""

import json
import re
import secrets
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools
from streamfuse.batch.plain import plain_batch
from streamfuse.batch.schema import GALLERY_KEY, POSITIONS_KEY, is_dense, is_shortlist
from streamfuse.runtime.erasure import columns
from streamfuse.runtime.erasure.erasure import Erasure

ARROW_START = b"\xff\xff\xff\xff"
PACKED = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")  # how frames of LZ4 and Zstandard begin
ID_KEYS = ("probe_id", "truth")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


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
        """For any bytes. Those that are packed, or are not UTF-8, cannot be searched and are taken to."""
        ids = self._erasure.people
        if not body.startswith((ARROW_START, b"ARROW1")):
            text = body.decode(errors="replace")
            spellings = text, _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
            return "\0" in text or "\ufffd" in text or any(map(self._erasure.may_be_in, spellings))
        numbers = [int(own) for own in ids if own.isdecimal() and len(own) < 20]
        encoded = [
            *(own.encode() for own in ids),
            *(json.dumps(own)[1:-1].encode() for own in ids),
            *(number.to_bytes(8 if number >> 32 else 4, "little") for number in numbers),
        ]
        return any(own in body for own in (*encoded, *PACKED))

    def _json(self, body: Any, named: bool = False) -> Any:
        """Rows, bare or beside a gallery. A gallery that has `named` a person does so for every row."""
        if isinstance(body, list):
            return [self._row(row, named) for row in body]
        if "probe_id" in body:
            return self._row(body, named)
        named = (gallery := self._ids(body.get("gallery"))) != body.get("gallery")
        return {key: gallery if key == "gallery" else self._json(own, named) for key, own in body.items()}

    def _row(self, row: dict[str, Any], named: bool) -> dict[str, Any]:
        """Passed-through values, which are never lists or objects, are treated as in results."""
        ours = {key: self._scores(own) for key, own in row.items() if isinstance(own, list | dict)}
        ours |= {key: self._ids(row[key]) for key in ID_KEYS if key in row}
        named |= any(own != row[key] for key, own in ours.items())

        def passed(value: Any) -> Any:
            text = str(value) if type(value) in (str, int) else ""
            return None if self._erasure.is_in(text) or (named and text in self._names) else value

        return {key: ours[key] if key in ours else passed(own) for key, own in row.items()}

    def _scores(self, scores: dict[str, Any] | list[Any]) -> Any:
        if isinstance(scores, dict):
            return {self._ids(key): score for key, score in scores.items()}
        return [{**own, "id": self._ids(own["id"])} if isinstance(own, dict) else own for own in scores]

    def _ids(self, ids: Any) -> Any:
        if isinstance(ids, dict):
            return {matcher: self._ids(own) for matcher, own in ids.items()}
        if isinstance(ids, list):
            return list(map(self._ids, ids))
        return None if ids is None else self._names.get(str(ids), ids)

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
        metadata = batch.schema.metadata, *(field.metadata for field in batch.schema)
        named = np.full(len(batch), any(self._metadata(own) is not own for own in metadata))
        for field in batch.schema:
            if field.name in ID_KEYS or is_shortlist(field.type):
                named |= columns.equal_to(batch[field.name], self._names)
        arrays = [self._column(field, batch[field.name], named) for field in batch.schema]
        fields = [
            pa.field(field.name, array.type, metadata=self._metadata(field.metadata))
            for field, array in zip(batch.schema, arrays, strict=True)
        ]
        return pa.RecordBatch.from_arrays(
            arrays, schema=pa.schema(fields, self._metadata(batch.schema.metadata))
        )

    def _column(self, field: pa.Field, column: pa.Array, named: Bools) -> pa.Array:
        def ids(name: str, values: pa.Array) -> pa.Array:
            return (
                columns.replaced(values.cast(pa.string()), self._names)
                if name in (*ID_KEYS, "id")
                else values
            )

        if field.name in ID_KEYS:
            return ids(field.name, column)
        if is_dense(field.type):
            return column
        if not is_shortlist(field.type):
            return columns.emptied(column, columns.to_empty(column, self._erasure, named))
        if POSITIONS_KEY in (field.type.value_type.field("id").metadata or {}):
            return column
        lists = pa.concat_arrays([column.cast(pa.list_(field.type.value_type))])
        entries = columns.with_fields(lists.values, ids)
        return pa.ListArray.from_arrays(lists.offsets, entries, mask=lists.is_null())

    def _metadata(self, metadata: dict[bytes, bytes] | None) -> dict[bytes, bytes] | None:
        if not metadata or GALLERY_KEY not in metadata:
            return metadata
        if (gallery := self._ids(old := json.loads(metadata[GALLERY_KEY]))) == old:
            return metadata
        return {**metadata, GALLERY_KEY: json.dumps(gallery, separators=(",", ":")).encode()}

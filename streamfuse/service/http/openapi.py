"""The bodies of the HTTP API as JSON Schema. A probe's keys depend on the stream's matchers."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from streamfuse.batch.schema import PROBE_FIELDS
from streamfuse.scoring.results import result_schema
from streamfuse.service.codecs.arrow import ARROW
from streamfuse.service.codecs.json import JSON, Label

Schema = dict[str, Any]

_ID = {"anyOf": [{"type": "string", "minLength": 1}, {"type": "integer"}]}
_SCORE = {"type": ["number", "null"]}
_ARROW_BODY = {"schema": {"type": "string", "format": "binary"}}
_REFUSALS = {
    "4XX": "Refused. After 429, send it again when Retry-After says.",
    "503": "Stopping, or unable to store. Send it again when Retry-After says.",
}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _object(properties: Schema, required: Sequence[str] = (), **more: Any) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required), **more}


def _rows(row: Schema, key: str, **beside: Schema) -> Schema:
    return {
        "anyOf": [_list(row), _object({key: _list(row), **beside}, [key], additionalProperties=False), row]
    }


def refusals() -> dict[int | str, Schema]:
    content = {JSON: {"schema": _object({"detail": {"type": "string"}}, ["detail"])}}
    return {status: {"description": text, "content": content} for status, text in _REFUSALS.items()}


def probes_operation(matchers: tuple[str, ...]) -> Schema:
    scores = {
        "description": "Leave the key out if another request brings these scores. Null is a failure.",
        "anyOf": [
            {"title": "shortlist", **_list(_object({"id": _ID, "score": _SCORE}, ["id", "score"]))},
            {"title": "shortlist by id", "type": "object", "additionalProperties": _SCORE},
            {"title": "dense row", **_list(_SCORE)},
            {"type": "null"},
        ],
    }
    probe = _object(
        {
            **{field.name: _of_type(field.type) for field in PROBE_FIELDS},
            "probe_id": _ID,
            **dict.fromkeys(matchers, scores),
        },
        ["probe_id"],
        additionalProperties={"type": ["string", "number", "boolean", "null"]},
    )
    gallery = {"anyOf": [_list(_ID), {"type": "object", "additionalProperties": _list(_ID)}]}
    shortlist = [{"id": "ann", "score": 0.9}, {"id": "bo", "score": 0.2}]
    example = [{"probe_id": "p1", **dict.fromkeys(matchers, shortlist)}]
    request = {"schema": _rows(probe, "probes", gallery=gallery), "example": example}
    answer = _object({"results": _list(_of_type(pa.struct(result_schema(matchers))))}, ["results"])
    return {
        "requestBody": {"required": True, "content": {JSON: request, ARROW: _ARROW_BODY}},
        "responses": {"200": {"content": {JSON: {"schema": answer}, ARROW: _ARROW_BODY}}},
    }


def labels_operation() -> Schema:
    request = {
        "schema": _rows(Label.model_json_schema(), "labels"),
        "example": [{"probe_id": "p1", "truth": "ann"}],
    }
    counts = {
        "applied": {"type": "integer"},
        "unchanged": {"type": "integer"},
        "unknown": _list({"type": "string"}),
    }
    return {
        "requestBody": {"required": True, "content": {JSON: request}},
        "responses": {"200": {"content": {JSON: {"schema": _object(counts, list(counts))}}}},
    }


def _of_type(kind: pa.DataType) -> Schema:
    if pa.types.is_struct(kind):
        return _object({field.name: _of_type(field.type) for field in kind}, kind.names)
    if pa.types.is_list(kind):
        return _list(_of_type(kind.value_type))
    if pa.types.is_timestamp(kind):
        return {"type": ["string", "null"], "format": "date-time"}
    names = {pa.string(): "string", pa.bool_(): "boolean", pa.int64(): "integer", pa.float64(): "number"}
    return {"type": [names[kind], "null"]}

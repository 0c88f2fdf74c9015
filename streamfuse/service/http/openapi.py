"""The bodies of the HTTP API as JSON Schema. Those of probes and results follow the stream's matchers."""

from copy import deepcopy
from datetime import datetime
from typing import Annotated, Any, NotRequired

import pyarrow as pa
from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

from streamfuse.batch.schema import PROBE_FIELDS
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.results import MATCHER_RESULT, result_schema
from streamfuse.service.codecs.arrow import ARROW
from streamfuse.service.codecs.json import JSON, MERGE_PATCH, Id, LabelRow, ListedScore


class Refused(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refused, "description": "Refused. After 429, send it again when Retry-After says."},
    "503": {"model": Refused, "description": "Stopping, or unable to store. Send it again later."},
}

_Scores = Annotated[
    list[ListedScore] | dict[str, float | None] | list[float | None] | None,
    Field(description="Leave the key out if another request brings these scores. Null is a failure."),
]
_SCALARS = {pa.string(): str, pa.bool_(): bool, pa.int64(): int, pa.float64(): float}


def with_bodies(document: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """FastAPI's description lacks them, since the routes read their own bodies."""
    optional = {field.name: _python_type(field.type) for field in PROBE_FIELDS}
    probe = _object("Probe", {"probe_id": Id}, optional | dict.fromkeys(plan.names, _Scores))
    gallery = list[Id] | dict[str, list[Id]]
    result = {field.name: _python_type(field.type) for field in result_schema(())}
    result["matchers"] = dict[str, _python_type(MATCHER_RESULT)] | None  # type: ignore[misc]
    shortlist = [{"id": "ann", "score": 0.9}, {"id": "bo", "score": 0.2}]
    operations = {
        ("/v1/probes", "post", JSON, ARROW): (
            _list(probe) | _object("Probes", {"probes": _list(probe)}, {"gallery": gallery}) | probe,
            [{"probe_id": "p1", **dict.fromkeys(plan.active, shortlist)}],
            _object("Results", {"results": _list(_object("Result", result))}),
        ),
        ("/v1/labels", "post", JSON): (
            list[LabelRow] | _object("Labels", {"labels": list[LabelRow]}) | LabelRow,
            [{"probe_id": "p1", "truth": "ann"}, {"probe_id": "p2", "enrolled": False}],
            _object("LabelCounts", {"applied": int, "unchanged": int, "unknown": list[str]}),
        ),
        ("/v1/erase", "post", JSON): (
            _object("Erasure", {"ids": list[Id]}),
            {"ids": ["ann", "p1"]},
            dict[str, int],
        ),
        ("/v1/settings", "patch", JSON, MERGE_PATCH): (
            dict[str, Any],
            {"top": 5, "reason": "Shorter lists"},
            _object("Change", {"plan": int, "sequence": int, "added": list[str], "reset": list[str]}),
        ),
    }
    kinds = [kind for request, _, answer in operations.values() for kind in (request, answer)]
    schemas, shared = TypeAdapter.json_schemas(
        [(place, "validation", TypeAdapter(kind)) for place, kind in enumerate(kinds)],
        ref_template="#/components/schemas/{model}",
    )
    document, found = deepcopy(document), iter(schemas.values())
    document["components"]["schemas"] |= shared["$defs"]
    for (path, method, *media), (_, example, _) in operations.items():
        request, answer = {"schema": next(found), "example": example}, {"schema": next(found)}
        arrow = {ARROW: {"schema": {"type": "string", "format": "binary"}}} if ARROW in media else {}
        operation = document["paths"][path][method]
        operation["requestBody"] = {"required": True, "content": dict.fromkeys(media, request) | arrow}
        operation["responses"]["200"]["content"] = {JSON: answer} | arrow
    return document


def _object(title: str, required: dict[str, Any], optional: dict[str, Any] | None = None) -> Any:
    others = {name: NotRequired[kind] for name, kind in (optional or {}).items()}
    return TypedDict(title, others | required)  # type: ignore[operator]


def _list(item: Any) -> Any:
    return list[item]


def _python_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return _object("MatcherResult", {field.name: _python_type(field.type) for field in kind}) | None
    if pa.types.is_list(kind):
        return _list(_python_type(kind.value_type)) | None
    return (datetime if pa.types.is_timestamp(kind) else _SCALARS[kind]) | None

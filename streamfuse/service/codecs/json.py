"""Request and response bodies as JSON: a probe is an object with the columns of the batch contract."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from streamfuse.batch.build import SHORTLIST, make_batch
from streamfuse.batch.schema import MAX_MATCHERS, PROBE_FIELDS
from streamfuse.errors import InputError, SettingsError, suggest
from streamfuse.runtime.commands import Truth
from streamfuse.runtime.erasure.erasure import Erasure
from streamfuse.runtime.store.parts import MAX_COLUMNS
from streamfuse.scoring.planning import MAX_RETIRED
from streamfuse.scoring.results import passed_through
from streamfuse.service.limits import Limits
from streamfuse.service.refusals import TooLargeError

T = TypeVar("T")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
CHANGE_BYTES = 2**16

Id = Annotated[str, Field(min_length=1)] | int


class LabelRow(BaseModel):
    """The mate of an earlier probe, or that it is not enrolled. A truth of null alone withdraws the label."""

    model_config = ConfigDict(extra="forbid", strict=True)

    probe_id: Id
    truth: str | int | None = None
    enrolled: bool | None = None

    def label(self) -> Truth:
        mate = None if self.truth in (None, "") else str(self.truth)
        if self.enrolled is not None and self.enrolled != bool(mate):
            raise ValueError("enrolled contradicts truth")
        if self.enrolled is None and "truth" not in self.model_fields_set:
            raise ValueError("it says nothing")
        return False if self.enrolled is False else mate


@with_config(ConfigDict(strict=True))
class ListedScore(TypedDict):
    id: str | int | None
    score: float | None


def _reader(kind: Any, expected: str) -> Callable[[Any, str], Any]:
    adapter = TypeAdapter(kind)

    def read(value: Any, place: str) -> Any:
        try:
            return adapter.validate_python(value, strict=True)
        except ValidationError as error:
            raise InputError(f"{place} must be {expected}.") from error

    return read


_SCORES = 'null, a list of {"id": ..., "score": number}, an object of numbers by id, or a list of numbers'
_id = _reader(Id, "text or an integer")
_truth = _reader(str | int | None, "text, an integer or null")
_flag = _reader(bool | None, "true, false or null")
_entries = _reader(list[ListedScore], _SCORES)
_by_id = _reader(dict[str, float | None], _SCORES)
_dense = _reader(list[float | None], _SCORES)
_gallery = _reader(list[Id] | dict[str, list[Id]] | None, "a list of ids, or one such list for each matcher")


def read_probes(
    body: bytes | bytearray, matchers: tuple[str, ...], stored: pa.Schema, limits: Limits
) -> tuple[pa.RecordBatch, list[list[str]]]:
    """The batch, and which matchers each row has: one that is left out is awaited, and null is a failure."""
    rows, envelope = _rows(body, "probes", ("gallery",), limits)
    names = list(dict.fromkeys(name for row in rows for name in row))
    if len(names) > MAX_COLUMNS:
        raise TooLargeError(f"The probes have more than {MAX_COLUMNS} different keys.")
    given = [[name for name in matchers if name in row] for row in rows]

    def column(name: str, read: Callable[[Any, str], T]) -> list[T]:
        return [read(row.get(name), f"In row {number}, {name}") for number, row in enumerate(rows)]

    others = {
        name: [row.get(name) for row in rows]
        for name in names
        if name not in (*matchers, *PROBE_FIELDS.names)
    }
    for name, values in others.items():
        if name.casefold() in PROBE_FIELDS.names:
            raise InputError(f"The key {name!r} must be spelled {name.casefold()!r}.")
        if any(isinstance(value, list | dict) for value in values):
            raise InputError(f"{name!r} is not one of this stream's matchers. {suggest(name, matchers)}")
    ids = column("probe_id", _id)
    if [] in given:
        raise InputError(f"Row {given.index([])} has none of this stream's matchers: {', '.join(matchers)}.")
    gallery = _gallery(envelope.get("gallery"), "gallery")
    scores = {
        name: _scores(name, column(name, _cell), limits) for name in matchers if name in names or not rows
    }
    if isinstance(gallery, dict):
        _check_galleries(gallery, scores, matchers)
    batch = make_batch(
        ids, scores, gallery=gallery, truth=column("truth", _truth), enrolled=column("enrolled", _flag)
    )
    batch = batch.append_column("time", pa.array(column("time", _time), PROBE_FIELDS.field("time").type))
    kept_as = passed_through(pa.schema([(name, pa.null()) for name in others]), matchers)
    for name, values in others.items():
        place = stored.get_field_index(kept_as[name].name) if name in kept_as else -1
        batch = batch.append_column(
            name, _other(name, values, stored.field(place).type if place >= 0 else None)
        )
    return batch, given


def read_labels(body: bytes | bytearray, limits: Limits) -> dict[str, Truth]:
    """The last word on each probe stands."""
    labels = {}
    for number, row in enumerate(_rows(body, "labels", (), limits)[0]):
        try:
            label = LabelRow.model_validate(row)
            labels[str(label.probe_id)] = label.label()
        except ValueError as error:
            raise InputError(
                f"Row {number} must have just a probe_id and a truth, each text or an integer, or a probe_id "
                'and "enrolled": false. A truth of null withdraws the label.'
            ) from error
    return labels


def read_change(body: bytes | bytearray) -> tuple[dict[str, Any], Any]:
    """A merge patch of the settings, and the `reason` that stood beside its keys."""
    patch = _parsed(body)
    if not isinstance(patch, dict):
        raise SettingsError("A change of settings is an object with the keys of the TOML file.")
    reason, model = patch.pop("reason", None), patch.get("model")
    # Scoring waits while a change is checked, which takes far longer than reading it.
    if len(write_json({**patch, "model": None})) > CHANGE_BYTES:
        raise TooLargeError(f"A change of settings may take {CHANGE_BYTES:,} bytes, besides its model.")
    for layer in (patch, model.get("settings") if isinstance(model, dict) else None):
        named = layer.get("matchers") if isinstance(layer, dict) else None
        if isinstance(named, dict) and len(named) > MAX_MATCHERS + MAX_RETIRED:
            raise SettingsError(f"A stream takes 1 to {MAX_MATCHERS} matchers, not {len(named):,}.")
    return patch, reason


def read_erasure(body: bytes | bytearray) -> list[str]:
    asked = _parsed(body)
    if not isinstance(asked, dict) or [*asked] != ["ids"]:
        raise InputError('The body must be {"ids": [...]}.')
    return sorted(Erasure(asked["ids"]).probes)


def result_rows(results: pa.RecordBatch) -> list[dict[str, Any]]:
    for place, field in enumerate(results.schema):
        if field.name != "time" and pa.types.is_temporal(field.type):  # Python has no nanoseconds
            results = results.set_column(place, field.name, results[place].cast(pa.string()))
    return list(results.to_pylist())


def write_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null", bytes_mode="base64")


def _parsed(body: bytes | bytearray) -> Any:
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}.") from error


def _rows(
    body: bytes | bytearray, key: str, beside: Sequence[str], limits: Limits
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """From a list of objects, one object alone, or a list under `key`."""
    parsed = _parsed(body)
    envelope = parsed if isinstance(parsed, dict) and key in parsed and "probe_id" not in parsed else {}
    for name in envelope.keys() - {key, *beside}:
        raise InputError(f"The key {name!r} has no meaning beside {key!r}. {suggest(name, (key, *beside))}")
    rows = envelope[key] if envelope else [parsed] if isinstance(parsed, dict) else parsed
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"The body must be a list of objects with a probe_id, bare or under the key {key!r}."
        )
    if len(rows) > limits.pending_probes:
        raise TooLargeError(
            f"The request has {len(rows):,} {key} and the limit is {limits.pending_probes:,}."
        )
    return rows, envelope


def _check_galleries(galleries: dict[str, Any], scores: dict[str, pa.Array], matchers: Sequence[str]) -> None:
    for name in galleries.keys() - matchers:
        raise InputError(f"There is a gallery for {name!r}, which is no matcher. {suggest(name, matchers)}")
    for name, column in scores.items():
        if column.type != SHORTLIST and name not in galleries:
            raise InputError(f"There is no gallery for {name!r}, which has dense rows.")


def _cell(value: Any, place: str) -> list[Any] | None:
    """A shortlist as pairs, or a dense row as numbers."""
    if value is None:
        return None
    if isinstance(value, dict):
        if value.keys() == {"id", "score"}:
            raise InputError(f"{place} is one entry. Put it in a list.")
        return list(_by_id(value, place).items())
    if isinstance(value, list) and value and isinstance(value[0], dict):
        entries = _entries(value, place)
        return [(None if entry["id"] is None else str(entry["id"]), entry["score"]) for entry in entries]
    return list(_dense(value, place))


def _scores(name: str, cells: list[list[Any] | None], limits: Limits) -> pa.Array:
    shapes = {
        len(cell) if cell and not isinstance(cell[0], tuple) else 0 for cell in cells if cell is not None
    }
    if shapes <= {0}:
        return pa.array(cells, SHORTLIST)
    if len(shapes) > 1:
        raise InputError(f"The rows of {name!r} must all be shortlists, or all be dense rows of one length.")
    (size,) = shapes
    if 8 * size * len(cells) > limits.request_bytes:  # a null row takes as much room as any other
        raise TooLargeError(f"The dense rows of {name!r} take more than {limits.request_bytes:,} bytes.")
    return pa.array(cells, pa.list_(pa.float64(), size))


def _time(value: Any, place: str) -> datetime | None:
    try:
        return None if value is None else datetime.fromisoformat(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place} must be ISO 8601 text, such as 2026-05-01T09:30:00Z.") from error


def _other(name: str, values: list[Any], stored: pa.DataType | None) -> pa.Array:
    """Numbers are float64 unless the stream holds integers there: a quality of 1 may be followed by 0.5."""
    kinds = {type(value) for value in values if value is not None}
    try:
        if kinds and kinds <= {int, float}:
            whole = kinds == {int} and stored is not None and pa.types.is_integer(stored)
            return pa.array(values, stored if whole else pa.float64())
        if len(kinds) > 1:
            raise ValueError("they are of different types")
        return pa.array(values)
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"The values of {name!r} cannot be kept: {error}. Send them as text.") from error

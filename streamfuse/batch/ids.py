"""Ids as people and data frames hold them, turned into text."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.errors import InputError


def id_text(value: Any) -> str | None:
    """None, NaN and pandas' NA are no id. A whole float is an integer, as pandas stores one beside a gap."""
    if type(value) in (str, int) or isinstance(value, np.integer):
        return str(value)
    if isinstance(value, str):
        return "".join(value)  # its text: the `str` of an enum is its name
    if isinstance(value, pa.Scalar):
        return id_text(value.as_py())
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating):
        # Beyond this size, a float may be the rounding of a neighbouring integer.
        if abs(float(value)) >= 2.0 ** (np.finfo(type(value)).nmant + 1):
            raise InputError(f"The id {value} has lost digits as a float. Keep ids as integers or text.")
        return str(int(value)) if value == int(value) else str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError as error:
            raise InputError(f"The id {value!r:.60} is not UTF-8.") from error
    return str(value)


def id_array(ids: Iterable[Any]) -> pa.Array:
    all_text = type(ids) is list and set(map(type, ids)) == {str}
    return pa.array(ids if all_text else map(id_text, ids), pa.string())


def label_array(labels: Iterable[Any]) -> pa.Array:
    return id_array(map(_one_label, labels))


def label_texts(labels: Mapping[Any, Any]) -> dict[Any, str | Literal[False] | None]:
    """By probe id: the mate's id, False for a probe that is not enrolled, or None for no label."""

    def read(label: Any) -> str | Literal[False] | None:
        if not isinstance(label, bool | np.bool_):
            return id_text(_one_label(label)) or None
        if label:
            raise InputError("A label is the mate's id, False for a probe that is not enrolled, or None.")
        return False

    if not hasattr(labels, "items"):
        raise InputError(f"Late labels go by probe id, as in {{probe_id: mate}}. Got: {labels!r:.60}.")
    return {id_text(probe_id): read(label) for probe_id, label in labels.items()}


def is_missing(value: Any) -> bool:
    """By pandas' own definition, though pandas may not be installed."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def plain_spelling(ids: pa.Array) -> pa.Array:
    """Without what typists and spreadsheets change: case, width, outer spaces, leading zeros and a .0."""
    text = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(ids, "NFKC")))
    return pc.replace_substring_regex(text, r"^0*(\d+)(?:\.0+)?$", r"\1")


def _one_label(label: Any) -> Any:
    if isinstance(label, Sized) and not isinstance(label, str | bytes):
        raise InputError(
            f"A label is the id of one mate, not {label!r:.60}. Give several mates for a probe as "
            "judgements, to `evaluate` or `fit`."
        )
    return label

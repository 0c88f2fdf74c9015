"""Monitor state as JSON text. Never a pickle: it has to open in later versions, and to be safe to open."""

import base64
import json
from itertools import repeat
from typing import Any

import numpy as np

from streamfuse.plugin import State

_IMMUTABLE = frozenset((type(None), bool, int, float, str))


def encode_state(state: State) -> str:
    return json.dumps(state, default=_encode, separators=(",", ":"))


def decode_state(text: str) -> State:
    state: State = json.loads(text, object_hook=_decode)
    return state


def copy_state(value: Any, share_arrays: bool = False) -> Any:
    """Like `copy.deepcopy`, but cheap enough for every batch. It refuses what cannot be stored."""
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value if share_arrays else value.copy()
    if isinstance(value, dict) and all(map(isinstance, value, repeat(str))):
        return {key: copy_state(item, share_arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [copy_state(item, share_arrays) for item in value]
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    raise TypeError(f"state holds JSON values and numeric arrays only, not this {type(value).__name__}")


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return {
        "$array": base64.b64encode(value.tobytes()).decode(),
        "dtype": value.dtype.str,
        "shape": value.shape,
    }


def _decode(table: dict[str, Any]) -> Any:
    if "$array" not in table:
        return table
    return np.frombuffer(base64.b64decode(table["$array"]), table["dtype"]).reshape(table["shape"]).copy()

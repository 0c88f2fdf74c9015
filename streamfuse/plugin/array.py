"""NumPy arrays as options, for methods that learn more than a few numbers."""

import base64
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from streamfuse.arrays import AnyArray, frozen


def _checked(value: Any) -> AnyArray:
    try:
        if isinstance(value, dict):
            content = base64.b64decode(value["base64"], validate=True)
            value = np.frombuffer(content, value["dtype"]).reshape(value["shape"])
        array = np.array(value)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError("expected an array of numbers") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected an array of numbers, not of {array.dtype}")
    return frozen(array)


def _as_json(array: AnyArray) -> dict[str, Any]:
    content = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "base64": content}


# As an option it takes an array or nested lists, and holds a read-only copy that a model stores exactly.
Array = Annotated[AnyArray, PlainValidator(_checked), PlainSerializer(_as_json, when_used="json")]

"""What the checks of every kind of plugin share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from streamfuse.arrays import Floats
from streamfuse.errors import StreamfuseError
from streamfuse.plugin.chain import Chain
from streamfuse.plugin.method import Method, describe

M = TypeVar("M", bound=Method)


def instance(method: M | type[M], base: type[Method]) -> M:
    made = method() if isinstance(method, type) else method
    if not isinstance(made, base) or not isinstance(getattr(made, "name", None), str):
        raise AssertionError(f"Expected a {base.__name__} with a name, got {made!r}.")
    return made


@contextmanager
def check(method: Method, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        ours = isinstance(error, AssertionError | StreamfuseError)
        why = error if ours else f"it raised {type(error).__name__}: {error}"
        raise AssertionError(f"The {method.kind} {method.name!r} fails the check {name!r}: {why}") from error


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def same_bits(first: Floats, second: Floats) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def alike(first: Floats, second: Floats) -> bool:
    return np.allclose(first, second, rtol=1e-6, atol=1e-9, equal_nan=True)


def restored(method: M) -> M:
    """As another process would build it from a model or from stored settings."""
    if isinstance(method, Chain):
        return method.updated(steps=tuple(map(restored, method.steps)))
    options = json.loads(json.dumps(describe(method), allow_nan=False))
    del options["name"]
    return type(method).model_validate(options)

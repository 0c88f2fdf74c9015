"""Short names for the NumPy arrays that pass between modules."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Refs = NDArray[np.int32]
Bools = NDArray[np.bool_]
Keys = NDArray[np.uint64]
AnyArray = NDArray[Any]

Array = TypeVar("Array", bound=AnyArray)


def frozen(array: Array) -> Array:
    """A read-only view: plugins cannot spoil it, and numba compiles one version, as for Arrow's memory."""
    view = array.view()
    view.setflags(write=False)
    return view

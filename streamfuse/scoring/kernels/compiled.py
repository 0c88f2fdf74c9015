"""How streamfuse uses numba. A kernel's parts must be in the kernel's own folder."""

from collections.abc import Callable
from functools import cache
from inspect import getfile
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

from numba import extending, njit, types
from numba.core import cgutils

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compiled on first use and cached on disk. It cannot allocate, which spares it reference counting."""
    # numba would notice a change to the kernel's own file only, and run stale parts after an upgrade.
    function.__qualname__ += f"_{_edition(Path(getfile(function)).parent):08x}"
    options |= {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False}
    return cast(Function, njit(**options)(function))


def inlined(function: Function) -> Function:
    """A part of kernels."""
    return cast(Function, njit(inline="always")(function))


def inner(function: Function) -> Function:
    """A part that is too large to inline. Wrappers for Python would slow compiling."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    options["forceinline"] = True
    return cast(Function, njit(error_model="numpy", **options)(function))


def intrinsic(typing: Callable[..., Any]) -> Callable[..., Any]:
    """A part of kernels that is written as LLVM instructions. Callers leave out its first argument."""
    return cast(Callable[..., Any], extending.intrinsic(typing))


@intrinsic
def choose(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false` without a branch, for conditions that cannot be predicted."""
    return if_true(condition, if_true, if_true), lambda _, builder, __, values: builder.select(*values)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@cache
def _edition(folder: Path) -> int:
    return crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))

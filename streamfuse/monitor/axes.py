"""Lays an observer's state out along the stream's segments and matchers, which both change."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from streamfuse.arrays import AnyArray
from streamfuse.plugin import Observer, State

Names = tuple[str, ...]


def start_state(observer: Observer, matchers: Names, segments: int) -> State:
    state = dict(observer.start(matchers))
    for field, axes in observer.axes.items():
        _check_shape(field, state.get(field), axes, len(matchers))
        if "segment" in axes:
            state[field] = np.repeat(state[field], segments, axes.index("segment"))
    return state


def add_segments(observer: Observer, state: State, matchers: Names, more: int) -> None:
    fresh = start_state(observer, matchers, more)
    for field, axes in observer.axes.items():
        if "segment" in axes:
            state[field] = np.concatenate([state[field], fresh[field]], axes.index("segment"))


def carry_over(
    observer: Observer,
    source: State,
    old: Sequence[str | None],
    target: State,
    new: Names,
    segments: int,
    fields: Iterable[str] | None = None,
) -> None:
    """Copy what `source` knows of the matchers in both lists, in the first `segments`, into `target`."""
    shared = [name for name in new if name in old]
    origins = {"matcher": [old.index(name) for name in shared]}
    places = {"matcher": [new.index(name) for name in shared]}
    for field in observer.axes if fields is None else fields:
        values, axes = source[field], observer.axes[field]
        rows = range(min(segments, values.shape[axes.index("segment")]) if "segment" in axes else 0)
        target[field][_cells(values, axes, {**places, "segment": rows})] = values[
            _cells(values, axes, {**origins, "segment": rows})
        ]


def _check_shape(field: str, values: object, axes: Sequence[str | None], matchers: int) -> None:
    wanted = [{"segment": 1, "matcher": matchers, None: None}[axis] for axis in axes]
    shape = values.shape if isinstance(values, np.ndarray) else None
    if (
        shape is None
        or len(shape) < len(axes)
        or any(own not in (None, size) for own, size in zip(wanted, shape, strict=False))
    ):
        raise ValueError(
            f"for the axes {tuple(axes)}, start() must give {field!r} as an array with one row for a segment "
            f"axis and {matchers} for a matcher axis, not {'no array' if shape is None else shape}"
        )


def _cells(
    values: AnyArray, axes: Sequence[str | None], picks: Mapping[str, Sequence[int]]
) -> tuple[AnyArray, ...]:
    sizes = zip(axes, values.shape, strict=False)
    return np.ix_(*(np.array(picks[axis] if axis else range(size), np.int64) for axis, size in sizes))

"""Recognizes the numbers that matchers give for a failed comparison, where the settings name none."""

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints
from streamfuse.batch.schema import SCORE_LIMIT

_LARGE = np.array(
    [
        *(10.0**digits - 1 for digits in range(3, 16)),
        *(10.0**digits for digits in range(6, 38)),
        *(2.0**bits - less for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1)),
    ]
)
_TYPED = np.concatenate([_LARGE, -_LARGE, [-1, -99, -100, -1000, -10_000, -100_000]])
CODES = np.unique([_TYPED, _TYPED.astype(np.float32)])
SMALLEST_LARGE = float(_LARGE.min())

# A distance that is computed as a difference can come out this far below zero.
ROUNDING = 1e-3

# How many times larger than every real score a code must be to stand out by its size alone.
FAR = 50


def is_code(values: AnyArray) -> Bools:
    return np.asarray(CODES.take(CODES.searchsorted(values), mode="clip") == values)


def suspects(worst: Floats, best: Floats, distance: bool) -> Ints:
    """The rows that end in a code, given their ends with distances negated."""
    if distance:
        rows = np.flatnonzero((best >= 1) | (worst <= -SMALLEST_LARGE))
        return rows[is_code(-best[rows]) | is_code(-worst[rows])] if len(rows) else rows
    rows = np.flatnonzero(worst <= -1)
    return rows[is_code(worst[rows])] if len(rows) else rows


def drop_codes(rows: AnyArray, distance: bool) -> Floats:
    """Turns failure codes into NaN, in place. `rows` is probes x scores, as they were given.

    A code must stand apart from the rest of its row, by its sign or its size: -1 among cosines of both
    signs is a cosine. Returns each row's code that stood apart by its sign alone, or NaN.
    """
    unusual = rows <= -1
    if distance:  # a large similarity may be a matcher's ceiling
        unusual |= rows >= SMALLEST_LARGE
    row, column = np.divmod(np.flatnonzero(unusual), rows.shape[1])
    coded = is_code(rows[row, column])
    row, column = row[coded], column[coded]
    codes = rows[row, column]
    rows[row, column] = np.nan
    low, high = (ends[row] for ends in _range(rows))

    several = np.bincount(row)[row] > 1
    by_sign = (codes < 0) & np.where(
        np.isnan(low), distance | several, (low >= -ROUNDING) & (distance | (high > 0))
    )
    by_size = (codes != -1) & ~(np.abs(codes) < FAR * np.maximum(-low, high))
    kept = ~(by_sign | by_size)
    rows[row[kept], column[kept]] = codes[kept]
    doubtful = np.full(len(rows), np.nan)
    doubtful[row[by_sign & ~by_size]] = codes[by_sign & ~by_size]
    return doubtful


def how_to_settle(value: float) -> str:
    return (
        f"Set missing to {value:.15g} if it marks a failed comparison (--missing={value:.15g}), or to "
        '"none" if it is a score (--missing none).'
    )


def _range(rows: AnyArray) -> tuple[Floats, Floats]:
    """Of each row's valid scores."""
    low, high = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    if (np.maximum(-low, high) >= SCORE_LIMIT).any():
        return _range(np.where(np.abs(rows) < SCORE_LIMIT, rows, np.nan))
    return low.astype(np.float64), high.astype(np.float64)

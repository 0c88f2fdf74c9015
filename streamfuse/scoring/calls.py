"""Calls into normalizers and fusers. Whatever they get wrong is reported under their name."""

from collections.abc import Callable

import numpy as np

from streamfuse.arrays import Bools, Floats, frozen
from streamfuse.plugin import Ballot, Fuser, Normalizer, Rows
from streamfuse.plugin.method import Method, blamed, fault
from streamfuse.scoring.kernels.fusion import count_outside

LARGEST = float(np.finfo(np.float64).max)


def normalized(normalizer: Normalizer, scores: Floats, rows: Rows) -> Floats:
    return _call(normalizer, lambda: normalizer.normalize(scores, rows), ~np.isnan(scores), normalizer.bounds)


def log_survival(normalizer: Normalizer, scores: Floats, rows: Rows) -> Floats:
    return _call(normalizer, lambda: normalizer.log_survival(scores, rows), ~np.isnan(scores), (-np.inf, 0.0))


def fused(fuser: Fuser, ballot: Ballot, listed: Bools) -> Floats:
    return _call(fuser, lambda: fuser.fuse(ballot), listed, (-np.inf, np.inf))


def fallbacks(normalizer: Normalizer, rows: Rows) -> Bools:
    with blamed(normalizer), np.errstate(all="ignore"):
        return np.asarray(normalizer.fallback(rows), bool).reshape(len(rows.count))


def _call(method: Method, call: Callable[[], Floats], wanted: Bools, bounds: tuple[float, float]) -> Floats:
    # Empty cells hold NaN by design, so warnings about them are noise.
    with blamed(method), np.errstate(all="ignore"):
        results = frozen(np.ascontiguousarray(call(), np.float64))
    if results.shape != wanted.shape:
        raise fault(method, f"returned an array of shape {results.shape}; expected {wanted.shape}.")
    low, high = max(float(bounds[0]), -LARGEST), min(float(bounds[1]), LARGEST)
    if count_outside(results.ravel(), wanted.ravel(), low, high):
        stray = results[wanted & ~((results >= low) & (results <= high))][0]
        raise fault(method, f"returned {stray}; expected finite numbers from {bounds[0]:g} to {bounds[1]:g}.")
    return results

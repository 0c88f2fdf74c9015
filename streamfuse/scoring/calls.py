"""Calls into normalizers and fusers. Whatever they get wrong is reported under their name."""

from collections.abc import Callable

import numpy as np

from streamfuse.arrays import Bools, Floats, frozen
from streamfuse.plugin import AdditiveFuser, Ballot, Evidence, Fuser, Normalizer, Rows
from streamfuse.plugin.method import Method, blamed, fault
from streamfuse.scoring.kernels.fusion import LARGEST, copy_listed, count_outside, fill_unlisted


def normalized(normalizer: Normalizer, scores: Floats, rows: Rows) -> Floats:
    return _call(normalizer, lambda: normalizer.normalize(scores, rows), ~np.isnan(scores), normalizer.bounds)


def normalize_into(
    normalizer: Normalizer, scores: Floats, rows: Rows, cut: Floats | None, listed: Bools, filled: Floats
) -> None:
    """One matcher's part of a ballot. Scores below their row's `cut` count as unlisted."""
    results = _shaped(normalizer, lambda: normalizer.normalize(scores, rows), scores.shape)
    bounds = normalizer.bounds
    if copy_listed(results.ravel(), scores.ravel(), *_finite(bounds), listed.ravel(), filled.ravel()):
        checked(normalizer, results, listed, bounds)
    if cut is not None:
        listed &= scores >= cut
    if cut is not None or bounds[0] == -np.inf:
        fill_unlisted(results, listed, float(bounds[0]), filled)


def log_survival(normalizer: Normalizer, scores: Floats, rows: Rows) -> Floats:
    return _call(normalizer, lambda: normalizer.log_survival(scores, rows), ~np.isnan(scores), (-np.inf, 0.0))


def fused(fuser: Fuser, ballot: Ballot, listed: Bools) -> Floats:
    return _call(fuser, lambda: fuser.fuse(ballot), listed, (-np.inf, np.inf))


def terms(fuser: AdditiveFuser, ballot: Ballot) -> Floats:
    return _shaped(fuser, lambda: fuser.terms(ballot), ballot.scores.shape)


def thresholds(fuser: Fuser, evidence: Evidence, counted: Bools) -> Floats:
    return _shaped(fuser, lambda: fuser.fpir_thresholds(evidence, frozen(counted)), evidence.winner.shape)


def probabilities(fuser: Fuser, evidence: Evidence) -> Floats:
    """NaN where the fuser gives none, or there is no winner."""
    with blamed(fuser), np.errstate(all="ignore"):
        given = fuser.probabilities(evidence)
    if given is None:
        return np.full(len(evidence.winner), np.nan)
    found = np.where(evidence.winner != 0, _shaped(fuser, lambda: given, evidence.winner.shape), np.nan)
    return checked(fuser, found, ~np.isnan(found), (0.0, 1.0))


def fallbacks(normalizer: Normalizer, rows: Rows) -> Bools:
    with blamed(normalizer), np.errstate(all="ignore"):
        return np.asarray(normalizer.fallback(rows), bool).reshape(len(rows.count))


def checked(method: Method, results: Floats, wanted: Bools, bounds: tuple[float, float]) -> Floats:
    low, high = _finite(bounds)
    if count_outside(frozen(results).ravel(), frozen(wanted).ravel(), low, high):
        stray = results[wanted & ~((results >= low) & (results <= high))][0]
        raise fault(method, f"returned {stray}; expected finite numbers from {bounds[0]:g} to {bounds[1]:g}.")
    return results


def _finite(bounds: tuple[float, float]) -> tuple[float, float]:
    return max(float(bounds[0]), -LARGEST), min(float(bounds[1]), LARGEST)


def _call(method: Method, call: Callable[[], Floats], wanted: Bools, bounds: tuple[float, float]) -> Floats:
    return checked(method, _shaped(method, call, wanted.shape), wanted, bounds)


def _shaped(method: Method, call: Callable[[], Floats], shape: tuple[int, ...]) -> Floats:
    # Empty cells hold NaN by design, so warnings about them are noise.
    with blamed(method), np.errstate(all="ignore"):
        results = frozen(np.ascontiguousarray(call(), np.float64))
    if results.shape != shape:
        raise fault(method, f"returned an array of shape {results.shape}; expected {shape}.")
    return results

"""What a fused score means: the chance that the winner is the mate, and the threshold for a given FPIR.

Both depend on which matchers count and on the size of the gallery. So the labelled probes are fused again,
with the slopes just learned, for each set of matchers.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np
from pydantic import BaseModel, ConfigDict

from streamfuse.plugin import Array, Bools, Floats
from streamfuse_builtin.adaptive.curve import apply_curve, kernel
from streamfuse_builtin.adaptive.records import Searches

LEAST_LABELS, LEAST_RIGHT, LATEST_LABELS = 100, 20, 1024
LEAST_FALSE_MATCHES = 3  # that the searches behind a threshold must be expected to hold
SAME_GALLERY = 1.5  # sizes within this factor share a calibration
MOST_GALLERIES = 3
# Up to this many matchers, every set is calibrated. Beyond it, those lately seen and those that lack one.
ALL_SETS, MOST_SEEN = 5, 16
WIDEST_MARGIN = 30.0


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    matchers: tuple[str, ...]
    gallery: int  # 0 for shortlists, which do not show it
    threshold: float | None
    log_odds: tuple[float, float, float, float, float] | None  # the coefficients of `clues`


def least_searches(fpir: float) -> int:
    return math.ceil(LEAST_FALSE_MATCHES / fpir)


def similar(sizes: Array, gallery: int) -> Bools:
    alike = (sizes <= gallery * SAME_GALLERY) & (gallery <= sizes * SAME_GALLERY)
    return np.asarray(alike | (sizes == 0) | (gallery == 0))


def clues(best: Floats) -> Floats:
    """From each probe's three best fused scores, with NaN for one that is missing."""
    margins = np.log1p(np.fmin(best[:, :1] - best[:, 1:3], WIDEST_MARGIN))
    lead = np.fmin(best[:, 0] - best[:, 1], 3.0) / 3
    return np.column_stack([np.ones(len(best)), np.arcsinh(best[:, 0] / 4), margins, lead])


def chance(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


class Fused:
    """Searches with each matcher's terms, ready to be fused for any set of matchers."""

    def __init__(self, searches: Searches, slopes: Floats) -> None:
        self.searches, self.slopes = searches, slopes

    @cached_property
    def terms(self) -> Floats:
        terms = self.searches.heights.transpose(1, 0, 2).copy()
        for own, knots, slopes in zip(terms, self.searches.knot.T, self.slopes, strict=True):
            apply_curve(own, knots.copy(), slopes.copy())
        return terms

    @cached_property
    def without_mate(self) -> "Fused":
        return Fused(self.searches.without(self.searches.is_mate), self.slopes)

    @cached_property
    def without_winner(self) -> "Fused":
        first = np.zeros(self.searches.ids.shape, bool)
        first[:, 0] = True
        return Fused(self.searches.without(first), self.slopes)

    def rows(self, counted: Bools, gallery: int = 0) -> Array:
        usable = self.searches.usable[:, counted].all(axis=1)
        return np.flatnonzero(usable & similar(self.searches.gallery, gallery))

    def best(self, rows: Array, counted: Bools) -> tuple[Floats, Array]:
        """The three best scores of each, and the winner's id."""
        return _best(self.terms, self.searches.ids, rows, counted)


def calibrate(names: list[str], labelled: Fused, latest: Fused, fpir: float | None) -> Iterator[Calibration]:
    for gallery, counted in product(_galleries(latest.searches.gallery), _sets(latest.searches.usable)):
        threshold = None if fpir is None else _threshold(labelled, latest, counted, gallery, fpir)
        log_odds = _log_odds(labelled, latest, counted, gallery)
        if threshold is not None or log_odds is not None:
            yield Calibration(
                matchers=tuple(name for name, own in zip(names, counted, strict=True) if own),
                gallery=gallery,
                threshold=None if threshold is None else round(threshold, 4),
                log_odds=None if log_odds is None else log_odds.round(4).tolist(),
            )


def _galleries(sizes: Array) -> list[int]:
    """The latest size, then the latest that is not like it, and so on."""
    found: list[int] = []
    sizes = sizes[sizes > 0]
    while len(sizes) and len(found) < MOST_GALLERIES:
        found.append(int(sizes[-1]))
        sizes = sizes[~similar(sizes, found[-1])]
    return found or [0]


def _sets(usable: Bools) -> Bools:
    matchers = usable.shape[1]
    if matchers <= ALL_SETS:
        return np.array(list(product([True, False], repeat=matchers))[:-1])
    seen, times = np.unique(usable, axis=0, return_counts=True)
    now = usable[-1:]
    sets = [seen[np.argsort(-times, kind="stable")[:MOST_SEEN]], now, now ^ np.eye(matchers, dtype=bool)]
    distinct = np.unique(np.concatenate([*sets, np.ones_like(now)]), axis=0)
    return np.asarray(distinct[distinct.any(axis=1)])


def _threshold(labelled: Fused, latest: Fused, counted: Bools, gallery: int, fpir: float) -> float | None:
    least = least_searches(fpir)

    def exceeded(fused: Fused, rows: Array) -> float:
        """The score that a share `fpir` of new searches like these is expected to reach."""
        scores = np.nan_to_num(fused.best(rows, counted)[0][:, 0], nan=-WIDEST_MARGIN)
        return float(np.nextafter(np.quantile(scores, 1 - fpir, method="weibull"), np.inf)) + 1e-4

    def strangers(rows: Array) -> Array:
        real = rows[labelled.searches.truth[rows] == 0]
        return real if len(real) >= least else rows

    if len(rows := labelled.rows(counted, gallery)) >= least:
        return exceeded(labelled.without_mate, strangers(rows))
    rows, now = labelled.rows(counted), latest.rows(counted, gallery)
    if min(len(rows), len(now)) < least:
        return None
    # The gallery has changed since most labels. Searches without their winners need none, and show how.
    change = exceeded(latest.without_winner, _clearly_won(latest, now, counted)) - exceeded(
        labelled.without_winner, _clearly_won(labelled, rows, counted)
    )
    return exceeded(labelled.without_mate, strangers(rows)) + change


def _clearly_won(fused: Fused, rows: Array, counted: Bools) -> Array:
    """Leaves out most strangers. Without its winner, a stranger's search has lost its best non-mate."""
    best = np.nan_to_num(fused.best(rows, counted)[0], nan=-WIDEST_MARGIN)
    return np.asarray(rows[best[:, 0] >= np.quantile(best[:, 1], 0.8)])


def _log_odds(labelled: Fused, latest: Fused, counted: Bools, gallery: int) -> Floats | None:
    rows = labelled.rows(counted, gallery)[-LATEST_LABELS:]
    if len(rows) < LEAST_LABELS:
        return None
    best, winners = labelled.best(rows, counted)
    right, weights = winners == labelled.searches.truth[rows], np.ones(len(rows))
    if right.sum() < LEAST_RIGHT:
        return None
    unmated = labelled.without_mate.best(rows, counted)[0]
    unmated = unmated[~np.isnan(unmated[:, 0])]
    stream = latest.best(latest.rows(counted, gallery)[-LATEST_LABELS:], counted)[0]
    if share := _unlabelled_strangers(best[:, 0], unmated[:, 0], stream[:, 0]):
        best, right = np.concatenate([best, unmated]), np.append(right, np.zeros(len(unmated), bool))
        weights = np.append(weights * (1 - share), np.full(len(unmated), share))
    return _logistic(clues(best), right, weights)


def _unlabelled_strangers(labelled: Floats, unmated: Floats, stream: Floats) -> float:
    """The share of strangers that the labelled probes lack, judged by how many winners score like theirs."""
    if not len(stream) or not len(unmated):
        return 0.0
    cut = np.sort(unmated)[len(unmated) * 3 // 4]
    among_labelled, among_unmated, in_stream = ((own <= cut).mean() for own in (labelled, unmated, stream))
    noise = math.sqrt(in_stream * (1 - in_stream) * (1 / len(stream) + 1 / len(labelled)))
    if in_stream - among_labelled <= 3 * noise or among_unmated <= among_labelled:
        return 0.0
    return float(min((in_stream - among_labelled) / (among_unmated - among_labelled), 0.99))


def _logistic(features: Floats, right: Bools, weights: Floats) -> Floats:
    """Drawn toward a chance that rises with the margins, which matters while few answers were wrong."""
    mean, precision = np.array([-1.0, 1.0, 1.0, 0.5, 0.0]), np.diag([0.1, 0.3, 0.5, 0.5, 1.0])
    found = np.zeros(len(mean))
    for _ in range(25):
        chances = chance(features @ found)
        gradient = (weights * (chances - right)) @ features + precision @ (found - mean)
        hessian = (features.T * (weights * chances * (1 - chances))) @ features + precision
        found = found - (step := np.linalg.solve(hessian, gradient))
        if np.abs(step).max() < 0.05:
            break
    return found


@kernel
def _best(terms: Floats, ids: Array, rows: Array, counted: Bools) -> tuple[Floats, Array]:
    best, winners, fused = np.empty((len(rows), 3)), np.zeros(len(rows), ids.dtype), np.empty(ids.shape[1])
    for place, row in enumerate(rows):
        for cell in range(len(fused)):
            fused[cell] = 0.0 if ids[row, cell] else -np.inf
        for matcher in range(len(counted)):
            for cell in range(len(fused) if counted[matcher] else 0):
                fused[cell] += terms[matcher, row, cell]
        first = second = third = np.float64(-np.inf)
        for cell, score in enumerate(fused):
            winners[place] = ids[row, cell] if score > first else winners[place]
            first, second, third = (
                max(first, score),
                max(second, min(first, score)),
                max(third, min(second, score)),
            )
        for rank, score in enumerate((first, second, third)):
            best[place, rank] = score if score > -np.inf else np.nan
    return best, winners

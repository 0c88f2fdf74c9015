"""Tests the promise that pruning rests on. A false one would change results in silence.

A method is tried once on made-up rows of the gallery, and a normalizer also on every probe that is pruned.
Neither depends on the batch or the engine. The built-in methods are tested beforehand, and pay nothing here.
"""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, frozen
from streamfuse.batch.schema import MAX_MATCHERS
from streamfuse.errors import PluginError, StreamfuseError
from streamfuse.plugin import Ballot, Fuser, Normalizer, Rows
from streamfuse.plugin.method import Method, fault, is_built_in
from streamfuse.scoring import calls
from streamfuse.scoring.comparisons import Comparisons, mean_ranks
from streamfuse.scoring.context import no_context
from streamfuse.scoring.gallery_index import GalleryIndex

SAMPLE_IDS, LADDER = 8192, 48
# A function that rises may still fall in its last bits.
ROUNDING = 1e-9

_tried: WeakKeyDictionary[GalleryIndex, deque[Method]] = WeakKeyDictionary()


def check_monotonic(comparisons: Comparisons) -> None:
    """These are pruned: each row's last cell stands for the candidates that were left out."""
    plan, block = comparisons.plan, comparisons.block
    index = block.columns.index
    for number, matcher in enumerate(plan.matchers):
        method = matcher.normalizer
        if number not in block.columns.dense or is_built_in(method) or plan.fuser.normalizes:
            continue
        if _is_untried(method, index):
            refs = np.linspace(0, index.size - 1, min(index.size, SAMPLE_IDS)).astype(np.int32)
            sample = sample_rows(len(refs)) - matcher.distance
            _settle(method, index, partial(_normalizer_fall, method, sample, partial(block.ids, refs)))
        if fall := _fall_at_bound(comparisons.raw[number], comparisons.full_ballot.scores[number]):
            raise _broken(method, fall)
    if not is_built_in(plan.fuser) and _is_untried(plan.fuser, index):
        ranges = [matcher.normalizer.bounds for matcher in plan.matchers]
        _settle(plan.fuser, index, lambda: fuser_fall(plan.fuser, plan.names, ranges))


def sample_rows(width: int) -> Floats:
    """Between 0 and 1: rising, falling, all but one equal, and with leaders far above the rest."""
    ramp = np.linspace(0.01, 0.99, width)
    return np.stack([ramp, ramp[::-1], np.where(ramp == ramp[-1], 0.6, 0.5), 0.01 + ramp ** (width / 4)])


def _normalizer_fall(normalizer: Normalizer, scores: Floats, ids: Callable[[], AnyArray]) -> str | None:
    """How it breaks its promise on these whole rows, if it does."""
    context = no_context(normalizer.context_columns, len(scores))
    rows = Rows.of(scores, normalizer.depth, lambda: np.broadcast_to(ids(), scores.shape), context)
    return first_fall(scores, calls.normalized(normalizer, frozen(scores), rows))


def fuser_fall(fuser: Fuser, matchers: tuple[str, ...], ranges: Sequence[tuple[float, float]]) -> str | None:
    """The same for a fuser, whose matchers give scores in these ranges."""
    ladders = np.stack([_ladder((0, 1) if fuser.normalizes else own) for own in ranges])
    # In each probe, one matcher climbs its ladder while the others stand still.
    levels = np.array([1, LADDER // 2, LADDER - 8, LADDER - 1])
    climbing = np.repeat(np.arange(len(matchers)), len(levels))
    scores = np.tile(ladders[:, levels], len(matchers))[..., None].repeat(LADDER, axis=2)
    scores[climbing, np.arange(len(climbing))] = ladders[climbing]
    context = no_context(fuser.context_columns, len(climbing))
    rows = [Rows.of(own, fuser.depth, context=context) for own in scores]
    whole, part = (_fused(fuser, matchers, own, rows) for own in (scores, scores[..., 1:-1:3]))
    if not np.allclose(whole[:, 1:-1:3], part, ROUNDING, 0):
        return "a candidate's result depends on the other candidates"
    return first_fall(ladders[climbing], whole)


def first_fall(scores: Floats, results: Floats, rounding: float = ROUNDING) -> str | None:
    """In words, a score that gets less than one in its row that it equals or beats."""
    order = np.lexsort((-results, scores), axis=1)
    scores, results = (np.take_along_axis(values, order, axis=1) for values in (scores, results))
    results = np.where(np.isnan(scores), np.nan, results)
    for row, cell in np.argwhere(_below(results, np.fmax.accumulate(results, axis=1), rounding))[:1]:
        return _in_words(scores[row], results[row], cell, int(np.nanargmax(results[row, :cell])))
    return None


def _fall_at_bound(scores: Floats, results: Floats) -> str | None:
    level, bound = scores[:, -1:], results[:, -1:]
    high, low = (scores >= level) & (results < bound), (scores <= level) & (results > bound)
    wrong = high | low
    for row, cell in np.argwhere(wrong) if wrong.any() else ():
        better, worse = (cell, -1) if high[row, cell] else (-1, cell)
        if _below(results[row, better], results[row, worse]):
            return _in_words(scores[row], results[row], better, worse)
    return None


def _below(results: Floats, others: Floats, rounding: float = ROUNDING) -> Bools:
    return np.asarray(results < others - rounding * np.abs(others))


def _in_words(scores: Floats, results: Floats, better: int, worse: int) -> str:
    return (
        f"a score of {scores[better]:.6g} got {results[better]:.6g}, and one of {scores[worse]:.6g} in the "
        f"same row got {results[worse]:.6g}"
    )


def _ladder(bounds: tuple[float, float]) -> Floats:
    low = bounds[0] if np.isfinite(bounds[0]) else min(0.0, bounds[1] - 1)
    return low + min(bounds[1] - low, 50.0) * np.linspace(0, 1, LADDER) ** 2


def _fused(fuser: Fuser, matchers: tuple[str, ...], scores: Floats, rows: Sequence[Rows]) -> Floats:
    listed = frozen(np.ones(scores.shape, bool))
    ballot = Ballot(
        matchers,
        frozen(np.ascontiguousarray(scores)),
        listed,
        listed[..., :1],
        frozen(np.ones((*scores.shape[:2], 1))),
        rows,
        _keys=lambda: np.ones(scores.shape[1:], np.uint64),
        _ranks=lambda: mean_ranks(scores),
        _log_survival=lambda: np.log1p(-np.minimum(scores, np.nextafter(1.0, 0.0))),
    )
    return calls.fused(fuser, ballot, listed[0])


def _is_untried(method: Method, index: GalleryIndex) -> bool:
    return not any(method is known for known in tuple(_tried.get(index, ())))


def _settle(method: Method, index: GalleryIndex, attempt: Callable[[], str | None]) -> None:
    fall = None
    with suppress(StreamfuseError):  # made-up scores may be outside what it was written for
        fall = attempt()
    if fall:
        raise _broken(method, f"on made-up scores, {fall}")
    _tried.setdefault(index, deque(maxlen=2 * MAX_MATCHERS)).appendleft(method)


def _broken(method: Method, fall: str) -> PluginError:
    return fault(method, f"says that it is monotonic, but {fall}. Set monotonic = False.")

"""The decision threshold for a target false-positive identification rate (FPIR)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Any

import numpy as np

from streamfuse.analysis.training.labelled import Labelled, TrainingSet
from streamfuse.analysis.training.sample import HashSample
from streamfuse.arrays import Bools, Floats
from streamfuse.errors import InputError
from streamfuse.plugin import Rows
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.plan import Plan

MOST_SEARCHES, MOST_SCORES = 200_000, 3_000_000
MOST_VIEWS = 256  # every set of up to eight matchers

# Lifts the threshold clear of a tied score, even if another path rounds that score differently.
CLEARANCE = 1e-9


@dataclass(frozen=True)
class SearchScores:
    """Fused scores, searches x views. A view is a set of matchers that count."""

    hits: Floats  # the mate's, where it came first alone; else -inf
    unenrolled: Floats  # the winner's
    mate_removed: Floats


class _Renormalized(Comparisons):
    """Rows come from `raw` alone, so that a score taken out of it has no say in any normalizer."""

    @cached_property
    def rows(self) -> list[Rows]:
        given = zip(super().rows, self.raw, self.plan.depths, strict=True)
        return [rows.with_scores(raw, depth) for rows, raw, depth in given]


def fit_threshold(plan: Plan, training: TrainingSet, fpir: float) -> tuple[Plan, dict[str, Any]]:
    """The plan with its thresholds, and the error rates that they give on the training searches.

    A new non-mated search passes the k-th highest of n with chance k / (n + 1), whatever their distribution.
    """
    views, needed = _views(len(plan.matchers)), math.ceil(round(1 / fpir, 9)) - 1
    searches = _search(plan, training, views, needed)
    source = "unenrolled" if len(searches.unenrolled) >= needed else "mate_removed"
    winners: Floats = getattr(searches, source)
    if len(winners) < needed:
        raise InputError(
            f"A threshold for an FPIR of {fpir:g} needs at least {needed:,} labelled probes, but the input "
            f"has {max(len(winners), len(searches.unenrolled)):,}. Give more, raise --fpir, or use "
            "--no-threshold (in Python, fpir=None)."
        )
    passed = max(math.floor(round(fpir * (len(winners) + 1), 9)), 1)
    levels = np.maximum(np.sort(winners, axis=0)[-passed], -np.finfo(np.float64).max)
    thresholds = np.nextafter(levels + CLEARANCE * np.abs(levels), np.inf).tolist()
    figures = [
        {
            "threshold": threshold,
            "fpir": float((winners[:, view] >= threshold).mean()),
            "fnir": float((searches.hits[:, view] < threshold).mean()) if len(searches.hits) else None,
        }
        for view, threshold in enumerate(thresholds)
    ]
    sets = {
        frozenset(compress(plan.names, own)): level
        for own, level in zip(views[1:], thresholds[1:], strict=True)
    }
    return replace(plan, threshold=thresholds[0], set_thresholds=sets), {
        "target_fpir": fpir,
        "non_mated": source,
        "non_mated_searches": len(winners),
        "mated_searches": len(searches.hits),
        **figures[0],
        "without": dict(zip(plan.names, figures[1:], strict=False)),
    }


def _views(matchers: int) -> Bools:
    """The sets of matchers that count: all of them, those that lack one, those that lack two, and so on."""
    absent: list[tuple[int, ...]] = []
    for lacking in range(matchers):
        if len(absent) + math.comb(matchers, lacking) > MOST_VIEWS:
            break
        absent += combinations(range(matchers), lacking)
    return np.array([[number not in own for number in range(matchers)] for own in absent])


def _search(plan: Plan, training: TrainingSet, views: Bools, needed: int) -> SearchScores:
    most = min(max(MOST_SCORES // len(views), needed), MOST_SEARCHES)
    mated, unenrolled = HashSample(most), HashSample(most)
    for part in training.read(plan):
        hits, winners, removed = np.stack(list(_outcomes(part, views)), axis=-1)
        mated.add(part.tickets[part.mated], hits[part.mated], removed[part.mated])
        unenrolled.add(part.tickets[part.unenrolled], winners[part.unenrolled])
    _, hits, removed = mated.items()
    return SearchScores(hits, unenrolled.items()[1], removed)


def _outcomes(part: Labelled, views: Bools) -> Iterator[Floats]:
    trials = part.trials
    raw = np.where(part.is_mate, np.nan, trials.raw)
    removed = _Renormalized(
        trials.plan, trials.block, trials.probes, trials.refs, raw, trials.quarantined, True
    )
    for view in views:
        fused = trials.fused_with(trials.counted & view)
        mate, other = (_highest(np.where(own, fused, np.nan)) for own in (part.is_mate, ~part.is_mate))
        without = _highest(removed.fused_with(removed.counted & view))
        yield np.stack([np.where(mate > other, mate, -np.inf), other, without])


def _highest(scores: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(scores, axis=1, initial=-np.inf))

"""The decision threshold for a target false-positive identification rate (FPIR)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from streamfuse.analysis.training.labelled import Labelled, TrainingSet
from streamfuse.analysis.training.sample import HashSample
from streamfuse.arrays import Bools, Floats
from streamfuse.errors import InputError
from streamfuse.plugin import Rows
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.plan import Plan

MOST_SEARCHES = 200_000

# Lifts the threshold clear of a tied score, even if another path rounds that score differently.
CLEARANCE = 1e-9


@dataclass(frozen=True)
class SearchScores:
    """Fused scores, searches x views. The first view has every matcher; each later one lacks one."""

    hits: Floats  # the mate's, where it came first alone; else -inf
    unenrolled: Floats  # the winner's
    mate_removed: Floats


class _Renormalized(Comparisons):
    """Rows come from `raw` alone, so that a score taken out of it has no say in any normalizer."""

    @cached_property
    def rows(self) -> list[Rows]:
        ids = partial(self.block.ids, self.refs)
        return [
            Rows.of(raw, matcher.normalizer.depth, ids)
            for raw, matcher in zip(self.raw, self.plan.matchers, strict=True)
        ]


def fit_threshold(plan: Plan, training: TrainingSet, fpir: float) -> tuple[Plan, dict[str, Any]]:
    """The plan with its thresholds, and the error rates that they give on the training searches.

    A new non-mated search passes the k-th highest of n with chance k / (n + 1), whatever their distribution.
    """
    searches = _search(plan, training)
    needed = math.ceil(round(1 / fpir, 9)) - 1
    source = "unenrolled" if len(searches.unenrolled) >= needed else "mate_removed"
    winners: Floats = getattr(searches, source)
    if len(winners) < needed:
        raise InputError(
            f"A threshold for an FPIR of {fpir:g} needs at least {needed:,} labelled probes, but the input "
            f"has {max(len(winners), len(searches.unenrolled)):,}. Give more, raise --fpir, or use "
            "--no-threshold."
        )
    passed = max(math.floor(round(fpir * (len(winners) + 1), 9)), 1)
    levels = np.maximum(np.sort(winners, axis=0)[-passed], -np.finfo(np.float64).max)
    own = np.nextafter(levels + CLEARANCE * np.abs(levels), np.inf)
    # Never lowered for an absent matcher: fewer witnesses must not make a match easier.
    thresholds = np.maximum(own, own[0]).tolist()
    overall, *without = (
        {
            "threshold": threshold,
            "fpir": float((winners[:, view] >= threshold).mean()),
            "fnir": float((searches.hits[:, view] < threshold).mean()) if len(searches.hits) else None,
        }
        for view, threshold in enumerate(thresholds)
    )
    matchers = tuple(
        replace(matcher, threshold_without=threshold if threshold > thresholds[0] else None)
        for matcher, threshold in zip(plan.matchers, thresholds[-len(plan.matchers) :], strict=True)
    )
    return replace(plan, threshold=thresholds[0], matchers=matchers), {
        "target_fpir": fpir,
        "non_mated": source,
        "non_mated_searches": len(winners),
        "mated_searches": len(searches.hits),
        **overall,
        "without": dict(zip(plan.names, without, strict=False)),
    }


def _search(plan: Plan, training: TrainingSet) -> SearchScores:
    count = len(plan.matchers)
    views = np.eye(count + 1 if count > 1 else 1, count, k=-1, dtype=bool)
    mated, unenrolled = HashSample(MOST_SEARCHES), HashSample(MOST_SEARCHES)
    for part in training.read(plan):
        hits, winners, removed = np.stack([_outcomes(part, out) for out in views], axis=-1)
        mated.add(part.tickets[part.mated], hits[part.mated], removed[part.mated])
        unenrolled.add(part.tickets[part.unenrolled], winners[part.unenrolled])
    _, hits, removed = mated.items()
    return SearchScores(hits, unenrolled.items()[1], removed)


def _outcomes(part: Labelled, out: Bools) -> Floats:
    trials = replace(part.trials, quarantined=np.broadcast_to(out[:, None], part.trials.quarantined.shape))
    mate, other = (_highest(np.where(own, trials.fused, np.nan)) for own in (part.is_mate, ~part.is_mate))
    raw = np.where(part.is_mate, np.nan, trials.raw)
    removed = _Renormalized(
        trials.plan, trials.block, trials.probes, trials.refs, raw, trials.quarantined, True
    )
    return np.stack([np.where(mate > other, mate, -np.inf), other, _highest(removed.fused)])


def _highest(scores: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(scores, axis=1, initial=-np.inf))

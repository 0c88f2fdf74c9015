"""Every figure of one system: a matcher alone, or a fusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamfuse.analysis.evaluation.scoreset import ScoreSet
from streamfuse.analysis.metrics import identification, verification
from streamfuse.analysis.metrics.costs import Costs
from streamfuse.analysis.metrics.curve import Curve
from streamfuse.analysis.metrics.figures import Figures
from streamfuse.analysis.metrics.identification import Searches
from streamfuse.analysis.metrics.ranks import Ranked, Ties, rank_mates
from streamfuse.analysis.metrics.resample import Resamples
from streamfuse.analysis.metrics.verification import Claims
from streamfuse.analysis.theory.gaussian import Normal, f_ratio, gaussian_eer
from streamfuse.arrays import Bools, Floats

# The CMC runs to this rank, or to the highest one asked for, or to the end of the lists.
CMC_DEPTH = 50


@dataclass(frozen=True)
class Criteria:
    ties: Ties
    ranks: Sequence[int]
    fpirs: Sequence[float]
    costs: Costs


class System(NamedTuple):
    """`development` holds its claims on the development set. `wscore` is each probe's top w-score.

    `thresholds` has each probe's own, which is above `threshold` where an absent matcher raises it.
    """

    scores: list[Floats]
    truncated: bool
    empty: Bools
    wscore: Floats | None = None
    development: Claims | None = None
    threshold: float | None = None
    thresholds: Floats | float = -np.inf
    baseline: Ranked | None = None


class Measured(NamedTuple):
    figures: dict[str, Any]
    curve: Curve | None


@dataclass(frozen=True)
class Evaluator:
    scores: ScoreSet
    criteria: Criteria

    def measure(self, system: System) -> Measured:
        names = ("failure_rate", "empty_rate", *identification.NAMES, *verification.NAMES)
        figures = Figures(self._resamples, [*names, "f_ratio", "predicted_eer", "threshold"])
        figures.values["threshold"] = system.threshold
        silent = np.concatenate([np.isnan(part).all(axis=1) for part in system.scores])
        figures.add_mean("failure_rate", silent & ~system.empty, self.scores.person)
        figures.add_mean("empty_rate", system.empty, self.scores.person)
        if self.scores.task != "verification":
            self._identify(figures, system)
        curve = None if system.truncated else self._verify(figures, system)
        return Measured({**figures.as_json(), "truncated": system.truncated}, curve)

    def rank(self, scores: Sequence[Floats], depth: int) -> Ranked:
        parts = [
            rank_mates(own, grid.is_mate, grid.candidates, self.criteria.ties, depth)
            for own, grid in zip(scores, self.scores.grids, strict=True)
        ]
        return Ranked.joined(parts)

    @cached_property
    def _resamples(self) -> Resamples:
        return Resamples(len(self.scores.ids))

    def _identify(self, figures: Figures, system: System) -> None:
        ranks = sorted({1, *self.criteria.ranks})
        longest = max((grid.candidates >= 0).sum(axis=1).max() for grid in self.scores.grids)
        ranked = self.rank(system.scores, max(min(max(CMC_DEPTH, *ranks), longest), 1))
        searches = Searches(ranked, self.scores.mates, self.scores.person)
        identification.add_ranks(figures, searches, ranks)
        identification.add_open_set(figures, searches, system.thresholds, self.criteria.fpirs)
        if system.baseline:
            identification.add_error_reduction(figures, searches, system.baseline)
        if system.wscore is not None:
            figures.values["wscore_prediction"] = [
                identification.wscore_prediction(self._resamples, searches, system.wscore, rank)
                for rank in ranks
            ]

    def _verify(self, figures: Figures, system: System) -> Curve | None:
        claims, costs = self.scores.claims(system.scores), self.criteria.costs
        curve, eers = claims.curve(), None
        if curve:
            eers = verification.add_equal_error(figures, claims, curve, costs)
            ratio = f_ratio(
                Normal.of(claims.scores[claims.genuine]), Normal.of(claims.scores[~claims.genuine])
            )
            figures.values.update(f_ratio=ratio, predicted_eer=gaussian_eer(ratio))
        threshold = self._threshold(system, claims)
        if threshold is not None:
            verification.add_decisions(figures, claims, threshold, costs, eers)
        if isinstance(threshold, float):
            figures.values["threshold"] = threshold
        return curve

    def _threshold(self, system: System, claims: Claims) -> float | Floats | None:
        if system.threshold is not None:
            return self.scores.by_claim(system.thresholds, system.scores)
        if system.development is None:
            return verification.thresholds_from_other_half(claims, self.scores.half[claims.person])
        curve = system.development.curve()
        return curve.eer_threshold if curve else None

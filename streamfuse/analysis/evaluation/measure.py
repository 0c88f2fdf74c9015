"""Every figure of one system: a matcher alone, or a fusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamfuse.analysis.evaluation.scoreset import ScoreSet
from streamfuse.analysis.metrics import identification, verification
from streamfuse.analysis.metrics.costs import Costs
from streamfuse.analysis.metrics.curve import Curve
from streamfuse.analysis.metrics.figures import Figures
from streamfuse.analysis.metrics.identification import Searches
from streamfuse.analysis.metrics.ranks import TIE_RULES, Ranked, Ties, rank_mates
from streamfuse.analysis.metrics.resample import Resamples
from streamfuse.analysis.metrics.verification import Claims
from streamfuse.analysis.theory.gaussian import Normal, f_ratio, gaussian_eer
from streamfuse.arrays import Bools, Floats
from streamfuse.errors import SettingsError, suggest

# The CMC runs to this rank, or to the highest one asked for, or to the end of the lists.
CMC_DEPTH = 50
MAX_RANK = 10_000


@dataclass(frozen=True)
class Criteria:
    ties: Ties
    ranks: Sequence[int]
    fpirs: Sequence[float]
    costs: Costs

    def __post_init__(self) -> None:
        if self.ties not in TIE_RULES:
            raise SettingsError(
                f"There is no rule {self.ties!r} for ties. {suggest(str(self.ties), TIE_RULES)}"
            )
        for rank in self.ranks:
            if not isinstance(rank, int) or not 1 <= rank <= MAX_RANK:
                raise SettingsError(f"A rank is a whole number from 1 to {MAX_RANK:,}. Got: {rank!r}.")
        for share in self.fpirs:
            if not isinstance(share, Real) or not 0 < float(share) < 1:
                raise SettingsError(
                    f"--fpir is a share between 0 and 1, such as 0.01 for 1%. Got: {share!r}."
                )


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
    standing: list[Floats] | None = None  # the order of candidates, where the scores alone do not give it
    images: Searches | None = None
    one_model: bool = True  # whether a single model gave all scores, so that a threshold on them can be used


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
        if not system.one_model:
            _drop_thresholds(figures, system)
        return Measured({**figures.as_json(), "truncated": system.truncated}, curve)

    def rank(self, scores: Sequence[Floats], standing: Sequence[Floats] | None, depth: int) -> Ranked:
        # A fusion's TREC run is written so that trec_eval keeps its order, in which the lower id comes first.
        ties, sign = self.criteria.ties, 1 if standing is None else -1
        if standing is None:
            # trec_eval reads scores in single precision, which makes more of them equal.
            standing = (
                [own.astype(np.float32).astype(np.float64) for own in scores] if ties == "trec" else scores
            )
        parts = [
            rank_mates(own, grid.grades, sign * grid.candidates, ties, depth)
            for own, grid in zip(standing, self.scores.grids, strict=True)
        ]
        top = np.concatenate([np.fmax.reduce(own, axis=1) for own in scores])
        return Ranked.joined(parts)._replace(top=top)

    @property
    def depth(self) -> int:
        return max([CMC_DEPTH, *self.criteria.ranks])

    @cached_property
    def _resamples(self) -> Resamples:
        return Resamples(len(self.scores.ids))

    @property
    def _counts_all(self) -> bool:
        """trec_eval counts a query with no relevant document too."""
        return self.criteria.ties == "trec" and self.scores.task == "retrieval"

    def _identify(self, figures: Figures, system: System) -> None:
        scores, ranks = self.scores, sorted({1, *self.criteria.ranks})
        longest = max((grid.candidates >= 0).sum(axis=1).max() for grid in scores.grids)
        ranked = self.rank(system.scores, system.standing, max(min(self.depth, longest), 1))
        searches = Searches(ranked, scores.mates, scores.person)
        ideal_gains = {rank: scores.mate_table.ideal_gains(len(scores.person), rank) for rank in ranks}
        counted = (scores.mates > 0) | self._counts_all
        identification.add_ranks(figures, searches, ideal_gains, counted)
        if answered := int(counted.sum()):
            unanswered = sum(mated or self._counts_all for mated in scores.unanswered.values())
            figures.values["map_all"] = figures.values["map"] * (answered / (answered + unanswered))
        if system.images:
            identification.add_images(figures, system.images)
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


def _drop_thresholds(figures: Figures, system: System) -> None:
    """A threshold on the pooled scores of several models gives other error rates with any one of them."""
    figures.values.update(eer_threshold=None, threshold=system.threshold)
    for row in figures.values["fnir_at_fpir"] or ():
        row["threshold"] = None

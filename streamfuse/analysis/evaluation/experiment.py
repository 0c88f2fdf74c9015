"""Measures each matcher alone and each recipe's fusion of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streamfuse.analysis.evaluation.chimeric import Chimeras, compare
from streamfuse.analysis.evaluation.measure import Criteria, Evaluator, Measured, System
from streamfuse.analysis.evaluation.recipes import Recipe, Trainer, fused_scores, with_methods
from streamfuse.analysis.evaluation.reid import ImageRanker
from streamfuse.analysis.evaluation.scoreset import ScoreSet
from streamfuse.analysis.metrics.correlation import class_correlations
from streamfuse.analysis.metrics.ranks import Ranked
from streamfuse.arrays import Floats, frozen
from streamfuse.plugin import Rows
from streamfuse.scoring import calls
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import draft_plan


@dataclass(frozen=True)
class Experiment:
    scores: ScoreSet
    recipes: Sequence[Recipe]
    trainer: Trainer
    criteria: Criteria

    @cached_property
    def matchers(self) -> dict[str, Measured]:
        scores, development = self.scores, self.trainer.development
        systems = [
            System(
                scores.raw(number),
                bool(scores.truncated[number]),
                scores.empty[number],
                self._top_wscores[number],
                development.claims(development.raw(number)) if development else None,
                images=None if scores.truncated[number] else self._images.matcher(number),
            )
            for number in range(len(scores.plan.names))
        ]
        return dict(zip(scores.plan.names, map(self._evaluator.measure, systems), strict=True))

    @cached_property
    def fusions(self) -> dict[str, Measured]:
        return {recipe.name: self._measure_fusion(recipe) for recipe in self.recipes}

    def add_chimeric(self, modalities: list[list[str]], rounds: int) -> None:
        """Gives each fusion its rank-1 rate and EER on that many sets of chimeric users."""
        chimeras = Chimeras(self.scores, modalities)
        drawn = [
            [self._headline(scores, recipe) for recipe in self.recipes] for scores in chimeras.draw(rounds)
        ]
        for (figures, _), own in zip(self.fusions.values(), zip(*drawn, strict=True), strict=True):
            figures["chimeric"] = {
                "rounds": rounds,
                "modalities": modalities,
                "people": chimeras.paired,
                **{name: compare(figures[name], [each[name] for each in own]) for name in own[0]},
            }

    def as_json(self) -> dict[str, Any]:
        scores, fusions = self.scores, [measured.figures for measured in self.fusions.values()]
        genuine, impostor = scores.classes([grid.raw for grid in scores.grids])
        return {
            "task": scores.task,
            "ties": self.criteria.ties,
            "probes": len(scores.person),
            "mated": int(np.count_nonzero(scores.mates)),
            "unlabelled": scores.unlabelled,
            "unanswered": len(scores.unanswered),
            "people": len(np.unique(scores.person)),
            "genuine": len(genuine),
            "impostor": len(impostor),
            "costs": self.criteria.costs.model_dump(),
            "matchers": {name: measured.figures for name, measured in self.matchers.items()},
            "fused": fusions[0],
            "fusions": fusions,
            "correlation": class_correlations(genuine, impostor),
        }

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.scores, self.criteria)

    @cached_property
    def _images(self) -> ImageRanker:
        return ImageRanker(self.scores, self.criteria.ties, self._evaluator.depth)

    def _measure_fusion(self, recipe: Recipe) -> Measured:
        scores, development = self.scores, self.trainer.development
        fused = self.trainer.fuse(scores, recipe.settings)
        schedule, plan = fused.schedule, fused.schedule.plans[-1]
        answered = np.count_nonzero(scores.counts, axis=0)
        # One matcher that scores everyone gives everyone a fused score.
        truncated = bool(scores.truncated[scores.counts.any(axis=1)].all()) or plan.cutoff is not None
        system = System(
            fused.scores,
            truncated,
            empty=np.logical_and.reduce(scores.empty),
            wscore=np.nansum(self._top_wscores, axis=0) / np.where(answered > 0, answered, np.nan),
            development=development.claims(fused_scores(development, plan)) if development else None,
            threshold=plan.threshold,
            thresholds=schedule.thresholds(scores.counts.T > 0),
            baseline=self._baseline,
            standing=fused.standing,
            images=None if truncated else self._images.fusion(schedule),
            one_model=len(schedule.plans) == 1,
        )
        figures, curve = self._evaluator.measure(system)
        named = {"name": recipe.name, "normalizer": recipe.normalizer, "fusion": recipe.fusion}
        # Of several plans none is the one, so they are described as they were before they learned.
        shown = plan if system.one_model else draft_plan(recipe.settings, plan.names, self.trainer.registry)
        facts = {"trained_on": fused.training, "settings": _settings_of(shown)}
        return Measured({**named, **facts, **figures, "chimeric": None}, curve)

    @cached_property
    def _baseline(self) -> Ranked | None:
        """The sum of z-scores, which the w-score paper measures against."""
        if self.scores.task == "verification":
            return None
        settings = with_methods(self.recipes[0].settings, "zscore", "sum")
        fused = self.trainer.fuse(self.scores, settings)
        return self._evaluator.rank(fused.scores, fused.standing, 1)

    @cached_property
    def _top_wscores(self) -> Floats:
        """Matchers x probes; NaN where there was no answer."""
        tops = []
        for number, matcher in enumerate(self.scores.plan.matchers):
            for raw in self.scores.raw(number):
                rows = Rows.of(raw, matcher.wscore.depth)
                results = calls.normalized(matcher.wscore, frozen(rows.max.copy()), rows)
                tops.append(np.where(rows.count > 0, results, np.nan)[:, 0])
        return np.concatenate(tops).reshape(self.scores.counts.shape)

    def _headline(self, scores: ScoreSet, recipe: Recipe) -> dict[str, float | None]:
        fused, true = self.trainer.fuse(scores, recipe.settings), self.fusions[recipe.name]
        headline: dict[str, float | None] = {"rank1": None, "eer": None}
        if true.figures["rank1"] is not None:
            ranked = Evaluator(scores, self.criteria).rank(fused.scores, fused.standing, 1)
            headline["rank1"] = float(ranked.hit[scores.mates > 0].mean())
        if true.curve and (curve := scores.claims(fused.scores).curve()):
            headline["eer"] = curve.eer
        return headline


def _settings_of(plan: Plan) -> dict[str, Any]:
    """Without those that concern only a running stream."""
    return {
        key: value
        for key, value in plan.describe().items()
        if key not in ("top", "quarantine", "by", "rules")
    }

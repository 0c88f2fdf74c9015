"""Every figure that a fitted model predicts, beside the measured one where there are scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamfuse.analysis.metrics.costs import Costs
from streamfuse.analysis.metrics.curve import Curve
from streamfuse.analysis.theory.gaussian import Normal, f_ratio, gaussian_eer
from streamfuse.analysis.theory.mixture import Density, equal_error
from streamfuse.analysis.theory.model import Samples, ScoreModel
from streamfuse.analysis.theory.normality import check_normality
from streamfuse.analysis.theory.rules import RULES, Rule, fusion_rules, linear_rule
from streamfuse.analysis.theory.subsets import MAX_EXHAUSTIVE, best_subsets
from streamfuse.arrays import Floats

NOT_POSITIVE = "A product needs scores above zero."
NOT_TOGETHER = "Too few comparisons have a score from every matcher that the model holds for."


@dataclass(frozen=True)
class Forecast:
    """One matcher or rule. Pairs are genuine, then impostor. Without `normals` there is a `reason`."""

    normals: tuple[Normal, Normal] | None = None
    mixtures: tuple[Density, Density] | None = None
    measured: Curve | None = None
    reason: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def as_json(self, thresholds: Sequence[float], costs: Costs) -> dict[str, Any]:
        ratio = f_ratio(*self.normals) if self.normals else None
        genuine, impostor = self.normals or (None, None)
        return {
            "f_ratio": ratio,
            "eer": gaussian_eer(ratio),
            "mixture_eer": equal_error(*self.mixtures) if self.mixtures else None,
            "measured_eer": self.measured.eer if self.measured else None,
            "eer_threshold": impostor.mean + ratio * impostor.std if impostor and ratio is not None else None,
            "genuine": genuine and genuine._asdict(),
            "impostor": impostor and impostor._asdict(),
            "thresholds": [self._at(threshold, costs) for threshold in thresholds],
            "reason": self.reason,
            **self.details,
        }

    def _at(self, threshold: float, costs: Costs) -> dict[str, Any]:
        def rates(densities: Sequence[Density] | None) -> dict[str, Any] | None:
            if not densities:
                return None
            return costs.rates(densities[1].reaching(threshold), densities[0].below(threshold))

        return {
            "threshold": threshold,
            "gaussian": rates([Density.of(normal) for normal in self.normals or ()]),
            "mixture": rates(self.mixtures),
            "measured": self.measured and costs.rates(*self.measured.at(threshold)),
        }


class Prediction:
    def __init__(self, model: ScoreModel) -> None:
        self._model = model
        self.matchers = {name: self._alone(name) for name in model.names}
        self.rules = dict.fromkeys(RULES, Forecast(reason=NOT_POSITIVE if model.joint else NOT_TOGETHER))
        self.subsets: list[Forecast] = []
        if model.joint is None:
            return
        names = list(model.alone)
        self.rules.update(average_baseline=self._average(), single_best=self._single_best())
        self.rules.update(
            (name, self._fused(rule)) for name, rule in fusion_rules(names, model.joint, model.logs)
        )
        for members, weights in best_subsets(model.joint):
            chosen = {names[number]: float(weights[number]) for number in members}
            rule = linear_rule(model.joint, weights, {"matchers": list(chosen), "weights": chosen})
            self.subsets.append(self._fused(rule))

    def as_json(self, thresholds: Sequence[float], costs: Costs) -> dict[str, Any]:
        model = self._model
        counts = [len(mixture.shares) for mixture in model.mixtures or ()]
        return {
            "matchers": {name: row.as_json(thresholds, costs) for name, row in self.matchers.items()},
            "rules": {name: row.as_json(thresholds, costs) for name, row in self.rules.items()},
            "subsets": [row.as_json(thresholds, costs) for row in self.subsets],
            "exhaustive": len(model.alone) <= MAX_EXHAUSTIVE,
            "components": {"genuine": counts[0], "impostor": counts[1]} if counts else None,
        }

    def _alone(self, name: str) -> Forecast:
        model = self._model
        if name in model.left_out:
            return Forecast(reason=model.left_out[name], details={"normality": None})
        samples = model.own_samples.get(name)
        return Forecast(
            model.alone[name],
            self._mixtures(np.array([other == name for other in model.alone], np.float64)),
            samples and Curve.of(*samples),
            details={"normality": samples and check_normality(*samples)},
        )

    def _average(self) -> Forecast:
        """Not a fusion: how the matchers do one at a time."""
        assert self._model.joint
        eers = [row.measured.eer for row in self.matchers.values() if row.measured]
        normals = self._model.joint.genuine.average(), self._model.joint.impostor.average()
        return Forecast(normals, details={"measured_eer": float(np.mean(eers)) if eers else None})

    def _single_best(self) -> Forecast:
        name = max(self._model.alone, key=lambda name: f_ratio(*self._model.alone[name]) or 0.0)
        best = self.matchers[name]
        return Forecast(best.normals, best.mixtures, best.measured, details={"matcher": name})

    def _fused(self, rule: Rule) -> Forecast:
        samples: Samples | None = self._model.joint_samples
        measured = samples and Curve.of(*map(rule.apply, samples))
        return Forecast(rule.normals, self._mixtures(rule.weights), measured, details=rule.details)

    def _mixtures(self, weights: Floats | None) -> tuple[Density, Density] | None:
        if weights is None or self._model.mixtures is None:
            return None
        genuine, impostor = self._model.mixtures
        return genuine.project(weights), impostor.project(weights)

"""Normalizers applied one after another, as in `logit+zscore`."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from streamfuse.arrays import Bools, Floats, frozen
from streamfuse.errors import SettingsError
from streamfuse.plugin.method import blamed, describe, fault
from streamfuse.plugin.normalizer import Normalizer
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.rows import Rows
from streamfuse.plugin.spec import Spec

NormalizerSpec = Spec | Sequence[Spec]


class Chain(Normalizer):
    """Each step sees whole rows of the results of the step before it."""

    name: ClassVar[str] = "chain"

    steps: tuple[Normalizer, ...]

    @property
    def bounds(self) -> tuple[float, float]:  # type: ignore[override]
        return self.steps[-1].bounds

    @property
    def context_columns(self) -> tuple[str, ...]:
        return tuple(name for step in self.steps for name in step.context_columns)

    @property
    def needs_fit(self) -> bool:
        return any(step.needs_fit for step in self.steps)

    def for_distances(self) -> Self:
        return self.updated(steps=(self.steps[0].for_distances(), *self.steps[1:]))

    def normalize(self, scores: Floats, rows: Rows) -> Floats:
        return _applied(self.steps[-1], *self._before_last(scores, rows))

    def log_survival(self, scores: Floats, rows: Rows) -> Floats:
        with blamed(self.steps[-1]):
            return self.steps[-1].log_survival(*self._before_last(scores, rows))

    def fallback(self, rows: Rows) -> Bools:
        # Only the sorted scores are at hand, and they cannot be paired with ids. So they pass through the
        # steps that ignore ids, and reach the next step unchanged after any other.
        scores, flags = rows.top, []
        for step in self.steps:
            own = rows.with_scores(scores, step.depth)
            with blamed(step):
                flags.append(step.fallback(own))
            if step.monotonic and len(flags) < len(self.steps):
                scores = _applied(step, scores, own)
        return np.asarray(np.any(flags, axis=0))

    def _before_last(self, scores: Floats, rows: Rows) -> tuple[Floats, Rows]:
        for step in self.steps[:-1]:
            scores = _applied(step, scores, rows.with_scores(scores, step.depth))
        return scores, rows.with_scores(scores, self.steps[-1].depth)


def _applied(step: Normalizer, scores: Floats, rows: Rows) -> Floats:
    with blamed(step):
        results = np.asarray(step.normalize(scores, rows), np.float64)
    if results.shape != scores.shape:
        raise fault(step, f"returned an array of shape {results.shape}; expected {scores.shape}.")
    empty = np.isnan(scores)
    if not (np.isfinite(results) | empty).all():
        raise fault(step, "returned NaN or infinity; expected finite numbers.")
    return frozen(np.where(empty, np.nan, results))


def make_normalizer(spec: NormalizerSpec, registry: Registry) -> Normalizer:
    specs: Sequence[Spec]
    if isinstance(spec, str):
        specs = re.split(r"\+(?=\s*[A-Za-z_])", spec)  # the plus of 1e+5 joins nothing
    else:
        specs = spec if isinstance(spec, Sequence) else [spec]
    if not specs:
        raise SettingsError("A chain of normalizers needs at least one step.")
    return chained([step for spec in specs for step in steps_of(registry.make(Normalizer, spec))])


def chained(steps: Sequence[Normalizer]) -> Normalizer:
    return steps[0] if len(steps) == 1 else Chain(steps=tuple(steps))


def steps_of(normalizer: Normalizer) -> tuple[Normalizer, ...]:
    return normalizer.steps if isinstance(normalizer, Chain) else (normalizer,)


def describe_normalizer(normalizer: Normalizer) -> list[dict[str, Any]]:
    return [describe(step) for step in steps_of(normalizer)]

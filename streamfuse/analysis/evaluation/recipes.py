"""A normalizer with a fuser, and the scores that it gives without having been trained on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from streamfuse.analysis.evaluation.schedule import PlanSchedule
from streamfuse.analysis.evaluation.scoreset import ScoreSet
from streamfuse.analysis.training import fit_plan, needs_fit
from streamfuse.analysis.training.stream import plans_in_force
from streamfuse.arrays import Bools, Floats, frozen
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin import Fuser, Normalizer, Rows
from streamfuse.plugin.chain import make_normalizer, steps_of
from streamfuse.plugin.registry import Registry
from streamfuse.scoring import calls
from streamfuse.scoring.context import no_context, require_context
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import check_settings, make_plan
from streamfuse.scoring.settings import FittedSettings, Settings

Training = Literal["other half", "development set", "same scores", "earlier probes"]


class Recipe(NamedTuple):
    normalizer: str | None  # None if the fuser normalizes for itself
    fusion: str
    settings: Settings

    @property
    def name(self) -> str:
        return f"{self.normalizer} / {self.fusion}" if self.normalizer else self.fusion


class Fused(NamedTuple):
    scores: list[Floats]
    standing: list[Floats]  # the order of `run`, which also tells equal scores apart
    training: Training | None
    schedule: PlanSchedule


def with_methods(settings: Settings, normalizer: str | None, fusion: str | None) -> Settings:
    """A normalizer named here replaces each matcher's own, or a comparison would compare nothing."""
    changes: dict[str, Any] = {} if fusion is None else {"fusion": fusion}
    if normalizer is not None:
        matchers = {
            name: own.model_copy(update={"normalizer": None}) for name, own in settings.matchers.items()
        }
        changes.update(normalizer=normalizer, matchers=matchers)
    return settings.model_copy(update=changes)


def for_claims(settings: Settings, matchers: int) -> Settings:
    """The usual default needs a row of scores. Z-norm does not, and one matcher needs no common scale."""
    if "normalizer" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"normalizer": "znorm" if matchers > 1 else "raw"})


def make_recipes(
    settings: Settings, normalizers: Sequence[str], fusions: Sequence[str], registry: Registry
) -> tuple[list[Recipe], list[str]]:
    """Every sound pairing, and a note on each of the others."""
    for normalizer in normalizers:
        make_normalizer(normalizer, registry)
    for fusion in fusions:
        registry.make(Fuser, fusion)
    recipes, refusals = [], {}
    for own, fuser in product(dict.fromkeys(normalizers) or [None], dict.fromkeys(fusions) or [None]):
        chosen = with_methods(settings, own, fuser)
        recipe = Recipe(own or _normalizer_label(settings), fuser or method_label(chosen.fuser), chosen)
        try:
            normalizes = check_settings(chosen, registry).fuser.normalizes
            recipes.append(recipe._replace(normalizer=None) if normalizes else recipe)
        except SettingsError as error:
            refusals[recipe.name] = error
    if not recipes:
        raise next(iter(refusals.values()))
    return recipes, [f"{name} is left out. {error}" for name, error in refusals.items()]


@dataclass(frozen=True)
class Trainer:
    """Methods learn from the development set if there is one, or else from the other half of the people."""

    registry: Registry
    development: ScoreSet | None = None
    on_test: bool = False

    def fuse(self, scores: ScoreSet, settings: Settings) -> Fused:
        schedule, training = self._schedule(scores, settings)
        require_context(schedule.plans[0], scores.batches[0].schema)
        _check_suits_claims(scores, schedule.plans[0])
        found = zip(scores.comparisons(schedule.plans[0]), scores.grids, strict=True)
        fused, standing = zip(*(schedule.fuse(own, grid.probes) for own, grid in found), strict=True)
        return Fused(list(fused), list(standing), training, schedule)

    def _schedule(self, scores: ScoreSet, settings: Settings) -> tuple[PlanSchedule, Training | None]:
        constant = partial(PlanSchedule.constant, probes=len(scores.person))
        learns = bool(check_settings(settings, self.registry).with_rules(()).learners)
        if not (learns or needs_fit(settings, self.registry)):
            return constant(make_plan(settings, scores.plan.names, self.registry)), None
        if self.on_test:
            return constant(self.fit(scores, settings)), "same scores"
        if self.development:
            return constant(self.fit(self.development, settings)), "development set"
        if not needs_fit(settings, self.registry):
            plan = make_plan(settings, scores.plan.names, self.registry)
            learned, probes = zip(*plans_in_force(plan, scores.batches), strict=True)
            return PlanSchedule(learned, np.repeat(np.arange(len(probes)), probes)), "earlier probes"
        half = scores.half[scores.person]
        try:
            plans = [self.fit(scores, settings, kept) for kept in (half, ~half)]
        except InputError as error:
            raise InputError(
                f"{error} Each fit holds out half of the people: give --dev FILE to train on other scores."
            ) from error
        return PlanSchedule(plans, half.astype(np.int64)), "other half"

    def fit(self, scores: ScoreSet, settings: Settings, probes: Bools | None = None) -> Plan:
        batches = scores.batches if probes is None else scores.batches_of(probes)
        return fit_plan(settings, scores.plan.names, self.registry, batches, scores.judgements)


def fused_scores(scores: ScoreSet, plan: Plan) -> list[Floats]:
    return [own.fused for own in scores.comparisons(plan)]


def normalized_scores(scores: ScoreSet, settings: Settings, registry: Registry) -> list[Floats]:
    """Shaped like the raw ones. A fitted normalizer learns from these same scores."""
    plan = Trainer(registry).fit(scores, settings.model_copy(update={"cutoff": None}))
    _check_suits_claims(scores, plan)
    return [np.where(own.ballot.listed, own.ballot.scores, np.nan) for own in scores.comparisons(plan)]


def _check_suits_claims(scores: ScoreSet, plan: Plan) -> None:
    """With one score per probe, a method that looks at the rest of the row gives the same for every claim."""
    if not scores.claims_only:
        return
    if plan.fuser.normalizes:
        raise SettingsError(
            f"The fuser {plan.fuser.name!r} compares each score with the probe's others, but here every "
            "probe makes one claim. Choose another, such as 'sum'."
        )
    for number, matcher in enumerate(plan.matchers):
        sample = np.unique(scores.claims(scores.raw(number)).scores[:1000])
        if len(sample) > 1 and _reads_the_row(matcher.normalizer, sample):
            name = method_label(matcher.normalizer)
            raise SettingsError(
                f"The normalizer {name!r} compares each score with the probe's others, but here every probe "
                "makes one claim. Choose 'raw' or a fitted normalizer, such as 'znorm'."
            )


def _reads_the_row(normalizer: Normalizer, sample: Floats) -> bool:
    together, apart = (
        calls.normalized(
            normalizer,
            rows,
            Rows.of(
                rows,
                normalizer.depth,
                partial(np.full, rows.shape, "", object),
                no_context(normalizer.context_columns, len(rows)),
            ),
        )
        for rows in (frozen(sample[None]), frozen(sample[:, None]))
    )
    return not np.allclose(together.ravel(), apart.ravel())


def _normalizer_label(settings: Settings) -> str:
    labels = {method_label(own.normalizer or settings.normalizer) for own in settings.matchers.values()}
    if not isinstance(settings, FittedSettings):  # there may be matchers that they do not name
        labels.add(method_label(settings.normalizer))
    return labels.pop() if len(labels) == 1 else "per matcher"


def method_label(spec: Any) -> str:
    if isinstance(spec, Normalizer):
        return "+".join(step.name for step in steps_of(spec))
    if isinstance(spec, list | tuple):
        return "+".join(map(method_label, spec))
    return str(spec["name"] if isinstance(spec, Mapping) else getattr(spec, "name", spec))

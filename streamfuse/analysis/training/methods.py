"""Fits a plan's normalizers, step by step, and then its fuser."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamfuse.analysis.training.labelled import TrainingSet
from streamfuse.analysis.training.sample import HashSample
from streamfuse.arrays import AnyArray, Bools, Floats, frozen
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin import Fuser, FuserTraining, Normalizer, NormalizerTraining
from streamfuse.plugin.chain import chained, steps_of
from streamfuse.plugin.method import blamed, fault
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.kernels.ids import scrambled
from streamfuse.scoring.plan import MatcherPlan, Plan
from streamfuse.scoring.step_inputs import after_steps

M = TypeVar("M", Normalizer, Fuser)

# Of each class, the most comparisons and the most scores that training holds.
MOST_COMPARISONS = 500_000
MOST_SCORES = 4_000_000

log = logging.getLogger(__name__)


class ClassScores(NamedTuple):
    genuine: Floats  # comparisons x matchers
    impostor: Floats
    impostor_ids: AnyArray
    in_proportion: Bools  # the genuine ones that a sample as thin as the impostors' would hold


def fit_methods(plan: Plan, training: TrainingSet) -> Plan:
    _check_order(plan)
    while any(matcher.normalizer.needs_fit for matcher in plan.matchers):
        found = _gather(plan, training, _before_next_step)
        plan = replace(
            plan, matchers=tuple(_fit_next_step(matcher, n, found) for n, matcher in enumerate(plan.matchers))
        )
    if plan.fuser.needs_fit:
        found = _gather(plan, training, _on_the_ballot)
        given = FuserTraining(
            matchers=plan.names, genuine=frozen(found.genuine), impostor=frozen(found.impostor)
        )
        plan = replace(plan, fuser=fitted(plan.fuser, given))
    return replace(plan, learners=plan.learned)  # a learner goes on from what was fitted


def _check_order(plan: Plan) -> None:
    for key, (number, step) in plan.learning_steps.items():
        following: list[Normalizer | Fuser] = [*steps_of(plan.matchers[number].normalizer), plan.fuser]
        for later in following[step + 1 :]:
            if later.needs_fit:
                raise SettingsError(
                    f"The {later.kind} {later.name!r} cannot be fitted to the results of "
                    f"{plan.learners[key].name!r}, which change as it learns. Use one without the other."
                )


def fitted(method: M, training: Any, subject: str = "") -> M:
    refusal = f"Cannot fit the {method.kind} {method.name!r}{subject}"
    if min(len(training.genuine), len(training.impostor)) < 2:
        raise InputError(
            f"{refusal}: it needs at least two scores of mates and two of non-mates, but got "
            f"{len(training.genuine)} and {len(training.impostor)}. Are the labels the gallery's ids?"
        )
    with blamed(method):
        try:
            result = method.fit(training)
        except ValueError as error:
            problem = error
        else:
            if not isinstance(result, type(method)) or result.needs_fit:
                raise fault(method, "must return a copy of itself from fit(), with needs_fit false.")
            return result
    raise InputError(f"{refusal}: {problem}.") from problem


def _gather(
    plan: Plan, training: TrainingSet, values: Callable[[Comparisons], tuple[Floats, Bools]]
) -> ClassScores:
    size = min(MOST_COMPARISONS, MOST_SCORES // len(plan.matchers))
    genuine, impostor = HashSample(size), HashSample(size)
    for part in training.read(plan):
        block, refs = part.trials.block, part.trials.refs
        scores, present = values(part.trials)
        present &= (part.mated | part.unenrolled)[:, None]
        tickets = scrambled(part.tickets[:, None] ^ block.columns.pool.keys[refs])
        for sample, own in ((genuine, part.is_mate), (impostor, ~part.is_mate)):
            taken = present & own & sample.wants(tickets)
            sample.add(tickets[taken], scores[:, taken].T, block.ids(refs[taken]))
    (tickets, mates, _), (_, others, ids) = genuine.items(), impostor.items()
    for name, own, rest in zip(plan.names, mates.T, others.T, strict=True):
        if not (np.isnan(own).all() or np.isnan(rest).all()) and np.nanmean(own) < np.nanmean(rest):
            log.warning("%r scores mates lower than non-mates. If it gives distances, use --distance.", name)
    return ClassScores(mates, others, ids, impostor.wants(tickets))


def _next_step(normalizer: Normalizer) -> int:
    return next((n for n, step in enumerate(steps_of(normalizer)) if step.needs_fit), 0)


def _before_next_step(trials: Comparisons) -> tuple[Floats, Bools]:
    scores = trials.raw.copy()
    for number, matcher in enumerate(trials.plan.matchers):
        if done := steps_of(matcher.normalizer)[: _next_step(matcher.normalizer)]:
            scores[number] = after_steps(done, frozen(trials.raw[number]), trials.rows[number])
    return scores, np.asarray(~np.isnan(scores).all(axis=0))


def _on_the_ballot(trials: Comparisons) -> tuple[Floats, Bools]:
    ballot = trials.ballot
    return np.where(ballot.counted, ballot.scores, np.nan), np.asarray(ballot.listed.any(axis=0))


def _fit_next_step(matcher: MatcherPlan, number: int, found: ClassScores) -> MatcherPlan:
    if not matcher.normalizer.needs_fit:
        return matcher
    genuine, impostor = found.genuine[:, number], found.impostor[:, number]
    both = np.concatenate([genuine[found.in_proportion], impostor])
    training = NormalizerTraining(
        genuine=frozen(genuine[~np.isnan(genuine)]),
        impostor=frozen(impostor[~np.isnan(impostor)]),
        impostor_ids=frozen(found.impostor_ids[~np.isnan(impostor)]),
        scores=frozen(both[~np.isnan(both)]),
    )
    steps, place = list(steps_of(matcher.normalizer)), _next_step(matcher.normalizer)
    steps[place] = fitted(steps[place], training, f" for {matcher.name!r}")
    return replace(matcher, normalizer=chained(steps))

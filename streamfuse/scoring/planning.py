"""Builds a plan from settings, and refuses settings that do not fit together."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError

from streamfuse.batch.schema import MAX_MATCHERS, PROBE_FIELDS
from streamfuse.errors import SettingsError, suggest
from streamfuse.plugin import AlertRule, Fuser, Learner, Normalizer
from streamfuse.plugin.chain import make_normalizer, steps_of
from streamfuse.plugin.method import Method, describe
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import explain_invalid, parse_spec
from streamfuse.scoring.checks.direction import check_name
from streamfuse.scoring.plan import MatcherPlan, Plan
from streamfuse.scoring.settings import FittedSettings, MatcherSettings, Settings

MAX_RETIRED = 256


def make_plan(settings: Settings, matchers: Sequence[str], registry: Registry) -> Plan:
    plan = draft_plan(settings, matchers, registry)
    check_fitted(plan)
    if plan.threshold is None and any(own.threshold_without is not None for own in plan.matchers):
        raise SettingsError("threshold_without raises the threshold, but there is none. Set a threshold too.")
    if plan.threshold is None and plan.set_thresholds:
        raise SettingsError("thresholds go with a threshold, as `streamfuse fit` writes them. Set one too.")
    known = plan.fuser.fitted_for
    for name in plan.active:
        if known is not None and name not in known:
            raise SettingsError(
                f"The fuser {plan.fuser.name!r} was not trained on a matcher {name!r}, only on "
                f"{', '.join(known)}. Run `streamfuse fit` again with it."
            )
    return plan


def draft_plan(settings: Settings, matchers: Sequence[str], registry: Registry) -> Plan:
    """A plan whose methods may still need fitting."""
    # A matcher with a mode of its own need not be in the input yet.
    expected = (name for name, own in settings.matchers.items() if "mode" in own.model_fields_set)
    matchers = [*matchers, *(name for name in expected if name not in matchers)]
    retired = tuple(name for name, own in settings.matchers.items() if own.mode == "off")
    _check_names(matchers, retired, settings)
    fuser = _for_fpir(_fuser(settings, registry), settings)
    plan = Plan(
        matchers=tuple(_matcher_plan(name, settings, registry) for name in matchers if name not in retired),
        retired=retired,
        fuser=fuser,
        top=settings.top,
        threshold=settings.threshold,
        set_thresholds={frozenset(own.matchers): own.threshold for own in settings.thresholds},
        cutoff=settings.cutoff,
        quarantine=settings.quarantine,
        by=settings.by,
        ids=settings.ids,
        exclude_self=settings.exclude_self,
        rules=_rules(settings, registry),
    )
    plan = replace(plan, learners=_learners(plan, settings))
    if all(matcher.shadow or matcher.quarantined for matcher in plan.matchers):
        raise SettingsError("At least one matcher must be active, and not taken out by hand.")
    if plan.by in (*matchers, *PROBE_FIELDS.names):
        raise SettingsError(f"by = {plan.by!r} must name a column of context, such as a site or a camera.")
    for matcher in plan.matchers:
        if not (matcher.shadow and fuser.normalizes):  # a shadow may be meant for fixed methods
            _check_pairing(matcher, plan.fuser)
    if "fusion" in plan.learners and plan.threshold is not None:
        raise SettingsError(
            f"The fuser {fuser.name!r} learns, so its scores have no fixed scale for a threshold. Give an "
            "fpir instead, or choose a fixed fuser, such as 'sum'."
        )
    if fuser.normalizes and plan.cutoff is not None:
        raise SettingsError(
            f"The fuser {fuser.name!r} takes no cutoff. Leave it out, or choose another fuser."
        )
    return plan.without(*(matcher.name for matcher in plan.matchers if matcher.quarantined))


def check_settings(settings: Settings, registry: Registry) -> Plan:
    """Raise every error that can be known before the matchers are. Returns a draft for those it names."""
    make_normalizer(settings.normalizer, registry)
    named = list(settings.matchers)
    counting = any(own.mode == "active" and not own.quarantined for own in settings.matchers.values())
    return draft_plan(settings, named if counting else [*named, "any"], registry)


def check_fitted(plan: Plan) -> None:
    for matcher in plan.matchers:
        require_fitted(matcher.normalizer)
    require_fitted(plan.fuser)


def require_fitted(method: Normalizer | Fuser) -> None:
    for part in steps_of(method) if isinstance(method, Normalizer) else [method]:
        if part.needs_fit:
            raise SettingsError(
                f"The {part.kind} {part.name!r} has to be fitted to labelled scores first. Run "
                "`streamfuse fit INPUT... --out model.json` with these settings, then use --model model.json "
                "(in Python, Scorer(model=...))."
            )


def _learners(plan: Plan, settings: Settings) -> dict[str, Learner]:
    fixed: set[str] = set()
    if isinstance(settings, FittedSettings):  # a model stays as it is
        fixed = {
            "fusion",
            *(key for own in plan.matchers if own.name in settings.fitted_for for key in own.steps),
        }
    return {key: own for key, own in plan.methods.items() if isinstance(own, Learner) and key not in fixed}


def _fuser(settings: Settings, registry: Registry) -> Fuser:
    if isinstance(settings.fuser, list | tuple):
        raise SettingsError("Only normalizers can be chained: name one fuser.")
    if not isinstance(settings.fuser, Method):
        name, options = parse_spec(settings.fuser)
        entry = registry.entries(Fuser).get(name)
        if entry and {"weight", "weights"} & (options.keys() - entry.method.model_fields.keys()):
            raise SettingsError(
                f"Weights belong to matchers, not to the fuser {name!r}. Give each as --weight MATCHER=W, "
                'or in Python as matchers={"MATCHER": {"weight": W}}.'
            )
    return registry.make(Fuser, settings.fuser)


def _for_fpir(fuser: Fuser, settings: Settings) -> Fuser:
    if settings.fpir is None:
        return fuser
    if settings.threshold is not None:
        raise SettingsError("Give a threshold or an fpir, not both: fpir keeps a threshold of its own.")
    if "fpir" not in type(fuser).model_fields:
        raise SettingsError(
            f"fpir needs a fuser that keeps its own threshold, such as 'adaptive', not {fuser.name!r}. For "
            "fixed methods, `streamfuse fit --fpir` finds one."
        )
    try:
        return fuser.updated(fpir=settings.fpir)
    except ValidationError as error:
        raise SettingsError(f"In the fuser {fuser.name!r}, {explain_invalid(error, {})}") from error


def _matcher_plan(name: str, settings: Settings, registry: Registry) -> MatcherPlan:
    own = settings.matchers.get(name, MatcherSettings())
    if own.direction is None:
        check_name(name)
    normalizer = make_normalizer(own.normalizer or settings.normalizer, registry)
    if own.direction == "distance":
        normalizer = normalizer.for_distances()
    return MatcherPlan(
        name=name,
        shadow=own.mode == "shadow",
        quarantined=own.quarantined,
        normalizer=normalizer,
        wscore=normalizer if normalizer.name == "wscore" else registry.make(Normalizer, "wscore"),
        distance=own.direction == "distance",
        declared=own.direction is not None,
        weight=own.weight,
        missing=settings.missing if own.missing is None else own.missing,
        threshold_without=own.threshold_without,
    )


def _rules(settings: Settings, registry: Registry) -> tuple[AlertRule, ...]:
    rules = []
    for name in sorted({*registry.entries(AlertRule), *settings.rules}):
        options = dict(settings.rules.get(name, {}))
        enabled = options.pop("enabled", True)
        if not isinstance(enabled, bool):
            raise SettingsError(f"In the rule {name!r}, enabled must be true or false, not {enabled!r}.")
        # A name is checked even when it is switched off, or a typo would leave the real rule on.
        if enabled or name not in registry.entries(AlertRule):
            rules.append(registry.make(AlertRule, {**options, "name": name}))
    return tuple(rules)


def _check_names(matchers: Sequence[str], retired: Sequence[str], settings: Settings) -> None:
    if not 0 < (scored := len(matchers) - len(retired)) <= MAX_MATCHERS:
        raise SettingsError(f"A stream takes 1 to {MAX_MATCHERS} matchers, not {scored}.")
    if len(retired) > MAX_RETIRED:
        raise SettingsError(f"A stream keeps up to {MAX_RETIRED} retired matchers. Use one's name again.")
    for name in matchers:
        if not name or name.casefold() in PROBE_FIELDS.names:
            raise SettingsError(f"A matcher cannot be called {name!r}.")
        if matchers.count(name) > 1:
            raise SettingsError(f"Two matchers are called {name!r}.")
    idle = {name for name, own in settings.matchers.items() if own.mode != "active"}
    if isinstance(settings, FittedSettings) and set(matchers) - idle != set(settings.fitted_for) - idle:
        raise SettingsError(
            f"The model was fitted for the matchers {', '.join(settings.fitted_for)}, but the input has "
            f"{', '.join(matchers)}. Give it the same ones, or run `streamfuse fit` on these."
        )
    for name in settings.matchers:
        if name not in matchers:
            raise SettingsError(
                f"The settings name a matcher {name!r} that the input lacks. {suggest(name, matchers)}"
            )


def _check_pairing(matcher: MatcherPlan, fuser: Fuser) -> None:
    if fuser.normalizes and describe(matcher.normalizer) != {"name": "surprisal", "tail": 20}:
        raise SettingsError(
            f"The fuser {fuser.name!r} normalizes for itself, so it takes no normalizer. Leave out "
            f"{steps_of(matcher.normalizer)[0].name!r}, or choose another fuser, such as 'sum'."
        )
    low, high = matcher.normalizer.bounds
    if low < fuser.accepts[0] or high > fuser.accepts[1]:
        raise SettingsError(
            f"The fuser {fuser.name!r} is only sound for scores from {fuser.accepts[0]:g} to "
            f"{fuser.accepts[1]:g}, but the normalizer {steps_of(matcher.normalizer)[-1].name!r} gives "
            f"scores from {low:g} to {high:g}. Choose a normalizer in that range, such as 'wscore'."
        )
    if matcher.weight != 1 and not fuser.weighted:
        raise SettingsError(
            f"The fuser {fuser.name!r} takes no weights, but {matcher.name!r} has one. Leave it out, or "
            "choose a fuser that does, such as 'sum'."
        )

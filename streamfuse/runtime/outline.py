"""A stream in one line, for a repr."""

from streamfuse.formatting import printable
from streamfuse.plugin import Normalizer
from streamfuse.plugin.chain import make_normalizer, steps_of
from streamfuse.runtime.checkpoint import Snapshot
from streamfuse.runtime.configuration import Configuration
from streamfuse.scoring.plan import MatcherPlan, Plan
from streamfuse.scoring.planning import check_settings


def outline(configuration: Configuration, snapshot: Snapshot | None) -> str:
    """`configuration` serves until the stream has begun."""
    if snapshot is None:
        settings, registry = configuration.settings, configuration.registry
        plan = check_settings(settings, registry)
        own = [matcher.normalizer for matcher in plan.matchers if matcher.name in settings.matchers]
        others = [] if "model" in configuration.layer else [make_normalizer(settings.normalizer, registry)]
        return f"{_methods(plan, [*own, *others])}; no probes yet"
    _, plan, state = snapshot
    parts = [
        _methods(plan, [matcher.normalizer for matcher in plan.matchers]),
        ", ".join(_matcher(plan, matcher) for matcher in plan.matchers),
        _counted(state["probes"], "probe"),
        _counted(len(state["open"]), "open alert"),
    ]
    return printable("; ".join(parts))


def _methods(plan: Plan, normalizers: list[Normalizer]) -> str:
    names = dict.fromkeys("+".join(step.name for step in steps_of(own)) for own in normalizers)
    fusion = plan.fuser.name if plan.fuser.normalizes else f"{plan.fuser.name} of {', '.join(names)}"
    decision = {"threshold": plan.threshold, "fpir": plan.fpir}
    return ", ".join([fusion, *(f"{key} {value:g}" for key, value in decision.items() if value is not None)])


def _matcher(plan: Plan, matcher: MatcherPlan) -> str:
    segments = sum(matcher.name in out for out in plan.out.values())
    notes = {
        "distance": matcher.distance,
        f"weight {matcher.weight:g}": matcher.weight != 1,
        "shadow": matcher.shadow,
        "quarantined"
        if matcher.name in plan.out[None]
        else f"quarantined in {_counted(segments, 'segment')}": segments,
    }
    shown = ", ".join(note for note, holds in notes.items() if holds)
    return f"{matcher.name} ({shown})" if shown else matcher.name


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

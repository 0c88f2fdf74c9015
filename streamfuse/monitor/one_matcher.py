"""A normalizer that learns serves one matcher, so it is shown a stream that has no other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from streamfuse.plugin import Evidence, Labels, Observer, State
from streamfuse.plugin.context import EACH_MATCHER, Context
from streamfuse.plugin.observer import Axes
from streamfuse.scoring.step_inputs import with_inputs

Probes = TypeVar("Probes", Evidence, Labels)

# In any other array that has a second axis, that is the matchers'.
MATCHER_AXES = {
    "shadow": (0,),
    "lacks": (1, 2),
    "impostor_sample": (2,),
    "contender_ids": (),
    "contender_fused": (),
}


class OneMatcher(Observer):
    """Stands in for `observer` among the stream's observers."""

    kind: ClassVar[str] = "normalizer"

    observer: Observer = Field(exclude=True)
    matcher: str
    step: str | None  # its key, if it gets the results of earlier steps in place of raw scores
    rests_on: list[Any]  # as JSON, all whose change spoils the state

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.observer.name

    @property
    def axes(self) -> Mapping[str, Axes]:  # type: ignore[override]
        """Its one matcher never moves."""
        return {
            field: tuple(None if axis == "matcher" else axis for axis in axes)
            for field, axes in self.observer.axes.items()
        }

    @property
    def fused_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.observer.fused_fields

    def start(self, matchers: tuple[str, ...]) -> State:
        return self.observer.start((self.matcher,))

    def observe(self, evidence: Evidence, state: State) -> None:
        place = evidence.matchers.index(self.matcher)
        context = Context(
            (name, values[:, [place]] if EACH_MATCHER in name else values)
            for name, values in evidence.context.items()
        )
        own = replace(_narrowed(evidence, place), context=context)
        self.observer.observe(own if self.step is None else with_inputs(own, self.step), state)

    def relabel(self, labels: Labels, state: State) -> None:
        self.observer.relabel(_narrowed(labels, labels.matchers.index(self.matcher)), state)

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        return self.observer.report((self.matcher,), state)


def _narrowed(probes: Probes, place: int) -> Probes:
    own: dict[str, Any] = {}
    for name, values in vars(probes).items():
        if isinstance(values, np.ndarray):
            for axis in MATCHER_AXES.get(name, (1,) if values.ndim > 1 else ()):
                own[name] = values = values.take([place], axis)
    return replace(probes, matchers=(probes.matchers[place],), **own)

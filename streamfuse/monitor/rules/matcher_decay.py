"""Notices a matcher that still works, but less well than it did."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from streamfuse.arrays import frozen
from streamfuse.monitor.kernels import cusum
from streamfuse.monitor.kernels.decay import Reference, Trials, follow, start_reference
from streamfuse.monitor.kernels.favourite import clear_favourites
from streamfuse.monitor.kernels.traffic import Traffic, start_traffic
from streamfuse.plugin import Alert, AlertRule, Evidence, State
from streamfuse.plugin.evidence import is_mate
from streamfuse.plugin.observer import Axes

NEXT_STEP = (
    "Check for a dirty or worn sensor, ageing templates, or a gallery that has grown or is partly out of "
    "order. If the new level is as it should be, accept it."
)


class MatcherDecayRule(AlertRule):
    """A matcher leads with the label, or the others' clear favourite, less often than in its first probes.

    It warns, and does not quarantine: such a matcher may still help.
    """

    name = "matcher_decay"
    axes: ClassVar[dict[str, Axes]] = dict.fromkeys(
        (*cusum.FIELDS, *Traffic._fields, *Reference._fields), ("segment", "matcher")
    )
    adjustable = ("fall", "false_alarms")

    fall: float = Field(
        0.2, ge=0.02, le=0.7, description="the share of its accuracy whose loss is to be noticed"
    )
    reference: int = Field(3000, ge=50, le=1_000_000, description="how many clear probes make the reference")
    false_alarms: float = Field(
        1e-8, ge=1e-30, le=1e-2, description="the budget of false alarms per probe and matcher"
    )

    def start(self, matchers: tuple[str, ...]) -> State:
        return (
            cusum.start_cusum(len(matchers), 1)
            | start_traffic(len(matchers))
            | start_reference(len(matchers))
        )

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        sums, trials = cusum.open_cusum(state, self.false_alarms), _trials(evidence)
        parts: Any = [part(*(state[field] for field in part._fields)) for part in (Traffic, Reference)]
        parts += [trials, 1 - self.fall, self.reference]
        run = partial(follow, sums, *parts)
        for row, segment, number in cusum.changes(run, len(trials.hit), sums.firing):
            name = evidence.matchers[number]
            about: dict[str, Any] = {
                "rule": self.name,
                "matcher": name,
                "segment": evidence.segments[segment],
            }
            about["sequence"] = int(evidence.sequence[row])
            if not sums.firing[segment, number, 0]:
                yield Alert(**about, state="resolved", message=f"{name} is as accurate as it was.")
                continue
            figures = _figures(state, segment, number)
            yield Alert(
                **about,
                state="firing",
                message=f"{name} leads with the likely mate on {figures['share']:.0%} of clear probes, "
                f"down from {figures['usual']:.0%}. It stays in the fusion. {NEXT_STEP}",
                figures={**figures, "onset": int(sums.onset[segment, number, 0]), "next_step": NEXT_STEP},
            )

    def accept(self, matcher: int, state: State) -> bool:
        for field, fresh in self.start(("",)).items():
            state[field][:, matcher] = fresh[:, 0]
        return True

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        return {"matchers": {name: _figures(state, 0, number) for number, name in enumerate(matchers)}}


def _trials(evidence: Evidence) -> Trials:
    favourites, clarity = clear_favourites(evidence)
    leaders, truth = evidence.top_ids[:, :, 0], evidence.truth[:, None]
    # A label counts if another matcher bears it out, or wrong labels would pass for decay in all of them.
    found = is_mate(leaders, truth) & ~evidence.shadow
    alone = (~evidence.shadow).sum() - ~evidence.shadow == 0
    labelled = (truth != 0) & ((found.sum(axis=1, keepdims=True) > found) | alone)
    target = np.where(labelled, truth, favourites * ~evidence.unenrolled[:, None])
    arrays = (
        target,
        labelled,
        leaders == target,
        clarity,
        evidence.count,
        evidence.dense,
        evidence.quarantined,
    )
    fields: Any = [
        frozen(np.ascontiguousarray(array)) for array in (evidence.sequence, evidence.segment, *arrays)
    ]
    return Trials(*fields)


def _figures(state: State, segment: int, number: int) -> dict[str, Any]:
    tried = state["tried"][segment, number]
    return {name: float(state[name][segment, number]) if tried else None for name in ("share", "usual")}

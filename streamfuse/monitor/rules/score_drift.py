"""Notices a lasting rise or fall in the scores of a matcher's non-mates."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from streamfuse.arrays import frozen
from streamfuse.monitor.kernels import cusum
from streamfuse.monitor.kernels.drift import RISE, Rows, Track, follow, start_track
from streamfuse.plugin import Alert, AlertRule, Evidence, State
from streamfuse.plugin.observer import Axes

NEXT_STEP = (
    "If the change was meant, as with a new model, accept it and review any threshold or trained model; "
    "if not, check its sensor and settings."
)


class ScoreDriftRule(AlertRule):
    """A matcher's non-mate scores have moved away from where they were during its warm-up.

    It follows each probe's tenth best score with a two-sided CUSUM. It warns, and does not quarantine.
    """

    name = "score_drift"
    axes: ClassVar[dict[str, Axes]] = dict.fromkeys((*cusum.FIELDS, *Track._fields), ("segment", "matcher"))
    adjustable = ("shift", "false_alarms")

    warm_up: int = Field(200, ge=20, le=2000, description="how many probes make the reference")
    shift: float = Field(
        0.5, ge=0.1, le=2, description="the change to notice, in deviations of non-mate scores"
    )
    false_alarms: float = Field(
        1e-7, ge=1e-30, le=1e-2, description="the budget of false alarms per probe, matcher and direction"
    )

    def start(self, matchers: tuple[str, ...]) -> State:
        return cusum.start_cusum(len(matchers), 2) | start_track(len(matchers))

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        sums, track = (
            cusum.open_cusum(state, self.false_alarms),
            Track(*(state[name] for name in Track._fields)),
        )
        fields: Any = [frozen(np.ascontiguousarray(getattr(evidence, name))) for name in Rows._fields]

        def run(row: int) -> int:
            return follow(sums, track, Rows(*fields), self.warm_up, self.shift, row)

        for row, segment, number in cusum.changes(run, len(evidence.sequence), sums.firing):
            about = {"segment": evidence.segments[segment], "sequence": int(evidence.sequence[row])}
            yield _alert(state, (segment, number), evidence.matchers[number], about)

    def accept(self, matcher: int, state: State) -> bool:
        for field, fresh in self.start(("",)).items():
            state[field][:, matcher] = fresh[:, 0]
        return True

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        reports = {}
        for number, name in enumerate(matchers):
            gathered = int(state["gathered"][0, number])
            phase = "watching" if gathered >= self.warm_up else "warming up"
            reports[name] = {
                "state": "drifted" if state["firing"][0, number].any() else phase,
                "gathered": gathered,
                "shift": float(state["shift"][0, number]) if gathered >= self.warm_up else None,
            }
        return {"warm_up": self.warm_up, "matchers": reports}


def _alert(state: State, at: tuple[int, int], name: str, about: dict[str, Any]) -> Alert:
    about = {**about, "rule": ScoreDriftRule.name, "matcher": name}
    if not state["firing"][at].any():
        return Alert(**about, state="resolved", message=f"The non-mate scores of {name} are back to normal.")
    test, shift = int(state["level"][at].argmax()), float(state["shift"][at])
    direction, moved, look = ("rise", "risen", "more") if test == RISE else ("fall", "fallen", "less")
    onset = max(int(state["onset"][at][test]), 0)
    return Alert(
        **about,
        state="firing",
        message=f"The non-mate scores of {name} have {moved} by about {abs(shift):.1f} deviations "
        f"since its warm-up: strangers look {look} alike. It stays in the fusion. {NEXT_STEP}",
        figures={
            "cause": direction,
            "direction": direction,
            "shift": shift,
            "onset": onset,
            "next_step": NEXT_STEP,
        },
    )

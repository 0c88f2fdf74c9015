"""How the answers would have changed, had each matcher in shadow counted."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamfuse.arrays import Bools, Keys
from streamfuse.monitor.accuracy import add_up
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, Labels, State
from streamfuse.plugin.evidence import is_mate
from streamfuse.plugin.observer import Axes

COUNTS = ("probes", "changed", "labelled", "better", "worse")
NEVER = np.iinfo(np.int64).max


class Shadows(Statistic):
    """Only probes that the shadow answered are compared, and only under the present fusion."""

    name = "comparison"
    axes: ClassVar[Mapping[str, Axes]] = {
        **dict.fromkeys(COUNTS, ("segment", "matcher")),
        "first": ("matcher",),
    }
    fused_fields = (*COUNTS, "first")

    def start(self, matchers: tuple[str, ...]) -> State:
        counts = {name: np.zeros((1, len(matchers)), np.int64) for name in COUNTS}
        return {**counts, "first": np.full(len(matchers), NEVER)}

    def observe(self, evidence: Evidence, state: State) -> None:
        if not evidence.shadow.any():
            return
        state["first"] = np.minimum(state["first"], np.where(evidence.shadow, evidence.sequence[0], NEVER))
        compared = evidence.answered & evidence.shadow
        add_up(state["probes"], evidence.segment, compared)
        add_up(
            state["changed"], evidence.segment, compared & (evidence.other_winner != evidence.winner[:, None])
        )
        _judge(state, evidence, evidence.truth, compared, +1)

    def relabel(self, labels: Labels, state: State) -> None:
        compared = (labels.top_id != 0) & (labels.sequence[:, None] >= state["first"])
        _judge(state, labels, labels.old_truth, compared, -1)
        _judge(state, labels, labels.truth, compared, +1)

    def merge(self, one: State, other: State) -> State:
        return {**super().merge(one, other), "first": np.minimum(one["first"], other["first"])}

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        counts = {name: int(state[name][segment, matcher]) for name in COUNTS}
        return {"comparison": None if state["first"][matcher] == NEVER else counts}


def _judge(state: State, probes: Evidence | Labels, truth: Keys, compared: Bools, times: int) -> None:
    labelled = compared & (truth != 0)[:, None]
    was, would = is_mate(probes.winner, truth)[:, None], is_mate(probes.other_winner, truth[:, None])
    for name, flags in (("labelled", labelled), ("better", would & ~was), ("worse", was & ~would)):
        add_up(state[name], probes.segment, flags & labelled, times)

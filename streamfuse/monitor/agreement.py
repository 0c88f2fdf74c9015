"""How often each pair of matchers leads with the same candidate, as counts that can be differenced."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamfuse.arrays import Ints, Keys, frozen
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, State
from streamfuse.plugin.observer import Axes
from streamfuse.scoring.kernels.compiled import kernel


class Agreement(Statistic):
    """Matchers x matchers: probes that both answered, and those on which they had one top candidate."""

    name = "agreement"
    axes: ClassVar[Mapping[str, Axes]] = dict.fromkeys(("compared", "agreed"), ("matcher", "matcher"))

    def start(self, matchers: tuple[str, ...]) -> State:
        return {name: np.zeros((len(matchers), len(matchers)), np.int64) for name in self.axes}

    def observe(self, evidence: Evidence, state: State) -> None:
        _count(frozen(evidence.top_ids), state["compared"], state["agreed"])

    def figures(self, state: State, segment: int) -> dict[str, Any]:
        return {} if segment else {"agreement": {name: counts.tolist() for name, counts in state.items()}}


@kernel
def _count(top_ids: Keys, compared: Ints, agreed: Ints) -> None:
    for probe in range(len(top_ids)):
        for one in range(len(compared)):
            leader = top_ids[probe, one, 0]
            if leader:
                for other in range(len(compared)):
                    compared[one, other] += top_ids[probe, other, 0] != 0
                    agreed[one, other] += top_ids[probe, other, 0] == leader

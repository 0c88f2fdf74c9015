"""How often each pair of matchers leads with the same candidate, as counts that can be differenced."""

from typing import Any

import numpy as np

from streamfuse.arrays import Ints, Keys, frozen
from streamfuse.plugin import Evidence, State
from streamfuse.scoring.kernels.compiled import kernel


def start(matchers: int) -> State:
    return {name: np.zeros((matchers, matchers), np.int64) for name in ("compared", "agreed")}


def observe(evidence: Evidence, state: State) -> None:
    _count(frozen(evidence.top_ids), state["compared"], state["agreed"])


def report(state: State) -> dict[str, Any]:
    """Matchers x matchers: probes that both answered, and those on which they had one top candidate."""
    return {name: counts.tolist() for name, counts in state.items()}


@kernel
def _count(top_ids: Keys, compared: Ints, agreed: Ints) -> None:
    for probe in range(len(top_ids)):
        for one in range(len(compared)):
            leader = top_ids[probe, one, 0]
            if leader:
                for other in range(len(compared)):
                    compared[one, other] += top_ids[probe, other, 0] != 0
                    agreed[one, other] += top_ids[probe, other, 0] == leader

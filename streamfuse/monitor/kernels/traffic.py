"""Follows how clearly the witnesses have been agreeing in each segment. That falls when strangers arrive.

It rests on the other matchers alone, so a matcher's own fault cannot change what it is held to.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Floats
from streamfuse.scoring.kernels.compiled import inner

# How many probes the averages look back.
SPAN, LONG_SPAN = 64.0, 200.0
# A CUSUM on the clarity, in deviations, notices a new mix of traffic within about ten probes.
ALLOWANCE, LIMIT = 0.25, 6.0
# Strangers bring two matchers to one leader up to this much more often than to the same runners-up.
LEADER_OVERLAP = 1.1
# How often two matchers are taken to share a mistake until their lists have shown otherwise.
PRESUMED_OVERLAP = 0.2


class Traffic(NamedTuple):
    """Segments x matchers."""

    seen: Floats
    age: Floats  # probes since the mix last changed
    clarity: Floats
    deviation: Floats
    fall: Floats
    rise: Floats
    agreement: Floats  # how often two witnesses have the same leader
    overlap: Floats  # how often they would if no probe had a mate


def start_traffic(matchers: int) -> dict[str, Any]:
    return {name: np.zeros((1, matchers)) for name in Traffic._fields} | {
        "overlap": np.full((1, matchers), PRESUMED_OVERLAP)
    }


@inner
def follow_traffic(
    traffic: Traffic, at: tuple[int, int], clarity: float, agreed: float, overlap: float, span: float
) -> bool:
    """Returns whether the clarity has just been found to have fallen. `overlap` is NaN if lists hide it."""
    seen = traffic.seen[at] = traffic.seen[at] + 1
    change = clarity - traffic.clarity[at]
    if seen > 1:
        traffic.deviation[at] += (1.25 * abs(change) - traffic.deviation[at]) / min(seen - 1, SPAN)
        step = change / max(traffic.deviation[at], 1e-9)
        traffic.fall[at] = max(traffic.fall[at] + min(-step, 2.0) - ALLOWANCE, 0.0)
        traffic.rise[at] = max(traffic.rise[at] + min(step, 2.0) - ALLOWANCE, 0.0)
    fell = traffic.fall[at] > LIMIT
    if fell or traffic.rise[at] > LIMIT:
        traffic.age[at], traffic.fall[at], traffic.rise[at], traffic.agreement[at] = 2.0, 0.0, 0.0, 0.0
    age = traffic.age[at] = traffic.age[at] + 1
    traffic.clarity[at] += change / min(age, span)
    traffic.agreement[at] += (agreed - traffic.agreement[at]) / min(age + 1, SPAN)
    if overlap >= 0:
        traffic.overlap[at] += (overlap - traffic.overlap[at]) / min(seen + 1, LONG_SPAN)
    return bool(fell)


@inner
def trust_in_agreement(traffic: Traffic, at: tuple[int, int], gallery: float) -> float:
    """About how likely a candidate is to be the mate if most witnesses lead with it.

    If a share e of probes has a mate that they find, they agree on e + (1 - e) * chance of all probes. With e
    cut by its standard error, that gives a lower bound, which is about half the truth on real scores.
    """
    # Chance alone makes four runners-up overlap four times as often as two leaders.
    chance = LEADER_OVERLAP * max(traffic.overlap[at] - 4 / gallery, 0.0) + 2 / gallery
    agreement = traffic.agreement[at]
    excess = agreement - chance - 1.5 * math.sqrt(chance / min(traffic.age[at], LONG_SPAN))
    return float(min(2 * excess / (1 - chance) / agreement, 1.0)) if excess > 0 else 0.0

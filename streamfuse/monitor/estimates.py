"""Rank-1 accuracy estimated without labels, with an interval that allows for what agreement cannot show."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from streamfuse.monitor.kernels.favourite import COUNTS, count_favourites
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, State
from streamfuse.plugin.observer import Axes

FEWEST = 30
# How much worse a matcher may be on the probes that have no clear favourite: a little in any case, and more
# the more mistakes it shares with the others. On real and simulated scores it is less than this.
HARDER, HARDER_PER_OVERLAP = 0.1, 2.5
# Beyond these, the interval would rest on assumptions more than on the scores.
MOST_OVERLAP, MOST_WIDENING = 0.2, 0.25
REASONS = {
    "few": f"Fewer than {FEWEST} probes had a candidate that two other matchers clearly agreed on.",
    "shared": "The matchers share too many mistakes for their agreement to stand in for labels.",
    "seldom": "The other matchers agree too seldom for their agreement to stand in for labels.",
}


class Estimates(Statistic):
    name = "estimates"
    axes: ClassVar[Mapping[str, Axes]] = dict.fromkeys(COUNTS, ("segment", "matcher"))

    def start(self, matchers: tuple[str, ...]) -> State:
        return {name: np.zeros((1, len(matchers))) for name in COUNTS}

    def observe(self, evidence: Evidence, state: State) -> None:
        count_favourites(evidence, state)

    def matcher_figures(self, state: State, segment: int, matcher: int, sign: float) -> dict[str, Any]:
        found = _estimate(**{name: float(state[name][segment, matcher]) for name in COUNTS})
        share, *interval = (None,) if isinstance(found, str) else found
        return {
            "estimated_rank1": share,
            "estimated_rank1_interval": interval or None,
            "estimated_rank1_reason": REASONS[found] if isinstance(found, str) else None,
        }


def _estimate(
    probes: float, judged: float, right: float, own_overlap: float, others_overlap: float
) -> tuple[float, float, float] | str:
    if judged < FEWEST:
        return "few"
    share, covered = right / judged, judged / probes
    shared, chance = max(own_overlap / probes, 0.0), max(others_overlap / probes, 0.0)
    if max(shared, chance) > MOST_OVERLAP:
        return "shared"
    # The share of favourites that may be no mate. Those count against the matcher, so it may be better.
    false = min(chance * (1 - covered) / (1 - chance) / covered, 0.9)
    down, up = (1 - covered) * (HARDER + HARDER_PER_OVERLAP * shared), min(share / (1 - false), 1.0) - share
    if down + up > MOST_WIDENING or false > MOST_WIDENING:
        return "shared" if shared > MOST_OVERLAP / 2 else "seldom"
    # Wilson's 95% interval, for the sampling error.
    pull = NormalDist().inv_cdf(0.975) ** 2 / judged
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return share, max(min(centre - reach - down, share), 0.0), min(max(centre + reach + up, share), 1.0)

"""Fuses each probe under a plan of its own, so that none is answered by a plan that learned from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.plan import Plan


@dataclass(frozen=True)
class PlanSchedule:
    """The plans differ only in what they have learned."""

    plans: Sequence[Plan]
    chosen: Ints  # per probe: which plan

    @classmethod
    def constant(cls, plan: Plan, probes: int) -> "PlanSchedule":
        return cls([plan], np.zeros(probes, np.int64))

    def fuse(self, comparisons: Comparisons, probes: Ints) -> tuple[Floats, Floats]:
        """The fused scores and the standings of these probes' candidates."""
        fused, standing = np.empty((2, *comparisons.refs.shape))
        for number in np.unique(self.chosen[probes]):
            rows = self.chosen[probes] == number
            own = replace(
                comparisons,
                plan=self.plans[number],
                probes=comparisons.probes[rows],
                refs=comparisons.refs[rows],
                raw=comparisons.raw.compress(rows, axis=1),
                quarantined=comparisons.quarantined[:, rows],
            )
            fused[rows], standing[rows] = own.fused, own.standing
        return fused, standing

    def thresholds(self, counted: Bools) -> Floats:
        """The lowest fused score that is a match, for each row of probes x matchers."""
        thresholds = np.empty(len(counted))
        for number, plan in enumerate(self.plans):
            rows = self.chosen == number
            thresholds[rows] = plan.thresholds(counted[rows])
        return thresholds

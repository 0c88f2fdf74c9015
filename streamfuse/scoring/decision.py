"""From a fused score to a match."""

from dataclasses import replace

import numpy as np

from streamfuse.arrays import Bools, Floats
from streamfuse.plugin import Evidence
from streamfuse.scoring import calls
from streamfuse.scoring.plan import Plan


def thresholds(plan: Plan, evidence: Evidence, counted: Bools) -> Floats:
    """Under a plan that decides: each probe's lowest score that is a match if these count, or NaN."""
    if plan.threshold is not None:
        return np.broadcast_to(plan.thresholds(counted), len(counted))
    # Without a candidate there is no match, however little has been learned.
    return np.where(counted.any(axis=1), calls.thresholds(plan.fuser, evidence, counted), np.inf)


def decided(plan: Plan, evidence: Evidence) -> Evidence:
    if not plan.decides:
        return evidence
    lowest = thresholds(plan, evidence, evidence.counted)
    return replace(evidence, has_threshold=~np.isnan(lowest), rejected=evidence.winner_score < lowest)

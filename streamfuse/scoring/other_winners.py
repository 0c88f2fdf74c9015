"""Each probe's winner with one matcher toggled: taken out if it counts, or put in if it is in shadow."""

import numpy as np

from streamfuse.arrays import Bools, Floats
from streamfuse.plugin import Evidence
from streamfuse.scoring.comparisons import Comparisons
from streamfuse.scoring.decision import thresholds
from streamfuse.scoring.kernels.additive import find_other_winners
from streamfuse.scoring.kernels.order import Best, find_best
from streamfuse.scoring.plan import Plan


def promotable(plan: Plan) -> Bools:
    """The matchers in shadow that the fuser could count."""
    known = plan.fuser.fitted_for or plan.names
    return np.array([matcher.shadow and matcher.name in known for matcher in plan.matchers])


def toggles(comparisons: Comparisons) -> Bools:
    """Probes x matchers: where there is something to toggle."""
    return comparisons.counted | (comparisons.answered & promotable(comparisons.plan))


def other_winners(comparisons: Comparisons, best: Best) -> Best:
    """A place for each matcher. Where there is nothing to toggle, it holds the winner of `best`."""
    counted, candidates, toggled = comparisons.counted, comparisons.candidates, toggles(comparisons)
    size, matchers = counted.shape
    others = Best(
        best.cells[:, :1].repeat(matchers, axis=1),
        best.scores[:, :1].repeat(matchers, axis=1),
        np.ones(size, bool),
    )
    if comparisons.terms is not None:
        winners, scratch = best.cells[:, 0].copy(), np.empty(comparisons.refs.shape[1])
        find_other_winners(candidates, counted.copy(), toggled, comparisons.terms, winners, scratch, others)
        return others
    for number in np.flatnonzero(toggled.any(axis=0)):
        instead = counted.copy()
        instead[:, number] ^= toggled[:, number]
        found = find_best(candidates, instead, comparisons.fused_with(instead), 1)
        others.cells[:, number], others.scores[:, number] = found.cells[:, 0], found.scores[:, 0]
        others.exact[:] &= found.exact
    return others


def other_thresholds(plan: Plan, evidence: Evidence) -> Floats:
    """What each of the other winners would have to reach."""
    lowest, counted = np.empty(evidence.count.shape), evidence.counted
    for number, joins in enumerate(promotable(plan)):
        instead = counted.copy()
        instead[:, number] = joins and evidence.count[:, number] > 0
        lowest[:, number] = thresholds(plan, evidence, instead)
    return lowest

"""Tells runs of labels that have nothing to do with their probes from the rest."""

import numpy as np

from streamfuse.plugin import Array, Bools, Floats
from streamfuse_builtin.adaptive.curve import kernel

SWITCH = -np.log(1e-3)  # the cost of supposing that labels broke, or were mended, at one place
LEAST_AGREEMENT, MOST_AGREEMENT = 0.2, 0.98


def trusted(truth: Array, winners: Array) -> Bools:
    """For labels in stream order, with a truth of 0 for "not enrolled".

    Sound labels name the winner fairly often, and shifted ones by chance. This is the likeliest division into
    runs of each. Labels that only ever correct a wrong answer look shifted, and would mislead as much.
    """
    mated, sound = truth != 0, np.ones(len(truth), bool)
    if not mated.any():
        return sound
    agrees = truth == winners
    ordered = np.sort(winners)
    namesakes = np.searchsorted(ordered, truth, "right") - np.searchsorted(ordered, truth, "left") - agrees
    chance = np.clip(namesakes[mated].mean() / len(truth), 0.01, 0.4)
    for _ in range(2):
        rate = (agrees[sound].sum() + 1) / ((mated & sound).sum() + 2)
        rate = np.clip(rate, max(LEAST_AGREEMENT, 2 * chance), MOST_AGREEMENT)
        sound = _viterbi(mated * np.where(agrees, np.log(rate / chance), np.log((1 - rate) / (1 - chance))))
    return sound


@kernel
def _viterbi(support: Floats) -> Bools:
    """`support` is each label's log-likelihood ratio of sound to shifted."""
    leads, lead = np.empty(len(support)), 0.0
    for label in range(len(support)):
        leads[label] = lead = min(max(lead, -SWITCH), SWITCH) + support[label]
    sound, now = np.empty(len(support), np.bool_), lead > 0
    for label in range(len(support) - 1, -1, -1):
        sound[label] = now = leads[label] > (-SWITCH if now else SWITCH)
    return sound

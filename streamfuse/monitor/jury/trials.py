"""The sequential tests. Each is Page's CUSUM, kept as a likelihood ratio of "broken" to "barely acceptable".

For an acceptable matcher a step's ratio has a mean of at most 1, so its level reaches `limit` at most about
once in `limit` trials (Lorden, 1971).
"""

import math

import numpy as np

from streamfuse.arrays import Floats, Keys
from streamfuse.monitor.jury.reading import evidence_of, find_place
from streamfuse.monitor.jury.records import Record
from streamfuse.scoring.kernels.compiled import inner

# A matcher that has always found fewer mates than the reference is held to its own record instead, less a
# margin, but never to less than this share of the reference.
LEAST_REACH = 0.3
MARGIN = 0.85
MEMORY = 200.0

# The share of trials on which a partly misaligned matcher is sure of the wrong candidate.
OFTEN_CONTRADICTED = 0.4


@inner
def step(test: Record, ratio: float, limit: float) -> None:
    """Once a test has tripped, bad news counts double. A matcher on the borderline then stays out."""
    test.level = min(test.level * (ratio * ratio if test.tripped and ratio > 1 else ratio), limit)
    if test.level <= 1:
        close_run(test)


@inner
def close_run(test: Record) -> None:
    """Only runs that ended well join the matcher's record, so a fault cannot lower the bar for itself."""
    if test.tripped:
        # It may have been out for being weak and not broken. If it is strong it soon shows that again.
        test.past_gained, test.past_expected = 0.0, 5.0
    else:
        kept = min(MEMORY / (test.past_trials + test.trials), 1.0)
        test.past_gained = kept * (test.past_gained + test.gained)
        test.past_expected = kept * (test.past_expected + test.expected)
        test.past_sure = kept * (test.past_sure + test.sure)
        test.past_trials = kept * (test.past_trials + test.trials)
    clear(test)


@inner
def clear(test: Record) -> None:
    test.level, test.tripped = 1.0, False
    fade(test, 0.0)


@inner
def fade(test: Record, kept: float) -> None:
    test.trials *= kept
    test.misses *= kept
    test.empty *= kept
    test.flat *= kept
    test.last *= kept
    test.repeated *= kept
    test.lagged *= kept
    test.measured *= kept
    test.standout *= kept
    test.sure *= kept
    test.lively *= kept
    test.gained *= kept
    test.expected *= kept


@inner
def tally(test: Record, answer: Record, candidate: np.uint64, missed: bool) -> None:
    """The symptoms from which the cause is told. During a long fault, recent ones count most."""
    if test.tripped:
        fade(test, 0.98)
    test.trials += 1
    test.sure += answer.sure
    test.lively += answer.sure or answer.backing > 0 or not answer.measured
    if missed:
        test.misses += 1
        test.empty += not answer.count
        test.flat += answer.flat
        test.last += answer.last == candidate or answer.negated
        test.repeated += answer.repeats
        test.lagged += answer.lagging
        if answer.measured:
            test.measured += 1
            test.standout += evidence_of(answer)


@inner
def rank_odds(
    ids: Keys, scores: Floats, answer: Record, candidate: np.uint64, weakest: float
) -> tuple[bool, float, float, float]:
    """Whether the matcher found the candidate, and how much likelier that place is for the reference than
    by chance; then the chances of finding it, by luck and for the reference.

    The reference is the weakest acceptable matcher. It puts the mate within the top share x of the gallery
    with probability x ** power, where the power gives it a rank-1 accuracy of `weakest` beyond chance.
    """
    above, through, depth = find_place(ids, scores, answer, candidate)
    gallery = max(answer.gallery, depth + 1)
    first = weakest + (1 - weakest) / gallery
    power = -math.log(first) / math.log(gallery)
    luck, reach = depth / gallery, first * depth**power
    if not through:
        return False, (1 - reach) / (1 - luck), luck, reach
    share = first if through == 1 else first * (through**power - above**power)
    return True, share * gallery / (through - above), luck, reach


@inner
def rank_trial(
    test: Record,
    answer: Record,
    candidate: np.uint64,
    odds: tuple[bool, float, float, float],
    trust: float,
    limit: float,
) -> None:
    """Chance against the reference, when the candidate is the mate with probability `trust`."""
    found, likelier, luck, reach = odds
    held_to = min(max(MARGIN * test.past_gained / test.past_expected, LEAST_REACH), 1.0)
    weight = trust * (LEAST_REACH if test.tripped else held_to)
    tally(test, answer, candidate, likelier < 1)
    test.gained += found - luck
    test.expected += trust * (reach - luck)
    step(test, 1 / (weight * likelier + 1 - weight), limit)


@inner
def share_trial(test: Record, happened: bool, usual: float, broken: float, limit: float) -> None:
    """An event on a share `usual` of an acceptable matcher's trials, and `broken` of a broken one's."""
    usual = min(usual, broken)
    ratio = broken / usual if happened else (1 - broken) / (1 - usual)
    # Where the two shares are too close to tell apart, the test must still be able to clear.
    step(test, min(ratio, 0.75) if test.tripped and not happened else ratio, limit)


@inner
def run_trial(test: Record, happened: bool, limit: float) -> None:
    """What a broken matcher does every time, and an acceptable one half the time, or as often as ever."""
    usual = max(1 - MARGIN * test.past_gained / max(test.past_expected, 1.0), 0.5)
    test.trials += 1
    test.misses += happened
    test.expected += 1
    test.gained += not happened
    if not test.tripped:
        step(test, 1 / min(usual, 0.9) if happened else 0.0, limit)
    else:
        test.level = min(test.level * (2.0 if happened else 0.25), limit)
        if test.level <= 1:
            clear(test)

"""What each matcher is worth: a guess from how the matchers agree, which labels then correct."""

import numpy as np

from streamfuse.plugin import Array, Bools, Floats, State
from streamfuse_builtin.adaptive.curve import PLAIN, pieces
from streamfuse_builtin.adaptive.records import Searches

PRIOR_PROBES = 30  # on which all matchers are supposed to have done equally well
PRESENT = 256  # the latest probes, which show who counts now

SPREAD = 0.3  # how far a slope is expected to lie from the guess
TEMPERATURE = 0.7  # log-odds for each unit of the guess's fused score, before labels show better
STRAY = 0.02  # the share of labels that are supposed to be wrong
# A matcher that adds nothing to the others must still rank when they are out.
LEAST_SHARE = 0.03
NEWTON_STEPS = 3


def root_odds(rate: Floats) -> Floats:
    """Bounded, so that a matcher that always leads with the winner does not silence the others."""
    return np.sqrt(rate / (1 - 0.97 * rate))


def guess_weights(state: State, rows: Array, live: Bools) -> Floats:
    """The root of a matcher's odds of leading with the winner, shared among those that list what it lists."""
    usable, led = state["usable"][rows][:, live], state["led"][rows][:, live]
    _, winner, wins = np.unique(state["ids"][rows, 0], return_inverse=True, return_counts=True)
    # A matcher always agrees with itself, and someone who makes many probes is still one person.
    votes = usable * (np.minimum(1, np.median(wins) / wins)[winner] * (usable.sum(axis=1) > 1))[:, None]
    agreed, asked = (votes * led).sum(axis=0), votes.sum(axis=0)
    rate = (agreed + PRIOR_PROBES * (agreed.sum() + 1) / (asked.sum() + 2)) / (asked + PRIOR_PROBES)
    pairs = np.ix_(live, live)
    alike = np.clip(state["overlap"][pairs] / (state["together"][pairs] + 5), 0, 1)
    copies = 1 + (alike**2 * usable[-PRESENT:].mean(axis=0)).sum(axis=1)
    weights = root_odds(rate) / copies
    return np.asarray(weights / weights.mean())


def fit_slopes(searches: Searches, guess: Floats, start: Floats) -> Floats:
    """The likeliest matchers x pieces slopes, for a softmax that picks the mate from among the contenders."""
    mates, known = searches.is_mate, searches.ids != 0
    features = pieces(searches.heights, searches.knot, searches.usable).reshape(*mates.shape, guess.size)
    features -= features[mates][:, None]
    mean, least, precision = TEMPERATURE * guess.ravel(), LEAST_SHARE * guess.ravel(), _precision(guess)
    padding, stray = np.where(known, 0, -np.inf), STRAY / known.sum(axis=1)

    def judge(slopes: Floats) -> tuple[float, Floats, Floats]:
        """The loss, each contender's chance, and each label's chance of being right."""
        logits = (features.reshape(-1, guess.size) @ slopes).reshape(mates.shape) + padding
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        right = (1 - STRAY) * chances[mates]
        loss = (slopes - mean) @ precision @ (slopes - mean) / 2 - np.log(right + stray).sum()
        return loss, chances, right / (right + stray)

    # The loss is not convex, so the last step's slopes must not be able to hold this one in a poor hollow.
    starts = [(judge(slopes), slopes) for slopes in (mean, np.maximum(start.ravel(), least))]
    (loss, chances, right), slopes = min(starts, key=lambda tried: tried[0][0])
    for _ in range(NEWTON_STEPS):
        expected = (chances[:, None] @ features)[:, 0]
        gradient = right @ expected + precision @ (slopes - mean)
        spread = (features * np.sqrt(chances * right[:, None])[..., None]).reshape(-1, guess.size)
        hessian = spread.T @ spread - (expected * right[:, None]).T @ expected + precision
        step = _bounded_step(hessian, gradient, least - slopes)
        for share in (1, 1 / 2, 1 / 4, 1 / 16):
            if (tried := judge(slopes + share * step))[0] <= loss:
                (loss, chances, right), slopes = tried, slopes + share * step
                break
    return np.asarray(slopes.reshape(guess.shape))


def _precision(guess: Floats) -> Floats:
    """Slopes move alone, with their matcher, with the same piece in other matchers, or all in proportion."""
    matchers, each = np.eye(len(guess)), np.eye(len(PLAIN))
    ties = np.kron(matchers, each + np.outer(PLAIN, PLAIN)) + np.kron(np.ones_like(matchers), each)
    return np.asarray(np.linalg.inv(SPREAD**2 * ties + np.outer(guess, guess)))


def _bounded_step(hessian: Floats, gradient: Floats, least: Floats) -> Floats:
    """Newton's step, with each part that would pass its bound held there."""
    held = (least >= -1e-12) & (gradient > 0)
    while True:
        step, free = np.where(held, least, 0.0), ~held
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], -(gradient + hessian @ step)[free])
        if not (passed := step < least).any():
            return step
        held |= passed

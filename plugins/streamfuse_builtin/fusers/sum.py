import numpy as np
from pydantic import Field

from streamfuse.plugin import AdditiveFuser, Ballot, Floats


class Sum(AdditiveFuser):
    """The weighted sum of the normalized scores.

    f = sum(w * s), equation 7 of Scheirer et al. (2010); with `delta`, of the scores above it only. An
    unlisted candidate adds its normalizer's lowest value. A matcher that does not count adds nothing.
    """

    name = "sum"
    monotonic = True

    # Not below 0, or a score that is left out would beat a negative one that is counted.
    delta: float | None = Field(None, ge=0, description="count only normalized scores above this")

    def terms(self, ballot: Ballot) -> Floats:
        if self.delta is None:
            return ballot.scores
        return np.where(ballot.scores > self.delta, ballot.scores, 0.0)


def weighted_sum(ballot: Ballot, values: Floats) -> Floats:
    """Matcher by matcher: a matrix product would round differently for each shape of batch."""
    total = np.zeros(values.shape[1:])
    for weights, own in zip(ballot.weights, values, strict=True):
        total += weights * own
    return total

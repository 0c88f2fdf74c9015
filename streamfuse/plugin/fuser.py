"""The base class of fusers."""

from abc import abstractmethod
from typing import ClassVar, Self, final

import numpy as np

from streamfuse.arrays import Bools, Floats
from streamfuse.plugin.ballot import Ballot
from streamfuse.plugin.evidence import Evidence
from streamfuse.plugin.method import Method
from streamfuse.plugin.training import FuserTraining


class Fuser(Method):
    """Combines the matchers' normalized scores into one score per candidate.

    A probe's result may depend on its own ballot and on the options, never on the other probes in the batch.
    """

    kind: ClassVar[str] = "fuser"

    # The range of normalized scores that the rule makes sense for. Other pairings are refused at start.
    accepts: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    # Whether it uses `ballot.weights`. If not, weights in the settings are refused rather than ignored.
    weighted: ClassVar[bool] = False

    # A promise that a candidate's result depends on its own cells alone, and never falls when a matcher
    # scores it higher or lists it. This gives the fast path: the ballot then holds only the candidates
    # that can reach the results.
    monotonic: ClassVar[bool] = False

    # Whether it normalizes for itself. `ballot.scores` is then raw, with distances negated and NaN for
    # unlisted, and a normalizer in the settings is refused.
    normalizes: ClassVar[bool] = False

    @property
    def depth(self) -> int:
        """For one that `normalizes`: how many of each row's best scores `ballot.rows` must hold, at least."""
        return 1

    @abstractmethod
    def fuse(self, ballot: Ballot) -> Floats:
        """Return probes x candidates finite scores, higher for better."""

    def probabilities(self, evidence: Evidence) -> Floats | None:
        """Each probe's chance that its winner is the mate, or NaN. It must not read the labels."""
        return None

    def fpir_thresholds(self, evidence: Evidence, counted: Bools) -> Floats:
        """Each probe's lowest fused score that is a match if these matchers count, or NaN if not known.

        It is asked of a fuser that has an option called `fpir`, once that is set.
        """
        return np.full(len(counted), np.nan)

    @property
    def needs_fit(self) -> bool:
        """Whether options are still to be learned. Until they are, only `streamfuse fit` takes it."""
        return False

    def fit(self, training: FuserTraining) -> Self:
        """A copy with the learned options set. Raise ValueError, with the reason, if the data will not do."""
        return self

    @property
    def fitted_for(self) -> tuple[str, ...] | None:
        """The matchers that it was trained on, if any. A stream with another one is refused at start."""
        return None


class AdditiveFuser(Fuser):
    """A weighted sum of one term from each matcher that counts.

    Scoring adds up the terms itself, and finds the winner without each matcher from them instead of fusing
    again. So write `terms`, and leave `fuse` as it is.
    """

    weighted: ClassVar[bool] = True

    @property
    def penalty(self) -> float:
        """For one that `normalizes`: what a candidate loses if no matcher that counts has it near the top.

        That is above the row's `depth`-th best score, or anywhere in a row no longer than that. With a
        penalty, terms can go on falling further down, and still the fast path need not look there.
        """
        return 0.0

    @abstractmethod
    def terms(self, ballot: Ballot) -> Floats:
        """Return matchers x probes x candidates finite terms, before weights.

        A matcher's terms must not depend on the other matchers' cells, nor on which of them count. The ballot
        also holds those in shadow or quarantine, and one in shadow may be new to a trained fuser.
        """

    @final
    def contributions(self, ballot: Ballot) -> Floats:
        """Each matcher's part of each fused score: 0 where it does not count."""
        return np.where(ballot.counted, ballot.weights * self.terms(ballot), 0.0)

    @final
    def fuse(self, ballot: Ballot) -> Floats:
        # Matcher by matcher: np.sum would round differently for each shape of batch.
        total = sum(self.contributions(ballot), np.zeros(ballot.scores.shape[1:]))
        if not self.penalty:
            return total
        near_top = (ballot.listed & (ballot.scores > self.cuts(ballot)[..., None])).any(axis=0)
        return np.where(near_top, total, total - self.penalty)

    @final
    def cuts(self, ballot: Ballot) -> Floats:
        """Matchers x probes: the raw score that a candidate must pass to be spared the penalty."""
        depth = self.depth
        return np.stack(
            [np.where(own.count[:, 0] > depth, own.top[:, depth - 1], -np.inf) for own in ballot.rows]
        )

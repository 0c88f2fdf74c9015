"""The base class of normalizers."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from streamfuse.arrays import Bools, Floats
from streamfuse.plugin.method import Method
from streamfuse.plugin.rows import Rows
from streamfuse.plugin.training import NormalizerTraining


class Normalizer(Method):
    """Puts one matcher's scores on a scale that other matchers share.

    A probe's result may depend on its own row and on the options, never on the other probes in the batch.
    """

    kind: ClassVar[str] = "normalizer"

    # The range of the results. A finite lower bound is also what an unlisted candidate gets;
    # without one it gets the lowest result in its row, less 1 if all are equal.
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    # A promise that, within a row, a higher score never gets a lower result, whatever its candidate.
    monotonic: ClassVar[bool] = False

    @property
    def depth(self) -> int | None:
        """How many of a row's best scores `rows.top` must hold. None asks for whole rows.

        A monotonic normalizer with a depth gets the fast path: `scores` then holds only the candidates
        that can reach the results, so everything about the row must come from `rows`.
        """
        return None

    @abstractmethod
    def normalize(self, scores: Floats, rows: Rows) -> Floats:
        """Map read-only probes x candidates scores. NaN marks an empty cell, whose result is ignored."""

    def fallback(self, rows: Rows) -> Bools:
        """Which probes had too little spread, or too few scores, for the usual formula."""
        return np.zeros(len(rows.count), bool)

    def log_survival(self, scores: Floats, rows: Rows) -> Floats:
        """log(1 - result), for results between 0 and 1. Override it where they round to 1."""
        return np.log1p(-np.minimum(self.normalize(scores, rows), np.nextafter(1.0, 0.0)))

    def for_distances(self) -> Self:
        """The form to use for a matcher of distances. Override it if negated scores need other options."""
        return self

    @property
    def needs_fit(self) -> bool:
        """Whether options are still to be learned. Until they are, only `streamfuse fit` takes it."""
        return False

    def fit(self, training: NormalizerTraining) -> Self:
        """A copy with the learned options set. Raise ValueError, with the reason, if the data will not do."""
        return self

"""False accepts against false rejects, over every threshold. A score at the threshold is accepted."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from streamfuse.arrays import AnyArray, Floats, Ints


@dataclass(frozen=True)
class Curve:
    """Thresholds rise through every distinct score, and end with one that rejects them all."""

    thresholds: Floats
    far: Floats
    frr: Floats

    @classmethod
    def of(cls, genuine: Floats, impostor: Floats) -> "Curve":
        scores = np.unique(np.concatenate([genuine, impostor]))
        thresholds = np.append(scores, np.nextafter(scores[-1], np.inf))
        rejected, refused = (np.searchsorted(np.sort(kind), thresholds) for kind in (genuine, impostor))
        return cls(thresholds, (len(impostor) - refused) / len(impostor), rejected / len(genuine))

    @property
    def eer(self) -> float:
        """The mean of the two rates at the threshold where they are nearest."""
        return float(crossing_rate(self.far, self.frr))

    @property
    def eer_threshold(self) -> float:
        """Midway between two scores, so that it favours neither class when carried to other data."""
        place = int(_crossing(self.far, self.frr))
        below, at = self.thresholds[max(place - 1, 0)], self.thresholds[place]
        return _short_middle(float(below), float(at))

    @property
    def hull_eer(self) -> float:
        """Where the convex hull crosses FAR = FRR, as a random choice between two thresholds could."""
        genuine, impostor = np.diff(self.frr), -np.diff(self.far)
        corners = isotonic_regression(genuine / (genuine + impostor), weights=genuine + impostor).blocks
        return float(np.interp(0, (self.frr - self.far)[corners], self.far[corners]))

    @property
    def auc(self) -> float:
        """The chance that a genuine score beats an impostor's, with a tie counted as half."""
        return float(np.trapezoid(1 - self.far, self.frr))

    def at(self, threshold: float) -> tuple[float, float]:
        """FAR and FRR."""
        place = np.searchsorted(self.thresholds[:-1], threshold)
        return float(self.far[place]), float(self.frr[place])

    def thinned(self, points: int) -> "Curve":
        """At most this many points, evenly spaced along the curve as a DET plot shows it."""
        if len(self.thresholds) <= points:
            return self
        length = ndtri(self.frr.clip(1e-6, 1 - 1e-6)) - ndtri(self.far.clip(1e-6, 1 - 1e-6))
        places = np.searchsorted(length, np.linspace(length[0], length[-1], points // 2))
        places = np.unique(np.concatenate([places, places - 1]).clip(0, len(length) - 1))
        return Curve(self.thresholds[places], self.far[places], self.frr[places])

    def outline(self, points: int) -> tuple[Floats, Floats]:
        """FAR and FRR to draw. Where equal scores move both at once, the line goes round by the worse corner.

        A straight line there would promise errors that no threshold gives.
        """
        thin = self.thinned(points)
        neighbours = np.diff(np.searchsorted(self.thresholds, thin.thresholds)) == 1
        jumps = np.flatnonzero(neighbours & (np.diff(thin.far) != 0) & (np.diff(thin.frr) != 0))
        return np.insert(thin.far, jumps + 1, thin.far[jumps]), np.insert(
            thin.frr, jumps + 1, thin.frr[jumps + 1]
        )


def just_above(bar: float, scores: Floats) -> float:
    """A short decimal that rejects `bar` and accepts every higher score, so that it can be typed as shown."""
    limit = min(scores[scores > bar].min(initial=np.inf), bar + (abs(bar) or 1) / 1000)
    return _short_middle(float(bar), float(limit))


def _short_middle(low: float, high: float) -> float:
    """Above `low`, at most `high`, and with no more digits than it takes to stay near their middle."""
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((own for own in rounded if low < own and abs(own - middle) <= (high - low) / 4), high)


def crossing_rate(far: Floats, frr: Floats) -> AnyArray:
    """The EER of each column of thresholds x curves."""
    return np.take_along_axis((far + frr) / 2, _crossing(far, frr)[None], axis=0).squeeze(0)


def _crossing(far: Floats, frr: Floats) -> Ints:
    gap = np.abs(far - frr)
    # Of two thresholds that are equally near, the one with more errors.
    return np.asarray(np.where(gap <= gap.min(axis=0) + 1e-12, far + frr, -1).argmax(axis=0))

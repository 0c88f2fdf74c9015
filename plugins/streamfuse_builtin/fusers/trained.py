"""The frame of trained fusers: matchers are known by name, and any of them may be out for any probe."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from streamfuse.plugin import Ballot, Floats, Fuser, FuserTraining

Limits = dict[str, tuple[float, float]]


class Learned(BaseModel):
    """A part of what a fuser has learned."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Trained(Fuser):
    matchers: tuple[str, ...] | None = Field(None, description="learned")

    @property
    def needs_fit(self) -> bool:
        return self.matchers is None

    @property
    def fitted_for(self) -> tuple[str, ...] | None:
        return self.matchers

    @abstractmethod
    def combine(self, scores: dict[str, Floats]) -> Floats:
        """Fuse probes on which just these matchers count. They come in the order of `matchers`."""

    def fuse(self, ballot: Ballot) -> Floats:
        names = [name for name in self.matchers or () if name in ballot.matchers]
        places = [ballot.matchers.index(name) for name in names]
        counted = ballot.counted[places, :, 0].T
        if counted.any() and (counted == counted[0]).all():  # as is usual, and nothing need be copied
            return self.combine({names[n]: ballot.scores[places[n]] for n in np.flatnonzero(counted[0])})
        results = np.zeros(ballot.scores.shape[1:])
        for pattern in np.unique(counted[counted.any(axis=1)], axis=0):
            probes = (counted == pattern).all(axis=1)
            results[probes] = self.combine(
                {names[n]: ballot.scores[places[n], probes] for n in np.flatnonzero(pattern)}
            )
        return results


def shared_rows(training: FuserTraining, names: Sequence[str]) -> tuple[Floats, Floats]:
    """These matchers' genuine and impostor scores, from the comparisons in which all of them counted."""
    places = [training.matchers.index(name) for name in names]
    genuine, impostor = (
        own[~np.isnan(own).any(axis=1)] for own in (training.genuine[:, places], training.impostor[:, places])
    )
    if min(len(genuine), len(impostor)) < 2:
        raise ValueError(f"too few labelled probes have an answer from each of {', '.join(names)}")
    return genuine, impostor


def trusted_limits(training: FuserTraining) -> Limits:
    """From each matcher's median impostor score to its highest score.

    A curved rule turns round outside these: genuine scores vary more, so it would take a very low score, or
    an unlisted candidate's, as a sign of a mate.
    """
    lows = np.nanmedian(training.impostor, axis=0)
    highs = np.nanmax(np.concatenate([training.genuine, training.impostor]), axis=0)
    return dict(zip(training.matchers, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))

"""The fitted model of a set of matchers, from their scores or from a stream's summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamfuse.analysis.theory import live
from streamfuse.analysis.theory.gaussian import Gaussians, Moments, Normal
from streamfuse.analysis.theory.mixture import Mixture, fit_mixture
from streamfuse.analysis.theory.rules import lognormal
from streamfuse.arrays import Floats

Samples = tuple[Floats, Floats]  # genuine, then impostor


@dataclass(frozen=True)
class ScoreModel:
    """What is joint covers the matchers in `alone`, in that order. A summary gives no samples or mixtures."""

    names: Sequence[str]
    alone: dict[str, tuple[Normal, Normal]]
    left_out: dict[str, str]
    joint: Gaussians | None = None
    logs: Gaussians | None = None
    mixtures: tuple[Mixture, Mixture] | None = None
    own_samples: dict[str, Samples] = field(default_factory=dict)
    joint_samples: Samples | None = None


def model_of_scores(
    names: Sequence[str], genuine: Floats, impostor: Floats, truncated: Sequence[str] = ()
) -> ScoreModel:
    """From trials x matchers. A matcher alone uses all its scores; fusions, the trials that all scored."""
    left_out, own = {}, {}
    for name, *columns in zip(names, genuine.T, impostor.T, strict=True):
        valid = [column[~np.isnan(column)] for column in columns]
        if name in truncated:
            left_out[name] = live.TRUNCATED
        elif min(map(len, valid)) < 2:
            left_out[name] = live.TOO_FEW
        elif not any(map(np.ptp, valid)):
            left_out[name] = live.NO_SPREAD
        else:
            own[name] = valid[0], valid[1]
    alone = {name: (Normal.of(first), Normal.of(second)) for name, (first, second) in own.items()}

    kept = [name in own for name in names]
    genuine, impostor = (kind[~np.isnan(kind[:, kept]).any(axis=1)][:, kept] for kind in (genuine, impostor))
    if not own or min(len(genuine), len(impostor)) < 2:
        return ScoreModel(names, alone, left_out, own_samples=own)
    positive = min(genuine.min(), impostor.min()) > 0
    return ScoreModel(
        names,
        alone,
        left_out,
        joint=Gaussians(Moments.of(genuine), Moments.of(impostor)),
        logs=Gaussians(Moments.of(np.log(genuine)), Moments.of(np.log(impostor))) if positive else None,
        mixtures=(fit_mixture(genuine), fit_mixture(impostor)),
        own_samples=own,
        joint_samples=(genuine, impostor),
    )


def model_of_summary(summary: Mapping[str, Any]) -> ScoreModel:
    read, matchers = live.read_summary(summary), summary["matchers"]
    positive = all(
        matchers[name]["direction"] != "distance" and matchers[name]["min"] > 0 for name in read.alone
    )
    logs = None
    if read.joint is not None and positive:
        logs = Gaussians(lognormal(read.joint.genuine), lognormal(read.joint.impostor))
    return ScoreModel(list(matchers), read.alone, read.left_out, read.joint, logs)

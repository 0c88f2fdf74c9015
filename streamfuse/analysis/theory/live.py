"""The Gaussian model of a stream, from the running statistics in its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamfuse.analysis.theory.gaussian import Gaussians, Moments, Normal, f_ratio, gaussian_eer

CLASSES = ("genuine", "impostor")

TRUNCATED = "Its impostor scores come from shortlists, which hold only the best of them."
TOO_FEW = "It needs at least two genuine and two impostor scores, so probes must carry labels."
NO_SPREAD = "Its scores do not vary."
RETIRED = "The matcher is retired."
NO_MATCHER = "The model holds for none of the matchers."


@dataclass(frozen=True)
class Summarized:
    """Distances are negated. `joint` covers the matchers in `alone`, in that order."""

    alone: dict[str, tuple[Normal, Normal]]
    left_out: dict[str, str]
    joint: Gaussians | None


def predicted_eer(summary: Mapping[str, Any]) -> dict[str, Any]:
    """`matchers.NAME` and `weighted_sum`, each with `f_ratio`, `eer`, and a `reason` where those are null.

    `weighted_sum` also has `weights`, for raw scores with distances negated. It leaves out the matchers that
    have a reason.
    """
    model = read_summary(summary)
    matchers = {
        name: _figures(model.alone.get(name), model.left_out.get(name)) for name in summary["matchers"]
    }
    if model.joint is None:
        return {"matchers": matchers, "weighted_sum": {**_figures(None, NO_MATCHER), "weights": None}}
    weights = model.joint.best_weights()
    named = dict(zip(model.alone, weights.tolist(), strict=True))
    best = _figures(model.joint.project(weights), None)
    return {"matchers": matchers, "weighted_sum": {**best, "weights": named}}


def read_summary(summary: Mapping[str, Any]) -> Summarized:
    alone, left_out = {}, {}
    for name, matcher in summary["matchers"].items():
        if matcher.get("mode") == "off":
            left_out[name] = RETIRED
        elif matcher["truncated"]:
            left_out[name] = TRUNCATED
        elif min(matcher[kind]["count"] for kind in CLASSES) < 2:
            left_out[name] = TOO_FEW
        elif not any(matcher[kind]["std"] for kind in CLASSES):
            left_out[name] = NO_SPREAD
        else:
            sign = -1.0 if matcher["direction"] == "distance" else 1.0
            genuine, impostor = (
                Normal(sign * matcher[kind]["mean"], matcher[kind]["std"]) for kind in CLASSES
            )
            alone[name] = genuine, impostor
    if not alone:
        return Summarized(alone, left_out, None)
    kept = np.array([name in alone for name in summary["matchers"] if left_out.get(name) != RETIRED])
    classes = (
        _moments([pair[side] for pair in alone.values()], summary["correlation"][kind], kept)
        for side, kind in enumerate(CLASSES)
    )
    return Summarized(alone, left_out, Gaussians(*classes))


def _moments(normals: list[Normal], correlations: Any, kept: Any) -> Moments:
    mean, std = np.array(normals).T
    # A pair that was never seen together, or does not vary, counts as independent.
    matrix = np.nan_to_num(np.array(correlations, np.float64)[np.ix_(kept, kept)])
    np.fill_diagonal(matrix, 1.0)
    # Each pair has its own sample, so the matrix can be one that no distribution has.
    values, vectors = np.linalg.eigh(matrix)
    matrix = vectors * values.clip(0) @ vectors.T
    scale = std / np.sqrt(matrix.diagonal())
    return Moments(mean, matrix * np.outer(scale, scale))


def _figures(normals: tuple[Normal, Normal] | None, reason: str | None) -> dict[str, Any]:
    ratio = f_ratio(*normals) if normals else None
    return {"f_ratio": ratio, "eer": gaussian_eer(ratio), "reason": reason}

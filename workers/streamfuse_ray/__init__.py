"""Runs streamfuse's scoring on Ray actors."""

from streamfuse_ray.environment import environment

with environment({"RAY_CLIENT_MODE": "0"}):  # which importing Ray would set for good
    from streamfuse_ray.scorer import RayScorer

__all__ = ["RayScorer"]

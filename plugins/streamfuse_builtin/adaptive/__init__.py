"""Fusion that learns from the stream."""

from streamfuse_builtin.adaptive.fuser import Adaptive

__all__ = ["Adaptive"]

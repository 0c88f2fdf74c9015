"""Replays a user's scores through the production loop, with a fault injected into each matcher in turn."""

from streamfuse.analysis.drill.decay import DecayDrill
from streamfuse.analysis.drill.replay import winners_of
from streamfuse.analysis.drill.sudden import Drill

__all__ = ["DecayDrill", "Drill", "winners_of"]

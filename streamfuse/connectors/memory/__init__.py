"""The one conversion of scores and labels from Python objects into input batches."""

from streamfuse.connectors.memory.runs import Gallery, Runs
from streamfuse.connectors.memory.source import Scores, open_runs, to_batch

__all__ = ["Gallery", "Runs", "Scores", "open_runs", "to_batch"]

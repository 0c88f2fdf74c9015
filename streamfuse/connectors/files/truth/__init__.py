"""Labels that are not in a batch's own truth column."""

from streamfuse.connectors.files.truth.kinds import SameId, TruthTable, from_label_columns
from streamfuse.connectors.files.truth.reading import open_truth, truth_of

__all__ = ["SameId", "TruthTable", "from_label_columns", "open_truth", "truth_of"]

"""What `streamfuse.evaluate` returns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from streamfuse.analysis.report import Figure, plots
from streamfuse.analysis.report.evaluation import EvaluationReport
from streamfuse.analysis.report.page import add_legend
from streamfuse.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Evaluation(EvaluationReport):
    """The figures of each matcher and fusion. It prints as a table, in a terminal or a notebook."""

    def to_arrow(self) -> pa.Table:
        """A row for each `system`, and a column for each figure that any of them has."""
        rows = [_flattened(row) for row in self._rows.values()]
        columns = {key: [row.get(key) for row in rows] for own in rows for key in own}
        return pa.table({"system": list(self._rows), **columns})

    def to_pandas(self) -> Any:
        """The same as a pandas frame, indexed by `system`."""
        return self.to_arrow().to_pandas().set_index("system")

    def plot_cmc(self, ax: "Axes | None" = None) -> "Axes":
        """Draws on these matplotlib axes, or on a new figure, and returns the axes."""
        if not self._defined("cmc"):
            raise InputError("There is no CMC to plot: it needs searches that have a mate.")
        return _drawn(self._cmc(), ax)

    def plot_det(self, ax: "Axes | None" = None) -> "Axes":
        """As `plot_cmc`. Both axes are in normal deviates, and labelled in percent."""
        if not any(self._curves.values()):
            raise InputError(
                "There is no DET to plot: it needs scores of mates and of all non-mates, not shortlists."
            )
        return _drawn(plots.det_figure(self._curves), ax)


def _flattened(row: Mapping[str, Any]) -> dict[str, float]:
    flat = dict(row)
    for at in row["ranks"] or ():
        flat |= {f"{key}@{at['rank']}": at[key] for key in ("cmc", "precision", "recall", "ndcg")}
    for at in row["fnir_at_fpir"] or ():
        flat |= {f"{key}@{at['target']:g}": at[key] for key in ("fnir", "threshold")}
    return {key: value for key, value in flat.items() if isinstance(value, float)}


def _drawn(figure: Figure, axes: "Axes | None") -> "Axes":
    if axes is None:
        import matplotlib.pyplot as plt

        _, axes = plt.subplots(figsize=figure.size, layout="constrained")
    figure.draw(axes)
    add_legend(axes, axes.legend)
    return axes

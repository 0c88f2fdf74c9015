"""The figures of the evaluate and predict reports."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri

from streamfuse.analysis.metrics.curve import Curve
from streamfuse.analysis.report.labels import short_labels
from streamfuse.analysis.report.page import COLOURS, INK, PHONE, Figure, Section
from streamfuse.analysis.theory.mixture import Density

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RATES = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
FEWER_RATES = (1e-4, 0.01, 0.2, 0.8)
DASHES = ("-", "--", ":", "-.")
WIDE = (7.0, 3.8)
SMALL = (3.4, 2.5)
CLASS_COLOURS = {"genuine": COLOURS[0], "impostor": COLOURS[5]}


def cmc_figure(systems: Mapping[str, Sequence[float] | None]) -> Figure:
    def draw(axes: "Axes") -> None:
        for rates, style in zip(systems.values(), _styles(systems), strict=True):
            if rates:
                axes.plot(np.arange(1, len(rates) + 1), rates, marker=".", markevery=[0], **style)
        axes.set(xlabel="Rank", ylabel="Mate found by this rank")
        axes.locator_params("x", integer=True)
        axes.yaxis.set_major_formatter(_percent)

    return Figure("CMC: the share of searches that find a mate by each rank. Higher is better.", draw, WIDE)


def det_figure(systems: Mapping[str, Curve | None]) -> Figure:
    def draw(axes: "Axes") -> None:
        drawn = [curve for curve in systems.values() if curve]
        # A rate of zero lies off the scale, so the axes start at the lowest that the trials can show.
        far, frr = (
            min(max(min(rates[rates > 0].min() for rates in kind) * 0.7, floor), 0.01)
            for kind, floor in [
                ([curve.far for curve in drawn], 1e-5),
                ([curve.frr for curve in drawn], 1e-4),
            ]
        )
        end = 0.6 if max(curve.eer for curve in drawn) < 0.4 else 0.97
        for curve, style in zip(systems.values(), _styles(systems), strict=True):
            if curve:
                x, y = (ndtri(rates.clip(1e-9, 1 - 1e-9)) for rates in curve.outline(600))
                if not curve.eer:  # its line lies off the scale
                    style["label"] += " (no errors)"
                axes.plot(x, y, **style)
        axes.axline((0, 0), slope=1, color="#9aa3ae", linewidth=0.6)
        for axis, rates in [(axes.xaxis, FEWER_RATES if _is_narrow(axes) else RATES), (axes.yaxis, RATES)]:
            axis.set_ticks(ndtri(rates), [_percent(rate) for rate in rates])
        axes.set(
            xlim=ndtri([far, end]), ylim=ndtri([frr, end]), xlabel="False accepts", ylabel="False rejects"
        )

    caption = (
        "DET: the fewest false rejects that a threshold gives at each rate of false accepts. Equal scores "
        "make steps. Lower left is better; the EER is on the grey line."
    )
    return Figure(caption, draw, WIDE)


def distribution_figure(
    name: str, curve: Curve, models: Mapping[str, Sequence[Density]] | None = None
) -> Figure:
    """`models` maps a label to its genuine and impostor densities."""

    def draw(axes: "Axes") -> None:
        # The far ends are left off, or one outlier would squeeze the rest into a single bar.
        scores, below = curve.thresholds[:-1], np.stack([curve.frr, 1 - curve.far])
        kept = scores[(below[:, 1:].max(axis=0) > 0.002) & (below[:, :-1].min(axis=0) < 0.98)]
        edges = np.histogram_bin_edges(kept, min(40, len(kept)))
        heights = [np.histogram(scores, edges, weights=np.diff(shares))[0] for shares in below]
        for side, (kind, colour) in enumerate(CLASS_COLOURS.items()):
            axes.stairs(heights[side], edges, fill=True, alpha=0.45, color=colour, label=kind)
        for (label, densities), dash in zip((models or {}).items(), ("--", "-"), strict=False):
            fine, half = np.linspace(edges[0], edges[-1], 200), (edges[1] - edges[0]) / 2
            for side, density in enumerate(densities):
                spread = density.stds.clip(half / 100)
                upper, lower = (ndtr((fine[:, None] + end - density.means) / spread) for end in (half, -half))
                shares = (upper - lower) @ density.shares
                axes.plot(fine, shares, dash, color=INK, linewidth=0.8, label=None if side else label)
        axes.set(xlabel="Score", ylabel="Share of the class", yscale="log", ylim=(1e-4, 1.2))
        axes.yaxis.set_major_formatter(_percent)
        axes.minorticks_off()

    return Figure(f"Scores of {name}.", draw, SMALL)


def correlation_section(names: Sequence[str], correlation: Mapping[str, Any]) -> Iterator[Section]:
    if len(names) > 1:
        figures = [correlation_figure(kind, names, matrix) for kind, matrix in correlation.items()]
        yield Section(
            "Correlations", ["The less alike two matchers are, the more their fusion gains.", *figures]
        )


def correlation_figure(kind: str, names: Sequence[str], matrix: Sequence[Sequence[float | None]]) -> Figure:
    def draw(axes: "Axes") -> None:
        values, places = np.array(matrix, np.float64), np.arange(len(names))
        mesh = axes.pcolormesh(places, places, values, cmap="RdBu_r", vmin=-1, vmax=1)
        if len(names) > (5 if _is_narrow(axes) else 8):
            axes.figure.colorbar(mesh)
        else:
            for (row, column), value in np.ndenumerate(values):
                text, colour = (
                    "-" if np.isnan(value) else f"{value:.2f}",
                    "white" if abs(value) > 0.6 else "black",
                )
                axes.text(column, row, text, ha="center", va="center", color=colour)
        # Columns are numbered, since they have no room for names.
        axes.set_xticks(places, map(str, places + 1), rotation=90 if len(names) > 9 else 0)
        axes.set_yticks(places, [f"{label}  {n}" for n, label in enumerate(short_labels(names, 16), 1)])
        axes.invert_yaxis()
        axes.grid(False)
        axes.spines[:].set_visible(False)

    side = max(2.4, 0.22 * len(names), 0.42 * min(len(names), 8))
    return Figure(f"Correlation of {kind} scores.", draw, (side + 1.7, side))


def agreement_figure(names: Sequence[str], series: Mapping[str, Sequence[float | None]]) -> Figure:
    """One row per system, with a mark for each way of finding its EER."""

    def draw(axes: "Axes") -> None:
        rates = np.array(list(series.values()), np.float64)
        # A logarithmic axis has no zero, so anything lower is drawn at its end.
        floor = max(np.min(rates[rates > 0], initial=0.01) / 2, 1e-6)
        rates, rows = rates.clip(floor), np.arange(len(names))
        axes.hlines(rows, np.fmin.reduce(rates), np.fmax.reduce(rates), color="#9aa3ae", linewidth=1)
        for label, own, marker in zip(series, rates, "os^", strict=False):
            if not np.isnan(own).all():
                axes.plot(
                    own,
                    rows,
                    marker,
                    label=label,
                    fillstyle="full" if marker == "o" else "none",
                    clip_on=False,
                )
        axes.set(xscale="log", xlabel="EER", ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(rows, short_labels(names, 18 if _is_narrow(axes) else 36))
        ticks = np.outer(
            10.0 ** np.arange(-6, 1),
            [1, 2, 5] if np.nanmax(rates) < (20 if _is_narrow(axes) else 300) * floor else [1],
        ).ravel()
        axes.set_xticks(ticks, [_percent(tick) for tick in ticks])
        axes.tick_params("x", labelrotation=45 if _is_narrow(axes) else 0)
        axes.set_xlim(floor, np.nanmax(rates) * 1.5)
        axes.minorticks_off()

    caption = "Predicted against measured EER. Marks on the left edge are at that rate or lower."
    return Figure(caption, draw, (6.5, 1.0 + 0.24 * len(names)))


def chimeric_figure(name: str, measure: str, true: float, values: Sequence[float]) -> Figure:
    def draw(axes: "Axes") -> None:
        counts, edges = np.histogram(values, 20, (min(*values, true) - 1e-4, max(*values, true) + 1e-4))
        axes.stairs(counts, edges, fill=True, alpha=0.6, label="chimeric users")
        axes.axvline(true, color=COLOURS[5], label="true users")
        axes.set(xlabel=measure, ylabel="Sets")
        axes.xaxis.set_major_formatter(_percent)
        axes.locator_params(nbins=4)
        axes.locator_params("y", integer=True)

    return Figure(f"{measure} of {name} on each chimeric set.", draw, SMALL)


def _styles(names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """A system keeps its look from figure to figure."""
    for place, label in enumerate(short_labels(names, 36)):
        dashes = DASHES[place // len(COLOURS) % len(DASHES)]
        yield {"label": label, "color": COLOURS[place % len(COLOURS)], "linestyle": dashes}


def _is_narrow(axes: "Axes") -> bool:
    return axes.figure.bbox.width <= (PHONE + 0.1) * axes.figure.dpi


def _percent(rate: float, _: object = None) -> str:
    return f"{100 * rate:.4g}%"

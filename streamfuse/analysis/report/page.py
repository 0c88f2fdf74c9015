"""The parts of a report, and the page that holds them. Every string is shown as text, never as markup."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F7F7F", "#332288")

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a matcher's name is a dollar sign
    "svg.fonttype": "none",
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "lines.linewidth": 1.5,
}


@dataclass(frozen=True)
class Table:
    """The first `text` columns are aligned left, and the figures after them right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str | None = None
    text: int = 1


@dataclass(frozen=True)
class Figure:
    """`draw` is handed matplotlib axes when the page is written. Labelled lines and patches get a legend.

    Labels are never read as formulas, so a logarithmic axis needs a formatter of plain text.
    """

    caption: str
    draw: "Callable[[Axes], object]"
    size: tuple[float, float] = (5.2, 4.0)  # inches; two of this width stand side by side


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Figure]  # a string is a paragraph


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    path.write_text(render("page.html", title=title, sections=sections, svg=_svg), "utf-8", "replace")


def render(template: str, **values: object) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda part: isinstance(part, Table)
    return environment.get_template(template).render(values)


def _svg(figure: Figure) -> str:
    import matplotlib.figure
    import matplotlib.style

    # A fixed salt gives the same page every time, and one per figure keeps their clip paths apart.
    with matplotlib.style.context(["default", {**STYLE, "svg.hashsalt": figure.caption}]):
        canvas = matplotlib.figure.Figure(figure.size, layout="constrained")
        axes = canvas.subplots()
        figure.draw(axes)
        _add_legend(axes)
        text = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
            canvas.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def _add_legend(axes: "Axes") -> None:
    # Left to itself, matplotlib would leave out a name that starts with an underscore.
    labels = {artist: str(artist.get_label()) for artist in [*axes.lines, *axes.patches, *axes.collections]}
    shown = {
        artist: label
        for artist, label in labels.items()
        if label and not label.startswith(("_child", "_nolegend"))
    }
    if shown and axes.get_legend() is None:
        legend = axes.figure.legend(
            shown, ["-"] * len(shown), loc="outside lower center", ncols=2, frameon=False
        )
        for text, label in zip(legend.get_texts(), shown.values(), strict=True):
            text.set_text(label)

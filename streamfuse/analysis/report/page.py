"""The parts of a report, and the page that holds them. Every string is shown as text, never as markup."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

# Okabe and Ito's colours, which stay apart for colour-blind readers, and a violet for light and dark pages.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F7F7F", "#8862D0")

# The page's style sheet finds these two by value, and swaps them in the dark theme.
INK, GRID = "#1c2430", "#e6e8eb"

# Inches. A wider figure is drawn again at this width, since its text would be too small if it were shrunk.
PHONE = 3.6

# What matplotlib calls an artist that was given no label.
UNLABELLED = re.compile(r"|_child\d+|_nolegend_")

STYLE: dict[Any, Any] = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], "none"),
    "text.parse_math": False,  # a dollar sign in a matcher's name is a dollar sign
    "svg.fonttype": "none",
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID,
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
    page = render("page.html", title=title, sections=sections, svg=_svg, phone=PHONE, ink=INK, grid=GRID)
    path.write_text(page, "utf-8", "replace")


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


def add_legend(axes: "Axes", place: "Callable[..., Legend]") -> None:
    """Left to itself, matplotlib would leave out a name that starts with _, and read $ as a formula."""
    if labels := _labels(axes):
        legend = place(labels, ["-"] * len(labels), frameon=False)
        for text, label in zip(legend.get_texts(), labels.values(), strict=True):
            text.set(text=label, parse_math=False)


def _labels(axes: "Axes") -> "dict[Artist, str]":
    labels = {artist: str(artist.get_label()) for artist in [*axes.lines, *axes.patches, *axes.collections]}
    return {artist: label for artist, label in labels.items() if not UNLABELLED.fullmatch(label)}


def _svg(figure: Figure, width: float) -> str:
    import matplotlib.figure
    import matplotlib.style

    # A fixed salt gives the same page every time, and one per figure keeps their clip paths apart.
    with matplotlib.style.context(["default", {**STYLE, "svg.hashsalt": f"{figure.caption}{width}"}]):
        canvas = matplotlib.figure.Figure((width, figure.size[1]), layout="constrained")
        axes = canvas.subplots()
        figure.draw(axes)
        labels = _labels(axes).values()
        columns = 2 if width > PHONE or max(map(len, labels), default=0) < 17 else 1
        canvas.set_figheight(figure.size[1] + 0.2 * -(-len(labels) // columns))
        add_legend(axes, partial(canvas.legend, loc="outside lower center", ncols=columns))
        text = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
            canvas.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]

"""How figures and alerts look on screen. Users' text is never read as markup or as control codes."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from streamfuse.formatting import alert_heading
from streamfuse.formatting import printable as printable

if TYPE_CHECKING:
    from rich.console import Console

    from streamfuse.plugin import Alert


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    screen = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not screen.is_terminal:
        screen.width = 200  # a pipe has no edge, and a folded table is hard to search
    return screen


def show_json(figures: Any) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False))


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], title: str | None = None, text: int = 1
) -> None:
    """The first `text` columns are aligned left, and the figures after them right."""
    from rich import box
    from rich.table import Table

    lines = [list(map(printable, row)) for row in (headings, *rows)]
    columns = list(zip_longest(*lines, fillvalue=""))
    # A space at each edge, and three between columns, or two if they are crowded.
    room, gaps = console().width - 2, len(columns) - 1
    widths = _widths(columns, room - 2 * gaps)
    table = Table(
        title=title and printable(title),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, int(sum(widths) + 3 * gaps <= room)),
    )
    for place, (heading, width) in enumerate(zip(lines[0], widths, strict=True)):
        table.add_column(heading, justify="left" if place < text else "right", overflow="fold", width=width)
    for line in lines[1:]:
        table.add_row(*line)
    console().print(table)


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int]:
    """Headings wrap first, then cells, and only then are words cut. Left to itself, rich cuts names early."""
    from rich.cells import cell_len

    def longest(texts: Iterable[str]) -> int:
        return max([1, *map(cell_len, texts)])

    widths = [longest(column) for column in columns]
    whole_cells = [longest([*heading.split(), *cells]) for heading, *cells in columns]
    whole_words = [longest(" ".join(column).split()) for column in columns]
    for floors in (whole_cells, whole_words, [1] * len(columns)):
        while sum(widths) > room and (loose := [n for n, floor in enumerate(floors) if widths[n] > floor]):
            widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def show_alert(alert: "Alert", screen: "Console | None" = None) -> None:
    from rich.text import Text

    heading = alert_heading(alert), "bold red" if alert.state == "firing" else "bold green"
    (screen or console()).print(
        Text.assemble(heading, printable(f" at probe {alert.sequence:,}: {alert.message}"))
    )

"""What evaluate, predict and drill return: figures that can show themselves as text or as a page."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from streamfuse.analysis.report.page import Section, Table, render, write_report
from streamfuse.formatting import printable


class Report(ABC):
    """`figures` is what the command prints with --json. It always has "notes"."""

    title: ClassVar[str]
    figures: dict[str, Any]

    @abstractmethod
    def sections(self, page: bool) -> Iterator[Section]:
        """The first holds the main result. A screen shows only their tables."""

    def save(self, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> None:
        """Write a self-contained web page with every table and plot. `inputs` names the data in it."""
        origin = f"Made by streamfuse {version('streamfuse')}"
        origin += f" from {', '.join(inputs)}." if inputs else "."
        headline, *rest = self.sections(page=True)
        write_report(Path(path), self.title, [headline, Section("Notes", [origin, *self._remarks()]), *rest])

    def __repr__(self) -> str:
        return "\n\n".join([*map(_as_text, self._headline()), "\n".join(map(printable, self._remarks()))])

    def _repr_html_(self) -> str:
        return render("notebook.html", tables=self._headline(), notes=self._remarks())

    def _remarks(self) -> list[str]:
        return [*(f"Warning: {own}" for own in self.figures.get("warnings", ())), *self.figures["notes"]]

    def _headline(self) -> list[Table]:
        return [part for part in next(self.sections(page=False)).parts if isinstance(part, Table)]


def _as_text(table: Table) -> str:
    rows = [list(map(printable, row)) for row in (table.headings, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust if place < table.text else str.rjust for place in range(len(widths))]
    lines = [
        "  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True))
        for row in rows
    ]
    return "\n".join([printable(table.title), *lines] if table.title else lines)

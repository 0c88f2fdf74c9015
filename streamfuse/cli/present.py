"""Sends a report to the screen, as tables or JSON, and to a web page."""

from collections.abc import Sequence
from pathlib import Path

from streamfuse.analysis.report import Report, Table
from streamfuse.cli.display import console, show_json, show_table
from streamfuse.formatting import printable


def present(report: Report, inputs: Sequence[Path], page: Path | None, as_json: bool) -> None:
    if page:
        report.save(page, [path.resolve().name for path in inputs])
    if as_json:
        show_json(report.figures)
        return
    for section in report.sections(page=False):
        for part in section.parts:
            if isinstance(part, Table):
                show_table(part.headings, part.rows, part.title or section.title, part.text)
    for note in [*report.figures["notes"], *([f"Report: {page}"] if page else [])]:
        console().print(printable(note))

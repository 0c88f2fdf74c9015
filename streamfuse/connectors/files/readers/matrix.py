"""A matrix in delimited text: one matcher's scores, with ids on both edges."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from streamfuse.arrays import Floats
from streamfuse.batch.build import make_batch
from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.headings import ID_HEADING, key
from streamfuse.connectors.files.tables.layout import Preview, Start, TextRows
from streamfuse.connectors.files.tables.numbers import NO_SCORE, is_fraction, is_number, is_score_text
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile

log = logging.getLogger(__name__)

# Headings of a list of comparisons. With numbers for ids, such a list has the shape of a narrow matrix.
LIST_HEADING = re.compile(r".*(score|similarity|distance)s?|rank|truth|label|(probe|candidate|gallery)(id)?")
NARROW = 8

# Headings of columns that hold neither a matrix's ids nor its scores.
REMARK = re.compile(r"(note|remark|comment|description)s?")
ROW_NUMBER = re.compile(r"|unnamed0|index|row|no")
LABELS = ("truth", "enrolled")
CLASS = re.compile(r"label|class|target|mate|groundtruth|true(id|label|class)")

SUMMARY = re.compile(r"(grand)?totals?|sum|mean|average|avg")

# Enough of a row to tell what it is.
GLANCE = 100


class MatrixReader(TextReader):
    """A matrix with ids on both edges, for one matcher that is named after the file."""

    name: ClassVar[str] = "matrix"
    layout: ClassVar[str] = "ids across the first row and down the first column, and scores between them"

    probes: Literal["rows", "columns"] = "rows"

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        filled = [(number, row) for number, row in enumerate(preview.rows) if len(row) > 1]
        for place, (number, header) in enumerate(filled):
            body = [row for _, row in filled[place + 1 :]]
            if not body and any(preview.rows[number + 1 :]) and ID_HEADING.fullmatch(key(header[0]) or "id"):
                body = [[row[0], ""] for row in preview.rows[number + 1 :] if row]  # not one score so far
            if not body or header[0].startswith("# "):
                continue
            width = max(map(len, body[:5]))
            # R, and anything separated by spaces, leaves out the corner.
            below_is_data = not sure or any(map(is_fraction, body[0][1:GLANCE]))
            if len(header) == width - 1 and preview.widths[number] == width and not is_fraction(body[0][-1]):
                header = [*header, ""]  # the corner is at the end
            if len(header) == width - 1 and header[0] and below_is_data:
                header = ["", *header]
            if len(header) < min(width, len(body[0])):
                continue
            ids, scores = _roles(header, partial(_column, body))
            kept = [ids, *scores[:GLANCE]]
            core = [[row[n] for n in kept if n < len(row)] or [""] for row in body]
            if not core[0][0] or not _mostly_scores(core):
                continue
            if sure and _doubtful([header[n] for n in kept], core):
                return None
            above = preview.rows[number - 1] if number else []
            if len(above) == len(header) > 2 and all(above[1:]) and preview.separator != " ":
                raise InputError(
                    f"Lines {number} and {number + 1} could both be the ids of a matrix. Keep one."
                )
            return Start(number + 1, header)
        return None

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        ids, columns = _roles(cells.names, lambda column: cells.columns[column].to_pylist())
        across, down = [cells.names[column] for column in columns], cells.ids(ids).to_pylist()
        if "" in across:
            raise InputError(f"Column {columns[across.index('')] + 1} has no id in the header.")
        if not columns:
            raise InputError("No column holds scores.")
        scores = cells.scores(columns)
        if _ends_in_summary(down, scores.T):
            raise cells.fault(len(down) - 1, ids, f"the row {down[-1]!r} sums up the others. Remove it.")
        if _ends_in_summary(across, scores):
            raise InputError(f"The column {across[-1]!r} sums up the others. Remove it.")
        for edge in (0, -1):
            if _is_no_candidate(across[edge], scores[edge], np.delete(scores, edge, axis=0)):
                raise InputError(
                    f"The column {across[edge]!r} may hold ids or classes, not scores. Call it probe_id or "
                    "truth if it holds those, or remove it. If it holds scores, move it off the edge."
                )
        if "probes" not in self.model_fields_set and not key(cells.names[ids]).startswith(("probe", "quer")):
            check_orientation(down, across, scores.T)
        if self.probes == "columns":
            # A column of text could be a probe on which the matcher wrote only errors.
            others = set(range(1, len(cells.names))) - {ids, *columns}
            cells.scores(column for column in others if not REMARK.fullmatch(key(cells.names[column])))
            return LoadedFile(make_batch(across, {matcher_name(path): scores}, gallery=down))
        batch = make_batch(down, {matcher_name(path): scores.T}, gallery=across)
        if (truth := cells.find("truth")) is not None and truth != ids:
            batch = batch.append_column("truth", cells.ids(truth, required=False))
        if (enrolled := cells.find("enrolled")) is not None:
            batch = batch.append_column("enrolled", cells.flags(enrolled))
        return LoadedFile(batch)


def check_orientation(down: Sequence[str], across: Sequence[str], scores: Floats) -> None:
    """With the same ids on both edges, no label and no other file can show a matrix to be turned."""
    if len(down) != len(across) or sorted(down) != sorted(across):
        return
    square = scores[np.ix_(np.argsort(down), np.argsort(across))]
    if np.allclose(square, square.T, equal_nan=True) or not np.isfinite(square).any():
        return
    # Mates are on the diagonal, so it shows which end is the better one.
    known = np.isfinite(square)
    centred = np.where(known, square - square[known].mean(), 0)
    square = np.where(known, centred if np.trace(centred) >= 0 else -centred, -np.inf)
    cause = "Both edges have the same ids"
    remedy = "Say which edge has the probes with --probes rows or --probes columns."
    if (square.argmax(axis=0) != square.argmax(axis=1)).any():
        raise InputError(f"{cause}, and the best matches differ by edge. {remedy}")
    log.warning("%s, and the rows are taken for the probes. %s", cause, remedy)


def _column(rows: TextRows, number: int) -> list[str]:
    return [row[number] if number < len(row) else "" for row in rows]


def _roles(header: Sequence[str], column: Callable[[int], Sequence[str]]) -> tuple[int, list[int]]:
    """The column of ids, and those of scores. Row numbers, labels and remarks may stand among them."""
    names, last = list(map(key, header)), len(header) - 1

    def is_text(number: int) -> bool:
        filled = [cell for cell in column(number) if cell.casefold() not in NO_SCORE]
        return bool(filled) and not any(map(is_number, filled))

    def is_aside(number: int) -> bool:
        remark = REMARK.fullmatch(names[number]) and not all(map(is_number, column(number)))
        return bool(remark) or names[number] in LABELS

    def holds_ids(number: int) -> bool:
        if ID_HEADING.fullmatch(names[number]):
            return not any(map(is_fraction, column(number)))
        return is_text(number) and len(set(column(number))) == len(column(number)) and not is_aside(number)

    numbering = [n for n, name in enumerate(names) if ROW_NUMBER.fullmatch(name) and _counts(column(n))]
    headed = [n for n, name in enumerate(names) if not name or ID_HEADING.fullmatch(name)]
    headed = [number for number in headed if number not in numbering and holds_ids(number)]
    if 0 in numbering:
        elsewhere = [1] if last > 1 and holds_ids(1) else headed
    elif is_aside(0) or (0 not in headed and names[0] and any(map(is_fraction, column(0)))):
        elsewhere = headed or [last] * holds_ids(last)
    else:  # whole numbers could be the ids
        elsewhere = headed if names[0] and all(map(is_score_text, column(0))) else []
    ids = elsewhere[0] if elsewhere else 0
    others = {ids, *(numbering if ids else ())}
    scores = [number for number in range(last + 1) if number not in others and not is_aside(number)]
    # In a narrow table, text after the ids is more likely a list's candidates.
    for edge in (0, -1) if len(header) > NARROW else (-1,):
        while len(scores) > 1 and is_text(scores[edge]):
            del scores[edge]
    return ids, scores


def _counts(cells: Sequence[str]) -> bool:
    """Row numbers keep their gaps when a frame is filtered or sorted."""
    return all(re.fullmatch(r"(0|[1-9][0-9]*)(\.0+)?", cell) for cell in cells)


def _is_no_candidate(name: str, own: Floats, others: Floats) -> bool:
    """Whether a column of whole numbers is named like labels, or far outside the fractions beside it."""
    if not others.size or not np.isfinite(own).all() or (own % 1).any():
        return False
    given = others[np.isfinite(others)]
    apart = len(np.unique(own)) > 2 and (given % 1).any() and np.median(own) > given.max()
    return bool(apart or (CLASS.fullmatch(key(name)) and len(own) > 1))


def _mostly_scores(body: TextRows) -> bool:
    """Not all, since a wrong cell deserves a message of its own. But the first row must be no header."""
    cells = [cell for row in body[:5] for cell in row[1:GLANCE]]
    return any(map(is_score_text, body[0][1:GLANCE])) and 2 * sum(map(is_score_text, cells)) > len(cells)


def _doubtful(header: Sequence[str], body: TextRows) -> bool:
    """Whether an edge may be scores rather than ids, or the whole a list of comparisons."""
    corner, across, down = header[0], header[1:GLANCE], [row[0] for row in body]
    if all(map(is_fraction, across)):
        return True
    if not corner:
        return False
    if is_number(corner) or any(map(is_fraction, [*across, *down])):
        return True
    if all(map(is_score_text, across)) and not ID_HEADING.fullmatch(key(corner)):
        return True
    listed = any(LIST_HEADING.fullmatch(key(name)) for name in across)
    return len(header) <= NARROW and (listed or len(set(down)) < len(down))


def _ends_in_summary(ids: Sequence[str], rows: Floats) -> bool:
    """An id is opaque, so its name alone is no proof."""
    if len(ids) < 3 or not SUMMARY.fullmatch(key(ids[-1])):
        return False
    with np.errstate(all="ignore"):
        sums = np.nansum(rows[:-1], axis=0)
        means = sums / np.isfinite(rows[:-1]).sum(axis=0)
        return any(np.isclose(rows[-1], summary, rtol=0.02).mean() > 0.5 for summary in (sums, means))

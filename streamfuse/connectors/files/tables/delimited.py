"""Reads delimited text with Arrow, once its layout is known."""

import io
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamfuse.arrays import Ints
from streamfuse.connectors.files.tables.cells import Cells, shown
from streamfuse.connectors.files.tables.layout import (
    PREVIEW_LINES,
    SPREADSHEET_ERROR,
    Start,
    commonest,
    read_text,
    split_line,
    tidy,
)
from streamfuse.connectors.files.tables.numbers import Decimal
from streamfuse.errors import InputError


def read_cells(
    path: Path,
    separator: str,
    start: Start,
    decimal: Decimal | None = None,
    mend: Callable[[bytes], bytes] = bytes,
) -> Cells:
    body = b"".join(read_text(path).split(b"\n", start.row)[start.row :])
    body = tidy(mend(body), separator.encode())
    preview = [line for line in map(bytes.decode, islice(io.BytesIO(body), PREVIEW_LINES)) if line.strip()]
    widths = [len(split_line(line, separator)) for line in preview if not line.startswith("#")]
    width = commonest(widths) if widths else len(start.names)
    width = len(start.names) if len(start.names) in widths else max(width, len(start.names), 1)
    texts, lines = _parse(body + b"\n", separator, width, start.row + 1)
    names = [*start.names, *[""] * (width - len(start.names))]
    # Where semicolons separate cells, points often group thousands.
    decimal = decimal or ("unknown" if separator == ";" else "likely point")
    cells = Cells(names, _columns(texts, width), lines, decimal=decimal)
    if b'"' in body and (broken := pc.index(pc.match_substring(texts, "\n"), True).as_py()) >= 0:
        column, row = divmod(broken, len(lines))
        raise cells.fault(row, column, "a quote is not closed on its line.")
    cells = _without_filler(cells, texts, len(start.names))
    if not start.implied:
        return cells
    cells.need_width(len(start.implied))
    return replace(cells, names=start.implied, implied=True)


def _parse(body: bytes, separator: str, width: int, first: int) -> tuple[pa.Array, Ints]:
    """Column after column in one array, since a matrix has too many for a call each; and the line numbers."""
    skipped: list[int] = []
    faults: list[str] = []

    def misshapen(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f'{separator} \t"\x1a') and not row.text.lstrip(' "').startswith("#"):
            hint = "" if row.actual_columns < width else " Does a number or an id hold the separator?"
            faults.append(
                f"Line {row.number + first - 1:,} has {row.actual_columns:,} cells where {width:,} are "
                f"expected: {shown(row.text)}.{hint}"
            )
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(body) + 1, column_names=list(map(str, range(width)))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=misshapen,
            ),
            pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        raise InputError(faults[0] if faults else str(error)) from error
    lines = np.delete(np.arange(len(table) + len(skipped)), skipped) + first
    texts = pa.chunked_array([chunk for column in table.columns for chunk in column.chunks], pa.string())
    return pc.utf8_trim_whitespace(texts.combine_chunks()), lines


def _without_filler(cells: Cells, texts: pa.Array, named: int) -> Cells:
    """Drop empty rows and columns, comments, and the header where joined files repeat it."""
    first, rows = cells.columns[0], len(cells.lines)
    filled = np.asarray(pc.binary_length(texts)).reshape(len(cells.names), rows) > 0
    beyond_first = filled[1:].any(axis=0)
    # Below a header, "#12" with scores beside it is an id. The forms without one take it for a comment.
    keep = beyond_first & ~np.asarray(pc.match_substring_regex(first, r"^#(\s|$)" if named else "^#"))
    keep |= filled[0] & ~np.asarray(pc.starts_with(first, "#"))
    keep |= np.asarray(pc.match_substring_regex(first, SPREADSHEET_ERROR))
    if named:
        for row in np.flatnonzero(keep & np.asarray(pc.equal(first, cells.names[0]))):
            pairs = zip(cells.columns, cells.names, strict=True)
            keep[row] = any(column[row].as_py() != name for column, name in pairs)
    if not keep.any():
        raise InputError("The table has no rows.")
    last = cells.lines[keep][-3:]
    if len(last) == 3 and last[2] - last[1] > 1 == last[1] - last[0]:
        cause = "{} stands alone below the table. Remove it if it is a note, or else the gap above it."
        cells.refuse((cells.lines == last[2]) & ~beyond_first, 0, cause)
    width = max(named, int(np.flatnonzero(filled[:, keep].any(axis=1))[-1]) + 1)
    if width > named > 0:
        cause = "{} has no heading. Does a number or an id hold the separator?"
        cells.refuse(filled[width - 1] & keep, width - 1, cause)
    columns = _columns(texts[: width * rows].filter(np.tile(keep, width)), width)
    return Cells(cells.names[:width], columns, cells.lines[keep], decimal=cells.decimal)


def _columns(texts: pa.Array, width: int) -> list[pa.Array]:
    rows = len(texts) // width
    return [texts.slice(number * rows, rows) for number in range(width)]

"""Finds where the table in a text file begins, and what separates its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.csv

from streamfuse.connectors.files.paths import MAX_LOADED_BYTES, check_loadable, matcher_name
from streamfuse.connectors.files.tables.headings import key

# A space stands for any run of spaces and tabs. Commas come late, because they are also decimal marks.
SEPARATORS = "\t;,| "
PREVIEW_LINES = 50
PREVIEW_CHARACTERS = 2**24

# A wider row can only be part of a matrix, and searching it for headings would be slow.
WIDEST_HEADER = 400

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')

# These begin as comments do.
SPREADSHEET_ERROR = r"^#(N/A|[A-Z/0]+[!?])$"

TextRows = Sequence[Sequence[str]]


class Start(NamedTuple):
    """The first row that holds data, counted from 0, and the header above it, if any."""

    row: int
    names: Sequence[str] = ()

    # What the columns are, where the form has no header to say it.
    implied: Sequence[str] = ()


class Preview(NamedTuple):
    """A file's first lines as trimmed cells, without the empty ones at the end."""

    rows: TextRows

    # How many cells each line has with the empty ones.
    widths: Sequence[int]

    separator: str

    # The file's, without its extension.
    name: str

    def data(self) -> dict[int, Sequence[str]]:
        """By number, the rows that are neither empty, nor comments, nor Excel's `sep=`."""
        return {
            number: row
            for number, row in enumerate(self.rows)
            if row and (not row[0].startswith(("#", "sep=")) or re.match(SPREADSHEET_ERROR, row[0]))
        }


Locate = Callable[[Preview], Start | None]


def open_text(path: Path) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig")


def read_text(path: Path) -> bytes:
    check_loadable(path.stat().st_size)
    blocks, size = [], 0
    with open_text(path) as file:
        while size <= MAX_LOADED_BYTES and (block := file.read(2**24).encode()):
            blocks.append(block)
            size += len(block)
    check_loadable(size)
    return b"".join(blocks)


def first_lines(path: Path) -> tuple[str, ...]:
    if not path.is_file():
        return ()
    with open_text(path) as file:
        text = file.read(2**16)
        while text.count("\n") < 4 and len(text) < PREVIEW_CHARACTERS and (more := file.read(len(text))):
            text += more
        text += file.readline(PREVIEW_CHARACTERS)
    return tuple(text.split("\n", PREVIEW_LINES)[:PREVIEW_LINES])


def find_table(path: Path, locate: Locate) -> tuple[str, Start] | None:
    """The first separator under which `locate` sees its table."""
    lines = first_lines(path)
    if JSON_START.match("".join(lines)):  # indented JSON would pass for spaced columns
        return None
    for preview in _previews(lines, matcher_name(path)):
        if start := locate(preview):
            return preview.separator, start
    return None


@lru_cache(maxsize=1)  # every reader asks in turn
def _previews(lines: tuple[str, ...], name: str) -> list[Preview]:
    # In "a, b, c" the spaces separate nothing.
    padded = 2 * sum(bool(re.search(r"[,;|]\s", line)) for line in lines) > sum(map(bool, lines))
    separators = SEPARATORS.rstrip(" ") if padded else SEPARATORS
    previews = []
    for separator in separators:
        rows = [_split(line, separator) for line in lines]
        previews.append(Preview(list(map(_trimmed, rows)), list(map(len, rows)), separator, name))
    return previews


def headed(*required: Sequence[str]) -> Locate:
    """Locates a header with one name out of each of these groups."""

    groups = [set(map(key, names)) for names in required]

    def locate(preview: Preview) -> Start | None:
        for number, row in enumerate(preview.rows):
            keys = set(map(key, row)) if len(required) <= len(row) <= WIDEST_HEADER else set()
            if all(keys & group for group in groups):
                return Start(number + 1, row)
        return None

    return locate


def headless(fits: Callable[[TextRows], bool], spaced: bool = True) -> Locate:
    """Locates rows without a header. Only comments may come before them: any other line could be data."""

    def locate(preview: Preview) -> Start | None:
        data = preview.data()
        if not data or (spaced and preview.separator != " "):
            return None
        width = commonest([len(row) for row in data.values()])
        return Start(min(data)) if fits([row for row in data.values() if len(row) == width]) else None

    return locate


def commonest(widths: list[int]) -> int:
    return Counter(widths).most_common(1)[0][0]


def tidy(text: bytes, separator: bytes) -> bytes:
    """One space between spaced cells, and none before an opening quote, where it would hide the quote."""
    if separator != b" ":
        return re.sub(re.escape(separator) + b' +"', separator + b'"', text) if b' "' in text else text
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator))
    except csv.Error:
        return [line]


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split_line(tidy(line.encode(), separator.encode()).decode(), separator)]


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]

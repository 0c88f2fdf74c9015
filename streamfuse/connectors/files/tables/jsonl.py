"""JSON Lines: one flat object on each line."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamfuse.arrays import Ints
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.layout import first_lines, read_text
from streamfuse.errors import InputError


def is_json_lines(path: Path) -> bool:
    lines = first_lines(path)
    return any(re.match(r'\s*\{\s*"', line) for line in lines) and not "".join(lines).lstrip().startswith("[")


def read_json_lines(path: Path) -> Cells:
    text = read_text(path)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    filled = pc.match_substring_regex(lines, r"\S")
    numbers = np.flatnonzero(np.asarray(filled)) + 1
    table = _by_arrow(text)
    if table is None or len(table) != len(numbers):
        table = _line_by_line(lines.filter(filled).to_pylist(), numbers)
    return Cells.of_table(table, numbers)


def _by_arrow(text: bytes) -> pa.Table | None:
    """Quick, but it takes no NaN and no mix of 7 and "7", and it names no line."""
    try:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(text), options)
    except pa.ArrowException:
        return None
    # It also takes an id that looks like a date for one, and would spell it another way.
    dates = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
    return table if dates in ([], ["time"]) else None


def _line_by_line(lines: list[str], numbers: Ints) -> pa.Table:
    """Every value as the text that was written."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
    columns: dict[str, dict[int, str]] = {}
    for row, line in enumerate(lines):
        try:
            record = decode(line)
            if not isinstance(record, dict):
                raise json.JSONDecodeError("Expecting an object", line, 0)
            for name, value in record.items():
                if value is not None:
                    cell = value if isinstance(value, str) else json.dumps(value)
                    (name + cell).encode()  # an escape can spell half a character
                    columns.setdefault(name, {})[row] = cell
        except (ValueError, RecursionError) as error:
            cause = (
                f"character {error.colno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else error
            )
            raise InputError(f"Line {numbers[row]:,}, {cause}. Each line must be one JSON object.") from error
    rows = range(len(lines))
    return pa.table({name: pa.array(map(cells.get, rows), pa.string()) for name, cells in columns.items()})

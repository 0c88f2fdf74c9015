"""JSON: a flat object on each line, an array of such objects, or {probe: {candidate: number}}."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamfuse.arrays import Ints
from streamfuse.connectors.files.tables.cells import Cells, shown
from streamfuse.connectors.files.tables.headings import CANDIDATE, PROBE, key
from streamfuse.connectors.files.tables.layout import JSON_START, first_lines, read_text
from streamfuse.errors import InputError

# Numbers stay the text that was written. An object is a tuple of pairs, so that a repeated key is not lost.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple)
_SPACE = re.compile(r"\s*")

Record = Iterable[tuple[str, Any]]


def is_json(path: Path) -> bool:
    lines = first_lines(path)
    return bool(JSON_START.match("".join(lines))) or any(JSON_START.match(line) for line in lines)


def read_json(path: Path, number: str) -> Cells:
    """`number` names the column that the numbers of the nested form go to: score or grade."""
    text = read_text(path)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    numbers = np.flatnonzero(np.asarray(pc.match_substring_regex(lines, r"\S"))) + 1
    # Arrow would make a column of every key of the nested form.
    if len(numbers) and re.fullmatch(r'\s*\{\s*"[^"]*"\s*:\s*[^\s{\[].*\}\s*', lines[numbers[0] - 1].as_py()):
        table = _by_arrow(text) if len(numbers) > 1 else None
        if table is not None and len(table) == len(numbers):
            return Cells.of_table(table, numbers)
    rows = [
        (line, record) for line, value in _values(text.decode()) for record in _records(value, line, number)
    ]
    places: Ints = np.array([line for line, _ in rows], np.int64)
    # In a document of many lines, the line on which it begins would be no help.
    on_lines = len(np.unique(places)) == len(numbers) == len(places)
    return Cells.of_table(_table([record for _, record in rows]), places if on_lines else None)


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


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value of the text, with the line on which it begins."""
    line, start, end = 1, 0, 0
    while (begin := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, begin), begin
        try:
            value, end = _DECODER.raw_decode(text, begin)
        except json.JSONDecodeError as error:
            place = f"Line {error.lineno:,}, character {error.colno}"
            raise InputError(f"{place}: {error.msg}. It is not valid JSON.") from error
        except RecursionError as error:
            raise InputError(f"Line {line:,}: The JSON is nested too deeply.") from error
        yield line, value


def _records(value: Any, line: int, number: str) -> Iterator[Record]:
    if isinstance(value, list) and all(isinstance(record, tuple) for record in value):
        yield from value
        return
    if not isinstance(value, tuple):
        raise InputError(f"Line {line:,}: Expected an object or an array of objects, not {shown(value)}.")
    names = {key(name) for name, _ in value}
    headed = [not names.isdisjoint(map(key, own)) for own in (PROBE, (*CANDIDATE, "truth", "score"))]
    nested = all(isinstance(inner, tuple | list | None) for _, inner in value)
    if nested and all(headed):  # by column, as pandas writes a frame
        columns = {name: dict(own if isinstance(own, tuple) else enumerate(own or ())) for name, own in value}
        rows = dict.fromkeys(row for own in columns.values() for row in own)
        yield from ([(name, own.get(row)) for name, own in columns.items()] for row in rows)
    elif nested or (number == "grade" and not any(headed)):
        for probe, inner in value:
            for candidate, amount in _entries(probe, inner, number) or [(None, None)]:
                yield ("probe_id", probe), ("candidate_id", candidate), (number, amount)
    else:
        yield value


def _entries(probe: str, inner: Any, number: str) -> list[tuple[Any, Any]]:
    """A probe's {candidate: number} or [[candidate, number]]. Its mates may also be named alone."""
    given = [inner] if isinstance(inner, str) else inner or ()
    entries: list[Any] = [(own, "1") if isinstance(own, str) and number == "grade" else own for own in given]
    for entry in entries:
        if not (isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[0], str)):
            raise InputError(f"Probe {probe!r} must have {{candidate: {number}}}, not {shown(entry)}.")
    return entries


def _table(records: list[Record]) -> pa.Table:
    columns: dict[str, dict[int, str | None]] = {}
    for row, record in enumerate(records):
        for name, value in record:
            text = value if value is None or isinstance(value, str) else json.dumps(value)
            columns.setdefault(name, {})[row] = text
    rows = range(len(records))
    try:
        return pa.table({name: pa.array(map(own.get, rows), pa.string()) for name, own in columns.items()})
    except UnicodeEncodeError as error:
        raise InputError(f"An escape spells half a character: {shown(error.object)}.") from error

"""Scores as people write them. A file has one decimal mark, which is never guessed."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Floats

# Unless commas say otherwise, "likely point" reads 1.234 as a fraction. "unknown" asks.
Decimal = Literal["point", "comma", "likely point", "unknown"]

NO_SCORE = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "-")
GROUPING = " '\u2019\u00a0\u202f"
MINUS = "\u2212"


def _pattern(mark: str, group: str) -> str:
    whole = rf"[1-9][0-9]{{0,2}}([{group}{GROUPING}][0-9]{{3}})+|[0-9]+"
    return rf"(?i)^[-+{MINUS}]?((({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"


PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_NUMBER = re.compile("(?i)" + "|".join(pattern.removeprefix("(?i)") for pattern in PATTERNS.values()))


class BadNumber(ValueError):
    def __init__(self, wrong: Bools, cause: str) -> None:
        super().__init__(cause)
        self.index = int(wrong.argmax())


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell))


def is_score_text(cell: str) -> bool:
    return is_number(cell) or cell.casefold() in NO_SCORE


def is_fraction(cell: str) -> bool:
    """Such a cell is far more likely a score than an id."""
    return is_number(cell) and ("." in cell or "," in cell)


def has_numbers(cells: pa.Array) -> bool:
    return any(pc.any(pc.match_substring_regex(cells, pattern)).as_py() for pattern in PATTERNS.values())


def parse_numbers(cells: pa.Array, decimal: Decimal) -> Floats:
    if decimal in ("point", "likely point"):
        try:
            return _floats(cells)
        except pa.ArrowInvalid:
            pass
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(NO_SCORE)), None, cells)
    mark = _decimal_mark(cells, decimal)
    cells = pc.replace_substring_regex(cells, f"[{'.' if mark == 'comma' else ','}{GROUPING}]", "")
    return _floats(pc.replace_substring(pc.replace_substring(cells, ",", "."), MINUS, "-"))


def _decimal_mark(cells: pa.Array, decimal: Decimal) -> str:
    def matching(pattern: str) -> Bools:
        return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))

    filled = np.asarray(cells.is_valid())
    misfits = {mark: filled & ~matching(pattern) for mark, pattern in PATTERNS.items()}
    if (neither := misfits["point"] & misfits["comma"]).any():
        raise BadNumber(neither, "is not a number.")
    mark = decimal if decimal in PATTERNS else min(misfits, key=lambda mark: int(misfits[mark].sum()))
    if misfits[mark].any():
        raise BadNumber(misfits[mark], f"does not fit the decimal {mark} of the other scores.")
    if decimal not in PATTERNS and not any(wrong.any() for wrong in misfits.values()):
        open_cells = matching("[.,]" if decimal == "unknown" else ",")
        if open_cells.any():
            raise BadNumber(
                open_cells,
                "could be a fraction or thousands, and no other score settles it. "
                "Add --format NAME:decimal=comma or --format NAME:decimal=point.",
            )
    return mark


def _floats(cells: pa.Array) -> Floats:
    return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))

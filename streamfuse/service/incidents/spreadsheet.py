"""Corrections as CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from streamfuse.service.limits import PAGE
from streamfuse.service.stream import Json

OF_CORRECTION = ("probe_id", "sequence", "was", "now", "was_match", "now_match")
COLUMNS = (*OF_CORRECTION, "matcher", "segment", "partition", "corrected_at")

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# Where a spreadsheet would see a formula, a number, a date or a truth value. One that splits cells at
# semicolons or tabs may also begin a cell after those, whatever the quotes say.
_NOT_TEXT = re.compile(
    rf"^(?=[\W\d_]|(?:true|false)\s*$|{_MONTH}\W*\d)"
    r"|(?<=[;\t\r\n])(?=(?:[^\S\t\r\n]|\")*+[-=+@])",  # within the cell, or the time would be quadratic
    re.IGNORECASE,
)


def corrections_csv(corrections: Iterable[Json]) -> Iterator[str]:
    yield "\ufeff"  # without it, Excel does not take the file for UTF-8
    rows = chain([COLUMNS], map(_row, corrections))
    while page := list(islice(rows, PAGE)):
        csv.writer(text := io.StringIO()).writerows(page)
        yield text.getvalue()


def _row(correction: Json) -> list[object]:
    alert = correction["alert"]
    values = [correction[key] for key in OF_CORRECTION] + [alert["matcher"], alert["segment"]]
    cells = [_NOT_TEXT.sub("'", value) if isinstance(value, str) else value for value in values]
    return [*cells, alert["figures"].get("partition"), correction["time"]]

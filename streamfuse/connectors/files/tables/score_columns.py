"""Which columns of a comparison table are matchers. Fused as one, a label makes any system look perfect."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Floats
from streamfuse.batch.schema import is_score
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable, check_matcher_count
from streamfuse.connectors.files.tables.headings import CANDIDATE, GRADE, LABEL, PROBE, key, words
from streamfuse.connectors.files.tables.numbers import has_numbers, is_score_text
from streamfuse.errors import InputError

# These describe a row or one matcher's view of it, so they are not the probe's context either.
ABOUT_ROWS = re.compile(r"|unnamed\d+|no|row(id|number)?|index(level\d+)?|rank|decision|threshold|(is)?match")
NOT_SCORES = {key(name) for name in (*PROBE, *CANDIDATE, *LABEL, "id", "class", "mate")} - set(GRADE)

BOX = re.compile(r".*\b([xy] ?(\d|min|max|center)?|[wh]|left|top|right|bottom|width|height)|b?box\b.*")
IDENTIFIER = re.compile(
    r"(.* )?(id|idx|index|rank|position|pos|label|class|number|fold|pair|subject|person|image|img) ?\d?"
)
DURATION = re.compile(r".*\b(latency|duration|elapsed|runtime|ms|millis(econds)?|sec(ond)?s?)\b.*")

# A table with such a column has one matcher, and other numbers in it are likely to be something else.
THE_SCORE = ("score", "distance", "dist", "similarity", "sim")
SCORE_WORD = re.compile(r"score|dist|sim|cos|bm25")

# Fewer repeats of a candidate's value than this may be chance.
FEWEST_REPEATS = 10


def score_columns(cells: Cells, table: ComparisonTable, columns: Sequence[int]) -> list[int]:
    """Those among `columns` that hold scores. One that may or may not is refused."""
    numeric = [
        column
        for column in columns
        if not ABOUT_ROWS.fullmatch(name := key(cells.names[column]))
        and name not in NOT_SCORES
        and _holds_numbers(cells.columns[column])
    ]
    box = [column for column in numeric if BOX.fullmatch(" ".join(words(cells.names[column])))]
    numeric = [column for column in numeric if len(box) < 4 or column not in box]
    if not numeric:
        if (named := cells.find(*THE_SCORE)) is not None:
            cells.scores([named])  # its error quotes the first cell that is no number
        raise InputError(f"No column holds scores. The columns are: {', '.join(cells.names)}.")
    main = next((own for name in THE_SCORE for own in numeric if key(cells.names[own]) == name), None)
    if main is not None:
        return _beside(cells, table, main, numeric)
    check_matcher_count(len(numeric))
    values = dict(zip(numeric, cells.scores(numeric), strict=True)) if len(numeric) > 1 else {}
    # A column that is the same throughout stays a matcher: it changes no ranking, and may be a stuck one.
    context = [column for column, own in values.items() if _describes_probes(table, own)]
    chosen = [column for column in numeric if column not in context] or numeric
    doubts = {column: _doubt(cells.names[column], table, values[column]) for column in chosen if values}
    if any(doubts.values()) and not all(doubts.values()):
        column = next(column for column in chosen if doubts[column])
        raise _undecided(cells, column, str(doubts[column]), [own for own in chosen if not doubts[own]])
    return chosen


def is_binary(values: Floats) -> bool:
    return set(np.unique(values[~np.isnan(values)])[:3]) in ({0, 1}, {-1, 1})


def _beside(cells: Cells, table: ComparisonTable, main: int, numeric: Sequence[int]) -> list[int]:
    name = key(cells.names[main])
    # With one candidate for each probe, a matcher's column is as steady as one that describes the probe.
    single = name != "score" and not table.varies(cells.columns[main])
    chosen = [column for column in numeric if column == main or single or table.varies(cells.columns[column])]
    for column in chosen:
        if column != main and (name == "score" or not SCORE_WORD.search(key(cells.names[column]))):
            raise _undecided(cells, column, f"stands beside {cells.names[main]!r}", [main])
    return chosen


def _describes_probes(table: ComparisonTable, values: Floats) -> bool:
    steady = not table.varies(pa.array(np.nan_to_num(values, nan=np.inf)))
    return steady and len(np.unique(values)) > 1


def _doubt(name: str, table: ComparisonTable, values: Floats) -> str | None:
    given = values[~np.isnan(values)]
    if is_binary(given):
        return "holds only two values, as a label does"
    grades = len(given) >= 2 * FEWEST_REPEATS and given.min() == 0 and np.isin(given, range(5)).all()
    if grades or key(name) in (*GRADE, "gain"):
        return "looks like grades of relevance"
    if DURATION.fullmatch(" ".join(words(name))):
        return "is named like a length of time"
    if IDENTIFIER.fullmatch(" ".join(words(name))) and (given == np.round(given)).all():
        return "holds whole numbers, and is named like an id or a rank"
    if table.repeats_by_candidate(values) >= FEWEST_REPEATS and given.min() < given.max():
        return "has one value for each candidate, whatever the probe"
    return None


def _undecided(cells: Cells, column: int, why: str, sure: Sequence[int]) -> InputError:
    name, others = cells.names[column], ",".join(cells.names[own] for own in sure)
    return InputError(
        f"The column {name!r} {why}, so it may or may not be a matcher. Choose with "
        f"--format NAME:scores={others} or --format NAME:scores={others},{name}."
    )


def _holds_numbers(values: pa.Array) -> bool:
    """One number is enough: a slip of the pen among scores must be reported, not make them a note."""
    if values.type != pa.string():
        return is_score(values.type) or bool(pa.types.is_decimal(values.type))
    return has_numbers(values) or all(map(is_score_text, values.drop_null().unique().to_pylist()))

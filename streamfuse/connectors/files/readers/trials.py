"""Verification trials, one to a line. Ids, a label or the file's name say which are genuine."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Floats
from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.readers.text import TextReader
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.comparisons import ComparisonTable, check_matcher_count, encode
from streamfuse.connectors.files.tables.headings import CANDIDATE, ID_HEADING, LABEL, PROBE, is_label, key
from streamfuse.connectors.files.tables.layout import Preview, Start, TextRows, commonest, headed, headless
from streamfuse.connectors.files.tables.numbers import is_fraction, is_number, is_score_text
from streamfuse.connectors.files.tables.score_columns import is_binary, score_columns
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile

# A word in the name of a file that holds one class. The `loose` ones may also mean something else.
CLASS_WORD = re.compile(
    r"(?i)[-_. ]?(?<![a-z])((?P<impostor>impost[eo]rs?)|genuines?|(?P<loose>"
    r"(?P<no>non[-_]?(targets?|match|mated)|imp|false|neg(atives?)?)"
    r"|targets?|match|mated|gen|true|pos(itives?)?|clients?))(?![a-z])"
)


class TrialsReader(TextReader):
    """Verification trials: scores after two ids, beside a label, or in a file for each class."""

    name: ClassVar[str] = "trials"
    layout: ClassVar[str] = (
        "lines of true id, claimed id and scores; lines of a label and scores; or a score on each line, "
        "in files with genuine and impostor in their names"
    )

    # Names for the columns of scores; or, under a header, which columns they are.
    matchers: str | None = None
    scores: str | None = None

    @classmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        def with_ids(data: TextRows) -> bool:
            if len(data[0]) < 3 or not all(map(is_score_text, data[0][2:])):
                return False
            return not sure or _can_only_be_trials(data)

        return _labelled(preview) or _one_class(preview) or headless(with_ids, spaced=sure)(preview)

    def load(self, cells: Cells, path: Path) -> LoadedFile:
        name, width = matcher_name(path), len(cells.names)
        if not any(cells.names):
            scores = self._named(cells, range(2, width), [f"score{n}" for n in range(1, width - 1)])
            labels = [column for column, own in enumerate(scores.values(), 2) if is_binary(own)]
            if 0 < len(labels) < len(scores) and not self.matchers:
                raise InputError(
                    f"Column {labels[0] + 1} holds only two values, as a label does. Remove it, or name "
                    "every column of scores with --format trials:matchers=A,B."
                )
            return LoadedFile(trial_batch(cells.ids(0), cells.ids(1), scores))
        if (label := cells.find(*LABEL)) is not None:
            grades = cells.grades(label)
            cells.refuse(np.isnan(grades), label, "the label is missing.")
            rows = pa.array(np.arange(len(grades))).cast(pa.string())
            chosen = [cells.need(own) for own in self.scores.split(",")] if self.scores else []
            others = [column for column in range(width) if column != label]
            columns = chosen or score_columns(cells, ComparisonTable(rows, rows), others)
            names = [name if key(cells.names[own]) == "score" else cells.names[own] for own in columns]
            return numbered_trials(grades > 0, self._named(cells, columns, names))
        genuine, name = class_of(name) or (True, name)
        scores = self._named(cells, [score := cells.need("score")], [name])
        first = cells.columns[score][:10].to_pylist()
        if cells.implied and width == 1 and first[0] == "0" and any(map(is_fraction, first)):
            raise cells.fault(0, 0, "'0' may be a score, or pandas' heading. Write 0.0, or remove it.")
        paired = list(cells.names) == ["", "", "score"]
        pairs = pc.binary_join_element_wise(cells.ids(0), cells.ids(1), ":") if paired else None
        return numbered_trials(np.full(len(cells.lines), genuine), scores, pairs)

    def _named(self, cells: Cells, columns: Sequence[int], names: Sequence[str]) -> dict[str, Floats]:
        count, names = len(columns), self.matchers.split(",") if self.matchers else names
        check_matcher_count(count)
        if len(set(names)) != count or len(names) != count:
            raise InputError(f"There are {count} columns of scores, so {count} different names are needed.")
        return dict(zip(names, cells.scores(columns), strict=True))


def class_of(name: str) -> tuple[bool, str] | None:
    """Whether the name says genuine or impostor, and what is left of it for the matcher."""
    found = min(CLASS_WORD.finditer(name), key=lambda word: bool(word["loose"]), default=None)
    if not found:
        return None
    rest = (name[: found.start()] + name[found.end() :]).strip("-_. ")
    genuine, other = _is_genuine(found), CLASS_WORD.search(rest)
    names_both = other and not other["loose"] and _is_genuine(other) != genuine
    return None if names_both else (genuine, rest or "score")


def _is_genuine(word: re.Match[str]) -> bool:
    return not (word["impostor"] or word["no"])


def _labelled(preview: Preview) -> Start | None:
    """A label before or after the scores, or under a heading."""
    if (start := headed(LABEL)(preview)) and _heads_trials(start.names, preview.rows[start.row :]):
        return start
    for label in (0, -1):

        def fits(data: TextRows, label: int = label) -> bool:
            scores = [row[1:] if label == 0 else row[:-1] for row in data]
            if not scores[0] or not all(is_label(row[label]) for row in data):
                return False
            # Whole numbers could be ids, or what follows a decimal comma.
            fractions = all(any(map(is_fraction, column)) for column in zip(*scores, strict=True))
            alone = len(scores[0]) == 1 and not all(is_label(row[0]) for row in scores)
            plain = (fractions and len(data) > 2) or (alone and (fractions or preview.separator != ","))
            return plain and all(map(is_score_text, scores[0]))

        if start := headless(fits, spaced=False)(preview):
            count = commonest([len(row) for row in preview.data().values()]) - 1
            names = ["score"] if count == 1 else [f"score{n + 1}" for n in range(count)]
            return start._replace(implied=["label", *names] if label == 0 else [*names, "label"])
    return None


def _heads_trials(header: Sequence[str], body: TextRows) -> bool:
    """Not a line of data with `target` in it, nor the header of a comparison table or a matrix."""
    names = list(map(key, header))
    label = next(names.index(name) for name in map(key, LABEL) if name in names)
    labels = [row[label] for row in body if len(row) == len(names) > 1]
    return (
        2 * sum(map(is_label, labels)) > len(labels)
        and not any(map(is_number, header))
        and not all(set(names) & set(map(key, own)) for own in (PROBE, CANDIDATE))
        and ("score" in names or not any(map(ID_HEADING.fullmatch, names)))
    )


def _one_class(preview: Preview) -> Start | None:
    """The score is the last cell, after no id, one, or a pair."""
    loose = all(word["loose"] for word in CLASS_WORD.finditer(preview.name))
    rows = list(preview.data().items())
    if not rows or class_of(preview.name) is None:
        return None
    if (start := headed(["score"])(preview)) and (len(start.names) == 1 or not loose):
        has_probes = set(map(key, start.names)) & set(map(key, PROBE))
        return None if has_probes or re.search("[,;|]", start.names[0]) else start
    top = rows[0][1]
    if not is_score_text(top[-1]) or not top[0] or top[0].startswith(","):
        # A header with a comma in it shows that the commas below are no decimal marks.
        rows = rows[1:] if len(top) > 1 or "," not in top[0] else []
    data = [row for _, row in rows if len(row) == len(rows[0][1])]
    if not data or len(data[0]) > (1 if loose else 3) or len(top) > len(data[0]):
        return None
    mostly_scores = 2 * sum(is_score_text(row[-1]) for row in data) > len(data)
    # Under a header, or as nothing but whole numbers, three columns are a table or a matrix.
    is_table = len(top) > 2 and (top is not data[0] or all(cell.isdecimal() for row in data for cell in row))
    if not mostly_scores or is_table or any(map(is_fraction, data[0][:-1])):
        return None
    return Start(rows[0][0], implied=[*[""] * (len(data[0]) - 1), "score"])


def _can_only_be_trials(data: TextRows) -> bool:
    """Not Bob's columns, a bare matrix, or probes and candidates, where no pair would come twice."""
    pairs = [(row[0], row[1]) for row in data]
    return (
        len(data[0]) > 3
        and any(is_fraction(row[-2]) for row in data)
        and not (
            len(data[0]) == 4 and len(set(pairs)) == len(pairs) and all(is_label(row[3]) for row in data)
        )
        and not any(is_fraction(cell) for pair in pairs for cell in pair)
        and (len(set(pairs)) < len(pairs) or any(true == claimed for true, claimed in pairs))
    )


def trial_batch(
    true: pa.Array, claimed: pa.Array, scores: Mapping[str, Floats], labels: Sequence[pa.Array] = ()
) -> pa.RecordBatch:
    """A probe for each trial, with the claimed id as its only candidate.

    Its id is TRUE:CLAIMED:N for the Nth such trial, so other matchers' files line up in any order of pairs.
    """
    probes = _counted(pc.binary_join_element_wise(true, claimed, *labels, ":"))
    return _trials(probes, claimed, {"truth": true}, scores)


def numbered_trials(
    genuine: Bools, scores: Mapping[str, Floats], pairs: pa.Array | None = None
) -> LoadedFile:
    """Trials whose people are unknown: genuine:1, impostor:2 and so on by row, or else by their pair."""
    rows = pa.array(np.arange(len(genuine)) + 1).cast(pa.string()) if pairs is None else _counted(pairs)
    probes = pc.binary_join_element_wise(pc.if_else(genuine, "genuine", "impostor"), rows, ":")
    # A reference of its own for each, since confidence intervals resample people.
    claimed = pc.binary_join_element_wise(probes, "reference", ":")
    labels = {"truth": pc.if_else(genuine, claimed, None), "enrolled": pa.array(genuine)}
    return LoadedFile(_trials(probes, claimed, labels, scores), positional=pairs is None)


def _counted(pairs: pa.Array) -> pa.Array:
    codes, _ = encode(pairs)
    order = np.argsort(codes, kind="stable")
    repeat = np.empty_like(codes)
    repeat[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order]) + 1
    return pc.binary_join_element_wise(pairs, pa.array(repeat).cast(pa.string()), ":")


def _trials(
    probes: pa.Array, claimed: pa.Array, labels: Mapping[str, pa.Array], scores: Mapping[str, Floats]
) -> pa.RecordBatch:
    table = ComparisonTable(probes, claimed)
    for name, column in labels.items():
        table.add(name, column)
    for name, own in scores.items():
        table.add_matcher(name, own, listed=True)
    return table.batch()

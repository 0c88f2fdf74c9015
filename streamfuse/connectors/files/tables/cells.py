"""A table's cells, and messages that point at one of them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Floats, Ints
from streamfuse.batch.plain import plain_column
from streamfuse.batch.schema import PROBE_FIELDS, is_id, is_score
from streamfuse.connectors.files.tables.headings import GENUINE, IMPOSTOR, key
from streamfuse.connectors.files.tables.numbers import BadNumber, Decimal, parse_numbers
from streamfuse.errors import InputError

YES, NO = ("true", "yes", "1", "1.0", "t", "y"), ("false", "no", "0", "0.0", "f", "n")


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


@dataclass(frozen=True)
class Cells:
    """Columns are text, unless the file has types of its own. `lines` numbers the rows as an editor would."""

    names: Sequence[str]
    columns: Sequence[pa.Array]
    lines: Ints
    unit: str = "Line"
    decimal: Decimal = "likely point"

    # The names come from the form of the file, which has no header.
    implied: bool = False

    @classmethod
    def of_table(cls, table: pa.Table, lines: Ints | None = None) -> "Cells":
        table.validate(full=True)
        if not len(table):
            raise InputError("The table has no rows.")
        columns = [
            column.cast(pa.string()) if is_id(column.type) and not is_score(column.type) else column
            for column in map(plain_column, table.columns)
        ]
        arrays = [column.combine_chunks() for column in columns]
        if lines is None:
            return cls(table.column_names, arrays, np.arange(len(table)), "Row")
        return cls(table.column_names, arrays, lines)

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that is there, however it is spelled."""
        keys = list(map(key, self.names))
        for name in names:
            found = [number for number, own in enumerate(keys) if own == key(name)]
            if len(found) > 1:
                raise InputError(f"Columns {found[0] + 1} and {found[1] + 1} are both the {names[0]} column.")
            if found:
                return found[0]
        return None

    def need(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            raise InputError(f"There is no {names[0]} column. The columns are {shown(list(self.names))}.")
        return column

    def need_width(self, *widths: int) -> int:
        if len(self.names) not in widths:
            raise InputError(f"Lines have {len(self.names)} cells, not {' or '.join(map(str, widths))}.")
        return len(self.names)

    def fault(self, row: int, column: int, cause: str) -> InputError:
        name = f" ({self.names[column]})" if self.names[column] else ""
        return InputError(f"{self.unit} {self.lines[row]:,}, column {column + 1}{name}: {cause}")

    def refuse(self, wrong: Any, column: int, cause: str) -> None:
        """Raise for the first row that is wrong. `{}` in the cause stands for its cell."""
        rows = np.flatnonzero(np.asarray(wrong, bool))
        if len(rows):
            row = int(rows[0])
            raise self.fault(row, column, cause.replace("{}", shown(self.columns[column][row].as_py()), 1))

    def ids(self, column: int, required: bool | Bools = True) -> pa.Array:
        """Text, with null for an empty cell."""
        values = self.columns[column]
        if not is_id(values.type):
            raise self.fault(0, column, f"ids must be text or integers, not {values.type}.")
        values = values.cast(pa.string())
        ids = pc.if_else(pc.equal(values, ""), None, values)
        self.refuse(np.asarray(ids.is_null()) & required, column, "the id is missing.")
        if self.unit != "Line" or pc.all(pc.ascii_is_printable(values)).as_py():
            return ids
        hidden = pc.match_substring_regex(ids, r"[\x00-\x08\x0e-\x1f\x{feff}]").fill_null(False)
        self.refuse(hidden, column, "{} holds an invisible character.")
        return _one_spelling(ids)

    def scores(self, columns: Iterable[int]) -> Floats:
        """Columns x rows, with NaN for an empty cell. All of them share one decimal mark."""
        chosen = list(columns)
        scores = np.empty((len(chosen), len(self.lines)))
        texts = []
        for place, column in enumerate(chosen):
            values = self.columns[column]
            if values.type == pa.string():
                texts.append(place)
            elif is_score(values.type) or pa.types.is_decimal(values.type):
                scores[place] = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            else:
                raise self.fault(0, column, f"scores must be numbers, not {values.type}.")
        if texts:
            values = pa.concat_arrays([self.columns[chosen[place]] for place in texts])
            try:
                scores[texts] = parse_numbers(values, self.decimal).reshape(len(texts), -1)
            except BadNumber as error:
                place, row = divmod(error.index, len(self.lines))
                cause = f"{shown(values[error.index].as_py())} {error}"
                raise self.fault(row, chosen[texts[place]], cause) from error
        return scores

    def flags(self, column: int) -> pa.Array:
        words = pc.utf8_lower(self.columns[column].cast(pa.string())).fill_null("")
        known = pc.is_in(words, pa.array([*YES, *NO, ""]))
        self.refuse(pc.invert(known), column, "{} is neither true nor false.")
        return pc.if_else(pc.equal(words, ""), None, pc.is_in(words, pa.array(YES)))

    def grades(self, column: int) -> Floats:
        """Labels as numbers, with NaN for an empty cell. A word such as `target` is 1, and `nontarget` 0."""
        values = self.columns[column]
        if values.type in (pa.string(), pa.bool_()):
            words = pc.utf8_lower(values.cast(pa.string()))
            for spellings, number in ((GENUINE, "1"), (IMPOSTOR, "0")):
                words = pc.if_else(pc.is_in(words, pa.array(spellings)), number, words)
            values = words
        columns = [values if number == column else own for number, own in enumerate(self.columns)]
        grades: Floats = replace(self, columns=columns).scores([column])[0]
        return grades

    def times(self, column: int) -> pa.Array:
        """A time without a zone is in UTC."""
        values, kind = self.columns[column], PROBE_FIELDS.field("time").type
        if not pa.types.is_timestamp(values.type):
            text = values.cast(pa.string()).fill_null("")
            text = pc.replace_substring_regex(text, r"^(\d{4})/(\d\d)/", r"\1-\2-")
            clock = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
            wrong = pc.invert(pc.match_substring_regex(text, f"^$|{clock}"))
            self.refuse(wrong, column, "{} is not a time such as 2025-01-31T09:30:00Z.")
            text = pc.replace_substring_regex(text, r"^(.{10})$", r"\1T00:00")
            text = pc.replace_substring_regex(text, r"^(.{11}[\d:.]+)$", r"\1Z")
            values = pc.if_else(pc.equal(text, ""), None, text).cast(pa.timestamp("ns", "UTC"))
        return pc.cast(values, options=pc.CastOptions(kind, allow_time_truncate=True))


def _one_spelling(ids: pa.Array) -> pa.Array:
    """Unicode has two ways to write é. Where a column has both, they are one id; else it stays as it is."""
    encoded = ids.dictionary_encode()
    written = encoded.dictionary.to_pylist()
    composed = [unicodedata.normalize("NFC", own) for own in written]
    counts = Counter(composed)
    spelled = [new if counts[new] > 1 else old for old, new in zip(written, composed, strict=True)]
    return pa.array(spelled, pa.string()).take(encoded.indices)

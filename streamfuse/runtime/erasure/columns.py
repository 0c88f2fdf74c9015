"""Finds and replaces ids in Arrow arrays, however deeply they are nested."""

from collections.abc import Callable, Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools
from streamfuse.runtime.erasure.erasure import Erasure

_NO_LETTER = r"[^\pL\pN]"


def rows_where(array: pa.Array, test: Callable[[pa.Array], pa.Array | None]) -> Bools:
    """Whether any value within each row passes the test, which gives None for a type that cannot."""
    kind, found = array.type, np.zeros(len(array), bool)
    if isinstance(kind, pa.BaseExtensionType):
        return rows_where(array.storage, test)
    if pa.types.is_map(kind):
        return rows_where(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))), test)
    if pa.types.is_struct(kind):
        for field in array.flatten():
            found |= rows_where(field, test)
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        rows = np.repeat(np.arange(len(array)), np.asarray(pc.list_value_length(array).fill_null(0)))
        found[rows[rows_where(array.flatten(), test)]] = True
    elif (passed := test(array)) is not None:
        found |= np.asarray(passed.fill_null(False))
    return found


def equal_to(array: pa.Array, ids: Collection[str]) -> Bools:
    def test(values: pa.Array) -> pa.Array | None:
        if pa.types.is_string(values.type) or pa.types.is_integer(values.type):
            return pc.is_in(values.cast(pa.string()), pa.array(list(ids), pa.string()))
        return None

    return rows_where(array, test)


def mentioning(array: pa.Array, ids: Collection[str]) -> Bools:
    """As a number, as a word of some text, or anywhere in bytes."""

    def test(values: pa.Array) -> pa.Array | None:
        if ids and pa.types.is_string(values.type):
            words = _any_of(map(ord, own) for own in ids)
            return pc.match_substring_regex(values, f"(^|{_NO_LETTER})({words})({_NO_LETTER}|$)")
        if ids and (pa.types.is_binary(values.type) or pa.types.is_fixed_size_binary(values.type)):
            return pc.match_substring_regex(values.cast(pa.binary()), _any_of(map(str.encode, ids)))
        return None

    return equal_to(array, ids) | rows_where(array, test)


def to_empty(passed: pa.Array, erasure: Erasure, named: Bools) -> Bools:
    """The cells of a passed-through column. A small number counts only in rows that have `named` a person."""
    return mentioning(passed, erasure.distinctive) | (named & equal_to(passed, erasure.people))


def emptied(array: pa.Array, rows: Bools) -> pa.Array:
    """A copy with nulls in these rows, and none of their bytes."""
    return array.take(pa.array(np.arange(len(array)), mask=rows))


def replaced(array: pa.Array, names: dict[str, str]) -> pa.Array:
    """Of text, or of lists of text."""
    if pa.types.is_list(array.type):
        array = pa.concat_arrays([array])
        values = replaced(array.values, names)
        return pa.ListArray.from_arrays(array.offsets, values, array.type, mask=array.is_null())
    places = pc.index_in(array, pa.array(list(names), pa.string()))
    return pc.coalesce(pa.array(list(names.values()), pa.string()).take(places), array)


def with_fields(array: pa.Array, change: Callable[[str, pa.Array], pa.Array]) -> pa.Array:
    """A struct array, with each field changed."""
    fields = [change(name, field) for name, field in zip(array.type.names, array.flatten(), strict=True)]
    return pa.StructArray.from_arrays(fields, array.type.names, mask=array.is_null()) if fields else array


def _any_of(spellings: Iterable[Iterable[int]]) -> str:
    """For RE2, which reads text by code point and bytes one by one."""
    return "|".join("".join(rf"\x{{{code:x}}}" for code in codes) for codes in spellings)

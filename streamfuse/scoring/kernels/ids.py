"""Candidate ids as compiled code sees them: integer refs into one array of text."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import types

from streamfuse.arrays import AnyArray, Keys, Refs, frozen
from streamfuse.scoring.kernels.compiled import inlined, intrinsic, kernel

NO_REF = -1
_NO_IDS = np.zeros(1, np.int32)


class Text(NamedTuple):
    """The buffers of an Arrow string array whose first `ordered` entries are sorted and distinct."""

    offsets: Refs
    data: AnyArray
    ordered: int

    @classmethod
    def of(cls, ids: pa.Array, ordered: int = 0) -> "Text":
        _, offsets, data = ids.buffers()
        starts = np.frombuffer(offsets, np.int32, len(ids) + 1, ids.offset * 4) if len(ids) else _NO_IDS
        aligned = starts if starts.flags.aligned else starts.copy()
        return cls(frozen(aligned), frozen(np.frombuffer(data or b"", np.uint8)), ordered)


@dataclass(frozen=True)
class IdPool:
    """Every id that a ref can point to. `keys` ends with an extra 0, which NO_REF picks."""

    ids: pa.Array
    text: Text
    keys: Keys

    @classmethod
    def of_sorted(cls, ids: pa.Array) -> "IdPool":
        return cls(ids, Text.of(ids, len(ids)), np.append(id_keys(ids), np.uint64(0)))

    def extended(self, more: list[pa.Array]) -> "IdPool":
        ids = pa.concat_arrays([self.ids, *more])
        known, keys = len(self.ids), np.zeros(len(ids) + 1, np.uint64)
        keys[:known] = self.keys[:-1]
        text = Text.of(ids, self.text.ordered)
        hash_ids(Text(text.offsets[known:], text.data, 0), keys[known:-1])
        return IdPool(ids, text, keys)

    def take(self, refs: Refs) -> pa.Array:
        flat = refs.ravel()
        return self.ids.take(pa.array(flat, mask=flat < 0))

    def find(self, ids: pa.Array) -> Refs:
        """The refs of these ids among the sorted ones."""
        refs = np.empty(len(ids), np.int32)
        _find_all(self.text, Text.of(ids.fill_null("")), refs)
        return refs


def id_keys(ids: pa.Array) -> Keys:
    """64-bit hashes, with 0 for null. Stored state holds them, so the function must never change."""
    keys = np.zeros(len(ids), np.uint64)
    if ids.null_count < len(ids):
        hash_ids(Text.of(ids), keys)
        if ids.null_count:
            keys[np.asarray(ids.is_null())] = 0
    return keys


def scrambled(values: Keys) -> Keys:
    """SplitMix64's output function: fixed, evenly spread stand-ins for random numbers."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


@intrinsic
def _load_word(_: Any, data: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(start, arguments[1].type.as_pointer()), align=1)

    return types.uint64(data, types.int64), emit


@inlined
def word_at(data: AnyArray, at: int, stop: int) -> np.uint64:
    """Up to eight bytes before `stop`, as one little-endian number."""
    word = np.uint64(0)
    if at + 8 <= len(data):
        word = np.uint64(_load_word(data, at)) & (~word >> np.uint64(64 - 8 * min(stop - at, 8)))
    else:
        for k in range(stop - at):
            word |= np.uint64(data[at + k]) << np.uint64(8 * k)
    return word


@inlined
def extent(text: Text, i: int) -> tuple[int, int]:
    """Where an id starts, and its size. Unsigned, so that numba adds no check for a negative index."""
    start = text.offsets[np.uint64(i)]
    return start, text.offsets[np.uint64(i) + np.uint64(1)] - start


@inlined
def same(text: Text, i: int, j: int) -> bool:
    (a, size), (b, b_size) = extent(text, i), extent(text, j)
    if size != b_size:
        return False
    differences, k = np.uint64(0), 0
    while k < size:
        differences |= word_at(text.data, a + k, a + size) ^ word_at(text.data, b + k, b + size)
        k += 8
    return bool(differences == 0)


@inlined
def compare(left: Text, i: int, right: Text, j: int) -> int:
    """Negative, zero or positive, as UTF-8 bytes sort."""
    (a, a_size), (b, b_size) = extent(left, i), extent(right, j)
    for k in range(min(a_size, b_size)):
        if left.data[a + k] != right.data[b + k]:
            return -1 if left.data[a + k] < right.data[b + k] else 1
    return int(a_size - b_size)


@inlined
def precedes(text: Text, i: int, j: int) -> bool:
    if i < text.ordered and j < text.ordered:
        return i < j
    return compare(text, i, text, j) < 0


@inlined
def find_sorted(text: Text, wanted: Text, i: int) -> int:
    low, high = 0, text.ordered
    while low < high:
        middle = (low + high) // 2
        order = compare(text, middle, wanted, i)
        if order == 0:
            return middle
        if order < 0:
            low = middle + 1
        else:
            high = middle
    return NO_REF


@kernel
def _find_all(text: Text, wanted: Text, refs: Refs) -> None:
    for i in range(len(refs)):
        refs[i] = find_sorted(text, wanted, i)


@kernel
def hash_ids(text: Text, keys: Keys) -> None:
    for i in range(len(keys)):
        at, stop = text.offsets[i], text.offsets[i + 1]
        key = np.uint64(stop - at) * np.uint64(0xC2B2AE3D27D4EB4F)
        while at < stop:  # a range with a step costs more than a short id's hash
            key = (key ^ word_at(text.data, at, stop)) * np.uint64(0x9E3779B97F4A7C15)
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            key ^= key >> np.uint64(32)
            at += 8
        keys[i] = max(key, np.uint64(1))

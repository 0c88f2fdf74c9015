"""A digest of one matcher's scores for one probe, which tells a resend from an id that is used again.

It is a sum over the (id, score) pairs, so neither their order nor their encoding matters. Its high bits
cover the scores rounded to float32. Its low bits cover what that rounding loses, and are 0 if it loses
nothing: float32 scores agree with their decimal spellings, while 1e-50 and 1e-60 still differ.

Digests are stored, so they must never change.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray, Ints, Keys, frozen
from streamfuse.batch import views
from streamfuse.batch.gallery import parse_gallery
from streamfuse.batch.schema import PADDING_IDS, SCORE_LIMIT, is_dense, is_shortlist
from streamfuse.scoring.kernels.compiled import kernel
from streamfuse.scoring.kernels.ids import id_keys, scrambled

LOW_BITS = 23  # of 63, so that a digest is an integer to SQLite
_LOW = 2**LOW_BITS - 1


def agree(one: int, other: int) -> bool:
    return one == other or (one >> LOW_BITS == other >> LOW_BITS and not (one & _LOW and other & _LOW))


@lru_cache(maxsize=8)
def gallery_keys(text: bytes | None, size: int, matcher: str) -> Keys:
    return _keys(parse_gallery(text, size, matcher))


def digests(column: pa.Array, gallery: Keys | None) -> list[int]:
    """One for each row. A dense column comes with its `gallery_keys`."""
    rounded, rest = np.zeros((2, len(column)), np.uint64)
    if is_dense(column.type):
        assert gallery is not None
        starts = np.arange(len(column) + 1) * len(gallery)
        _add_up(frozen(views.dense_rows(column).ravel()), starts, gallery, True, rounded, rest)
    elif is_shortlist(column.type):
        lists = views.shortlists(column)
        _add_up(lists.scores, lists.offsets, _keys(lists.ids), False, rounded, rest)
    failed = views.null_cells(column)
    rounded[failed], rest[failed] = 1, 0
    low = np.where(rest, scrambled(rest) & _LOW | 1, 0)
    return list((scrambled(rounded) >> (LOW_BITS + 1) << LOW_BITS | low).tolist())


def _keys(ids: pa.Array) -> Keys:
    keys = id_keys(ids)
    for padding in id_keys(PADDING_IDS):
        keys[keys == padding] = 0
    return frozen(keys)


@kernel
def _add_up(scores: AnyArray, starts: Ints, keys: Keys, dense: bool, rounded: Keys, rest: Keys) -> None:
    """Each term is a product of two 32-bit sums, as in the NH hash, which vector units do quickly."""
    zero, half, lower = np.uint64(0), np.uint64(32), np.uint64(0xFFFFFFFF)
    for row in range(len(rounded)):
        own = scores[starts[row] : starts[row + 1]]
        own_keys = keys[0 if dense else starts[row] :]
        high = low = zero
        for place in range(len(own)):
            score, key = own[place], own_keys[place]
            short = np.float32(np.float32(score) + np.float32(0))  # -0.0 becomes 0.0
            bits = np.uint64(np.float32(short).view(np.uint32))
            counts = (abs(short) < np.float32(SCORE_LIMIT)) & (key != zero)
            high += ((key + bits) & lower) * (((key >> half) + bits) & lower) if counts else zero
            if scores.itemsize == 8:
                whole = np.uint64(np.float64(score).view(np.uint64))
                low += (whole ^ (whole >> half)) * (key | np.uint64(1)) if counts & (short != score) else zero
        rounded[row], rest[row] = high, low

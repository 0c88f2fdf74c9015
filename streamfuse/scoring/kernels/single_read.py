"""Reads one probe with the kernels of a block, back to back: a call from Python costs more than each does.

Arrays keep their axis of probes, with one row. Those of a `Scan` have a row for each matcher instead.
"""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys, Refs
from streamfuse.batch.schema import SCORE_LIMIT
from streamfuse.scoring.kernels.compiled import inlined, intrinsic, kernel
from streamfuse.scoring.kernels.gather import gather
from streamfuse.scoring.kernels.ids import NO_REF, Text, hash_ids
from streamfuse.scoring.kernels.scan import Reading, Scan, ScanScratch, scan_rows
from streamfuse.scoring.kernels.union import OwnLists, find_slots, place_entries, screen_entries

# How one matcher is read. `list` is its place among the probe's lists, or -1. A dense one has the `columns`
# from `start` on, of the probe's rows laid end to end. Its normalizer's bounds are `lowest` and `highest`.
MATCHER = np.dtype(
    [(name, "i8") for name in ("list", "start", "columns")]
    + [(name, "f8") for name in ("sign", "missing", "lowest", "highest")],
    align=True,
)
FAILED = -1  # as the length of a list


class Galleries(NamedTuple):
    ref_of_column: Refs  # laid end to end, like the rows
    column_of_ref: Refs  # matchers x refs
    taken: Bools  # by ref; all false between calls
    first_row: Ints  # [0]
    scratch: ScanScratch


class Lists(NamedTuple):
    """The galleries' ids, followed by the probe's, and room to align them."""

    offsets: Refs
    data: AnyArray
    keys: Keys
    spans: Ints  # matchers x 2: the refs of its list
    slots: Refs
    table: Refs
    own_scores: Floats
    own_refs: Refs
    scratch: ScanScratch


class Grid(NamedTuple):
    """What is read of a probe."""

    refs: Refs  # 1 x cells
    raw: Floats  # matchers x 1 x cells
    found: Scan
    invalid: Ints  # 1 x matchers
    no_skip: Bools  # [False]


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """As `frozen`, so that the kernels that batches compiled serve here too."""
    return array.copy(readonly=True)(array), lambda _, __, ___, arguments: arguments[0]


@kernel
def read_lists(
    matchers: AnyArray, ids: bytes, scores: Floats, lengths: Ints, first: int, lists: Lists, grid: Grid
) -> int:
    """The probe's ids get refs from `first` on. Returns how many cells of the grid it filled."""
    ref, end, spans = first, lists.offsets[first], lists.spans
    for byte in ids:
        lists.data[np.uint64(end)] = byte
        lists.offsets[np.uint64(ref + 1)] = end
        ref, end = ref + (byte == 0), end + (byte != 0)
    text = Text(read_only(lists.offsets), read_only(lists.data), first)
    hash_ids(Text(text.offsets[first:], text.data, first), lists.keys[first:ref])
    for number in range(len(matchers)):
        own, start = matchers[number], first
        for place in range(own.list):
            start += max(lengths[place], 0)
        spans[number, 0], spans[number, 1] = (
            start,
            start + (max(lengths[own.list], 0) if own.list >= 0 else 0),
        )
        grid.invalid[0, number] = 0
        failures = grid.invalid[0][number : number + 1]
        screen_entries(spans[number], first, scores, _reading(own), grid.no_skip, text, lists.slots, failures)
    grid.refs[0][:] = NO_REF
    used = find_slots(spans, text, lists.keys, lists.table, grid.refs, lists.slots)
    for number in range(len(matchers)):
        size, found = spans[number, 1] - spans[number, 0], _cleared(grid.found, number)
        own_scores, own_refs = (
            lists.own_scores[:size].reshape((1, size)),
            lists.own_refs[:size].reshape((1, size)),
        )
        sign, as_they_are = matchers[number].sign, Reading(1.0, np.nan, SCORE_LIMIT)
        place_entries(
            spans[number],
            first,
            scores,
            sign,
            lists.slots,
            grid.refs,
            grid.raw[number],
            OwnLists(own_scores, own_refs),
        )
        scan_rows(
            read_only(own_scores), read_only(own_refs), text, as_they_are, grid.no_skip, lists.scratch, found
        )
    return used


@kernel
def read_rows(
    matchers: AnyArray, rows: AnyArray, galleries: Galleries, text: Text, earliest: int, used: int, grid: Grid
) -> None:
    """After the cells that lists have `used`: the `earliest` refs, each row's ends, and last the bound."""
    cells, taken, found = grid.refs[0], galleries.taken, grid.found
    cells[used:] = NO_REF
    for cell in range(used):
        taken[min(cells[cell], text.ordered)] = True
    for ref in range(earliest):
        used = _add(cells, used, taken, ref)
    for number in range(len(matchers)):
        own = matchers[number]
        if own.columns:
            matrix, refs = _part(rows, own), _part(galleries.ref_of_column, own)
            scan_rows(
                matrix, refs, text, _reading(own), grid.no_skip, galleries.scratch, _cleared(found, number)
            )
            grid.invalid[0, number] = own.columns - found.valid[number]
            for ref in found.top_refs[number]:
                used = _add(cells, used, taken, ref)
            used = _add(cells, used, taken, found.low_refs[number])
    for cell in range(used):
        taken[min(cells[cell], text.ordered)] = False
    for number in range(len(matchers)):
        own, columns, raw = matchers[number], galleries.column_of_ref[number], grid.raw[number]
        if own.columns:
            gather(
                _part(rows, own), columns, _reading(own), grid.no_skip, galleries.first_row, grid.refs, raw
            )
            if earliest < text.ordered and found.valid[number] > found.top.shape[1]:
                raw[0, -1] = found.top[number, -1]


@inlined
def _reading(matcher: Any) -> Reading:
    return Reading(matcher.sign, matcher.missing, SCORE_LIMIT)


@inlined
def _part(end_to_end: AnyArray, matcher: Any) -> Any:
    own = end_to_end[matcher.start : matcher.start + matcher.columns]
    return read_only(own.reshape((1, matcher.columns)))


@inlined
def _cleared(found: Scan, number: int) -> Scan:
    """One matcher's row, as `scan` would start it."""
    top, top_refs, valid, mean, std, low, low_refs = found
    top[number][:] = np.nan
    top_refs[number][:] = NO_REF
    mean[number] = std[number] = low[number] = np.nan
    valid[number], low_refs[number] = 0, NO_REF
    own = slice(number, number + 1)
    return Scan(top[own], top_refs[own], valid[own], mean[own], std[own], low[own], low_refs[own])


@inlined
def _add(cells: Refs, used: int, taken: Bools, ref: int) -> int:
    if ref != NO_REF and not taken[ref]:
        cells[used], taken[ref] = ref, True
        used += 1
    return used

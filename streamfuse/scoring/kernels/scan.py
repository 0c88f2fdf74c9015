"""Finds the moments and the best scores of each row.

One pass over the row takes the moments, and the maximum of each of 32 interleaved lanes and of each stretch.
Every lane's peak is a different score, so the 20th highest peak is a floor under the row's 20 best scores.
About 30 scores reach it, however long the row, and only the stretches that hold them are looked at again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Refs, frozen
from streamfuse.batch.schema import SCORE_LIMIT
from streamfuse.scoring.kernels.compiled import choose, count_bits, inlined, kernel, lowest_bit
from streamfuse.scoring.kernels.ids import NO_REF, Text, precedes
from streamfuse.scoring.kernels.simd import LANES, at_least, count_above, prefetch, sweep

STRETCH = 1024
FEW = 2 * LANES
SHORT_ROW = 8192  # which costs little to read again, and about fits in the nearest cache


class Reading(NamedTuple):
    """How stored numbers become scores: distances are negated, and some numbers mean "no score"."""

    sign: float = 1.0
    missing: float = np.nan
    limit: float = SCORE_LIMIT


class Scan(NamedTuple):
    """Per row. Undefined scores are NaN and undefined refs NO_REF."""

    top: Floats  # best first, ties by id
    top_refs: Refs
    valid: Ints
    mean: Floats
    std: Floats
    low: Floats
    low_refs: Refs


class ScanScratch(NamedTuple):
    peaks: AnyArray  # by lane
    new_peaks: AnyArray
    highs: Floats  # by stretch
    scores: AnyArray  # by hit: a score that reaches the floor
    columns: Refs
    order: Refs
    tied: Refs
    above: Refs  # by lane or by hit: how many others are higher


def scan(matrix: AnyArray, refs: Refs, text: Text, reading: Reading, depth: int, skip: Bools) -> Scan:
    """`refs` names the cells, with one row for all or one per row. Rows marked in `skip` count as empty."""
    found, scratch = empty_scan(len(matrix), depth), scan_scratch(matrix.shape[1], matrix.dtype)
    scan_rows(frozen(matrix), frozen(refs), text, reading, frozen(skip), scratch, found)
    return found


def empty_scan(size: int, depth: int) -> Scan:
    mean, std, low = np.full((3, size), np.nan)
    return Scan(
        top=np.full((size, depth), np.nan),
        top_refs=np.full((size, depth), NO_REF, np.int32),
        valid=np.zeros(size, np.int64),
        mean=mean,
        std=std,
        low=low,
        low_refs=np.full(size, NO_REF, np.int32),
    )


def scan_scratch(width: int, kind: DTypeLike) -> ScanScratch:
    peaks, new_peaks = np.empty((2, LANES), kind)
    columns, order, tied, above = np.empty((4, FEW + STRETCH + 4), np.int32)
    highs, scores = np.empty(width // STRETCH + 1), np.empty(FEW + STRETCH, kind)
    return ScanScratch(peaks, new_peaks, highs, scores, columns, order, tied, above)


@inlined
def is_valid(stored: float, reading: Reading) -> bool:
    return (abs(stored) < reading.limit) & (stored != reading.missing)


@kernel
def scan_rows(
    matrix: AnyArray,
    all_refs: Refs,
    text: Text,
    reading: Reading,
    skip: Bools,
    scratch: ScanScratch,
    found: Scan,
) -> None:
    width, sign, careful = matrix.shape[1], reading.sign, False
    for probe in range(len(matrix)):
        row, refs = matrix[probe], all_refs[min(probe, len(all_refs) - 1)]
        first = width if skip[probe] else 0
        while first < width and not is_valid(row[first], reading):
            first += 1
        if first == width:
            continue
        # Sums taken from one of the row's own scores keep their precision under a large offset.
        origin = row[first]
        count, total, squares, low, low_start, start = 0, 0.0, 0.0, sign * origin, first, 0
        scratch.peaks[:] = -np.inf
        while start < width:
            stop = min(start + STRETCH, width)
            valid, rise, square, least, most = sweep(
                row, start, stop, reading, origin, careful, scratch.new_peaks
            )
            clean = valid == stop - start and _spans_valid_only(least, most, rise, reading)
            trusted, careful = clean or careful, not clean
            if trusted:
                count, total, squares = count + valid, total + rise, squares + square
                lowest, scratch.highs[start // STRETCH] = (least, most) if sign > 0 else (-most, -least)
                if lowest < low:
                    low, low_start = lowest, start
                for lane in range(LANES):
                    scratch.peaks[lane] = max(scratch.peaks[lane], scratch.new_peaks[lane])
                start = stop
        found.valid[probe] = count
        found.mean[probe] = sign * (origin + total / count)
        found.std[probe] = np.sqrt(max(squares - total * total / count, 0.0) / count)
        found.low[probe] = low
        found.low_refs[probe] = refs[_column_of(row, low_start, sign, low)]
        _find_best(row, refs, text, reading, scratch, found.top[probe], found.top_refs[probe])


@inlined
def _spans_valid_only(least: float, most: float, total: float, reading: Reading) -> bool:
    """A NaN shows in the total, and any other invalid score in the range."""
    within = max(-least, most) < reading.limit and not least <= reading.missing <= most
    return within and not np.isnan(total)


@inlined
def _column_of(row: AnyArray, start: int, sign: float, score: float) -> int:
    while True:
        bits = at_least(row, start, sign, score) & at_least(row, start, -sign, -score)
        if bits:
            return int(start + lowest_bit(bits))
        start += LANES


@inlined
def _find_best(
    row: AnyArray, refs: Refs, text: Text, reading: Reading, scratch: ScanScratch, top: Floats, top_refs: Refs
) -> None:
    floor = np.inf if len(top) <= LANES else -np.inf
    count_above(scratch.peaks, LANES, 0, scratch.above)
    for lane in range(LANES):
        floor = min(floor, choose(scratch.above[lane] < len(top), np.float64(scratch.peaks[lane]), np.inf))
    kept = hits = 0
    for start in range(0, len(row), STRETCH):
        if scratch.highs[start // STRETCH] >= floor:
            hits = _collect(row, start, reading, floor, scratch, hits)
        if hits > FEW or start + STRETCH >= len(row):
            distinct = _presort(scratch, hits)
            if distinct and not kept:
                kept = min(hits, len(top))
                for place in range(kept):
                    hit = np.uint32(scratch.order[place])
                    top[place], top_refs[place] = scratch.scores[hit], refs[np.uint32(scratch.columns[hit])]
            else:
                for hit in scratch.order[:hits]:
                    kept = _insert(top, top_refs, kept, scratch.scores[hit], refs[scratch.columns[hit]], text)
            hits = 0
            if kept == len(top):
                floor = max(floor, top[-1])


@inlined
def _collect(
    row: AnyArray, start: int, reading: Reading, floor: float, scratch: ScanScratch, hits: int
) -> int:
    noted = hits
    for base in range(start, min(start + STRETCH, len(row)), FEW):
        bits = (
            at_least(row, base, reading.sign, floor)
            | at_least(row, base + LANES, reading.sign, floor) << LANES
        )
        # Memory would be idle meanwhile, so the next row is fetched.
        for line in range(0, FEW if len(row) <= SHORT_ROW else 0, 16):
            prefetch(row, len(row) + base + line)
        noted = _note_columns(bits, base, scratch.columns, noted)
    for place in range(hits, noted):
        # Unsigned, so that numba adds no check for a negative index.
        column, hit = np.uint32(scratch.columns[np.uint64(place)]), np.uint64(hits)
        scratch.scores[hit], scratch.columns[hit] = reading.sign * row[column], column
        hits += is_valid(row[column], reading)
    return hits


@inlined
def _note_columns(bits: int, base: int, columns: Refs, noted: int) -> int:
    """Writes four at a time, wanted or not: a loop over the few bits would mispredict its end."""
    end = noted + count_bits(bits)
    while True:
        for place in range(4):
            columns[np.uint64(noted + place)] = base + lowest_bit(bits)
            bits &= bits - 1
        noted += 4
        if not bits:
            return int(end)


@inlined
def _presort(scratch: ScanScratch, hits: int) -> bool:
    """Orders a few hits by counting, which takes no branch. Returns whether it left no tie to break."""
    order, tied, ranks = scratch.order, scratch.tied, 0
    if hits > FEW:
        for hit in range(hits):
            order[hit] = hit
        return False
    tied[:FEW] = 0
    for start in range(0, hits, LANES):
        count_above(scratch.scores, hits, start, scratch.above)
    for hit in range(hits):
        rank = np.uint32(scratch.above[hit])
        order[rank + np.uint32(tied[rank])] = hit
        tied[rank] += 1
        ranks += scratch.above[hit]
    return 2 * ranks == hits * (hits - 1)


@inlined
def _insert(top: Floats, top_refs: Refs, kept: int, score: float, ref: int, text: Text) -> int:
    place = kept
    while place > 0:
        above = np.uint64(place - 1)
        if top[above] > score or (top[above] == score and precedes(text, top_refs[above], ref)):
            break
        if place < len(top):
            top[place], top_refs[place] = top[above], top_refs[above]
        place -= 1
    if place < len(top):
        top[place], top_refs[place] = score, ref
    return min(kept + 1, len(top))

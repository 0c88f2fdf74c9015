"""Aligns shortlists by id: each probe gets one slot for every candidate that any of them names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Keys, Refs, frozen
from streamfuse.batch.views import Shortlists
from streamfuse.scoring.kernels.compiled import inlined, kernel
from streamfuse.scoring.kernels.ids import NO_REF, IdPool, Text, extent, find_sorted, same
from streamfuse.scoring.kernels.scan import Reading, is_valid

MINUS, ONE = b"-1"
NO_SLOT = -1

# Buckets per entry, at least. Every collision is a mispredicted branch.
SPARSENESS = 4


class Entries(NamedTuple):
    """One matcher's shortlists, whose ids are in the pool from `first_ref` on."""

    lists: Shortlists
    first_ref: int
    reading: Reading
    skip: Bools


class OwnLists(NamedTuple):
    """One matcher's lists without repeats or failures, padded at the end. No other matcher bears on them."""

    scores: Floats
    refs: Refs


class Union(NamedTuple):
    """Every probe's last slot is empty."""

    refs: Refs  # probes x slots; a candidate that is in a gallery has the gallery's ref
    scores: Floats  # matchers x probes x slots; the best of a repeated candidate; NaN if unlisted
    invalid: Ints  # matchers x probes
    own: list[OwnLists]


def unite(matchers: Sequence[Entries], pool: IdPool, probes: slice) -> Union:
    size = probes.stop - probes.start
    spans = np.empty((len(matchers), size + 1), np.int64)  # where each list starts in the pool
    slots = np.empty(len(pool.ids), np.int32)  # by ref; only these probes' entries are touched
    invalid = np.zeros((len(matchers), size), np.int64)
    for (lists, first, reading, skip), span, failures in zip(matchers, spans, invalid, strict=True):
        span[:] = first + lists.offsets[probes.start : probes.stop + 1]
        screen_entries(
            span, first, frozen(lists.scores), reading, frozen(skip[probes]), pool.text, slots, failures
        )
    widest = int(np.diff(spans).sum(axis=0).max(initial=0))
    refs, table = (
        np.full((size, widest + 1), NO_REF, np.int32),
        np.empty(SPARSENESS << widest.bit_length(), np.int32),
    )
    width = 1 + (find_slots(spans, pool.text, pool.keys, table, refs, slots) if matchers else 0)
    placed = np.empty((len(matchers), size, width))
    own = []
    for (lists, first, reading, _), span, matrix in zip(matchers, spans, placed, strict=True):
        shape = (size, int(np.diff(span).max(initial=0)))
        own.append(OwnLists(np.empty(shape), np.empty(shape, np.int32)))
        place_entries(span, first, frozen(lists.scores), reading.sign, slots, refs, matrix, own[-1])
    return Union(np.ascontiguousarray(refs[:, :width]), placed, invalid, own)


@kernel
def screen_entries(
    span: Ints,
    first: int,
    scores: Floats,
    reading: Reading,
    skip: Bools,
    text: Text,
    slots: Refs,
    invalid: Ints,
) -> None:
    """Marks the entries that get no slot, and counts those that are failed comparisons."""
    for probe in range(len(skip)):
        for ref in range(np.uint64(span[probe]), np.uint64(span[probe + 1])):
            real = not (skip[probe] or _is_padding(text, ref))
            valid = is_valid(scores[ref - np.uint64(first)], reading)
            slots[ref] = 0 if real & valid else NO_SLOT
            invalid[probe] += real & (not valid)


@kernel
def find_slots(spans: Ints, text: Text, keys: Keys, table: Refs, refs: Refs, slots: Refs) -> int:
    """Gives the other entries their probe's slot for that id, and returns the most slots that a probe has.

    One small hash table serves each probe in turn, and so stays in the cache.
    """
    mask, widest = np.uint64(len(table) - 1), 0
    for probe in range(len(refs)):
        known, used = refs[probe], 0
        table[:] = NO_REF
        for span in spans:
            for ref in range(np.uint64(span[probe]), np.uint64(span[probe + 1])):
                if slots[ref] == NO_SLOT:
                    continue
                bucket = keys[ref] & mask
                while table[bucket] != NO_REF:
                    other = table[bucket]
                    if keys[other] == keys[ref] and same(text, other, ref):
                        slots[ref] = slots[other]
                        break
                    bucket = (bucket + np.uint64(1)) & mask
                else:
                    enrolled = find_sorted(text, text, ref)
                    table[bucket], slots[ref] = ref, used
                    known[np.uint64(used)] = np.int64(ref) if enrolled == NO_REF else enrolled
                    used += 1
        widest = max(widest, used)
    return widest


@inlined
def _is_padding(text: Text, ref: int) -> bool:
    """Vector indexes fill a short answer with the id -1."""
    start, size = extent(text, ref)
    return bool(size == 0 or (size == 2 and text.data[start] == MINUS and text.data[start + 1] == ONE))


@kernel
def place_entries(
    span: Ints,
    first: int,
    scores: Floats,
    sign: float,
    slots: Refs,
    refs: Refs,
    matrix: Floats,
    own: OwnLists,
) -> None:
    for probe in range(len(matrix)):
        row, own_scores, own_refs, used = matrix[probe], own.scores[probe], own.refs[probe], np.uint64(0)
        row[:] = np.nan
        for ref in range(np.uint64(span[probe]), np.uint64(span[probe + 1])):
            slot, score = np.uint32(slots[ref]), sign * scores[ref - np.uint64(first)]
            if slots[ref] != NO_SLOT and not row[slot] >= score:
                if np.isnan(row[slot]):
                    own_refs[used] = slot
                    used += np.uint64(1)
                row[slot] = score
        for place in range(used):
            slot = np.uint32(own_refs[place])
            own_scores[place], own_refs[place] = row[slot], refs[probe, slot]
        own_scores[used:] = np.nan

"""Reads one probe after another into the same arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.arrays import frozen
from streamfuse.batch.probe import Layout, Probe
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.scoring.columns import Columns
from streamfuse.scoring.contenders import places_wanted
from streamfuse.scoring.kernels.ids import NO_REF, Text
from streamfuse.scoring.kernels.scan import empty_scan, scan_scratch
from streamfuse.scoring.kernels.single_read import MATCHER, Galleries, Grid, Lists, read_lists, read_rows
from streamfuse.scoring.kernels.union import SPARSENESS
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.ranking import pruning_depth


def is_readable(plan: Plan, columns: Columns) -> bool:
    """Whether scores and ids count as they come, and are normalized from the top of their row."""
    rewritten = plan.ids == "same" or plan.exclude_self or plan.cutoff is not None
    templates = any(dense.gallery.templates for dense in columns.dense.values())
    from_top = None not in plan.depths and all(own.normalizer.monotonic for own in plan.matchers)
    offsets, data, _ = columns.index.pool.text
    holds_nul = not data[: offsets[-1]].all()
    return from_top and not (rewritten or templates or holds_nul)


class ProbeReader:
    """For probes with these columns. `grid`, `lists` and `text` are replaced when a probe does not fit."""

    def __init__(self, plan: Plan, columns: Columns, layout: Layout) -> None:
        self.index, size = columns.index, len(plan.matchers)
        self.matchers = np.array(list(_matchers(plan, columns, layout)), MATCHER)
        self._galleries = _galleries(plan, columns, layout) if columns.dense else None
        pruning = pruning_depth(plan)
        depth = max(EVIDENCE_DEPTH, pruning or 0, *(own or 0 for own in plan.depths))
        self.found, self.invalid = empty_scan(size, depth), np.zeros((1, size), np.int64)
        # As in the second try of `ranking.rank`, or else every candidate.
        self.whole = not (pruning and columns.dense)
        self.earliest = self.index.size if self.whole else min(places_wanted(plan), self.index.size)
        self._spare_cells = 1 + self.earliest + (0 if self.whole else len(columns.dense) * (depth + 1))
        self._make_room(0, 0)

    def read(self, probe: Probe) -> int:
        """Returns the ref of its mate's id, if it has one."""
        entries, first, used = len(probe.scores), self.index.size, 0
        # Far too much room would slow the methods, which go through every cell.
        if not (self._entries // 4 - 32 <= entries <= self._entries and len(probe.ids) <= self._bytes):
            self._make_room(entries + entries // 8, 2 * len(probe.ids))
        if probe.ids or len(probe.lengths):
            used = read_lists(
                self.matchers, probe.ids, probe.scores, probe.lengths, first, self.lists, self.grid
            )
        if self._galleries:
            read_rows(self.matchers, probe.rows, self._galleries, self.text, self.earliest, used, self.grid)
        return first + entries if probe.truth else NO_REF

    def ids(self, size: int) -> pa.Array:
        """Those of the first refs."""
        return pa.StringArray.from_buffers(size, *map(pa.py_buffer, self.text[:2]))

    def _make_room(self, entries: int, text: int) -> None:
        pool, size = self.index.pool, len(self.matchers)
        offsets, data, first = pool.text
        refs = np.full((1, entries + self._spare_cells), NO_REF, np.int32)
        raw, no_skip = np.full((size, *refs.shape), np.nan), frozen(np.zeros(1, bool))
        self.lists = Lists(
            offsets=np.append(offsets, np.zeros(entries + 1, np.int32)),
            data=np.append(data[: offsets[-1]], np.zeros(text, np.uint8)),
            keys=np.append(pool.keys, np.zeros(entries + 1, np.uint64)),
            spans=np.zeros((size, 2), np.int64),
            slots=np.empty(first + entries, np.int32),
            table=np.empty(SPARSENESS << entries.bit_length(), np.int32),
            own_scores=np.empty(entries),
            own_refs=np.empty(entries, np.int32),
            scratch=scan_scratch(entries, np.float64),
        )
        self.text = Text(frozen(self.lists.offsets), frozen(self.lists.data), first)
        self.grid = Grid(refs, raw, self.found, self.invalid, no_skip)
        self._entries, self._bytes = entries, text


def _matchers(plan: Plan, columns: Columns, layout: Layout) -> Iterator[tuple[Any, ...]]:
    for number, own in enumerate(plan.matchers):
        span, given = layout.rows.get(own.name, slice(0, 0)), number in (*columns.dense, *columns.listed)
        place = layout.lists.index(own.name) if number in columns.listed else -1
        sign, missing, _ = columns.reading(number) if given else (1.0, np.nan, None)
        yield place, span.start, span.stop - span.start, sign, missing, *own.normalizer.bounds


def _galleries(plan: Plan, columns: Columns, layout: Layout) -> Galleries:
    size, width = columns.index.size + 1, max(span.stop for span in layout.rows.values())
    galleries = Galleries(
        ref_of_column=np.empty(width, np.int32),
        column_of_ref=np.empty((len(plan.matchers), size), np.int32),
        taken=np.zeros(size, bool),
        first_row=np.zeros(1, np.int64),
        scratch=scan_scratch(width, layout.row_type),
    )
    for number, dense in columns.dense.items():
        galleries.ref_of_column[layout.rows[plan.names[number]]] = dense.gallery.ref_of_column
        galleries.column_of_ref[number] = dense.gallery.column_of_ref
    return galleries

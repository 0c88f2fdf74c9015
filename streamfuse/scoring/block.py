"""A run of probes whose rows have been scanned, and whose candidates can be looked up in every matcher."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamfuse.arrays import AnyArray, Floats, Ints, Refs, frozen
from streamfuse.plugin import Rows
from streamfuse.scoring.checks.codes import suspects
from streamfuse.scoring.columns import Columns
from streamfuse.scoring.kernels.gather import blank_repeats, gather
from streamfuse.scoring.kernels.ranks import counted_ranks
from streamfuse.scoring.kernels.scan import Reading, Scan, scan
from streamfuse.scoring.kernels.union import Union, unite

# Scores worked on at once. It bounds memory; fewer would spend more time in Python than they save in cache.
BLOCK_CELLS = 2**20

# glibc hands freed memory back to the system, to fault it in again for the next block, until it has seen a
# large allocation come and go. This one is never touched, and so costs nothing.
np.empty(30 * 2**20, np.uint8)


@dataclass(frozen=True)
class Block:
    """Methods take `probes` as positions within the block."""

    columns: Columns
    span: slice
    union: Union
    scans: list[Scan]

    @property
    def size(self) -> int:
        return len(self.union.refs)

    def select(self, probes: Ints) -> Ints | slice:
        """An index for these ascending probes that copies nothing if they are all there are."""
        return slice(None) if len(probes) == self.size else probes

    def runs(self, probes: Ints, width: int) -> Iterator[Ints]:
        """These probes a few at a time, for work on `width` cells of every matcher."""
        return (probes[span] for span in spans_within_budget(np.full(len(probes), width * len(self.scans))))

    def candidates(self, probes: Ints, extra: list[Refs]) -> Refs:
        """The shortlists' slots, then `extra` gallery refs with repeats blanked out, then an empty cell."""
        slots = self.union.refs[self.select(probes)]
        if not self.columns.dense:
            return slots
        refs = np.concatenate([slots[:, :-1], *extra, slots[:, -1:]], axis=1)
        blank_repeats(refs, np.zeros(self.columns.index.size + 1, np.int32))
        return refs

    def scores(self, probes: Ints, candidates: Refs) -> Floats:
        """Matchers x probes x candidates, NaN where unlisted."""
        at = self.select(probes)
        if len(self.columns.listed) == len(self.scans):
            return np.ascontiguousarray(self.union.scores[:, at])
        scores = self.dense_scores(probes, candidates)
        for slots, number in zip(self.union.scores, self.columns.listed, strict=True):
            scores[number, :, : slots.shape[1]] = slots[at]
        return scores

    def dense_scores(self, probes: Ints, refs: Refs) -> Floats:
        """The same for any refs, with NaN for every matcher that is not dense."""
        scores = np.empty((len(self.scans), *refs.shape))
        for number in range(len(scores)):
            if number in self.columns.dense:
                matrix, gallery, reading = self.columns.dense[number]
                skip, rows = frozen(self.columns.absent[number]), probes + self.span.start
                gather(frozen(matrix), gallery.column_of_ref, reading, skip, rows, refs, scores[number])
            else:
                scores[number] = np.nan
        return scores

    def dense_ranks(self, probes: Ints, scores: Floats, ties: bool) -> Floats:
        """The `counted_ranks` of matchers x probes x any scores; NaN for a matcher that is not dense."""
        ranks = np.full(scores.shape, np.nan)
        for number, (matrix, _, reading) in self.columns.dense.items():
            ranks[number] = counted_ranks(matrix, reading, probes + self.span.start, scores[number], ties)
        return ranks

    def ids(self, refs: Refs) -> AnyArray:
        return np.asarray(self.columns.pool.take(refs), object).reshape(refs.shape)

    def rows(
        self, number: int, probes: Ints | slice, top: Callable[[], Floats], ids: Callable[[], AnyArray]
    ) -> Rows:
        found = self.scans[number]
        return Rows(
            count=found.valid[probes].astype(np.float64),
            mean=found.mean[probes],
            std=found.std[probes],
            low=found.low[probes],
            high=found.top[probes, 0].copy(),
            top=top,
            ids=ids,
            context={
                name: (values[:, number] if values.ndim > 1 else values)[self.span][probes]
                for name, values in self.columns.context.items()
            },
        )


def read_blocks(columns: Columns, depth: int) -> Iterator[Block]:
    # Ranking keeps to the budget by itself where it needs more than a few times `depth` candidates.
    widths = (columns.entries_per_probe + (4 if columns.dense else 1) * depth) * len(columns.late)
    for span in spans_within_budget(widths):
        block = _read_block(columns, span, depth)
        # A failure code is at one end of its row, so rows without one cost nothing more than their scan.
        for number in columns.unsifted:
            found, sign = block.scans[number], columns.reading(number).sign
            if len(probes := suspects(found.low, found.top[:, 0], sign < 0)):
                columns = columns.without_codes(number, probes + span.start)
        yield block if columns is block.columns else _read_block(columns, span, depth)


def _read_block(columns: Columns, span: slice, depth: int) -> Block:
    union = unite(list(columns.listed.values()), columns.pool, span)
    scans = [_scan_matcher(columns, number, span, union, depth) for number in range(len(columns.late))]
    return Block(columns, span, union, scans)


def spans_within_budget(cells: Ints, start: int = 0) -> Iterator[slice]:
    """Rows are padded to the widest beside them, so halve until one long list no longer inflates the rest."""
    if len(cells) <= 1 or len(cells) * cells.max() <= BLOCK_CELLS:
        yield slice(start, start + len(cells))
    else:
        half = len(cells) // 2
        yield from spans_within_budget(cells[:half], start)
        yield from spans_within_budget(cells[half:], start + half)


def _scan_matcher(columns: Columns, number: int, span: slice, union: Union, depth: int) -> Scan:
    skip, text = columns.absent[number, span], columns.pool.text
    if number in columns.dense:
        matrix, gallery, reading = columns.dense[number]
        return scan(matrix[span], gallery.ref_of_column[None], text, reading, depth, skip)
    if number not in columns.listed:
        return scan(np.empty((len(skip), 0)), union.refs, text, Reading(), depth, skip)
    own = union.own[list(columns.listed).index(number)]
    return scan(own.scores, own.refs, text, Reading(), depth, skip)

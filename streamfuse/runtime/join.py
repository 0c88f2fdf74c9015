"""Brings together, by probe id, the scores that matchers send separately."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.gallery import gallery_text
from streamfuse.batch.schema import GALLERY_KEY, PROBE_FIELDS, is_dense
from streamfuse.batch.validate import probe_columns


@dataclass(frozen=True, eq=False)
class Submission:
    """A checked batch with some of the matchers. Bit m of `given[row]` is on if the row has matcher m."""

    batch: pa.RecordBatch
    ids: list[str]
    given: list[int]

    @cached_property
    def fields(self) -> dict[str, pa.Field]:
        """Each dense field with its own gallery, since a probe's other parts may have other galleries."""
        schema = self.batch.schema
        galleries = {own.name: gallery_text(schema, own.name) for own in schema if is_dense(own.type)}
        return {
            own.name: pa.field(own.name, own.type, metadata={GALLERY_KEY: text} if text else None)
            for own in schema
            for text in [galleries.get(own.name)]
        }

    @cached_property
    def probes(self) -> pa.RecordBatch:
        return pa.record_batch(probe_columns(self.batch), schema=PROBE_FIELDS)


@dataclass(frozen=True)
class Joined:
    """Probes that came from the same parts. A matcher that missed the deadline has no column."""

    batch: pa.RecordBatch
    ids: list[str]


@dataclass(slots=True)
class _Pending:
    due: float
    given: int = 0
    sources: list[tuple[Submission, int]] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)


class Join:
    """Holds a probe until every matcher has answered, or for `deadline` seconds from the first answer.

    The first scores that a matcher sends for a probe stand. `now` must never go back.
    """

    def __init__(self, matchers: Sequence[str], deadline: float) -> None:
        self._matchers = tuple(matchers)
        self._deadline = deadline
        self._pending: OrderedDict[str, _Pending] = OrderedDict()
        self.everyone = (1 << len(matchers)) - 1

    @property
    def next_due(self) -> float | None:
        return next(iter(self._pending.values())).due if self._pending else None

    def add(self, part: Submission, rows: Iterable[int], now: float) -> tuple[list[Joined], list[int]]:
        """The probes that these rows complete, and the rows that brought nothing new."""
        complete: dict[str, _Pending] = {}
        repeats = []
        for row in rows:
            probe_id = part.ids[row]
            probe = complete.get(probe_id) or self._pending.setdefault(
                probe_id, _Pending(now + self._deadline)
            )
            news = part.given[row] & ~probe.given
            if not news:
                repeats.append(row)
                continue
            probe.given |= news
            probe.sources.append((part, news))
            probe.rows.append(row)
            if probe.given == self.everyone:
                complete[probe_id] = self._pending.pop(probe_id)
        return self._assemble(complete.items()), repeats

    def expire(self, now: float) -> list[Joined]:
        """The probes whose deadline has come, as they are."""
        overdue = []
        while (due := self.next_due) is not None and due <= now:
            overdue.append(self._pending.popitem(last=False))
        return self._assemble(overdue)

    def _assemble(self, probes: Iterable[tuple[str, _Pending]]) -> list[Joined]:
        groups: dict[tuple[tuple[Submission, int], ...], dict[str, list[int]]] = {}
        for probe_id, probe in probes:
            groups.setdefault(tuple(probe.sources), {})[probe_id] = probe.rows
        return [
            Joined(self._batch(sources, zip(*rows.values(), strict=True)), list(rows))
            for sources, rows in groups.items()
        ]

    def _batch(
        self, sources: Sequence[tuple[Submission, int]], rows: Iterable[Sequence[int]]
    ) -> pa.RecordBatch:
        columns: dict[str, tuple[pa.Field, pa.Array]] = {}
        probes = None
        for (part, supplied), own_rows in zip(sources, rows, strict=True):
            picked = pa.array(own_rows, pa.int64())
            probes = _filled_in(probes, part.probes.take(picked))
            others = [name for number, name in enumerate(self._matchers) if not supplied >> number & 1]
            for name in part.fields.keys() - {*others, *PROBE_FIELDS.names}:
                if name not in columns:
                    columns[name] = part.fields[name], part.batch[name].take(picked)
                elif (known := columns[name][1]).null_count:
                    values = _first_valid(known, part.batch[name].take(picked))
                    columns[name] = pa.field(name, values.type), values
        assert probes is not None
        # In one order whoever came first, so that batches with the same columns can be coalesced.
        for name in sorted(columns):
            probes = probes.append_column(*columns[name])
        return probes


def _first_valid(known: pa.Array, more: pa.Array) -> pa.Array:
    """A row of JSON that lacks a key has a null there, if another row of its request has the key."""
    if known.null_count == len(known):
        return known if more.null_count == len(more) else more
    if known.type == more.type:
        with suppress(pa.ArrowException):  # a few types cannot be merged
            return pc.coalesce(known, more)
    return known


def _filled_in(known: pa.RecordBatch | None, more: pa.RecordBatch) -> pa.RecordBatch:
    """The earliest word on a probe stands. `truth` and `enrolled` go together, or they could contradict."""
    if known is None:
        return more
    if all(more[name].null_count == len(more) for name in ("truth", "enrolled", "time")):
        return known
    labelled = pc.or_(known["truth"].is_valid(), pc.invert(known["enrolled"].fill_null(True)))
    return pa.record_batch(
        [
            known["probe_id"],
            pc.if_else(labelled, known["truth"], more["truth"]),
            pc.if_else(labelled, known["enrolled"], pc.coalesce(more["enrolled"], known["enrolled"])),
            pc.coalesce(known["time"], more["time"]),
        ],
        schema=PROBE_FIELDS,
    )

"""Counts of results by minute, segment and matcher. They hold no ids, and outlast the results."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Ints
from streamfuse.monitor.labels import result_segments, winners
from streamfuse.plugin import State
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.tables import FIGURES, TABLES

MINUTE, HOUR = 60, 3600
# Minutes are merged into hours once they were written this long ago.
MINUTES_KEPT = 2 * 24 * HOUR
# Stands for the whole stream as a segment, and for the fusion as a matcher. No name is empty.
ALL = ""

_SUMS = ", ".join(f'CAST(sum("{name}") AS BIGINT)' for name in FIGURES)
_ADDING = f"ON CONFLICT ({TABLES['rollups'].key}) DO UPDATE SET written = excluded.written, " + ", ".join(
    f'"{name}" = rollups."{name}" + excluded."{name}"' for name in FIGURES
)

# By segment, the start of the minute, and matcher.
Counts = dict[tuple[str, int, str], Ints]


def count(batches: Iterable[tuple[float, pa.RecordBatch]], by: str | None, state: State) -> Counts:
    """Each batch comes with the time of its commit, which stands in for a probe's own."""
    counts: Counts = defaultdict(lambda: np.zeros(len(FIGURES), np.int64))
    known = set(state["segments"])
    for committed, results in batches:
        microseconds = np.asarray(results["time"].cast(pa.int64()).fill_null(int(committed * 1e6)))
        names, segment = result_segments(results, by, state)
        groups, group = np.unique(
            microseconds // (MINUTE * 10**6) * len(names) + segment, return_inverse=True
        )
        for matcher, flags in _flags(results).items():
            sums = np.stack([np.bincount(group[own], minlength=len(groups)) for own in flags], axis=1)
            for key, row in zip(groups.tolist(), sums, strict=True):
                minute, name = key // len(names) * MINUTE, names[key % len(names)]
                for segment_name in {ALL, name if name and name in known else ALL} if row[0] else ():
                    counts[segment_name, minute, matcher] += row
    return counts


def add(database: Database, counts: Counts, now: float) -> None:
    """Call it in the transaction that takes these results out of the journal, so that each counts once."""
    rows = [(*key, MINUTE, now, *figures.tolist()) for key, figures in counts.items()]
    database.change_each(f"INSERT INTO rollups VALUES (?, ?, ?, ?, ?{', ?' * len(FIGURES)}) {_ADDING}", rows)
    old = f"FROM rollups WHERE seconds = {MINUTE} AND written < ?"
    hour = _rounded(HOUR)
    database.change(
        f"INSERT INTO rollups SELECT segment, {hour}, matcher, {HOUR}, max(written), {_SUMS} {old} "
        f"GROUP BY segment, {hour}, matcher {_ADDING}",
        now - MINUTES_KEPT,
    )
    database.change(f"DELETE {old}", now - MINUTES_KEPT)


def read(database: Database, segment: str, start: int, end: int, step: int) -> list[Any]:
    return database.query(
        f"SELECT {_rounded(step)} AS period, matcher, {_SUMS} FROM rollups "
        "WHERE segment = ? AND start >= ? AND start < ? GROUP BY period, matcher",
        segment,
        start,
        end,
    )


def periods(
    stored: list[Any], waiting: Counts, segment: str, start: int, end: int, step: int
) -> list[dict[str, Any]]:
    """One entry for each `step` seconds that had probes: what was `read`, and the counts of the journal."""
    rows = stored + [
        (minute - minute % step, matcher, *figures)
        for (name, minute, matcher), figures in waiting.items()
        if name == segment and start <= minute < end
    ]
    found: dict[int, dict[str, Ints]] = defaultdict(dict)
    for period, matcher, *figures in rows:
        found[period][matcher] = found[period].get(matcher, 0) + np.array(figures)
    return [
        {
            "time": datetime.fromtimestamp(period, UTC).isoformat(),
            **_named(own.pop(ALL), "failed", "quarantined", "agreed"),
            "matchers": {name: _named(figures, "decided", "matches") for name, figures in own.items()},
        }
        for period, own in sorted(found.items())
    ]


def _rounded(seconds: int) -> str:
    return f"start - (start % {seconds:d} + {seconds:d}) % {seconds:d}"  # SQL's remainder keeps the sign


def _named(figures: Ints, *without: str) -> dict[str, int]:
    return {name: value for name, value in zip(FIGURES, figures.tolist(), strict=True) if name not in without}


def _flags(results: pa.RecordBatch) -> dict[str, list[Bools]]:
    """For the fusion and each matcher, which probes count towards each figure."""
    winner, truth, never = winners(results), results["truth"], np.zeros(len(results), bool)

    def in_order(**flags: Any) -> list[Bools]:
        known = {name: np.asarray(pc.fill_null(own, False)) for name, own in flags.items()}
        return [known.get(name, never) & known["probes"] for name in FIGURES]

    def judged(leader: pa.Array) -> dict[str, pa.Array]:
        return {"answered": leader.is_valid(), "labelled": truth.is_valid(), "right": pc.equal(leader, truth)}

    match = results["match"]
    everyone = results["sequence"].is_valid()
    flags = {
        ALL: in_order(
            probes=everyone,
            late=results["partial"],
            decided=match.is_valid(),
            matches=match,
            **judged(winner),
        )
    }
    for name, own in zip(results["matchers"].type.names, results["matchers"].flatten(), strict=True):
        status, quarantined, leader = own.flatten()[:3]
        flags[name] = in_order(
            probes=own.is_valid(),
            failed=pc.equal(status, "failed"),
            late=pc.equal(status, "late"),
            quarantined=quarantined,
            agreed=pc.equal(leader, winner),
            **judged(leader),
        )
    return flags

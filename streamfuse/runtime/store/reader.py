"""Reads what an output directory has committed. It is safe beside a running writer."""

import json
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.errors import StorageError
from streamfuse.plugin import Alert
from streamfuse.plugin.correction import Correction
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Label, Snapshot, with_labels
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.store import parts, plans
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.inbox import Inbox
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.pages import from_pages
from streamfuse.scoring.plan import Plan


@dataclass(frozen=True)
class StoredAlert:
    id: int  # from 1, without gaps
    time: datetime
    alert: Alert


@dataclass(frozen=True)
class StoredCorrection:
    id: int
    time: datetime
    correction: Correction


class StoreReader:
    def __init__(self, database: Database) -> None:
        self.location, self.directory = database.location, database.directory
        self.inbox = Inbox(database)
        self._database = database

    @staticmethod
    def read(location: Location | Path) -> "StoreReader":
        return StoreReader(Database(Location.of(location), writable=False))

    def close(self) -> None:
        self._database.close()

    @property
    def schema(self) -> pa.Schema:
        """Every column that any result has."""
        return pa.ipc.read_schema(pa.py_buffer(self._database.note("schema")))

    @property
    def partitions(self) -> int | None:
        """How many the stream has, or None if it is not partitioned."""
        count: int | None = json.loads(self._database.note("partitions") or "null")
        return count

    @property
    def has_stream(self) -> bool:
        """Whether anything was stored beyond a start."""
        if self.partitions and self.location.partition is None:
            return True
        ((changed,),) = self._database.query(
            "SELECT count(*) > 1 OR EXISTS (SELECT 1 FROM positions) FROM (SELECT 1 FROM plans LIMIT 2)"
        )
        probes = self._database.query("SELECT content FROM state WHERE field = '/probes'")
        old = self._database.query("SELECT json_extract(value, '$.probes') FROM notes WHERE key = 'state'")
        return bool(old[0][0] if old else changed or (probes and json.loads(probes[0][0])["value"]))

    def alerts(self, after: int = 0, limit: int = -1) -> list[StoredAlert]:
        """In order, from the one after this id."""
        rows = self._database.query("SELECT * FROM alerts WHERE id > ? ORDER BY id LIMIT ?", after, limit)
        return [
            StoredAlert(row, datetime.fromtimestamp(time, UTC), Alert(**json.loads(text)))
            for row, time, text in rows
        ]

    @property
    def alert_count(self) -> int:
        return int(self._database.query("SELECT coalesce(max(id), 0) FROM alerts")[0][0])

    def corrections(self, after: int = 0, limit: int = -1) -> list[StoredCorrection]:
        """In order, from the one after this id."""
        rows = self._database.query(
            "SELECT id, time, correction FROM corrections WHERE id > ? ORDER BY id LIMIT ?", after, limit
        )
        return [
            StoredCorrection(row, datetime.fromtimestamp(time, UTC), Correction.from_json(json.loads(text)))
            for row, time, text in rows
        ]

    @property
    def last_correction(self) -> int:
        """Its id, or 0."""
        return int(self._database.query("SELECT coalesce(max(id), 0) FROM corrections")[0][0])

    def audit(self, sequence: int) -> dict[str, Any]:
        """When a probe's answer was committed, and with which plan, settings, version and plugins."""
        rows = self._database.query(
            "SELECT commits.time, audit FROM commits JOIN starts ON start = id "
            "WHERE first <= ? ORDER BY first DESC LIMIT 1",
            sequence,
        )
        if not rows:
            raise StorageError(f"Probe {sequence} is no longer kept in {self.directory}.")
        time = datetime.fromtimestamp(rows[0][0], UTC).isoformat()
        return {"time": time, **json.loads(rows[0][1]), **plans.plan_at(self._database, sequence)}

    def plan_in_force(self, registry: Registry) -> tuple[Plan, int]:
        """As of the last commit, and the number of probes by then."""
        with self._database.transaction():
            layer = self._database.note("settings")
            rows = self._database.query("SELECT * FROM state ORDER BY field, page")
        if not rows:
            raise StorageError(f"{self.directory} was written by version 1.0, whose streams learn nothing.")
        snapshot = Snapshot.of(Configuration(json.loads(layer), registry), from_pages(rows))
        return snapshot.plan, snapshot.probes

    def changes(self) -> list[dict[str, Any]]:
        return plans.changes(self._database)

    def sequences(self, probe_ids: Sequence[str]) -> dict[str, int]:
        """Of those probes that are within the service's horizon."""
        return dict(self._recent("probe_id, sequence", probe_ids))

    def recent(self, probe_ids: Sequence[str]) -> dict[str, tuple[int, dict[str, int] | None]]:
        """Their sequences, each with the digests of the probe's scores if those were kept."""
        rows = self._recent("probe_id, sequence, digests", probe_ids)
        return {probe_id: (sequence, text and json.loads(text)) for probe_id, sequence, text in rows}

    def results(self, sequences: Sequence[int]) -> pa.RecordBatch:
        """The answers as they were given, in the order asked for."""
        schema, wanted = self.schema, sorted(set(sequences))
        batches: list[pa.RecordBatch] = []
        with self._database.lock:
            for (table, first), members in self._homes(wanted).items():
                if table == "parts":
                    batches += parts.read_rows(self._database.results, first, members)
                else:
                    batches.append(self.journal_entry(first).take([sequence - first for sequence in members]))
        found = _joined(batches, schema)
        places = pc.index_in(pa.array(sequences, pa.int64()), found["sequence"])
        if places.null_count:
            lost = sequences[pc.index(places.is_null(), True).as_py()]
            raise StorageError(f"The answer at sequence {lost:,} has been deleted from {self.directory}.")
        return found.take(places)

    def search(self, probe_id: str) -> pa.RecordBatch:
        """Every kept answer to this probe, oldest first. This reads the id column of every part."""
        with self._database.transaction():
            firsts = self._database.query("SELECT first FROM journal ORDER BY first")
            waiting = [_with_id(self.journal_entry(first), probe_id) for (first,) in firsts]
            written = self._database.query("SELECT first FROM parts ORDER BY first")
        batches: list[pa.RecordBatch] = []
        for (first,) in written:
            if parts.part_path(self._database.results, first).exists():
                with parts.open_part(self._database.results, first) as part:
                    hits = _with_id(part.read(["sequence", "probe_id"]), probe_id)["sequence"].to_pylist()
                batches += parts.read_rows(self._database.results, first, hits) if hits else []
        return _joined(batches + waiting, self.schema)

    def results_from(self, sequence: int) -> Generator[pa.RecordBatch, None, None]:
        """In order, the batches that are still kept and hold this probe or a later one."""
        schema, later = self.schema, "WHERE first + size > ? ORDER BY first"
        with self._database.lock:
            for first, size in self._database.query(f"SELECT first, size FROM parts {later}", sequence):
                if parts.part_path(self._database.results, first).exists():
                    wanted = list(range(max(first, sequence), first + size))
                    yield from (
                        parts.conformed(own, schema)
                        for own in parts.read_rows(self._database.results, first, wanted)
                    )
            for (first,) in self._database.query(f"SELECT first FROM journal {later}", sequence):
                yield parts.conformed(self.journal_entry(first), schema)

    def journal(self, end: int = 2**62) -> Iterator[tuple[float, pa.RecordBatch]]:
        """The results before `end` that have not reached Parquet, with the minute of their commit."""
        committed = "SELECT time FROM commits WHERE first <= journal.first ORDER BY first DESC LIMIT 1"
        rows = self._database.query(
            f"SELECT first, CAST(({committed}) / 60 AS INTEGER) * 60 FROM journal "
            "WHERE first < ? ORDER BY first",
            end,
        )
        schema = self.schema
        for minute, entries in groupby(rows, key=lambda row: row[1]):
            yield minute, _joined([self.journal_entry(first) for first, _ in entries], schema)

    def written(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """The results that have reached Parquet, in order."""
        for (first,) in self._database.query("SELECT first FROM parts ORDER BY first"):
            with parts.open_part(self._database.results, first) as part:
                yield from part.iter_batches(1024, columns=columns)

    def labelled_results(self, sequences: Sequence[int]) -> pa.RecordBatch:
        return self.with_late_labels(self.results(sequences))

    def with_late_labels(self, results: pa.RecordBatch) -> pa.RecordBatch:
        """The same rows, with the labels now in force."""
        rows = self._database.query(
            "SELECT * FROM labels WHERE sequence IN (SELECT value FROM json_each(?))",
            json.dumps(results["sequence"].to_pylist()),
        )
        late = {n: Label(truth, None if enrolled is None else bool(enrolled)) for n, truth, enrolled in rows}
        return with_labels(results, late)

    def journal_entry(self, first: int) -> pa.RecordBatch:
        ((stored,),) = self._database.query("SELECT results FROM journal WHERE first = ?", first)
        return pa.ipc.open_stream(stored).read_next_batch()

    def _recent(self, columns: str, probe_ids: Sequence[str]) -> Iterator[Any]:
        for start in range(0, len(probe_ids), 500):
            some = probe_ids[start : start + 500]
            marks = ",".join("?" * len(some))
            yield from self._database.query(
                f"SELECT {columns} FROM recent WHERE probe_id IN ({marks})", *some
            )

    def _homes(self, sequences: list[int]) -> dict[tuple[str, int], list[int]]:
        homes: dict[tuple[str, int], list[int]] = defaultdict(list)
        home, end = ("", 0), 0
        for sequence in sequences:
            if sequence >= end:
                home, end = self._home(sequence)
            homes[home].append(sequence)
        return homes

    def _home(self, sequence: int) -> tuple[tuple[str, int], int]:
        for table in ("journal", "parts"):
            statement = (
                f"SELECT first, first + size FROM {table} WHERE first <= ? ORDER BY first DESC LIMIT 1"
            )
            for first, end in self._database.query(statement, sequence):
                if sequence < end:
                    return (table, first), end
        raise StorageError(f"Probe {sequence} is not kept in {self.directory}.")


def _with_id(results: Any, probe_id: str) -> Any:
    return results.filter(pc.equal(results["probe_id"], probe_id))


def _joined(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    nothing = pa.RecordBatch.from_pylist([], schema)
    return pa.concat_batches([parts.conformed(batch, schema) for batch in batches] or [nothing])

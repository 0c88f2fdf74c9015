"""Reads what an output directory has committed. It is safe beside a running writer."""

import base64
import json
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.errors import SettingsError, StorageError
from streamfuse.plugin import Alert
from streamfuse.plugin.correction import Correction
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Label, Snapshot, with_labels
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.store import journal, parts, plans
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.filesystems import open_filesystem
from streamfuse.runtime.store.folder import Folder
from streamfuse.runtime.store.inbox import Inbox
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.pages import from_pages
from streamfuse.runtime.store.parts import BadPartError, MissingPartError, Part
from streamfuse.runtime.store.sqlite import Sqlite
from streamfuse.scoring.plan import Plan

ALL = 2**62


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


def open_database(location: Location, *, writable: bool) -> Database:
    if not location.database:
        return Sqlite(location, writable=writable)
    try:
        from streamfuse.runtime.store.postgres import Postgres
    except ImportError as error:
        raise SettingsError("--store needs psycopg: pip install 'streamfuse[postgres]'") from error
    return Postgres(location, writable=writable)


class StoreReader:
    """No file is read under the database's lock, so a slow file system never holds up a commit."""

    def __init__(self, database: Database) -> None:
        self.location = location = database.location
        self.inbox = Inbox(database)
        self._database = database
        filesystem, root = open_filesystem(location)
        self._home = Folder(filesystem, root, location.home, database)
        self._results = Folder(filesystem, root, location.results, database)

    @staticmethod
    def read(location: Location | Path) -> "StoreReader":
        with ExitStack() as failing:
            database = open_database(Location.of(location), writable=False)
            failing.callback(database.close)
            reader = StoreReader(database)
            failing.pop_all()
        return reader

    def close(self) -> None:
        self._database.close()

    @property
    def schema(self) -> pa.Schema:
        """Every column that any result has."""
        return self._stored_schema()

    @property
    def has_owner(self) -> bool:
        """Whether opening a `Store` here would fence another."""
        return self._database.has_owner

    @property
    def partitions(self) -> int | None:
        """How many the stream has, or None if it is not partitioned."""
        count: int | None = json.loads(self._database.note("partitions") or "null")
        return count

    @property
    def probes(self) -> int:
        """How many have been committed."""
        if old := self._database.note("state"):  # of format 1
            return int(json.loads(old)["probes"])
        rows = self._database.query("SELECT content FROM state WHERE field = '/probes'")
        return int(json.loads(rows[0][0])["value"]) if rows else 0

    @property
    def has_stream(self) -> bool:
        """Whether anything was stored beyond a start."""
        if self.probes or self.partitions:
            return True
        changed = len(self._database.query("SELECT 1 FROM plans LIMIT 2")) > 1
        return not self._database.note("state") and (changed or bool(self.inbox.positions()))

    def alerts(self, after: int = 0, limit: int = ALL) -> list[StoredAlert]:
        """In order, from the one after this id."""
        rows = self._database.query("SELECT * FROM alerts WHERE id > ? ORDER BY id LIMIT ?", after, limit)
        return [
            StoredAlert(row, datetime.fromtimestamp(time, UTC), Alert(**json.loads(text)))
            for row, time, text in rows
        ]

    @property
    def alert_count(self) -> int:
        return int(self._database.query("SELECT coalesce(max(id), 0) FROM alerts")[0][0])

    def corrections(self, after: int = 0, limit: int = ALL) -> list[StoredCorrection]:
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
            raise StorageError(f"Probe {sequence} is no longer kept in {self.location}.")
        time = datetime.fromtimestamp(rows[0][0], UTC).isoformat()
        return {"time": time, **json.loads(rows[0][1]), **plans.plan_at(self._database, sequence)}

    def plan_in_force(self, registry: Registry) -> tuple[Plan, int]:
        """As of the last commit, and the number of probes by then."""
        with self._database.reading():
            layer = self._database.note("settings")
            rows = self._database.query("SELECT * FROM state ORDER BY field, page")
        if not rows:
            raise StorageError(f"{self.location} was written by version 1.0, whose streams learn nothing.")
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
        found = _twice(lambda: self._rows(sorted(set(sequences))))
        places = pc.index_in(pa.array(sequences, pa.int64()), found["sequence"])
        if places.null_count:
            lost = sequences[pc.index(places.is_null(), True).as_py()]
            raise StorageError(f"The answer at sequence {lost:,} has been deleted from {self.location}.")
        return found.take(places)

    def search(self, probe_id: str) -> pa.RecordBatch:
        """Every kept answer to this probe, oldest first. This reads the id column of every part."""
        return _twice(lambda: self._search(probe_id))

    def results_from(self, sequence: int) -> Generator[pa.RecordBatch, None, None]:
        """In order, the batches that are still kept and hold this probe or a later one."""
        failed = None
        while True:
            with self._database.reading():
                part = self._next("parts", sequence)
                waiting = [] if part else journal.page(self._database, sequence)
                schema = self.schema
            if not part:
                yield from (parts.conformed(entry.results, schema) for entry in waiting)
                if not waiting:
                    return
                sequence = waiting[-1].end
                continue
            try:
                for rows in parts.read_rows(
                    self._results, part.first, range(max(part.first, sequence), part.end)
                ):
                    sequence = rows["sequence"][-1].as_py() + 1
                    yield parts.conformed(rows, schema)
            except BadPartError as error:
                if failed != (failed := part):  # it may have been merged or rewritten meanwhile
                    continue
                if not isinstance(error, MissingPartError):
                    raise
            sequence = part.end

    def written(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """The results that have reached Parquet, in order. Only for the owner, between its flushes."""
        for part in parts.listed(self._database):
            with parts.open_part(self._results, part.first) as file:
                yield from file.iter_batches(1024, columns=columns)

    def labelled_results(self, sequences: Sequence[int]) -> pa.RecordBatch:
        return self.with_late_labels(self.results(sequences))

    def with_late_labels(self, results: pa.RecordBatch) -> pa.RecordBatch:
        """The same rows, with the labels now in force."""
        sequences = results["sequence"].to_pylist()
        rows = self._database.query_among("SELECT * FROM labels WHERE sequence IN (?)", sequences)
        late = {n: Label(truth, None if enrolled is None else bool(enrolled)) for n, truth, enrolled in rows}
        return with_labels(results, late)

    def _stored_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self._database.note("schema"))))

    def _recent(self, columns: str, probe_ids: Sequence[str]) -> list[Any]:
        statement = f"SELECT {columns} FROM recent WHERE probe_id IN (?) ORDER BY sequence"
        return self._database.query_among(statement, probe_ids)

    def _rows(self, sequences: list[int]) -> pa.RecordBatch:
        homes: dict[str, dict[int, list[int]]] = {"journal": defaultdict(list), "parts": defaultdict(list)}
        with self._database.reading():
            table, home = "", Part(0, 0)
            for sequence in sequences:
                if sequence >= home.end or not table:
                    table, home = self._home_of(sequence)
                homes[table][home.first].append(sequence)
            waiting, schema = journal.entries(self._database, list(homes["journal"])), self.schema
        batches = [own.results.take([n - own.first for n in homes["journal"][own.first]]) for own in waiting]
        for first, members in homes["parts"].items():
            batches += parts.read_rows(self._results, first, members)
        return parts.joined(batches, schema)

    def _search(self, probe_id: str) -> pa.RecordBatch:
        with self._database.reading():
            entries = (entry.results for page in journal.pages(self._database) for entry in page)
            waiting = [own.filter(pc.equal(own["probe_id"], probe_id)) for own in entries]
            written = parts.listed(self._database)
        batches: list[pa.RecordBatch] = []
        for part in written:
            try:
                batches += parts.search(self._results, part, probe_id)
            except MissingPartError:
                if self._next("parts", part.first) != part:  # merged or expired meanwhile, not moved by hand
                    return self._search(probe_id)
        return parts.joined(batches + [own for own in waiting if len(own)], self.schema)

    def _home_of(self, sequence: int) -> tuple[str, Part]:
        for table in ("journal", "parts"):
            if (home := self._next(table, sequence)) and home.first <= sequence:
                return table, home
        raise StorageError(f"Probe {sequence} is not kept in {self.location}.")

    def _next(self, table: str, sequence: int) -> Part | None:
        """The part or journal entry that holds this sequence, or else the next one."""
        later = journal.FROM_SEQUENCE.format(table)
        rows = self._database.query(
            f"SELECT first, size FROM {table} WHERE {later} ORDER BY first LIMIT 1", sequence, sequence
        )
        return Part(*rows[0]) if rows else None


def _twice(read: Callable[[], pa.RecordBatch]) -> pa.RecordBatch:
    """A part may be merged or rewritten while it is read."""
    with suppress(BadPartError):
        return read()
    return read()

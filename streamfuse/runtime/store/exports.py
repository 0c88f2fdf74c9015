"""Keeps results/, the logs and summary.json up with what the database has committed."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from streamfuse.errors import StorageError
from streamfuse.plugin import State
from streamfuse.runtime.checkpoint import Checkpoint, Snapshot
from streamfuse.runtime.store import files, parts, rollups
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.reader import StoreReader

PART_BYTES = 32 * 2**20
# Each log's file, its table, which is also its field of a checkpoint, and the column with its lines.
LOGS = {files.ALERTS: ("alerts", "alert"), files.CORRECTIONS: ("corrections", "correction")}


class Exports:
    """Whatever a crash or a full disk leaves unwritten, the next flush makes good.

    `latest` gives the stream and the results' schema as of the last commit.
    """

    def __init__(
        self,
        database: Database,
        latest: Callable[[], tuple[Snapshot, pa.Schema]],
        summary: Callable[[], dict[str, Any]],
        flush_seconds: float,
        retention_seconds: float | None,
    ) -> None:
        self._database, self._directory, self._latest = database, database.directory, latest
        self._flush_seconds, self._retention = flush_seconds, retention_seconds
        self._summary = summary
        self._flushing = threading.Lock()
        self._waiting_bytes, self._stale_since = 0, time.monotonic()
        self._stale, self._logs_behind = True, set(LOGS)
        self._scrubbed = False
        self._written_schema: pa.Schema | None = None
        files.make_folder(database.results)

    def follow(self, checkpoint: Checkpoint) -> None:
        """Call it after each commit, while still holding the database's lock."""
        self._waiting_bytes += sum(batch.get_total_buffer_size() for batch in checkpoint.results)
        if not self._stale:
            self._stale, self._stale_since = True, time.monotonic()
        for name, (table, _) in LOGS.items():
            if (entries := getattr(checkpoint, table)) and name not in self._logs_behind:
                try:
                    with open(self._directory / name, "a", opener=files.private) as file:
                        file.writelines(f"{json.dumps(asdict(entry))}\n" for entry in entries)
                except OSError:
                    self._logs_behind.add(name)  # the commit stands, and the next flush rewrites the file

    @property
    def due(self) -> bool:
        overdue = time.monotonic() - self._stale_since >= self._flush_seconds
        return self._waiting_bytes >= PART_BYTES or (overdue and (self._stale or self._retention is not None))

    def flush(self) -> None:
        with self._flushing:
            with self._database.lock:
                (_, plan, state), schema = self._latest()
                waiting = self._database.query("SELECT first, size FROM journal ORDER BY first")
                self._waiting_bytes, self._stale, self._stale_since = 0, False, time.monotonic()
            try:
                self._expire()
                self._write_results(waiting, schema, plan.by, state)
                self._write_logs()
                with files.replacing(self._directory / files.SUMMARY) as file:
                    file.write(json.dumps(self._summary(), indent=2).encode() + b"\n")
            except (OSError, StorageError) as error:
                self._stale = True
                raise StorageError(f"Cannot write to {self._directory}: {error}") from error

    def _write_logs(self) -> None:
        with self._database.lock:
            for name in sorted(self._logs_behind):
                table, column = LOGS[name]
                lines = self._database.query(f"SELECT {column} FROM {table} ORDER BY id")
                with files.replacing(self._directory / name) as file:
                    file.writelines(f"{line}\n".encode() for (line,) in lines)
                self._logs_behind.remove(name)

    def _write_results(
        self, waiting: list[tuple[int, int]], schema: pa.Schema, by: str | None, state: State
    ) -> None:
        if schema is not self._written_schema:
            parts.write_columns(self._database.results, schema)
            self._written_schema = schema
        if not waiting:
            return
        first, end, reader = waiting[0][0], sum(waiting[-1]), StoreReader(self._database)
        batches = (reader.journal_entry(start) for start, _ in waiting)
        parts.write_part(self._database.results, first, batches, schema)
        counts = rollups.count(reader.journal(end), by, state)
        with self._database.transaction():
            rollups.add(self._database, counts, time.time())
            self._database.query("DELETE FROM journal WHERE first < ?", end)
            self._database.query("INSERT INTO parts VALUES (?, ?, ?)", first, end - first, time.time())

    def _first_undelivered(self) -> int:
        """The first probe whose result or correction a sink or notifier has yet to get."""
        database, firsts = self._database, [2**62]
        for key, carries in json.loads(database.note("note:outbox") or "{}").items():
            done = json.loads(database.note(f"note:{key}"))["done"]
            if carries == "results":
                firsts.append(done + 1)
            elif carries == "corrections":
                firsts += database.query("SELECT min(sequence) FROM corrections WHERE id > ?", done)[0]
        return min(first for first in firsts if first is not None)

    def _expire(self) -> None:
        if self._retention is None:
            return
        database, before = self._database, time.time() - self._retention
        database.query("DELETE FROM dead_letters WHERE time < ?", before)
        old = database.query(
            "SELECT first, size FROM parts WHERE time < ? AND first + size <= ? ORDER BY first",
            before,
            self._first_undelivered(),
        )
        for first, size in old:
            with database.transaction():
                database.query("DELETE FROM parts WHERE first = ?", first)
                for table, column in (("recent", "sequence"), ("labels", "sequence"), ("commits", "first")):
                    database.query(
                        f"DELETE FROM {table} WHERE {column} >= ? AND {column} < ?", first, first + size
                    )
                corrections = "DELETE FROM corrections WHERE sequence < ? RETURNING id"
                if database.query(corrections, first + size):
                    self._logs_behind.add(files.CORRECTIONS)
                parts.part_path(self._database.results, first).unlink(missing_ok=True)
            self._scrubbed = False
        self._scrubbed = self._scrubbed or database.scrub()

"""Keeps results/, the logs and summary.json up with what the database has committed."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import Any, Protocol

import pyarrow as pa

from streamfuse.errors import StorageError
from streamfuse.runtime.checkpoint import Checkpoint, Snapshot
from streamfuse.runtime.store import files, journal, marker, parts, retention, rollups
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.folder import Folder
from streamfuse.runtime.store.merging import Merger

PART_BYTES = 32 * 2**20
# Each log's file and its table, which is also its field of a checkpoint. The last column has its lines.
LOGS = {files.ALERTS: "alerts", files.CORRECTIONS: "corrections"}


class Stream(Protocol):
    """As of the last commit."""

    snapshot: Snapshot
    summary: Callable[[], dict[str, Any]]

    @property
    def schema(self) -> pa.Schema: ...


class Exports:
    """Whatever a crash, a full disk or an absent server leaves unwritten, the next flush makes good."""

    def __init__(
        self,
        database: Database,
        home: Folder,
        results: Folder,
        stream: Stream,
        flush_seconds: float,
        retention_seconds: float | None,
    ) -> None:
        self._database, self._home, self._results, self._stream = database, home, results, stream
        self._flush_seconds, self._retention = flush_seconds, retention_seconds
        self._merger = Merger(database, results, retention.slack(retention_seconds))
        self._flushing = threading.RLock()
        self._waiting_bytes, self._stale_since = 0, time.monotonic()
        self._stale, self._claimed, self._logs_behind = True, False, set(LOGS)
        self._written_schema: pa.Schema | None = None
        # Nothing could fence an append, so logs grow in place only under the lock of a SQLite directory.
        self._appending_in = None if database.location.database else home.local

    def follow(self, checkpoint: Checkpoint) -> None:
        """Call it after each commit, while still holding the database's lock."""
        self._waiting_bytes += sum(batch.get_total_buffer_size() for batch in checkpoint.results)
        if not self._stale:
            self._stale, self._stale_since = True, time.monotonic()
        for name, table in LOGS.items():
            if (entries := getattr(checkpoint, table)) and not self._appended(name, entries):
                self._logs_behind.add(name)  # the commit stands, and the next flush rewrites the file

    @property
    def due(self) -> bool:
        overdue = time.monotonic() - self._stale_since >= self._flush_seconds
        return self._waiting_bytes >= PART_BYTES or (overdue and (self._stale or self._retention is not None))

    def flush(self, merge: bool = False) -> None:
        with self._flushing:
            with self._database.lock:
                snapshot, schema = self._stream.snapshot, self._stream.schema
                self._waiting_bytes, self._stale, self._stale_since = 0, False, time.monotonic()
            with self.changing():
                self._expire()
                self._write_results(snapshot, schema)
                self._write_logs()
                with self._home.replacing(files.SUMMARY) as file:
                    file.write(json.dumps(self._stream.summary(), indent=2).encode() + b"\n")
                if merge:
                    self._merger.merge(schema)
                retention.scrub_if_due(self._database, self._retention)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Inside, the files are this thread's to change, and no earlier change is half done."""
        with self._flushing:
            try:
                if not self._claimed:
                    self._claim()
                self._merger.settle()
                yield
            except (OSError, StorageError) as error:
                self._stale, self._claimed = True, False  # a draft may be left
                if isinstance(error, StorageError):
                    raise
                raise StorageError(f"Cannot write to {self._home}: {error}") from error

    def rewrite_corrections(self) -> None:
        """At the next flush."""
        self._logs_behind.add(files.CORRECTIONS)

    def _claim(self) -> None:
        shared = self._database.location.database
        if shared:
            marker.check(self._database, self._home)
        self._home.claim()
        if shared:
            marker.mark(self._database, self._home)
        self._results.claim()
        self._claimed = True

    def _appended(self, name: str, entries: list[Any]) -> bool:
        if not self._appending_in or name in self._logs_behind:
            return False
        try:
            with open(self._appending_in / name, "a", opener=files.private) as file:
                file.writelines(f"{json.dumps(asdict(entry))}\n" for entry in entries)
        except OSError:
            return False
        return True

    def _write_logs(self) -> None:
        for name in sorted(self._logs_behind):
            # Commits wait for a local disk, as they would append to the old file. They never wait for S3.
            with self._database.lock if self._appending_in else nullcontext():
                self._logs_behind.remove(name)
                try:
                    with self._home.replacing(name) as file:
                        for *_, line in self._database.rows(LOGS[name], 5000):
                            file.write(f"{line}\n".encode())
                except BaseException:
                    self._logs_behind.add(name)
                    raise

    def _write_results(self, snapshot: Snapshot, schema: pa.Schema) -> None:
        database, (_, plan, state) = self._database, snapshot
        if schema is not self._written_schema:
            parts.write_columns(self._results, schema)
            self._written_schema = schema
        while waiting := journal.page(database, 0, snapshot.probes, 2 * PART_BYTES):
            first, end = waiting[0].first, waiting[-1].end
            parts.write_part(self._results, first, (entry.results for entry in waiting), schema)
            counts = rollups.count(journal.by_minute(waiting, schema), plan.by, state)
            with database.transaction():
                rollups.add(database, counts, time.time())
                database.change("DELETE FROM journal WHERE first < ?", end)
                database.put("parts", [(first, end - first, time.time())])

    def _expire(self) -> None:
        if self._retention is not None:
            with self._database.lock:
                if retention.expire(self._database, time.time() - self._retention):
                    self.rewrite_corrections()
            self._merger.settle()

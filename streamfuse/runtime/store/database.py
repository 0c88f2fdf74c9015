"""The tables of state.sqlite, and its format version."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from streamfuse.errors import StorageError
from streamfuse.runtime.store.files import DATABASE
from streamfuse.runtime.store.format1.tables import migrate_tables
from streamfuse.runtime.store.location import Location

# Covers the tables, the monitor state in them and the columns of the results.
FORMAT_VERSION = 2
BUSY_SECONDS = 30

TABLES = {
    "notes": "(key TEXT PRIMARY KEY, value NOT NULL)",
    # One row for each time that a process took up the stream.
    "starts": "(id INTEGER PRIMARY KEY, time REAL NOT NULL, audit TEXT NOT NULL)",
    "commits": "(first INTEGER PRIMARY KEY, time REAL NOT NULL, start INTEGER NOT NULL)",
    "plans": "(version INTEGER PRIMARY KEY, first INTEGER NOT NULL, time REAL NOT NULL, "
    "record TEXT NOT NULL, settings TEXT)",
    "state": "(field TEXT NOT NULL, page INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (field, page))",
    # Results that are committed but not yet in Parquet, as Arrow IPC.
    "journal": "(first INTEGER PRIMARY KEY, size INTEGER NOT NULL, results BLOB NOT NULL)",
    "parts": "(first INTEGER PRIMARY KEY, size INTEGER NOT NULL, time REAL NOT NULL)",
    # `digests` is a JSON object by matcher, or null for a probe that version 1.0 stored.
    "recent": "(sequence INTEGER PRIMARY KEY, probe_id TEXT NOT NULL UNIQUE, digests TEXT)",
    # Late labels. Results keep the label that their probe came with.
    "labels": "(sequence INTEGER PRIMARY KEY, truth TEXT, enrolled INTEGER)",
    "alerts": "(id INTEGER PRIMARY KEY, time REAL NOT NULL, alert TEXT NOT NULL)",
    # Retention deletes these with their results, and an id must never come twice.
    "corrections": "(id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, sequence INTEGER NOT NULL, "
    "correction TEXT NOT NULL)",
    "positions": '(source TEXT, "partition" TEXT, position TEXT NOT NULL, PRIMARY KEY (source, "partition"))',
    # Messages that wait in the join. Their probes are apart, so that an update does not rewrite a body.
    "held": '(number INTEGER PRIMARY KEY, source TEXT, "partition" TEXT, position TEXT, time REAL, '
    "labels INTEGER, body BLOB NOT NULL)",
    "held_probes": "(number INTEGER PRIMARY KEY, ids TEXT NOT NULL)",
    "dead_letters": "(id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, source TEXT, "
    '"partition" TEXT, position TEXT, reason TEXT NOT NULL, body BLOB NOT NULL)',
    "rollups": "(segment TEXT, start INTEGER, matcher TEXT, seconds INTEGER, written REAL, probes, answered, "
    'failed, late, quarantined, agreed, decided, matches, labelled, "right", '
    "PRIMARY KEY (segment, start, matcher, seconds)) WITHOUT ROWID",
}
INDEXES = {
    "plans_by_sequence": "plans (first)",
    "changes": "plans (version) WHERE settings IS NOT NULL",
    "corrections_by_sequence": "corrections (sequence)",
    "dead_letters_by_time": "dead_letters (time)",
    "minutes": "rollups (written) WHERE seconds = 60",
}


class Database:
    """One connection, shared by threads in turn. SQLite's errors come out as StorageError."""

    def __init__(self, location: Location, *, writable: bool) -> None:
        self.location = location
        self.directory = directory = Path(location.out, location.home)
        self.results = Path(location.out, location.results)
        self.lock = threading.RLock()
        self._writable = writable
        path = directory / DATABASE
        if writable:
            path.touch(0o600)  # SQLite gives its side files the same mode
        elif not path.is_file():
            raise StorageError(f"{directory} is not a streamfuse output directory: it has no {DATABASE}.")
        with self._translated():
            address = f"{path.absolute().as_uri()}?mode={'rw' if writable else 'ro'}"
            self._connection = sqlite3.connect(
                address, uri=True, isolation_level=None, check_same_thread=False, timeout=BUSY_SECONDS
            )
            try:
                self._prepare()
            except BaseException:
                self._connection.close()
                raise

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self.lock, self._translated():
            return self._connection.execute(statement, values).fetchall()

    def insert(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            with self.lock, self._translated():
                self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.lock, self._translated(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if self._writable else "BEGIN")
            yield

    def note(self, key: str) -> Any:
        rows = self.query("SELECT value FROM notes WHERE key = ?", key)
        return rows[0][0] if rows else None

    def set_note(self, key: str, value: str | bytes) -> None:
        self.query(
            "INSERT INTO notes VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", key, value
        )

    def scrub(self) -> bool:
        """Clear deleted rows from free pages and the write-ahead log. False if a reader is in the way."""
        with self.lock:
            self.shrink()
            self.query("PRAGMA busy_timeout = 100")
            try:
                return not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                self.query(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def shrink(self) -> None:
        """Give back the space of the results that have moved to Parquet."""
        with self.lock, self._translated():
            self._connection.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        with self.lock:
            if self._writable:
                # At rest it is one file, which opens on read-only media, unless a reader prevents that.
                with suppress(sqlite3.Error):
                    self._connection.execute("PRAGMA busy_timeout = 0")
                    self._connection.execute("PRAGMA journal_mode = DELETE")
            self._connection.close()

    def upgrade(self) -> None:
        """Bring the tables, if there are any, to this format. Call it in a transaction."""
        if (version := self._version()) < FORMAT_VERSION:
            for name, columns in TABLES.items():
                self.query(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
            for name, columns in INDEXES.items():
                self.query(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
            if version == 1:
                migrate_tables(self._connection)
            self.query(f"PRAGMA user_version = {FORMAT_VERSION}")

    def clear(self) -> None:
        """Forget a stream that never began. Notes of how to reach it, such as its name, stay."""
        for name in ("starts", "plans", "state"):
            self.query(f"DELETE FROM {name}")
        self.query("DELETE FROM notes WHERE key NOT LIKE 'note:%'")

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _prepare(self) -> None:
        if (version := self._version()) > FORMAT_VERSION:
            raise StorageError(
                f"{self.directory} has format {version}, and this streamfuse reads up to "
                f"{FORMAT_VERSION}. Upgrade it."
            )
        if self._writable:
            self._connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA secure_delete = FAST;"
            )
        elif version < FORMAT_VERSION:
            # A reader leaves the directory as it is, and upgrades a private copy.
            with closing(self._connection) as stored:
                self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                stored.backup(self._connection)
            with self.transaction():
                self.upgrade()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"Cannot use {self.directory / DATABASE}: {error}.") from error

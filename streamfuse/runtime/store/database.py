"""The tables of state.sqlite, and its format version."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from streamfuse.errors import StorageError
from streamfuse.runtime.store.files import DATABASE

# Covers the tables, the monitor state in them and the columns of the results.
FORMAT_VERSION = 1

TABLES = """
CREATE TABLE notes (key TEXT PRIMARY KEY, value NOT NULL);
-- One row for each time that a process took up the stream.
CREATE TABLE starts (id INTEGER PRIMARY KEY, time REAL NOT NULL, audit TEXT NOT NULL);
CREATE TABLE commits (first INTEGER PRIMARY KEY, time REAL NOT NULL, start INTEGER NOT NULL);
-- Results that are committed but not yet in Parquet, as Arrow IPC.
CREATE TABLE journal (first INTEGER PRIMARY KEY, size INTEGER NOT NULL, results BLOB NOT NULL);
CREATE TABLE parts (first INTEGER PRIMARY KEY, size INTEGER NOT NULL, time REAL NOT NULL);
-- `digests` is a JSON object by matcher, or null for a probe that version 1.0 stored.
CREATE TABLE recent (sequence INTEGER PRIMARY KEY, probe_id TEXT NOT NULL UNIQUE, digests TEXT);
-- Late labels. Results keep the label that their probe came with.
CREATE TABLE labels (sequence INTEGER PRIMARY KEY, truth TEXT);
CREATE TABLE alerts (id INTEGER PRIMARY KEY, time REAL NOT NULL, alert TEXT NOT NULL);
"""


class Database:
    """One connection, shared by threads in turn. SQLite's errors come out as StorageError."""

    def __init__(self, directory: Path, *, writable: bool) -> None:
        self.directory = directory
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
                address, uri=True, isolation_level=None, check_same_thread=False, timeout=30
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

    def _prepare(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StorageError(
                f"{self.directory} has format {version}, and this streamfuse reads up to "
                f"{FORMAT_VERSION}. Upgrade it."
            )
        if self._writable:
            self._connection.executescript(
                "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA secure_delete = FAST;"
            )
            if version == 0:
                self._connection.executescript(
                    f"BEGIN; {TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
            if not self.query("SELECT 1 FROM pragma_table_info('recent') WHERE name = 'digests'"):
                self.query("ALTER TABLE recent ADD COLUMN digests TEXT")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"Cannot use {self.directory / DATABASE}: {error}.") from error

"""The database as state.sqlite in the output directory. A lock on the directory keeps it to one owner."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from streamfuse.errors import SettingsError, StorageError
from streamfuse.runtime.store import files
from streamfuse.runtime.store.database import Database, NoRoomError, Rows
from streamfuse.runtime.store.format1.tables import migrate_tables
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.tables import FORMAT_VERSION, INDEXES, TABLES

BUSY_SECONDS, SCRUB_SECONDS = 30, 2
TYPES = {int: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
# A quota or a limit on file size gives any but the first.
NO_ROOM = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_SHMSIZE,
    sqlite3.SQLITE_IOERR_SHMOPEN,
)
NO_SHARED_MEMORY = (sqlite3.SQLITE_IOERR_SHMMAP, sqlite3.SQLITE_IOERR_SHMLOCK)


class Sqlite(Database):
    def __init__(self, location: Location, *, writable: bool) -> None:
        super().__init__(location, writable=writable)
        if location.local is None:
            raise SettingsError(
                f"{location} is not a local folder, and SQLite needs a local disk. "
                "Give a PostgreSQL database for its checkpoints: --store postgresql://..."
            )
        directory = location.local / location.home
        self._path = directory / files.DATABASE
        self._disk_full = False
        if not self._path.is_file():
            if (directory / files.MARKER).exists():
                raise StorageError(f"The stream in {directory} is kept in PostgreSQL. Give its --store.")
            if not writable:
                raise StorageError(
                    f"{directory} is not a streamfuse output directory: it has no {files.DATABASE}."
                )
        with ExitStack() as opened:
            if writable:
                opened.enter_context(files.lock_directory(directory))
                if not self._path.is_file():
                    files.refuse_foreign_files(str(directory), files.present(directory))
                self._path.touch(0o600)  # SQLite gives its side files the same mode
            self._connect()
            self._opened = opened.pop_all()

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self.lock, self._translated():
            return self._connection.execute(statement, values).fetchall()

    def query_among(self, statement: str, values: Sequence[Any]) -> list[Any]:
        rows = []
        for start in range(0, len(values), 500):
            some = values[start : start + 500]
            rows += self.query(statement.replace("?", ",".join("?" * len(some))), *some)
        return rows

    def change_each(self, statement: str, rows: Rows) -> None:
        if rows:
            with self.transaction(), self._translated():
                self._connection.executemany(statement, rows)

    def put(self, table: str, rows: Rows) -> None:
        values = f"VALUES ({','.join('?' * len(TABLES[table].columns))})"
        if table == "state":  # in place, so that only the pages whose bytes differ are logged
            self.change_each(f"INSERT INTO state {values} {TABLES[table].upsert}", rows)
        else:  # which also makes way in `recent`, whose probe ids are unique too
            self.change_each(f"REPLACE INTO {table} {values}", rows)

    @contextmanager
    def taking_over(self) -> Iterator[None]:
        with self._outermost(self._begun()):
            self._upgrade()
            yield
            if self._disk_full:
                raise NoRoomError(f"Cannot write to {self._path}: its disk is full.")

    def confirm(self) -> None:
        pass

    def scrub(self) -> None:
        """VACUUM, since even `secure_delete` leaves copies of rows that moved within a page."""
        with self.lock:
            self._empty_log()  # first, as VACUUM copies the whole database to the log
            self.query("VACUUM")
            self._empty_log()

    def close(self) -> None:
        with self.lock, self._opened:
            if self.writable:
                # At rest it is one file, which opens on read-only media, unless a reader prevents that.
                with suppress(sqlite3.Error):
                    self._connection.executescript(
                        "PRAGMA busy_timeout = 0; PRAGMA incremental_vacuum; PRAGMA journal_mode = DELETE"
                    )
            self._connection.close()

    @contextmanager
    def _transaction(self, checkpoint: bool) -> Iterator[None]:
        if self._disk_full:
            self._connection.close()
            self._connect()
        if self._disk_full:
            raise NoRoomError(f"Cannot write to {self._path}: its disk is full.")
        with self._begun():
            yield

    @contextmanager
    def _begun(self) -> Iterator[None]:
        with self._translated(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if self.writable else "BEGIN")
            yield

    def _connect(self) -> None:
        try:
            self._open(disk_full=False)
        except NoRoomError:
            self._open(disk_full=True)

    def _open(self, disk_full: bool) -> None:
        address = f"{self._path.absolute().as_uri()}?mode={'rw' if self.writable else 'ro'}"
        with self._translated(), ExitStack() as failing:
            self._connection = sqlite3.connect(
                address, uri=True, isolation_level=None, check_same_thread=False, timeout=BUSY_SECONDS
            )
            failing.callback(self._connection.close)
            if disk_full:  # the log's index is then kept in memory, so reading takes no room
                self.query("PRAGMA locking_mode = EXCLUSIVE")
            self._check_format(version := self._version())
            if self.writable and not disk_full:
                self._start_log()
            elif not self.writable and version < FORMAT_VERSION:
                self._upgrade_copy()
            self._disk_full = disk_full
            failing.pop_all()

    def _start_log(self) -> None:
        if not self._version():
            self.query("PRAGMA auto_vacuum = INCREMENTAL")
        if self.query("PRAGMA journal_mode = WAL") != [("wal",)]:
            raise self._not_local()
        self._connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST")
        self._version()  # the first read makes the log's index

    def _empty_log(self) -> None:
        self.query(f"PRAGMA busy_timeout = {SCRUB_SECONDS * 1000}")
        try:
            if self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                raise StorageError(f"A reader of {self._path} keeps deleted rows in its write-ahead log.")
        finally:
            self.query(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def _upgrade_copy(self) -> None:
        """A reader leaves the directory as it is."""
        with closing(self._connection) as stored:
            self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            stored.backup(self._connection)
        self._upgrade()

    def _upgrade(self) -> None:
        if (version := self._version()) < FORMAT_VERSION:
            for name, table in TABLES.items():
                compact = "WITHOUT ROWID" if name == "rollups" else ""
                self.query(f"CREATE TABLE IF NOT EXISTS {name} {table.definition(TYPES)} {compact}")
            for name, columns in INDEXES.items():
                self.query(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
            if version == 1:
                migrate_tables(self._connection)
            else:
                self.query("CREATE UNIQUE INDEX recent_by_id ON recent (probe_id)")
            self.query(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _not_local(self) -> StorageError:
        return StorageError(
            f"SQLite cannot keep a write-ahead log in {self._path.parent}: it needs a local disk. "
            "Choose another --out, or keep the checkpoints in PostgreSQL with --store."
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if (code := getattr(error, "sqlite_errorcode", None)) in NO_SHARED_MEMORY:
                raise self._not_local() from error
            kind = NoRoomError if code in NO_ROOM else StorageError
            raise kind(f"Cannot use {self._path}: {error}.") from error

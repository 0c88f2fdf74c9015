"""The database as a schema in PostgreSQL, which any node can take over."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors

from streamfuse.errors import FencedError, StorageError
from streamfuse.runtime.store.connection import Connection, Statement, connection_options
from streamfuse.runtime.store.database import Database, Rows
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.tables import FORMAT_VERSION, INDEXES, TABLES

TYPES = {int: "bigint", float: "float8", str: "text", bytes: "bytea"}
# A new owner waits this long for a transaction of the old one, and then ends its session.
TAKE_OVER_MILLISECONDS, TAKE_OVER_ATTEMPTS = 400, 8
SCRUB_SECONDS = 300.0

# Every write begins by stating its token, and how many checkpoints it believes there to be. The server
# refuses it if either is wrong, and the row's lock keeps a new owner out until the write has ended.
OWNER = (
    "(format bigint, token bigint, checkpoints bigint, stated_token bigint, stated_checkpoints bigint, "
    "CHECK (stated_token = token AND stated_checkpoints = checkpoints))"
)
FENCE = "UPDATE owner SET stated_token = ?, stated_checkpoints = ?, checkpoints = checkpoints + ?"
SESSION = {
    "synchronous_commit": "on",
    "default_transaction_isolation": "read committed",
    "lock_timeout": "5s",
    # Or a transaction whose client was cut off would keep its locks for hours.
    "idle_in_transaction_session_timeout": "15s",
    # Every query has an index, and a plan that was made for an empty table must not outlive that.
    "enable_seqscan": "off",
    "jit": "off",
}


class Postgres(Database):
    """A transaction's changes are sent together, and COMMIT apart: a loss before that has a known outcome."""

    def __init__(self, location: Location, *, writable: bool) -> None:
        super().__init__(location, writable=writable)
        self.schema = location.schema
        self._options = connection_options(location.database or "")
        self._options["application_name"] = self.schema if writable else "streamfuse"
        self._connection: Connection | None = None
        self._unsent: list[Statement] = []
        self._begun = self._closed = False
        self._checkpoints = 0
        if not writable:
            try:
                if not self._exists():
                    raise StorageError(
                        f"The database holds no stream whose --out is {location}. For one that is in SQLite, "
                        "leave out --store, and unset STREAMFUSE_STORE."
                    )
                self._check_format(self.query("SELECT format FROM owner")[0][0])
            except BaseException:
                self.close()
                raise

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self.lock, self._translated():
            return self._send(Statement(statement, [values]))

    def query_among(self, statement: str, values: Sequence[Any]) -> list[Any]:
        return self.query(statement.replace("IN (?)", "= ANY(?)"), list(values)) if values else []

    def change_each(self, statement: str, rows: Rows) -> None:
        if rows:
            with self.transaction():
                self._unsent.append(Statement(statement, rows))

    def put(self, table: str, rows: Rows) -> None:
        columns = TABLES[table].columns
        values = f"VALUES ({', '.join('?' * len(columns))})"
        if len(rows) > 1:  # as arrays, which is several times faster
            values = f"SELECT * FROM unnest({', '.join(f'?::{TYPES[kind]}[]' for kind in columns.values())})"
            # An array of nulls alone would have no type. unnest makes up for one that is missing.
            rows = [[list(own) if own.count(None) < len(own) else None for own in zip(*rows, strict=True)]]
        self.change_each(f"INSERT INTO {table} {values} {TABLES[table].upsert}", rows)

    @property
    def has_owner(self) -> bool:
        return bool(self._of_other_owners("pid"))

    @contextmanager
    def taking_over(self) -> Iterator[None]:
        with self.lock, self._translated():
            for _ in range(TAKE_OVER_ATTEMPTS):
                with suppress(errors.LockNotAvailable, errors.UniqueViolation, errors.DuplicateSchema):
                    token, checkpoints = self._take_token()
                    break
                self._roll_back()
                self._of_other_owners("pg_terminate_backend(pid)")
            else:
                raise StorageError(f"Another session keeps the schema {self.schema} locked.")
            with self._outermost(self._ending()):
                yield
            self.token, self._checkpoints = token, checkpoints

    def confirm(self) -> None:
        with self.lock:
            self._compare(self.query("SELECT token, checkpoints FROM owner"))
            self._refuse_if_fenced()

    def scrub(self) -> None:
        """VACUUM leaves the bytes of dead rows, and VACUUM FULL keeps those that any snapshot could see."""
        with self.transaction():
            self.change("SET LOCAL lock_timeout = '1s'")  # commits wait too, so a backup must not hold it up
            self.query("LOCK TABLE owner")
            for name in TABLES.keys() - {"rollups", "commits"}:  # those hold no ids, and are large
                self.change(f"CREATE TEMPORARY TABLE kept_{name} ON COMMIT DROP AS TABLE {name}")
                self.change(f"TRUNCATE {name}")
                self.change(f"INSERT INTO {name} TABLE kept_{name}")
            connection = self._connected()
            patience, connection.patience = connection.patience, SCRUB_SECONDS
            try:
                self.query("SELECT 1")
            finally:
                connection.patience = patience

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._disconnect()

    @contextmanager
    def _transaction(self, checkpoint: bool) -> Iterator[None]:
        self._refuse_if_fenced()
        if self.writable:
            fence = (self.token, self._checkpoints + checkpoint, int(checkpoint))
            self._unsent = [Statement("BEGIN"), Statement(FENCE, [fence])]
        else:  # the lock comes before the snapshot, which would otherwise see scrubbed tables as empty
            begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            self._unsent = [Statement(begin), Statement("LOCK TABLE owner IN ACCESS SHARE MODE")]
        with self._ending():
            yield
        self._checkpoints += checkpoint

    @contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            with self._translated():
                yield
                self._send()
                self._send(Statement("COMMIT"))
        except BaseException:
            self._roll_back()
            raise
        self._begun = False

    def _roll_back(self) -> None:
        self._unsent, self._begun = [], False
        if self._connection:
            try:
                self._connection.rollback()
            except psycopg.Error:
                self._disconnect()

    def _send(self, *last: Statement) -> list[Any]:
        statements, self._unsent = [*self._unsent, *last], []
        if not statements:
            return []
        connection = self._connected()
        try:
            rows = connection.send(statements)
        except psycopg.Error as error:
            if not (connection.closed or error.diag.severity_nonlocalized == "FATAL"):
                raise
            self._disconnect()
            if connection.timed_out:
                raise psycopg.OperationalError("it does not answer") from error
            connection = self._connected()  # which finds out whether a new owner ended the session
            if self._begun:
                raise
            rows = connection.send(statements)  # none of it was committed
        self._begun = self._begun or statements[0].text.startswith("BEGIN")
        return rows

    def _connected(self) -> Connection:
        if self._closed:
            raise psycopg.OperationalError("the store is closed")
        if self._connection is None:
            connection = Connection.connect(autocommit=True, **self._options)
            settings = [("search_path", self.schema), *SESSION.items()]
            try:
                connection.send([Statement("SELECT set_config(?, ?, false)", settings)])
                if self.token:
                    self._compare(connection.send([Statement("SELECT token, checkpoints FROM owner")]))
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _exists(self) -> bool:
        return bool(self.query("SELECT to_regclass(?) IS NOT NULL", f"{self.schema}.owner")[0][0])

    def _take_token(self) -> tuple[int, int]:
        """It leaves the transaction open, so that a start that is refused shuts nobody out."""
        self._unsent = [
            Statement("BEGIN"),
            Statement(f"SET LOCAL lock_timeout = {TAKE_OVER_MILLISECONDS}"),
            Statement("SET LOCAL idle_in_transaction_session_timeout = 0"),  # kernels may have to compile
            *([] if self._exists() else self._creation()),
            Statement("UPDATE owner SET token = token + 1, stated_token = token + 1"),
        ]
        ((version, token, checkpoints),) = self._send(
            Statement("SELECT format, token, checkpoints FROM owner")
        )
        self._check_format(version)
        return token, checkpoints

    def _creation(self) -> Iterator[Statement]:
        yield Statement(f"CREATE SCHEMA {self.schema}")
        yield Statement(f"CREATE TABLE owner {OWNER}")
        yield Statement(f"INSERT INTO owner VALUES ({FORMAT_VERSION}, 0, 0, 0, 0)")
        for name, table in TABLES.items():
            yield Statement(f"CREATE TABLE {name} {table.definition(TYPES)}")
            for column, kind in table.columns.items():
                if kind in (str, bytes):  # ANALYZE would copy ids to where no erasure reaches
                    yield Statement(f'ALTER TABLE {name} ALTER "{column}" SET STATISTICS 0')
                if kind is bytes:  # compressing them would take longer than the rest of a commit
                    yield Statement(f'ALTER TABLE {name} ALTER "{column}" SET STORAGE EXTERNAL')
        for name, columns in INDEXES.items():
            yield Statement(f"CREATE INDEX {name} ON {columns}")
        yield Statement("CREATE INDEX ON recent USING hash (probe_id)")  # a B-tree refuses long ids

    def _of_other_owners(self, expression: str) -> list[Any]:
        return self.query(
            f"SELECT {expression} FROM pg_stat_activity "
            "WHERE application_name = ? AND datname = current_database() AND pid <> pg_backend_pid()",
            self.schema,
        )

    def _compare(self, owner: list[Any]) -> None:
        self.fenced |= owner != [(self.token, self._checkpoints)]

    def _refuse_if_fenced(self) -> None:
        if self.fenced:
            raise FencedError(
                f"This process may no longer write to {self.location}: another has taken the stream over, "
                "or a commit went through whose answer was lost."
            )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self.fenced |= isinstance(error, errors.CheckViolation)
            self._refuse_if_fenced()
            # The first line alone: details quote the row at fault.
            reason = str(error).partition("\n")[0].rstrip(".")
            raise StorageError(f"Cannot use the database of {self.location}: {reason}.") from None

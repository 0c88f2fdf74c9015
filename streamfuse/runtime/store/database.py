"""What a store needs of a database. Statements are written once, in SQL that both kinds take."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from streamfuse.errors import StorageError
from streamfuse.runtime.store.location import Location
from streamfuse.runtime.store.tables import FORMAT_VERSION

Rows = Sequence[Sequence[Any]]


class NoRoomError(StorageError):
    """SQLite's disk takes no writes. What it holds can still be read."""


class Database(ABC):
    """One connection, shared by threads in turn. Its errors come out as StorageError."""

    token = 0  # this owner's. A later owner has a higher one
    fenced = False

    def __init__(self, location: Location, *, writable: bool) -> None:
        self.location, self.writable = location, writable
        self.lock = threading.RLock()
        self._in_transaction = False

    @property
    def has_owner(self) -> bool:
        """Whether opening it for writing would fence another process."""
        return False

    @abstractmethod
    def query(self, statement: str, *values: Any) -> list[Any]: ...

    @abstractmethod
    def query_among(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """For a statement with `IN (?)`, and any number of values."""

    @abstractmethod
    def change_each(self, statement: str, rows: Rows) -> None:
        """In a transaction, an error may not show until its end."""

    @abstractmethod
    def put(self, table: str, rows: Rows) -> None:
        """Add rows, or replace those with the same keys."""

    @abstractmethod
    def taking_over(self) -> AbstractContextManager[None]:
        """A writer's first transaction. It brings the tables to this format, and shuts out earlier owners."""

    @abstractmethod
    def confirm(self) -> None:
        """Raises FencedError if there is a later owner."""

    @abstractmethod
    def scrub(self) -> None:
        """Clear what is left of deleted rows from the database's files."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transaction(self, checkpoint: bool) -> AbstractContextManager[None]: ...

    @contextmanager
    def transaction(self, checkpoint: bool = False) -> Iterator[None]:
        """An inner one is part of the outer. A `checkpoint` is one whose outcome the owner has to know."""
        with self.lock:
            if self._in_transaction:
                yield
            else:
                with self._outermost(self._transaction(checkpoint)):
                    yield

    def reading(self) -> AbstractContextManager[Any]:
        """Queries inside see one moment."""
        return self.lock if self.writable else self.transaction()

    def change(self, statement: str, *values: Any) -> None:
        self.change_each(statement, [values])

    def rows(self, table: str, page: int, key: str = "id") -> Iterator[Any]:
        """All of a table in order, read so many at a time."""
        last = 0
        while rows := self.query(f"SELECT * FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT ?", last, page):
            yield from rows
            last = rows[-1][0]

    def append(self, table: str, rows: Rows) -> int:
        """Add rows under the table's next ids. Returns the last of those."""
        if not rows:
            return 0
        with self.transaction():
            ((last,),) = self.query("SELECT last FROM counters WHERE name = ?", table) or [(0,)]
            self.put(table, [(number, *row) for number, row in enumerate(rows, last + 1)])
            self.put("counters", [(table, last + len(rows))])
        return int(last + len(rows))

    def note(self, key: str) -> Any:
        rows = self.query("SELECT value FROM notes WHERE key = ?", key)
        return rows[0][0] if rows else None

    def set_note(self, key: str, value: str | None) -> None:
        if value is None:
            self.change("DELETE FROM notes WHERE key = ?", key)
        else:
            self.put("notes", [(key, value)])

    def clear(self) -> None:
        """Forget a stream that never began. Notes of how to reach it, such as its name, stay."""
        for name in ("starts", "plans", "state"):
            self.change(f"DELETE FROM {name}")
        self.change("DELETE FROM notes WHERE key NOT LIKE 'note:%' AND key NOT IN ('marker', 'marked')")

    @contextmanager
    def _outermost(self, transaction: AbstractContextManager[None]) -> Iterator[None]:
        with self.lock, transaction:
            self._in_transaction = True
            try:
                yield
            finally:
                self._in_transaction = False

    def _check_format(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise StorageError(
                f"{self.location} has format {version}, and this streamfuse reads up to "
                f"{FORMAT_VERSION}. Upgrade it."
            )

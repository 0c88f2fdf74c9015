"""Ties the files in `out` to their stream in PostgreSQL. A SQLite database lies among its own."""

import secrets

from streamfuse.errors import StorageError
from streamfuse.runtime.store import files
from streamfuse.runtime.store.database import Database
from streamfuse.runtime.store.folder import Folder


def begin(database: Database, home: Folder, results: Folder) -> None:
    """For a stream that the database has not met."""
    if home.read(files.MARKER) is not None:
        raise _foreign(home)
    files.refuse_foreign_files(str(home), [*home.sizes(), *([files.RESULTS] if results.sizes() else [])])
    database.set_note("marker", secrets.token_hex(16))


def check(database: Database, home: Folder) -> bool:
    """Whether the folder is marked as this stream's. False means that it has yet to be."""
    found = home.read(files.MARKER)
    if found is None and database.note("marked"):
        raise StorageError(
            f"The database has a stream whose --out is {home}, but its files are not there. Every node must "
            f"see the same folder. To begin again, drop the schema {database.location.schema}."
        )
    if found not in (None, database.note("marker").encode()):
        raise _foreign(home)
    return found is not None


def mark(database: Database, home: Folder) -> None:
    if not check(database, home):
        with home.replacing(files.MARKER) as file:
            file.write(database.note("marker").encode())
    database.set_note("marked", "yes")


def _foreign(home: Folder) -> StorageError:
    return StorageError(
        f"{home} holds the files of a stream that began with another database or another --out. "
        "Give the ones that it began with, or choose another --out."
    )

"""The names in an output directory, and how its files are written: whole, and for their owner only."""

import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from streamfuse.errors import StorageError

DATABASE = "state.sqlite"
RESULTS = "results"
ALERTS = "alerts.jsonl"
CORRECTIONS = "corrections.jsonl"
SUMMARY = "summary.json"
LOCK = ".lock"
# Says which stream of a PostgreSQL database the files belong to.
MARKER = ".stream"
CONTENTS = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", RESULTS, ALERTS, CORRECTIONS, SUMMARY)


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def make_folder(folder: Path) -> None:
    """With any parents that are missing, all of them private."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def lock_directory(directory: Path) -> BinaryIO:
    """Creates the directory if need be. The lock lasts until the file is closed or the process dies."""
    make_folder(directory)
    if not any(directory.iterdir()):
        with suppress(PermissionError):  # a mounted volume belongs to root
            directory.chmod(0o700)
    lock = open(directory / LOCK, "ab", opener=private)  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise StorageError(f"Another streamfuse process is using {directory}.") from None
    return lock


@contextmanager
def replacing(path: Path, draft_name: str, confirm: Callable[[], None] = lambda: None) -> Iterator[BinaryIO]:
    """The file appears under its name only once it is complete and on disk."""
    draft = path.with_name(draft_name)  # Parquet readers pass over names that start with a dot
    try:
        with open(draft, "wb", opener=private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        confirm()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def present(directory: Path) -> list[str]:
    return [name for name in CONTENTS if (directory / name).exists()]


def refuse_foreign_files(place: str, names: Collection[str]) -> None:
    """For a new stream, whose folder holds these."""
    for name in CONTENTS:
        if name in names:
            raise StorageError(f"{place} holds {name}, but no stream to continue. Choose another --out.")


def remove_contents(directory: Path) -> None:
    """Only what streamfuse writes, and the database last, since it marks the rest as ours."""
    for name in reversed(present(directory)):
        if name == RESULTS:
            shutil.rmtree(directory / name)
        else:
            (directory / name).unlink()

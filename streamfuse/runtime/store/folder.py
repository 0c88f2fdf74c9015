"""A folder of a store's files, on any file system."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from streamfuse.runtime.store import files
from streamfuse.runtime.store.database import Database

_DRAFT = re.compile(r"\.draft(?:-(\d+))?")  # Parquet readers pass over names that start with a dot


class Folder:
    """One thread writes at a time. Errors come out as OSError.

    No file system checks a fencing token, so a file is written in three steps: a draft under the owner's
    token, a check that it is still the owner, and a move. A new owner first deletes older drafts. Wherever
    a former owner was frozen, it then fails the check or finds no draft to move.
    """

    def __init__(self, filesystem: fs.FileSystem, root: str, name: str, database: Database) -> None:
        self._filesystem, self._database = filesystem, database
        self._path = f"{root}/{name}" if name else root
        self._shown = f"{database.location.root}/{name}" if name else database.location.root
        self.local = Path(self._path) if database.location.local else None

    def __str__(self) -> str:
        return self._shown

    def sizes(self) -> dict[str, int]:
        """The bytes of each entry, by name."""
        found = self._filesystem.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        return {entry.base_name: entry.size or 0 for entry in found}

    def open(self, name: str) -> pa.NativeFile:
        return self._filesystem.open_input_file(f"{self._path}/{name}")

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError), self.open(name) as file:
            return bytes(file.read())
        return None

    def remove(self, name: str) -> None:
        """Only for a name that is never used again: nothing stops a former owner here."""
        with suppress(FileNotFoundError):
            self._filesystem.delete_file(f"{self._path}/{name}")

    def claim(self) -> None:
        """Call it before the first write."""
        if self.local:
            files.make_folder(self.local)
        else:
            self._filesystem.create_dir(self._path)
        for name in self.sizes():
            if (draft := _DRAFT.fullmatch(name)) and int(draft[1] or 0) <= self._database.token:
                self.remove(name)

    @contextmanager
    def replacing(self, name: str) -> Iterator[Any]:
        """The file appears under its name only once it is complete."""
        draft = f".draft-{self._database.token}"
        try:
            with self._replacing(name, draft) as file:
                yield file
        except OSError:
            self._database.confirm()  # a new owner may have deleted the draft
            raise

    @contextmanager
    def _replacing(self, name: str, draft: str) -> Iterator[Any]:
        if self.local:
            with files.replacing(self.local / name, draft, self._database.confirm) as file:
                yield file
            return
        try:
            with self._filesystem.open_output_stream(f"{self._path}/{draft}", compression=None) as file:
                yield file
            self._database.confirm()
            self._filesystem.move(f"{self._path}/{draft}", f"{self._path}/{name}")
        except BaseException:
            with suppress(OSError):
                self.remove(draft)
            raise

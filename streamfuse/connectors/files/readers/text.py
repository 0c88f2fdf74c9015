"""The base class of the built-in readers of delimited text."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Literal

from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.delimited import read_cells
from streamfuse.connectors.files.tables.layout import Preview, Start, find_table
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile, Reader


class TextReader(Reader):
    fallback: ClassVar[bool] = True

    # What the file should look like, for the message when it does not.
    layout: ClassVar[str]

    decimal: Literal["point", "comma"] | None = None

    @classmethod
    @abstractmethod
    def locate(cls, preview: Preview, sure: bool) -> Start | None:
        """Where the table begins among a file's first rows. With `sure`, only if no other form fits."""

    @abstractmethod
    def load(self, cells: Cells, path: Path) -> LoadedFile: ...

    @classmethod
    def mend(cls, body: bytes) -> bytes:
        """The text below the header, made fit to split."""
        return body

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return find_table(path, lambda preview: cls.locate(preview, sure=True)) is not None

    def read(self, path: Path) -> LoadedFile:
        found = find_table(path, lambda preview: self.locate(preview, sure=True))
        found = found or find_table(path, lambda preview: self.locate(preview, sure=False))
        if found is None:
            raise InputError(f"The reader {self.name!r} expects {self.layout}.")
        return self.load(read_cells(path, *found, self.decimal, self.mend), path)

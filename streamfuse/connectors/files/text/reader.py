"""The base class of the built-in readers of delimited text."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Literal

import pyarrow as pa

from streamfuse.connectors.files.part import Part, loaded
from streamfuse.connectors.files.text.delimited import read_sheet
from streamfuse.connectors.files.text.layout import Sample, Start, find_table
from streamfuse.connectors.files.text.sheet import Sheet
from streamfuse.errors import InputError
from streamfuse.plugin import Reader


class TextReader(Reader):
    # What the file should look like, for the message when it does not.
    layout: ClassVar[str]

    decimal: Literal["point", "comma"] | None = None

    @classmethod
    @abstractmethod
    def locate(cls, sample: Sample, sure: bool) -> Start | None:
        """Where the table begins among a file's first rows. With `sure`, only if no other form fits."""

    @abstractmethod
    def batch(self, sheet: Sheet, path: Path) -> pa.RecordBatch: ...

    @classmethod
    def mend(cls, body: bytes) -> bytes:
        """The text below the header, made fit to split."""
        return body

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return find_table(path, lambda sample: cls.locate(sample, sure=True)) is not None

    def read(self, path: Path) -> Part:
        found = find_table(path, lambda sample: self.locate(sample, sure=True))
        found = found or find_table(path, lambda sample: self.locate(sample, sure=False))
        if found is None:
            raise InputError(f"The reader {self.name!r} expects {self.layout}.")
        try:
            return loaded(path, self.batch(read_sheet(path, *found, self.decimal, self.mend), path))
        except InputError as error:
            raise InputError(str(error).replace("--format NAME:", f"--format {self.name}:")) from error

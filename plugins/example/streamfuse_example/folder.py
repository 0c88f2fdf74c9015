"""A source and a sink for which each message is a file."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

from pydantic import DirectoryPath

from streamfuse.plugin import Message, Record, Sink, Source


class FolderSource(Source):
    """Reads the files of a folder in the order of their names. Write each as .NAME, and then rename it."""

    name = "folder"

    path: DirectoryPath

    @property
    def channel(self) -> str:
        return self.path.name

    def read(self, partition: str, after: str | None) -> Generator[Sequence[Message], None, None]:
        while True:
            new = sorted(file for file in self.path.glob("[!.]*") if file.name > (after or ""))
            for file in new:
                yield [Message(after := file.name, file.stat().st_mtime, file.read_bytes())]
            if not new:
                time.sleep(0.05)
                yield []


class FolderSink(Sink):
    """Writes each record to a file that is named by its key, so a repeat replaces itself."""

    name = "folder"

    path: DirectoryPath

    @property
    def channel(self) -> str:
        return self.path.name

    @contextmanager
    def connect(self) -> Iterator[Callable[[Sequence[Record]], None]]:
        def send(records: Sequence[Record]) -> None:
            for record in records:
                with (draft := self.path / f".{record.key}").open("wb") as file:
                    file.write(record.body)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self.path / record.key)
            os.fsync(folder)

        folder = os.open(self.path, os.O_RDONLY)
        try:
            yield send
        finally:
            os.close(folder)

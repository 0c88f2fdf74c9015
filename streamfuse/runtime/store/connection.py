"""A connection to PostgreSQL that never waits for ever, never shows its URL, and takes any text."""

import os
import re
import socket
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.array import ListBinaryDumper

from streamfuse.errors import SettingsError

CONNECT_SECONDS, SILENCE_SECONDS = 3, 10.0
_ESCAPE = re.compile("\x01([\x01\x02])")


class Statement(NamedTuple):
    text: str
    rows: Sequence[Sequence[Any]] = ((),)  # it is run once with each


class Connection(psycopg.Connection[Any]):
    """`patience` is how long the server may stay silent. TCP's own timeouts miss a frozen one."""

    patience = SILENCE_SECONDS
    timed_out = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.adapters.register_dumper(list, ListBinaryDumper)  # as text, each value would be quoted in Python

    def send(self, statements: Sequence[Statement]) -> list[Any]:
        """All in one round trip. Returns the rows of the last."""
        errors: list[psycopg.Error] = []
        cursor = psycopg.RawCursor(self)
        try:
            with self.pipeline():
                try:
                    for text, rows in statements:
                        cursor = psycopg.RawCursor(self)
                        if len(rows) == 1:
                            cursor.execute(_numbered(text), _escaped(list(rows[0])), binary=True)
                        else:
                            cursor.executemany(_numbered(text), [_escaped(list(row)) for row in rows])
                except psycopg.Error as error:  # if it left the block, psycopg would log those that follow
                    errors.append(error)
        except psycopg.Error as error:
            errors.append(error)
        if errors:
            raise errors[0]
        return [tuple(map(_unescaped, row)) for row in cursor.fetchall()] if cursor.description else []

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg sends in whether the socket is ready, several times a second."""
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.patience:
                    self.timed_out = True
                    with suppress(OSError), socket.socket(fileno=os.dup(self.fileno())) as own:
                        own.shutdown(socket.SHUT_RDWR)
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


def connection_options(url: str) -> dict[str, Any]:
    """libpq's own complaints would quote the URL, or the part of a password that it took for a host."""
    with suppress(psycopg.Error):
        if url.startswith(("postgresql://", "postgres://")):
            options = conninfo_to_dict(url)
            if not any("@" in str(options.get(key, "")) for key in ("host", "port", "dbname")):
                return {"connect_timeout": CONNECT_SECONDS, **options, "client_encoding": "utf8"}
    raise SettingsError(
        "--store takes a URL like postgresql://USER:PASSWORD@HOST/DATABASE. "
        "In a password, write @ as %40, / as %2F and % as %25."
    )


@lru_cache(256)
def _numbered(text: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", text)


def _escaped(value: Any) -> Any:
    """An id may hold a NUL, and PostgreSQL's text may not."""
    if isinstance(value, str):
        return value.replace("\x01", "\x01\x01").replace("\x00", "\x01\x02")
    return list(map(_escaped, value)) if isinstance(value, list) else value


def _unescaped(value: Any) -> Any:
    if isinstance(value, str) and "\x01" in value:
        return _ESCAPE.sub(lambda found: "\x01" if found[1] == "\x01" else "\x00", value)
    return value

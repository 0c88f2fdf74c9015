"""Keeps HTTP connections within the process's descriptors, and ends those that stay silent."""

import errno
import resource
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from starlette.types import Scope

MAX_CONNECTIONS = 4096
# For a request's headers, also after a handshake or after the request before.
IDLE_SECONDS = 60.0

_Ends = tuple[Any, Any]  # the client's address and the server's


class Listener(socket.socket):
    """Takes over a listening socket. Only the event loop uses it.

    uvicorn accepts every connection, and waits for its first request for ever. Here a newcomer past the
    limit takes the place of the connection that has been idle longest.
    """

    def __init__(self, port: socket.socket) -> None:
        super().__init__(fileno=port.detach())
        # Accepted connections inherit this. Without it, a response's body waits 40 ms behind its headers.
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The other half is for the store, Flight and the workers.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._limit = min(descriptors // 2, MAX_CONNECTIONS) if descriptors > 0 else MAX_CONNECTIONS
        self._idle: dict[_Ends, tuple[socket.socket, float]] = {}  # oldest first
        self._busy = 0
        self._quiet_until = 0.0

    @property
    def crowded(self) -> bool:
        """Whether to refuse requests, so that some connections can always make way for a health check."""
        return self._busy > self._limit * 7 // 8

    def accept(self) -> tuple[socket.socket, Any]:
        if len(self._idle) + self._busy >= self._limit:
            self._forget_closed()
        if len(self._idle) + self._busy >= self._limit:
            self._cut_oldest()
            raise BlockingIOError  # its descriptor is freed in the loop's next turn
        try:
            connection, client = super().accept()
        except OSError as error:
            # asyncio would log a traceback for each place in the backlog, every second.
            if error.errno in (errno.EMFILE, errno.ENFILE):
                if self._cut_oldest() or time.monotonic() < self._quiet_until:
                    raise BlockingIOError from error
                self._quiet_until = time.monotonic() + 0.5
            raise
        self._idle[client[:2], connection.getsockname()[:2]] = connection, time.monotonic()
        return connection, client

    @contextmanager
    def busy(self, scope: Scope) -> Iterator[socket.socket | None]:
        """For as long as a request is served. Gives its connection, unless that has gone."""
        ends = scope["client"], scope["server"]
        connection, _ = self._idle.pop(ends, (None, 0.0))
        self._busy += 1
        try:
            yield connection
        finally:
            self._busy -= 1
            if connection and connection.fileno() >= 0:
                self._idle[ends] = connection, time.monotonic()

    async def sweep(self) -> None:
        self._forget_closed()
        while self._idle and next(iter(self._idle.values()))[1] + IDLE_SECONDS < time.monotonic():
            self._cut_oldest()

    def _forget_closed(self) -> None:
        self._idle = {ends: own for ends, own in self._idle.items() if own[0].fileno() >= 0}

    def _cut_oldest(self) -> bool:
        if not self._idle:
            return False
        cut(self._idle.pop(next(iter(self._idle)))[0])
        return True


def cut(connection: socket.socket | None) -> None:
    """From any thread. The event loop then finds the connection ended, and closes it."""
    if connection:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

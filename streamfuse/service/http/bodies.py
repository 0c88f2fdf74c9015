"""Receives HTTP request bodies within the limits, however many clients send at once."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from streamfuse.service.refusals import BusyError, TooLargeError

RECEIVE_SECONDS = 60


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class Bodies:
    """Used from the event loop alone."""

    def __init__(self, room: int) -> None:
        self._room = room

    @asynccontextmanager
    async def receive(self, request: Request, limits: Mapping[str, int]) -> AsyncIterator[bytearray]:
        """`limits` has the largest size for each media type. The body takes up room until the block ends."""
        # A web page can post forms and plain text anywhere, so the type is never guessed.
        limit = limits.get(media_type(request))
        if limit is None:
            raise HTTPException(415, f"Send the header `Content-Type: {'` or `'.join(limits)}`.")
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "Send the body without a Content-Encoding.")
        self._check(int(request.headers.get("content-length", 0)), limit, held=0)
        body = bytearray()
        try:
            await self._fill(body, request, limit)
            yield body
        finally:
            self._room += len(body)

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Take up room for a request that can no longer be refused, so that new ones are."""
        self._room -= size
        try:
            yield
        finally:
            self._room += size

    async def _fill(self, body: bytearray, request: Request, limit: int) -> None:
        try:
            async with asyncio.timeout(RECEIVE_SECONDS):
                async for chunk in request.stream():
                    self._check(len(body) + len(chunk), limit, held=len(body))
                    self._room -= len(chunk)
                    body += chunk
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body did not arrive within {RECEIVE_SECONDS} seconds.") from error

    def _check(self, size: int, limit: int, held: int) -> None:
        if size > limit:
            raise TooLargeError(
                f"The body is over the limit of {limit:,} bytes. Send fewer probes at a time."
            )
        if size - held > self._room:
            raise BusyError("The service is receiving as much as it may. Send the request again.")

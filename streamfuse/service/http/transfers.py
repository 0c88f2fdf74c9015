"""Receives bodies and sends answers within the account, however many clients there are and however slow."""

import asyncio
import socket
from collections.abc import Iterator, Mapping
from functools import partial

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamfuse.service.account import Account, Hold
from streamfuse.service.http.connections import Listener, cut
from streamfuse.service.http.middleware import OPEN_PATHS, brings_input, refusal_response
from streamfuse.service.limits import REQUEST_OVERHEAD
from streamfuse.service.refusals import BusyError, TooLargeError
from streamfuse.service.stream import AnyStream

# For a body to arrive, and for an answer to be read.
TRANSFER_SECONDS = 60
# uvicorn would copy a whole answer to a buffer of its own, where it can be neither counted nor timed.
CHUNK_BYTES = 2**17


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class TransferMiddleware:
    """Gives each request a `Transfer`, as `request.state.transfer`."""

    def __init__(self, app: ASGIApp, service: AnyStream, account: Account, listener: Listener) -> None:
        self._app, self._service, self._account, self._listener = app, service, account, listener

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._listener.busy(scope) as connection:
            scope["state"]["transfer"] = transfer = Transfer(self._account, connection, send)
            refusal = None
            if self._listener.crowded and scope["path"] not in OPEN_PATHS:
                refusal = BusyError("The service has as many requests open as it may. Try again.")
            else:
                try:
                    await self._app(scope, receive, transfer.send)
                    refusal, transfer.refusal = transfer.refusal, None
                finally:
                    transfer.release()
            if refusal:
                counted = self._service.refuse(refusal, brings_input(scope))
                await refusal_response(counted)(scope, receive, send)


class Transfer:
    """One request's bytes. `refusal` is set if there was no room for its answer, which was then dropped."""

    def __init__(self, account: Account, connection: socket.socket | None, send: Send) -> None:
        self.refusal: BusyError | None = None
        self._account, self._hold, self._send = account, Hold(), send
        self._cut = partial(cut, connection)

    async def receive(self, request: Request, limits: Mapping[str, int]) -> bytearray:
        """`limits` has the largest size for each media type. The body takes up room until `release`."""
        # A web page can post forms and plain text anywhere, so the type is never guessed.
        limit = limits.get(media_type(request))
        if limit is None:
            raise HTTPException(415, f"Send the header `Content-Type: {'` or `'.join(limits)}`.")
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "Send the body without a Content-Encoding.")
        body = bytearray()
        self._make_room(int(request.headers.get("content-length", 0)), limit)
        try:
            async with asyncio.timeout(TRANSFER_SECONDS):
                async for chunk in request.stream():
                    self._make_room(len(body) + len(chunk), limit)
                    body += chunk
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body did not arrive within {TRANSFER_SECONDS} seconds.") from error
        self.hold(len(body))
        return body

    def hold(self, size: int) -> None:
        """For work that waits for the service, and not for the client."""
        self.release()
        self._account.force(self._hold, size, self._account.lane_for(size))

    def release(self) -> None:
        self._account.release(self._hold)

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._admit(int(Headers(raw=message["headers"]).get("content-length", 0)))
        if self.refusal:
            return
        timer = asyncio.get_running_loop().call_later(TRANSFER_SECONDS, self._cut)
        try:
            for chunk in _chunks(message):
                self._account.expect_progress(self._hold, self._cut)
                await self._send(chunk)
        finally:
            timer.cancel()

    def _admit(self, size: int) -> None:
        """A health check or a refusal always passes: the number of connections bounds those."""
        if size <= REQUEST_OVERHEAD:
            self.release()
            return
        try:
            self._account.take(self._hold, size, self._account.lane_for(size))
        except BusyError as error:
            self.refusal = error

    def _make_room(self, size: int, limit: int) -> None:
        if size > limit:
            raise TooLargeError(
                f"The body is over the limit of {limit:,} bytes. Send fewer probes at a time."
            )
        if size > self._hold.size:
            self._account.take(self._hold, size, self._account.lane_for(size))
        self._account.expect_progress(self._hold, self._cut)


def _chunks(message: Message) -> Iterator[Message]:
    body = message.get("body", b"")
    last = max(len(body) - 1, 0) // CHUNK_BYTES * CHUNK_BYTES
    for start in range(0, last, CHUNK_BYTES):
        yield {**message, "body": body[start : start + CHUNK_BYTES], "more_body": True}
    yield {**message, "body": body[last:]} if last else message

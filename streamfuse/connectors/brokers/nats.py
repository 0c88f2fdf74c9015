"""NATS JetStream, through nats-py."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, FilePath, SecretStr, model_validator

from streamfuse.connectors.brokers.extras import require
from streamfuse.plugin import Message, Record, Sink, Source
from streamfuse.plugin.connector import Connector

TIMEOUT = 10.0
POLL_SECONDS, CHECK_SECONDS = 0.05, 0.25
# A fetch asks for as many messages as would take this much room at the server's largest size.
FETCH_BYTES = 64 * 2**20

Run = Callable[[Any], Any]


class _Nats(Connector):
    url: SecretStr = Field(description="nats://HOST:PORT or tls://HOST:PORT, or several with commas")
    subject: str
    user: str | None = None
    password_file: FilePath | None = None
    token_file: FilePath | None = None
    credentials_file: FilePath | None = Field(None, description="a user's JWT and seed, as in NAME.creds")
    ca_file: FilePath | None = Field(None, description="the authority to trust instead of the system's")
    cert_file: FilePath | None = Field(None, description="the client's certificate")
    key_file: FilePath | None = Field(None, description="its key, unless cert_file holds it")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        require("nats", "nats")
        try:
            valid = all(
                url.scheme in ("nats", "tls") and url.hostname and url.port != 0 for url in self._urls()
            )
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("url must look like nats://HOST:PORT or tls://HOST:PORT")
        if not all(self.subject.split(".")) or any(sign.isspace() or sign in ",=" for sign in self.subject):
            raise ValueError("a subject is words with dots between them, and no spaces or commas")
        if (self.user is None) != (self.password_file is None):
            raise ValueError("user and password_file go together")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def channel(self) -> str:
        return self.subject

    def secrets(self) -> Iterator[str]:
        for url in self._urls():
            secret = url.password or url.username or ""
            yield from (secret, unquote(secret))
        for path in (self.password_file, self.token_file):
            with suppress(OSError, ValueError):
                yield _text(path) or ""

    def _urls(self) -> list[Any]:
        urls = map(str.strip, self.url.get_secret_value().split(","))
        return [urlsplit(url if "://" in url else f"nats://{url}") for url in urls]

    def _login(self) -> dict[str, Any]:
        """The library would take a URL's user and password without undoing their escapes."""
        for url in self._urls():
            if url.username and url.password is not None:
                return {"user": unquote(url.username), "password": unquote(url.password)}
            if url.username:
                return {"token": unquote(url.username)}
        return {"user": self.user, "password": _text(self.password_file), "token": _text(self.token_file)}

    def _tls(self) -> ssl.SSLContext | None:
        if not (self.ca_file or self.cert_file or any(url.scheme == "tls" for url in self._urls())):
            return None
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file:
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context

    @contextmanager
    def _client(self) -> Iterator[tuple[Any, Run]]:
        """It does not reconnect by itself: a new connection starts from a known position."""
        from nats.aio.client import Client
        from nats.errors import NoServersError

        causes: list[Exception] = []

        async def note(error: Exception) -> None:
            causes[:] = [error]

        async def while_connected(work: Awaitable[Any]) -> Any:
            """The library would let a request on a closed connection wait out its timeout."""
            task = asyncio.ensure_future(work)
            while not (await asyncio.wait([task], timeout=CHECK_SECONDS))[0]:
                if not client.is_connected:
                    task.cancel()
                    raise ConnectionError("the server has closed the connection")
            return task.result()

        with asyncio.Runner() as runner:
            client = Client()
            connecting = client.connect(
                [f"{url.scheme}://{url.netloc.rpartition('@')[2]}" for url in self._urls()],
                name="streamfuse",
                error_cb=note,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                tls=self._tls(),
                user_credentials=self.credentials_file and str(self.credentials_file),
                **self._login(),
            )
            try:
                runner.run(connecting)
                yield client, lambda work: runner.run(while_connected(work))
            except (NoServersError, TimeoutError) as error:
                raise (causes or [error])[0] from None
            finally:
                with suppress(Exception):
                    runner.run(asyncio.wait_for(client.close(), 1.0))


class NatsSource(_Nats, Source):
    """Reads a subject from the JetStream stream that holds it, through a temporary consumer."""

    name = "nats"

    subjects: int | None = Field(
        None, ge=1, le=4096, description="read SUBJECT.0 and on, as so many partitions"
    )

    def partitions(self) -> list[str]:
        return list(map(str, range(self.subjects or 1)))

    def read(self, partition: str, after: str | None) -> Generator[Sequence[Message], None, None]:
        with self._client() as (client, run):
            reading = _Reading(client, f"{self.subject}.{partition}" if self.subjects else self.subject)
            if lost := run(reading.open(after)):
                yield lost
            while True:
                yield run(reading.next())


class _Reading:
    """A position is a message's sequence in the stream and its time, which tells one stream from another."""

    def __init__(self, client: Any, subject: str) -> None:
        self._jetstream, self._subject = client.jetstream(timeout=TIMEOUT), subject
        self._batch = max(FETCH_BYTES // client.max_payload, 1)
        self._passed = 0  # the stream's sequence, up to which nothing is left to read
        self._received = 0

    async def open(self, after: str | None) -> list[Message]:
        from nats.js import api

        self._stream = await _stream_of(self._jetstream, self._subject)
        info, lost = await self._jetstream.stream_info(self._stream), []
        if info.config.retention != api.RetentionPolicy.LIMITS:
            raise ValueError(f"the stream {self._stream} must have the retention policy 'limits'")
        sequence, _, time = (after or "").partition("@")
        self._passed = int(sequence or max(info.state.first_seq - 1, 0))
        if self._passed > info.state.last_seq or (time and await self._is_replaced(float(time))):
            self._passed = max(info.state.first_seq - 1, 0)
            reason = "The stream is not the one that was read before. It is read from its start."
            lost = [Message(str(self._passed), 0.0, lost=reason)]
        lost += self._deleted(info.state.first_seq)
        config = api.ConsumerConfig(
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self._passed + 1,
            ack_policy=api.AckPolicy.NONE,
            inactive_threshold=60.0,
            mem_storage=True,
        )
        self._pull = await self._jetstream.pull_subscribe(self._subject, stream=self._stream, config=config)
        return lost

    async def next(self) -> list[Message]:
        """Empty only if the server says that all it has was received."""
        while True:
            with suppress(TimeoutError):
                if found := await self._pull.fetch(self._batch, POLL_SECONDS):  # a late timeout gives none
                    break
            info = await self._pull.consumer_info()
            if info.delivered.consumer_seq > self._received:  # sent before that answer, so here by now
                found = await self._pull.fetch(1, TIMEOUT)
                break
            if not info.num_pending:
                self._passed = max(self._passed, info.delivered.stream_seq)
                return []
        first_kept, messages = 0, []
        if found[-1].metadata.sequence.stream != self._passed + len(found):
            first_kept = (await self._jetstream.stream_info(self._stream)).state.first_seq
        for own in found:
            place, time = own.metadata.sequence, own.metadata.timestamp.timestamp()
            if place.consumer != self._received + 1:
                raise ConnectionError("a message went missing on the way, and will be read again")
            messages += self._deleted(min(first_kept, place.stream))
            messages.append(Message(f"{place.stream}@{time:.6f}", time, own.data))
            self._received, self._passed = place.consumer, place.stream
        return messages

    def _deleted(self, first_kept: int) -> list[Message]:
        if first_kept <= self._passed + 1:
            return []
        reason = (
            f"NATS deleted messages {self._passed + 1} to {first_kept - 1} of the stream {self._stream} "
            "before they were read. Any that had this subject are lost."
        )
        self._passed = first_kept - 1
        return [Message(str(self._passed), 0.0, lost=reason)]

    async def _is_replaced(self, time: float) -> bool:
        from nats.js.errors import NotFoundError

        try:
            stored: datetime = (await self._jetstream.get_msg(self._stream, self._passed)).time
        except NotFoundError:
            return False
        return abs(stored.timestamp() - time) > 0.001


class NatsSink(_Nats, Sink):
    """Publishes to a subject that a JetStream stream holds. The record's key is the Nats-Msg-Id."""

    name = "nats"

    @model_validator(mode="after")
    def _is_one_subject(self) -> Self:
        if {"*", ">"} & set(self.subject.split(".")):
            raise ValueError("a sink's subject cannot hold a wildcard")
        return self

    @contextmanager
    def connect(self) -> Iterator[Callable[[Sequence[Record]], None]]:
        with self._client() as (client, run):
            jetstream = client.jetstream(timeout=TIMEOUT)
            run(_stream_of(jetstream, self.subject))

            async def publish(records: Sequence[Record]) -> None:
                # Tasks start in order, and each writes its message before it first waits.
                await asyncio.gather(
                    *(
                        jetstream.publish(
                            self.subject,
                            record.body,
                            headers={"Nats-Msg-Id": record.key, "Content-Type": record.content_type},
                        )
                        for record in records
                    )
                )

            yield lambda records: run(publish(records))


async def _stream_of(jetstream: Any, subject: str) -> str:
    from nats.js.errors import NotFoundError

    try:
        return str(await jetstream.find_stream_name_by_subject(subject))
    except NotFoundError:
        raise LookupError(f"no JetStream stream holds the subject {subject}") from None


def _text(path: Path | None) -> str | None:
    return path.read_text(encoding="utf-8-sig").strip() if path else None

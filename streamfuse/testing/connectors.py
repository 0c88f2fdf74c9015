"""The checks of sources and sinks. They use the real log or receiver, which must be an empty one."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from uuid import uuid4

from streamfuse.plugin import Message, Record, Sink, Source
from streamfuse.plugin.connector import Connector
from streamfuse.testing.checks import check, instance, require

PATIENCE = 30.0
# Two are alike, since a repeat is a message too. Arrow is not text.
BODIES = (b'{"probe_id": "p1"}', b"\xff\xff\xff\xff\x00\r\n", b"same", b"same", b"x" * 100_000, b"{}")


def check_source(source: Source, publish: Callable[[bytes], object]) -> None:
    """`publish` adds one message to the log that the source reads, and returns once it is there."""
    source, began = instance(source, Source), time.time()
    _check_label(source)
    with check(source, "every message once"):
        for body in BODIES:
            publish(body)
        partitions = list(source.partitions())
        require(all(isinstance(own, str) for own in partitions), "a partition's name must be text")
        found = {own: _read(source, own, None) for own in partitions}
        messages = [message for own in found.values() for message in own]
        require(sorted(own.body for own in messages) == sorted(BODIES), "it gave other bodies before its end")
        require(len(found) > 1 or tuple(own.body for own in messages) == BODIES, "the order has changed")
    with check(source, "times"):
        near = all(abs(own.time - began) < 3600 for own in messages)
        require(near, "a message's time must be when it was published, in seconds since 1970")
    with check(source, "the same on a second reading"):
        for partition, own in found.items():
            require(_read(source, partition, None) == own, "positions, times or bodies differ")
    with check(source, "resuming"):
        for partition, own in found.items():
            for place, message in enumerate(own, 1):
                require(isinstance(message.position, str), "a position must be text")
                rest = _read(source, partition, message.position)
                require(rest == own[place:], f"after {message.position!r} it must give just the later ones")
    with check(source, "following"), ExitStack() as stack:
        readings = [stack.enter_context(closing(source.read(own, None))) for own in partitions]
        for reading in readings:
            _to_end(reading)
        publish(b"later")
        later = [own.body for reading in readings for own in _to_end(reading)]
        require(later == [b"later"], "it must give a new message before it next says that there is none")
        started = time.monotonic()
        for _ in range(5):
            _to_end(readings[0])
        require(time.monotonic() - started > 0.01, "it must wait a little when there is nothing to read")


def check_sink(sink: Sink, received: Callable[[], Iterable[tuple[str, bytes]]]) -> None:
    """`received` gives the key and body of each message that the receiver has stored."""
    sink, run = instance(sink, Sink), uuid4().hex
    _check_label(sink)
    records = [Record(f"{run}-{n}", body, "application/octet-stream") for n, body in enumerate(BODIES)]

    def has(sent: Sequence[Record]) -> bool:
        return set(received()) == {(own.key, own.body) for own in sent}

    with check(sink, "stored on return"), sink.connect() as send:
        for end in (2, 4):
            send(records[end - 2 : end])
            require(has(records[:end]), "the receiver must hold each key and body once the call returns")
    with check(sink, "a repeat on a new connection"), sink.connect() as send:
        send(records[2:])
        require(has(records), "a record that was sent before must keep its key, and hold up no other")


def _check_label(connector: Connector) -> None:
    with check(connector, "no secret in its name"):
        shown = connector.label + repr(connector)
        require(not any(own and own in shown for own in connector.secrets()), "its channel or repr has one")


def _read(source: Source, partition: str, after: str | None) -> list[Message]:
    with closing(source.read(partition, after)) as reading:
        return _to_end(reading)


def _to_end(reading: Iterator[Sequence[Message]]) -> list[Message]:
    messages: list[Message] = []
    end = time.monotonic() + PATIENCE
    for some in reading:
        if not some:
            return messages
        messages += some
        require(len(messages) < 1000 and time.monotonic() < end, "it must yield an empty list at the end")
    raise AssertionError("read() must go on for ever")

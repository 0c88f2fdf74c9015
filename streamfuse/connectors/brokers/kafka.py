"""Kafka, through confluent-kafka."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from pydantic import Field, FilePath, SecretStr, model_validator

from streamfuse.connectors.brokers.extras import require
from streamfuse.plugin import Message, Record, Sink, Source
from streamfuse.plugin.connector import Connector

TIMEOUT = 10.0
POLL_SECONDS = 0.05
BATCH = 256

_SECRET = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")
# The guarantees rest on these.
_READING = {"enable.auto.commit": False, "enable.partition.eof": True, "auto.offset.reset": "error"}
_WRITING = {"enable.idempotence": True, "acks": "all", "delivery.report.only.error": False}


class _Kafka(Connector):
    brokers: str = Field(description="HOST:PORT, or several with commas")
    topic: str
    config_file: FilePath | None = Field(None, description="librdkafka's properties, as KEY=VALUE lines")
    config: dict[str, SecretStr] = Field({}, description="any option with a dot, such as security.protocol")

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, options: dict[str, Any]) -> dict[str, Any]:
        dotted = {key: str(value) for key, value in options.items() if "." in key}
        plain = {key: value for key, value in options.items() if key not in dotted}
        return {**plain, "config": dotted} if dotted else plain

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        require("confluent_kafka", "kafka")
        if not re.fullmatch(r"[\w.-]{1,249}", self.topic, re.ASCII):
            raise ValueError("a topic's name has only letters, digits, dots, dashes and underscores")
        if not re.fullmatch(r"[\w.:/\[\], -]+", self.brokers):
            raise ValueError("brokers must look like HOST:PORT,HOST:PORT")
        for key in self._properties().keys() & {*_READING, *_WRITING, "transactional.id"}:
            raise ValueError(f"{key} cannot be set, as delivery rests on it")
        return self

    @property
    def channel(self) -> str:
        return self.topic

    def secrets(self) -> Iterator[str]:
        try:
            properties = self._properties()
        except (OSError, ValueError):
            properties = {key: value.get_secret_value() for key, value in self.config.items()}
        return (value for key, value in properties.items() if _SECRET.search(key))

    def _properties(self) -> dict[str, str]:
        """Read afresh for each connection, so that a password can be changed."""
        properties = {}
        text = self.config_file.read_text(encoding="utf-8-sig") if self.config_file else ""
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if line and not line.startswith("#"):
                key, equals, value = line.partition("=")
                if not (equals and re.fullmatch(r"[\w.]+", key.strip())):
                    raise ValueError(f"line {number} of {self.config_file} is not KEY=VALUE")
                properties[key.strip()] = value.strip()
        return properties | {key: value.get_secret_value() for key, value in self.config.items()}

    @contextmanager
    def _client(self, kind: Any, defaults: dict[str, Any], fixed: dict[str, Any]) -> Iterator[Any]:
        """A failed call says only that it timed out. The cause, such as a bad password, comes separately."""
        from confluent_kafka import KafkaError, KafkaException

        causes: list[str] = []

        def note(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                causes[:] = [re.sub(r" \(after \d+ms.*", "", error.str())]

        # Its own log would go straight to stderr, and its metrics to a broker that asks for them.
        quiet = {"log_level": 0, "enable.metrics.push": False, "client.id": "streamfuse"}
        given = {**self._properties(), "bootstrap.servers": self.brokers, "error_cb": note}
        client = kind(quiet | defaults | given | fixed)
        try:
            yield client
        except KafkaException as error:
            client.poll(0)
            raise ConnectionError(" ".join([f"{error.args[0].str()}.", *causes])) from None
        finally:
            if hasattr(client, "purge"):  # or a producer would go on trying
                client.purge()
            client.close()


class KafkaSource(_Kafka, Source):
    """Reads every partition of a Kafka topic. It joins no consumer group, and commits no offset there."""

    name = "kafka"

    def partitions(self) -> list[str]:
        with self._consumer() as consumer:
            return list(map(str, sorted(self._metadata(consumer).topics[self.topic].partitions)))

    def read(self, partition: str, after: str | None) -> Generator[Sequence[Message], None, None]:
        from confluent_kafka import KafkaError, KafkaException, TopicPartition

        with self._consumer() as consumer:
            # An offset means nothing in another cluster, so a position names both.
            cluster, own = self._metadata(consumer).cluster_id, TopicPartition(self.topic, int(partition))
            low, high = consumer.get_watermark_offsets(own, TIMEOUT)
            last, _, known = (after or f"{low - 1}@{cluster}").partition("@")
            offset, lost = int(last) + 1, None
            if known != str(cluster) or offset > high:
                lost = "The topic is not the one that was read before. It is read from its start."
            elif offset < low:
                lost = f"Kafka deleted offsets {offset} to {low - 1} before they were read."
            if lost:
                offset = low
                yield [Message(f"{low - 1}@{cluster}", 0.0, lost=lost)]
            consumer.assign([TopicPartition(self.topic, int(partition), offset)])
            while True:
                messages = []
                for found in _some(consumer):
                    if not (error := found.error()):
                        offset, time = found.offset() + 1, found.timestamp()[1] / 1000
                        messages.append(Message(f"{offset - 1}@{cluster}", time, found.value() or b""))
                    elif error.code() == KafkaError._PARTITION_EOF:
                        offset = max(offset, found.offset())  # past the markers of transactions
                    else:
                        raise KafkaException(error)
                if messages or offset >= consumer.get_watermark_offsets(own, TIMEOUT)[1]:
                    yield messages

    def _consumer(self) -> Any:
        from confluent_kafka import Consumer

        defaults = {
            "group.id": "streamfuse",  # the library wants one
            "fetch.wait.max.ms": int(POLL_SECONDS * 1000),
            "fetch.queue.backoff.ms": 10,
            "queued.max.messages.kbytes": 4096,
        }
        return self._client(Consumer, defaults, _READING)

    def _metadata(self, consumer: Any) -> Any:
        from confluent_kafka import KafkaException

        metadata = consumer.list_topics(self.topic, TIMEOUT)
        if error := metadata.topics[self.topic].error:
            raise KafkaException(error)
        return metadata


class KafkaSink(_Kafka, Sink):
    """Writes to a Kafka topic, and waits for all replicas in sync. A message's key is the record's."""

    name = "kafka"

    @contextmanager
    def connect(self) -> Iterator[Callable[[Sequence[Record]], None]]:
        from confluent_kafka import KafkaException, Producer

        def send(records: Sequence[Record]) -> None:
            errors: list[Any] = []
            for record in records:
                producer.produce(
                    self.topic,
                    record.body,
                    record.key,
                    headers={"content-type": record.content_type},
                    on_delivery=lambda error, _: errors.append(error),
                )
            while producer.flush(1.0):  # message.timeout.ms ends this
                pass
            for error in filter(None, errors):
                raise KafkaException(error)

        with self._client(Producer, {"message.timeout.ms": int(TIMEOUT * 1000)}, _WRITING) as producer:
            yield send


def _some(consumer: Any) -> list[Any]:
    """As soon as there is one: `consume` alone would wait for a full batch."""
    first = consumer.poll(POLL_SECONDS)
    return [] if first is None else [first, *consumer.consume(BATCH - 1, 0)]

"""Brokers on loopback: a real NATS server, librdkafka's mock of Kafka, and a log in memory."""

import asyncio
import socket
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import contextmanager

import nats
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from streamfuse.plugin import Message, Sink, Source, hookimpl
from tests.support.programs import free_address, program
from tests.support.waiting import eventually


class Nats:
    """`client` has the options that its `flags` call for."""

    def __init__(self, folder, *flags, **client):
        self.address, self._client = free_address(), client
        self.url, port = f"nats://{self.address}", self.address.split(":")[1]
        server = program("nats-server", "/usr/sbin/nats-server")
        self._command = [server, "-js", "-sd", folder, "-a", "127.0.0.1", "-p", port, *flags]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)

        def listens():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", int(self.address.split(":")[1])))

        eventually(listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, use):
        async def connected():
            async with await nats.connect(self.url, connect_timeout=30, **self._client) as client:
                return await use(client.jetstream(timeout=30))

        return asyncio.run(connected())

    def add(self, name, *subjects, **config):
        self.call(lambda stream: stream.add_stream(name=name, subjects=list(subjects or [name]), **config))

    def publish(self, subject, *bodies):
        self.publish_all([(subject, body) for body in bodies])

    def publish_all(self, messages):
        async def each(stream):
            for subject, body in messages:
                await stream.publish(subject, body)

        self.call(each)

    def count(self, name):
        return self.call(lambda stream: stream.stream_info(name)).state.messages

    def stored(self, name):
        """The key and body of each message."""

        async def read(stream):
            last = (await stream.stream_info(name)).state.last_seq
            return await asyncio.gather(*(stream.get_msg(name, number + 1) for number in range(last)))

        return [(own.headers["Nats-Msg-Id"], own.data) for own in self.call(read)]


class Kafka:
    """The mock lives as long as the producer. It makes a topic, with four partitions, on first use."""

    def __enter__(self):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0, "linger.ms": 0})
        (broker,) = self._producer.list_topics(timeout=30).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"
        return self

    def __exit__(self, *error):
        self._producer.close()

    def publish(self, topic, body, **options):
        self._producer.produce(topic, body, **options)
        assert not self._producer.flush(30)

    def stored(self, topic):
        options = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer, found, ends = Consumer({"bootstrap.servers": self.brokers, **options}), [], 0
        consumer.assign([TopicPartition(topic, number, 0) for number in range(4)])
        while ends < 4:
            message = consumer.poll(30)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                ends += 1
            else:
                found.append((message.key().decode(), message.value()))
        consumer.close()
        return found


class Memory:
    """A plugin with the source and sink `memory`. A test sets each message's time, and when it can be read.

    Past its `limits` entry, a partition acts like a broker that does not answer. So does one in `away`.
    """

    STREAMFUSE_API = 2

    def __init__(self, *partitions):
        self.logs = {name: [] for name in partitions or ["0"]}
        self.limits, self.away = {}, set()
        self.given = 0
        self.sent = defaultdict(list)
        self.flowing = threading.Event()
        self.flowing.set()
        self.before_ack = lambda: None

    def add(self, seconds, body, partition="0"):
        log = self.logs[partition]
        log.append(Message(str(len(log)), 1e9 + seconds, body))

    @hookimpl
    def streamfuse_sources(self):
        memory = self

        class MemorySource(Source):
            name = "memory"

            def partitions(self):
                return list(memory.logs)

            def read(self, partition, after):
                place, log = 0 if after is None else int(after) + 1, memory.logs[partition]
                while True:
                    some = log[place : min(place + 7, memory.limits.get(partition, len(log)))]
                    if not some:
                        if partition in memory.away or place == memory.limits.get(partition):
                            raise ConnectionError("no answer")
                        time.sleep(0.01)
                    place, memory.given = place + len(some), memory.given + len(some)
                    yield some

        return [MemorySource]

    @hookimpl
    def streamfuse_sinks(self):
        memory = self

        class MemorySink(Sink):
            name = "memory"

            @contextmanager
            def connect(self):
                def send(records):
                    if not memory.flowing.wait(0.05):
                        raise TimeoutError
                    memory.sent[self.carries] += records
                    memory.before_ack()

                yield send

        return [MemorySink]

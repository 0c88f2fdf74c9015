"""The built-in sources and sinks. Their client libraries are optional, and are imported on first use."""

from streamfuse.plugin import Sink, Source, hookimpl

STREAMFUSE_API = 2


@hookimpl
def streamfuse_sources() -> list[type[Source]]:
    from streamfuse.connectors.brokers.kafka import KafkaSource
    from streamfuse.connectors.brokers.nats import NatsSource

    return [KafkaSource, NatsSource]


@hookimpl
def streamfuse_sinks() -> list[type[Sink]]:
    from streamfuse.connectors.brokers.kafka import KafkaSink
    from streamfuse.connectors.brokers.nats import NatsSink

    return [KafkaSink, NatsSink]

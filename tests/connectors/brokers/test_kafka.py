"""Against librdkafka's mock, which speaks the protocol but has no TLS, logins or transactions."""

import json
import time
from contextlib import closing
from itertools import count

import pytest

from streamfuse.connectors.brokers import kafka
from streamfuse.connectors.brokers.kafka import KafkaSink, KafkaSource
from streamfuse.errors import SettingsError
from streamfuse.plugin import Record, Source
from streamfuse.plugin.connector import safe_reason
from streamfuse.plugin.registry import Registry
from streamfuse.testing import check_sink, check_source
from tests.support.brokers import Kafka
from tests.support.probes import MATCHERS, row
from tests.support.programs import free_address
from tests.support.serving import serving_here
from tests.support.waiting import eventually


@pytest.fixture
def broker():
    with Kafka() as broker:
        yield broker


def read(source, after=None):
    with closing(source.read("0", after)) as reading:
        return [message for some in iter(reading.__next__, []) for message in some]


def test_the_source_conforms(broker):
    turn, source = count(), KafkaSource(brokers=broker.brokers, topic="probes")
    check_source(source, lambda body: broker.publish("probes", body, partition=next(turn) % 2))


def test_the_sink_conforms(broker):
    check_sink(KafkaSink(brokers=broker.brokers, topic="results"), lambda: broker.stored("results"))


def test_halves_on_different_partitions_join_by_their_times_and_across_a_restart(broker, tmp_path):
    spec, began = f"kafka:brokers={broker.brokers},topic=", time.time() - 3600
    options = {"sources": [spec + "probes"], "sinks": [spec + "results"], "deadline": 100.0}

    def publish(seconds, probe_id, matcher):
        body, partition = json.dumps(row(probe_id, matcher)), MATCHERS.index(matcher)
        broker.publish("probes", body, partition=partition, timestamp=int((began + seconds) * 1000))

    for number in range(4):
        publish(200 * number, f"p{number}", "face")
    for number, delay in enumerate([50, 150, 50]):
        publish(200 * number + delay, f"p{number}", "iris")
    with serving_here(tmp_path, MATCHERS, **options) as server:
        eventually(lambda: server.service.traffic()["sources"]["kafka:probes"]["messages"] == 7, 300)
    publish(650, "p3", "iris")
    with serving_here(tmp_path, MATCHERS, **options):
        eventually(lambda: len(dict(broker.stored("results"))) == 4)
    results = sorted(
        map(json.loads, dict(broker.stored("results")).values()), key=lambda own: own["sequence"]
    )
    assert [(own["probe_id"], own["partial"]) for own in results] == [(f"p{n}", n == 1) for n in range(4)]


def test_offsets_that_are_gone_or_of_another_cluster_are_reported(broker):
    source = KafkaSource(brokers=broker.brokers, topic="probes")
    broker.publish("probes", b"first", partition=0)
    (first,) = read(source)
    for _ in range(14):  # the mock keeps 5 MiB
        broker.publish("probes", b"x" * 500_000, partition=0)
    lost, *rest = read(source, first.position)
    assert f"deleted offsets 1 to {14 - len(rest)} " in lost.lost
    lost, *again = read(source, "10@another")
    assert "not the one" in lost.lost
    assert again == rest


def test_a_broker_that_is_away_is_an_error_with_its_cause(monkeypatch, capfd):
    monkeypatch.setattr(kafka, "TIMEOUT", 0.5)
    options = {"brokers": free_address(), "topic": "t"}
    with pytest.raises(ConnectionError, match="Connection refused"):
        KafkaSource(**options).partitions()
    with pytest.raises(ConnectionError, match="Connection refused"), KafkaSink(**options).connect() as send:
        send([Record("key", b"body", "text/plain")])
    assert capfd.readouterr().err == ""


def test_a_broker_that_goes_is_not_taken_for_an_empty_one(monkeypatch):
    monkeypatch.setattr(kafka, "TIMEOUT", 1.5)
    with Kafka() as broker:
        broker.publish("probes", b"first", partition=1)
        reading = KafkaSource(brokers=broker.brokers, topic="probes").read("0", None)
        assert next(reading) == []
    with pytest.raises(ConnectionError):
        next(reading)


def test_properties_reach_the_client_and_their_secrets_no_message(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(kafka, "TIMEOUT", 0.5)
    (file := tmp_path / "client.properties").write_text(
        "# login\nsasl.username = me\nsasl.password=ses=ame\n"
    )
    inline = "security.protocol=SASL_PLAINTEXT,sasl.mechanism=PLAIN,ssl.key.password=hunter2"
    source = Registry().make(Source, f"kafka:brokers={broker.brokers},topic=t,{inline},config_file={file}")
    with pytest.raises(ConnectionError, match="SASL"):
        source.partitions()
    assert safe_reason(OSError("me: ses=ame, hunter2"), source) == "OSError: me: <secret>, <secret>"
    assert "hunter2" not in repr(source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("brokers=me:sesame@host:1,topic=t", "brokers must look like"),
        ("brokers=host:1,topic=t;sasl.password=sesame", "topic's name"),
        ("brokers=host:1,topic=t,sasl.password=sesame,enable.auto.commit=true", "cannot be set"),
    ],
)
def test_wrong_options_are_refused_without_their_secrets(options, message):
    with pytest.raises(SettingsError, match=message) as raised:
        Registry().make(Source, f"kafka:{options}")
    assert "sesame" not in str(raised.value)

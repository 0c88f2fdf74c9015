import signal
import ssl
import subprocess
from contextlib import closing

import pytest

from streamfuse.connectors.brokers import nats
from streamfuse.connectors.brokers.nats import NatsSink, NatsSource
from streamfuse.errors import SettingsError
from streamfuse.plugin import Record, Sink, Source
from streamfuse.plugin.connector import safe_reason
from streamfuse.plugin.registry import Registry
from streamfuse.testing import check_sink, check_source
from tests.support.brokers import Nats
from tests.support.programs import program

RECORD = Record("key", b"body", "text/plain")


@pytest.fixture
def broker(tmp_path):
    with Nats(tmp_path / "nats") as broker:
        broker.add("all", "probes", "other")
        yield broker


def to_end(reading):
    return [message for some in iter(reading.__next__, []) for message in some]


def read(source, after=None):
    with closing(source.read("0", after)) as reading:
        return to_end(reading)


def test_the_source_conforms_on_a_stream_with_other_subjects(broker):
    source = NatsSource(url=broker.url, subject="probes")
    check_source(source, lambda body: broker.publish_all([("probes", body), ("other", b"no")]))


def test_the_sink_conforms_and_the_server_drops_repeats(broker):
    check_sink(NatsSink(url=broker.url, subject="probes"), lambda: broker.stored("all"))
    assert [key[-1] for key, _ in broker.stored("all")] == list("012345")


def test_the_sink_keeps_the_order(broker):
    records = [Record(str(number), b"x" * (number % 7 * 3000), "text/plain") for number in range(300)]
    with NatsSink(url=broker.url, subject="probes").connect() as send:
        send(records)
    assert [key for key, _ in broker.stored("all")] == [own.key for own in records]


def test_messages_that_were_deleted_unread_are_reported(broker):
    source = NatsSource(url=broker.url, subject="short")
    broker.add("short", max_msgs=2)
    broker.publish("short", b"1")
    with closing(source.read("0", None)) as reading:
        (first,) = next(reading)
    broker.publish("short", b"2", b"3", b"4", b"5")
    lost, *rest = read(source, first.position)
    assert "deleted messages 2 to 3" in lost.lost
    assert [own.body for own in rest] == [b"4", b"5"]
    assert read(source, lost.position) == rest == read(source)


def test_so_are_those_deleted_while_it_reads(broker):
    broker.add("short", max_msgs=100)
    broker.publish("short", *[b"old"] * 100)
    with closing(NatsSource(url=broker.url, subject="short").read("0", None)) as reading:
        taken = len(next(reading))
        broker.publish("short", *[b"new"] * 100)
        lost, *rest = to_end(reading)
    assert f"deleted messages {taken + 1} to 100" in lost.lost
    assert [own.body for own in rest] == [b"new"] * 100


@pytest.mark.parametrize("count", [1, 5])
def test_a_stream_that_was_made_anew_is_read_from_its_start(broker, count):
    source = NatsSource(url=broker.url, subject="probes")
    broker.publish("probes", b"a", b"b", b"c")
    position = read(source)[-1].position
    broker.call(lambda stream: stream.delete_stream("all"))
    broker.add("all", "probes")
    broker.publish("probes", *[b"new"] * count)
    lost, *rest = read(source, position)
    assert "not the one" in lost.lost
    assert [own.body for own in rest] == [b"new"] * count


def test_a_frozen_server_is_not_taken_for_an_empty_one(broker, monkeypatch):
    monkeypatch.setattr(nats, "TIMEOUT", 1.5)
    with closing(NatsSource(url=broker.url, subject="probes").read("0", None)) as reading:
        assert next(reading) == []
        broker.process.send_signal(signal.SIGSTOP)
        with pytest.raises(TimeoutError):
            next(reading)


def test_a_subject_that_no_stream_holds_or_that_forgets_is_an_error(broker):
    broker.add("queue", retention="workqueue")
    with pytest.raises(LookupError, match="no JetStream stream holds the subject nowhere"):
        read(NatsSource(url=broker.url, subject="nowhere"))
    with pytest.raises(ValueError, match="limits"):
        read(NatsSource(url=broker.url, subject="queue"))
    with (
        pytest.raises(Exception, match="nowhere"),
        NatsSink(url=broker.url, subject="nowhere").connect() as send,
    ):
        send([RECORD])


def test_tls_and_passwords_pass_through(tmp_path):
    certificate, key, password = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "password"
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [program("openssl"), *making.split(), "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    password.write_text("open sesame\n")
    trust = ssl.create_default_context(cafile=certificate)
    trust.load_cert_chain(certificate, key)
    flags = ["--tlsverify", "--tlscert", certificate, "--tlskey", key, "--tlscacert", certificate]
    login = {"user": "me", "password": "open sesame", "tls": trust}
    with Nats(tmp_path / "nats", *flags, "--user", "me", "--pass", "open sesame", **login) as broker:
        broker.add("probes")
        options = {"subject": "probes", "ca_file": certificate, "cert_file": certificate, "key_file": key}
        with NatsSink(url=broker.url, user="me", password_file=password, **options).connect() as send:
            send([RECORD])
        source = NatsSource(url=f"tls://me:open%20sesame@{broker.address}", **options)
        assert [own.body for own in read(source)] == [b"body"]
        assert "sesame" not in repr(source) + safe_reason(OSError("open sesame, open%20sesame"), source)
        with pytest.raises(Exception, match="Authorization"):
            read(source.updated(url=f"tls://me:wrong@{broker.address}"))
        with pytest.raises(ssl.SSLCertVerificationError):
            read(source.updated(ca_file=None))


def test_a_token_is_sent_and_tls_is_never_dropped(tmp_path):
    (token := tmp_path / "token").write_text("sesame")
    with Nats(tmp_path / "nats", "--auth", "sesame", token="sesame") as broker:
        broker.add("probes")
        assert read(NatsSource(url=broker.url, subject="probes", token_file=token)) == []
        with pytest.raises(Exception, match="secure connection"):
            read(NatsSource(url=f"tls://{broker.address}", subject="probes", token_file=token))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Source, "url=http://me:sesame@host,subject=s", "url must look like"),
        (Source, "url=nats://me:sesame@host:port,subject=s", "url must look like"),
        (Source, "url=nats://me:sesame@host,url=again", "each key once"),
        (Source, "url=nats://me:sesame@host", "'subject' is required"),
        (Source, "url=host,subject=s,password=sesame", "password_file"),
        (Source, "url=host,subject=s,user=me", "go together"),
        (Sink, "url=host,subject=s.*", "wildcard"),
        (Sink, "url=host,subject=s,carries=alerts,format=arrow", "only as JSON"),
    ],
)
def test_wrong_options_are_refused_without_their_secrets(kind, options, message):
    with pytest.raises(SettingsError, match=message) as raised:
        Registry().make(kind, f"nats:{options}")
    assert "sesame" not in str(raised.value)

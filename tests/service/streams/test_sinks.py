import json
import time
from contextlib import contextmanager

import pyarrow as pa
import pytest

from streamfuse.errors import SettingsError
from streamfuse.plugin import Alert, Sink
from streamfuse.plugin.connector import check_labels
from streamfuse.plugin.correction import Correction
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.service.streams import sinks
from tests.support.brokers import Memory
from tests.support.probes import MATCHERS, batch, post, row
from tests.support.serving import serving_here
from tests.support.waiting import eventually

ALERT = Alert(rule="matcher_failure", state="firing", matcher="face", sequence=0, message="Broken.")
FORGETFUL = {"retention_seconds": 1e-6}


@contextmanager
def sending(out, memory, *specs, **options):
    with serving_here(
        out, MATCHERS, plugins=[memory], sinks=specs, settings={"fusion": "sum"}, **options
    ) as server:
        yield server


def bodies(memory, carries="results"):
    return [json.loads(record.body) for record in memory.sent[carries]]


def expire(server):
    for _ in range(2):  # the first writes the part that the second may delete
        server.service.store.flush()


def correct(server):
    store = server.service.store
    correction = Correction(
        probe_id="p0", sequence=0, was="a", now="b", was_match=None, now_match=None, alert=ALERT
    )
    store.commit(Checkpoint(store.snapshot, alerts=[ALERT], corrections=[correction]))


def test_each_kind_is_sent_as_the_routes_give_it(tmp_path):
    memory, others = Memory(), [f"memory:carries={own},id={own}" for own in ("alerts", "corrections")]
    with sending(tmp_path, memory, "memory", *others) as server:
        answers = post(server, row("p0"), row("p1", time="2026-05-01T09:30:00Z"))
        correct(server)
        eventually(lambda: len(memory.sent) == 3)
        stream, get = {"stream": server.service.store.name}, server.http.get
        assert bodies(memory) == answers
        (alert,), (correction,) = (
            get("/v1/alerts").json()["alerts"],
            get("/v1/corrections").json()["corrections"],
        )
        assert bodies(memory, "alerts") == [alert | stream | {"severity": "critical"}]
        assert bodies(memory, "corrections") == [correction | stream]
    assert len({record.key for own in memory.sent.values() for record in own}) == 4


def test_a_new_sink_starts_where_it_is_told_and_then_keeps_its_place(tmp_path):
    early, late = Memory(), Memory()
    with sending(tmp_path, early) as server:
        post(server, row("p0"))
    for probe_id in ("p1", "p2"):
        with sending(tmp_path, late, "memory:start=latest") as server:
            post(server, row(probe_id))
    with sending(tmp_path, early, "memory:id=another"):
        eventually(lambda: early.sent)
    assert [own["probe_id"] for own in bodies(late)] == ["p1", "p2"]
    assert [own["probe_id"] for own in bodies(early)] == ["p0", "p1", "p2"]


def test_streams_of_one_name_have_different_keys(tmp_path):
    memory = Memory()
    for out in ("first", "second"):
        with sending(tmp_path / out, memory, "memory", store={"name": "same"}) as server:
            post(server, row("p0"))
    assert len({record.key for record in memory.sent["results"]}) == 2


@pytest.mark.parametrize("kind", ["json", "arrow"])
def test_a_repeat_has_the_same_key_even_after_a_restart(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sinks, "ARROW_BYTES", 12_000)
    memory = Memory()
    memory.before_ack = lambda: 1 / 0
    with sending(tmp_path, memory, f"memory:format={kind}") as server, server.client() as client:
        client.score(batch(range(90)))
        eventually(lambda: memory.sent)
        client.score(batch(range(90, 100)))
    memory.before_ack = lambda: None
    with sending(tmp_path, memory, f"memory:format={kind}") as server:
        eventually(lambda: 'streamfuse_sink_backlog{sink="memory"} 0' in server.http.get("/metrics").text)
    once = {record.key: record.body for record in memory.sent["results"]}.values()
    assert 1 < len(once) < len(memory.sent["results"])
    if kind == "arrow":
        assert max(map(len, once)) <= 12_000
        rows = [own for body in once for own in pa.ipc.open_stream(body).read_all().to_pylist()]
    else:
        rows = map(json.loads, once)
    assert [own["sequence"] for own in rows] == list(range(100))


def test_a_stalled_sink_stops_neither_scoring_nor_loses_to_retention(tmp_path):
    memory = Memory()
    memory.flowing.clear()
    with sending(tmp_path, memory, "memory", store=FORGETFUL) as server, server.client() as client:
        client.score(batch(range(2500)))
        expire(server)
        assert 'streamfuse_sink_backlog{sink="memory"} 2500' in server.http.get("/metrics").text
    pages = []
    memory.before_ack = lambda: pages.append(len(memory.sent["results"]))
    with sending(tmp_path, memory, "memory", store=FORGETFUL) as server:
        memory.flowing.set()
        eventually(lambda: expire(server) or not len(server.service.results(None, 1)))
    assert pages == [1000, 2000, 2500]
    assert [own["sequence"] for own in bodies(memory)] == list(range(2500))


def test_retention_waits_for_corrections_too(tmp_path):
    memory = Memory()
    memory.flowing.clear()
    with sending(tmp_path, memory, "memory:carries=corrections", store=FORGETFUL) as server:
        post(server, row("p0"))
        correct(server)
        expire(server)
        time.sleep(0.2)
        memory.flowing.set()
        eventually(lambda: expire(server) or not server.service.corrections())
    assert [own["probe_id"] for own in bodies(memory, "corrections")] == ["p0"]


def test_a_sink_that_was_left_out_is_told_what_it_missed(tmp_path, caplog):
    memory = Memory()
    with sending(tmp_path, memory, "memory") as server:
        post(server, row("p0"))
    with sending(tmp_path, memory, store=FORGETFUL) as server:
        post(server, row("p1"), row("p2"))
        expire(server)
    assert "retention no longer waits" in caplog.text
    with sending(tmp_path, memory, "memory") as server:
        post(server, row("p3"))
    assert "The sink memory misses results 1 to 2." in caplog.text
    assert [own["probe_id"] for own in bodies(memory)] == ["p0", "p3"]


def test_two_sinks_cannot_share_a_place():
    specs = ["nats:url=one,subject=s", "nats:url=other,subject=s"]
    with pytest.raises(SettingsError, match="Two sinks are called nats:s"):
        check_labels([Registry().make(Sink, spec) for spec in specs])

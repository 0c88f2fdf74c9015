"""Several partitions, seen from outside as one stream."""

import json
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, Scorer, SettingsError
from streamfuse.analysis.faults import Fault
from tests.support.alerting import receiver
from tests.support.crashes import MATCHERS, SIMULATION, assert_same
from tests.support.probes import batch, post, row
from tests.support.waiting import eventually

IDS = [f"p{number}" for number in range(30)]


def home(key):
    return zlib.crc32(key.encode()) % 3


def with_sites(probes, sites=5):
    return probes.append_column("site", pa.array([f"s{number % sites}" for number in range(len(probes))]))


@pytest.mark.parametrize(("protocol", "direct"), [("flight", True), ("flight", False), ("http", False)])
def test_probes_go_by_their_ids_and_answers_keep_their_order(start, protocol, direct):
    server = start()
    passed, submit = [], server.service.submit
    server.service.submit = lambda *given: passed.append(1) or submit(*given)
    with server.client(protocol, direct=direct) as client:
        results = pa.concat_batches(list(client.score_all([batch(IDS[:20]), batch([]), batch(IDS[20:])])))
        assert client.score(batch(IDS)).equals(results)
        assert client.summary()["probes"] == 30
        for number in range(3):
            own = pa.concat_batches(list(client.results(partition=number)))
            assert own["probe_id"].to_pylist() == [each for each in IDS if home(each) == number]
        with pytest.raises(InputError, match="from 0 to 2"):
            next(client.results())
    assert results["probe_id"].to_pylist() == IDS
    assert results["partition"].to_pylist() == list(map(home, IDS))
    assert bool(passed) != direct


def test_probes_go_by_their_segments_and_each_part_must_name_it(start):
    server = start(settings={"by": "site"})
    results = post(server, row("p", site="north"), row("q", site="south"), row("r"))
    assert [own["partition"] for own in results] == [home("north"), home("south"), home("r")]
    refused = server.http.post("/v1/probes", json=[row("s", "face")])
    assert (refused.status_code, "each part of a probe" in refused.text) == (400, True)
    assert server.http.post("/v1/probes", json=[row("s", partition=1)]).status_code == 400
    with server.client() as client:
        client.configure(by=None)
    assert post(server, row("p", site="north")) == results[:1]


def test_parts_join_whichever_way_they_come(start):
    server = start()
    waiting = server.service.submit(
        server.service.validator(batch(IDS, "face").schema).check(batch(IDS, "face"))
    )
    with server.client() as client:
        results = client.score(batch(IDS, "iris"))
    assert results["counted"].to_pylist() == [["face", "iris"]] * 30
    assert server.service.answer(waiting).equals(results)


@pytest.mark.parametrize("by", [None, "site"])
def test_merged_statistics_are_those_of_one_process(start, by):
    settings, probes = {"fusion": "sum", "by": by}, with_sites(SIMULATION.batch(0, 600))
    alone, server = Scorer(**settings), start(MATCHERS, settings=settings)
    with server.client() as client:
        for each in (alone, client):
            each.score(probes.slice(0, 300))
            each.configure(matchers={MATCHERS[0]: None})
            each.score(probes.slice(300))
        merged, expected = client.summary(), alone.summary()
    assert sum(own["probes"] for own in merged["partitions"]) == 600 > merged["partitions"][0]["probes"]
    assert merged["segments"].keys() == expected["segments"].keys()
    assert_same(merged, {key: own for key, own in expected.items() if key not in ("rules", "correlation")})
    assert_same(merged["correlation"]["genuine"], expected["correlation"]["genuine"])
    (hour, *_) = history = server.http.get("/v1/history?step=86400").json()["history"]
    assert (sum(own["probes"] for own in history), set(hour["matchers"])) == (600, set(MATCHERS))
    assert "streamfuse_probes_total 600.0" in server.http.get("/metrics").text


def test_a_fault_that_all_partitions_see_is_one_alert(door, tmp_path):
    with receiver() as pager, door(MATCHERS, notifiers=(f"webhook:url={pager.url}",)) as server:
        with server.client() as client:
            client.score(SIMULATION.batch(0, 900))
            client.score(Fault("shuffled", "iris")(SIMULATION.batch(900, 600)))
            eventually(
                lambda: [
                    own["partitions"]
                    for own in client.summary()["open_alerts"]
                    if len(own["partitions"]) == 3
                ]
            )
            assert client.summary()["matchers"]["iris"]["quarantined"]
            client.score(SIMULATION.batch(1500, 1200))
            eventually(lambda: not client.summary()["open_alerts"])
            alerts, corrections = client.alerts(), client.corrections()
        eventually(lambda: len([own for own in pager.bodies if "state" in own]) == len(alerts))
    assert {(own["rule"], own["matcher"]) for own in alerts} == {("matcher_failure", "iris")}
    causes = [own["figures"].get("cause") for own in alerts[:-1]]
    assert ([own["state"] for own in alerts].index("resolved"), len(set(causes))) == (len(causes),) * 2
    out = tmp_path / "out"
    own = [
        line for log in out.glob("partitions/*/corrections.jsonl") for line in log.read_text().splitlines()
    ]
    assert sorted(json.loads(line)["probe_id"] for line in own) == sorted(
        each["probe_id"] for each in corrections
    )
    assert all(each["alert"]["figures"]["partition"] == home(each["probe_id"]) for each in corrections)
    assert len((out / "alerts.jsonl").read_text().splitlines()) == len(alerts)
    assert (
        json.loads((out / "summary.json").read_text())["probes"]
        == len(pq.read_table(out / "results"))
        == 2700
    )


def test_labels_and_look_ups_find_their_probes(start):
    server = start(settings={"by": "site"})
    with server.client() as client:
        client.score(with_sites(batch(IDS)))
        answer = client.label({**dict.fromkeys(IDS, "ann"), "stranger": "bo"})
        assert answer == {"applied": 30, "unchanged": 0, "unknown": ["stranger"]}
        assert (client.summary()["labelled"], client.summary()["rank1"]) == (30, 1.0)
    assert {server.http.get(f"/v1/probes/{each}").json()["truth"] for each in IDS} == {"ann"}
    assert server.http.get("/v1/probes/stranger").status_code == 404


def test_one_change_of_settings_reaches_every_partition(start):
    server = start()
    with server.client() as client:
        client.score(batch(IDS[:10]))
        answer = client.configure(top=1, matchers={"voice": {}}, reason="a trial")
        with pytest.raises(SettingsError):
            client.configure(fusion="nonsense")
        client.accept("face")
    results = post(server, *(row(each, "face", "iris", "voice") for each in IDS[10:]))
    assert {(len(own["candidates"]), len(own["counted"])) for own in results} == {(1, 3)}
    assert (answer["added"], answer["sequence"]) == (["voice"], 10)
    assert [own["sequence"] for own in answer["partitions"]] == [
        list(map(home, IDS[:10])).count(n) for n in range(3)
    ]
    assert [(own["cause"], own["reason"]) for own in server.service.changes()[1:]] == [
        ("settings", "a trial"),
        ("accept", None),
    ]

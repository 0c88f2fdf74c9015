"""Members and front doors that come and go."""

import pyarrow.parquet as pq
import pytest

from streamfuse import Client, SettingsError
from streamfuse.analysis.faults import Fault
from tests.support import crashes
from tests.support.probes import MATCHERS, batch, post, row
from tests.support.serving import serving_here
from tests.support.waiting import eventually

IDS = [f"p{number}" for number in range(12)]


def rows(ids=IDS):
    return [row(each) for each in ids]


def ready(server):
    return server.http.get("/readyz").status_code == 200


def test_a_lost_partition_fails_readiness_until_it_is_back(start, host):
    server = start()
    results, before = post(server, *rows()), server.service.summary()
    lost = next(own["probe_id"] for own in results if own["partition"] == 1)
    kept = next(own for own in results if own["partition"] != 1)
    host.full = True
    host.processes[1].kill()
    eventually(lambda: not ready(server))
    assert post(server, row(kept["probe_id"])) == [kept]
    assert server.http.post("/v1/probes", json=row(lost)).status_code == 503
    assert server.http.get(f"/v1/probes/{lost}").status_code == 503
    assert server.http.patch("/v1/settings", json={"top": 1}).status_code == 503
    for probe_id, status in [(kept["probe_id"], 200), (lost, 503)]:
        assert (
            server.http.post("/v1/labels", json={"probe_id": probe_id, "truth": "ann"}).status_code == status
        )
    summary = server.service.summary()
    assert (summary["probes"], [own["ready"] for own in summary["partitions"]]) == (12, [True, False, True])
    host.full = False
    eventually(lambda: ready(server))
    assert post(server, *rows()) == results
    after = server.service.summary()
    assert (after["traffic"]["probes"], after["partitions"][1]["restarts"]) == (
        before["traffic"]["probes"],
        1,
    )


def test_probes_are_answered_while_the_coordinator_is_away(start, host):
    server = start()
    host.full = True
    host.processes[None].kill()
    eventually(lambda: server.http.get("/v1/alerts").status_code == 503)
    assert (len(post(server, *rows())), server.service.summary()["probes"], ready(server)) == (12, 12, True)


def test_a_partition_that_missed_a_change_is_brought_up_to_date(start, host):
    server = start()
    host.processes[None].member.call("configure", {"top": 1}, "behind their backs").result()
    eventually(lambda: {own["plan"] for own in server.service.summary()["partitions"]} == {1})
    assert {len(own["candidates"]) for own in post(server, *rows())} == {1}


def test_a_direct_client_needs_no_front_door_and_finds_a_replacement(door, host):
    with door() as staying:
        with door() as leaving:
            client = leaving.client(retry_seconds=5)
            client.score(batch(IDS[:6]))
        with client:
            assert len(client.score(batch(IDS))) == 12
        with staying.client() as client:
            first = client.score(batch(IDS))
            host.processes[0].kill()
            assert client.score(batch(IDS)).equals(first)
    assert not host.processes


def test_a_partition_takes_only_its_own_probes(start):
    (first, *_) = start().service.routing()["endpoints"]
    with Client(f"grpc://127.0.0.1:{first['port']}", direct=False, retry_seconds=0) as client:
        with pytest.raises(ConnectionError, match="not the partition that was meant"):
            client.score(batch(IDS))
        with pytest.raises(SettingsError, match="takes only probes"):
            client.configure(top=1)


def test_the_latest_doors_flags_hold_unless_they_are_refused(door, host):
    with door(settings={"threshold": 1.0}) as first:
        processes = dict(host.processes)
        with (
            pytest.raises(SettingsError, match="another scale"),
            door(settings={"threshold": 1.0, "fusion": "max"}),
        ):
            pass
        with pytest.raises(SettingsError, match="has 3 partitions"), door(partitions=4):
            pass
        assert len(post(first, row("p"))[0]["candidates"]) == 2
        with door(settings={"threshold": 1.0, "top": 1}):
            assert {len(own["candidates"]) for own in post(first, *rows())} == {1}
            eventually(lambda: first.service.plan.top == 1)
        assert host.processes == processes
        host.processes[0].kill()
        with first.client() as client:
            assert set(map(len, client.score(batch(list("abcdefgh")))["candidates"])) == {1}


def test_a_restart_keeps_answers_and_live_changes(door, tmp_path):
    with door() as server:
        results, name = post(server, *rows()), server.service.name
        server.http.patch("/v1/settings", json={"top": 1})
    with door() as server:
        assert (post(server, *rows()), server.service.name) == (results, name)
        assert len(post(server, row("new"))[0]["candidates"]) == 1
    with pytest.raises(SettingsError, match="--partitions 3"), serving_here(tmp_path / "out", MATCHERS):
        pass


def test_a_restart_needs_no_matchers_even_if_a_partition_has_had_no_probe(door):
    with door() as server:
        results = post(server, row("p"))
    with door(None) as server:
        assert post(server, *rows(["p", *IDS]))[:1] == results


def test_partitions_that_a_dying_door_left_drained_are_replaced(start, host):
    server, drained = start(), host.processes[0]
    drained.member.call("drain").result()
    eventually(lambda: host.processes.get(0, drained) is not drained and ready(server))
    assert len(post(server, *rows())) == 12


def test_flags_that_only_the_partitions_refuse_are_taken_back(door, host):
    with door() as first:
        with pytest.raises(SettingsError, match="absent"), door(settings={"top": 1}, sources=("absent",)):
            pass
        host.processes[0].kill()
        with first.client() as client:
            assert set(map(len, client.score(batch(IDS))["candidates"])) == {2}


def test_a_direct_client_sends_each_batch_as_it_comes(start):
    server = start()

    def live():
        for number in range(3):
            yield batch([number])
            eventually(lambda number=number: server.service.summary()["probes"] > number, 30)

    with server.client() as client:
        assert len(list(client.score_all(live()))) == 3


def test_results_read_as_one_table_once_a_column_of_nulls_has_gained_a_type(door, tmp_path):
    with door() as server:
        post(server, *(row(own, note=None) for own in IDS))
        eventually(lambda: "note" in server.service.columns.names)
        post(server, *(row(f"{own}b", note="text") for own in IDS))
    assert pq.read_table(tmp_path / "out" / "results")["note"].null_count == 12


def test_merged_corrections_expire_with_their_probes(door):
    with door(crashes.MATCHERS, partitions=2, store={"flush_seconds": 0.1, "retention_seconds": 3}) as server:
        with server.client() as client:
            client.score(crashes.SIMULATION.batch(0, 300))
            client.score(Fault("shuffled", "finger")(crashes.SIMULATION.batch(300, 300)))
        eventually(server.service.corrections)
        eventually(lambda: not server.service.corrections())

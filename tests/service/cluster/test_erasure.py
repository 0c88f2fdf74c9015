"""Erasing from a stream that runs, in one process and in partitions."""

import json
import time

import pytest

from streamfuse import InputError, Scorer
from streamfuse.analysis.faults import Fault
from streamfuse.runtime.store import Location, Store
from tests.support.brokers import Memory
from tests.support.crashes import MATCHERS, SIMULATION
from tests.support.probes import row
from tests.support.serving import serving_here
from tests.support.stores import holders
from tests.support.waiting import eventually


@pytest.mark.parametrize("partitioned", [False, True])
def test_the_ids_leave_every_file_and_other_answers_stay(door, tmp_path, partitioned):
    out = tmp_path / "out"
    with (
        door(MATCHERS, partitions=2) if partitioned else serving_here(out, MATCHERS) as server,
        server.client() as client,
    ):
        given = client.score(SIMULATION.batch(0, 300)).to_pylist()
        client.score(Fault("shuffled", "finger")(SIMULATION.batch(300, 300)))
        person, probe = "person-41", "probe-599"
        kept = next(own for own in given if person not in json.dumps(own, default=str))
        assert holders(Location(str(out)), person.encode())
        counts = client.erase([person, probe])
        assert (counts["probes"], counts["answers"] > 0) == (1, True)
        assert not holders(Location(str(out)), person.encode()) + holders(Location(str(out)), probe.encode())
        assert server.http.get(f"/v1/probes/{probe}").status_code == 404
        assert server.http.get(f"/v1/probes/{kept['probe_id']}").json()["result"] == kept
        assert len(client.score(SIMULATION.batch(600, 5))) == 5


def test_it_takes_the_admin_token_and_a_list(tmp_path, protocol):
    with serving_here(tmp_path / "out", MATCHERS, token="producer", admin_token="admin") as server:
        with server.client(protocol) as client, pytest.raises(PermissionError):
            client.erase(["ann"])
        server.token = "admin"
        with server.client(protocol) as client:
            assert client.erase(["ann"])["probes"] == 0
            with pytest.raises(InputError, match="as a list"):
                client.erase("ann")
        for body in (["ann"], {"ids": "ann"}, {"ids": []}, {"ids": [None]}):
            assert (
                server.http.post(
                    "/v1/erase", json=body, headers={"authorization": "Bearer admin"}
                ).status_code
                == 400
            )


def test_a_half_joined_message_does_not_bring_the_id_back(tmp_path):
    memory, out = Memory(), tmp_path / "out"
    memory.add(0, json.dumps(row("p", "face", winner="mallory")).encode())
    with serving_here(out, ["face", "iris"], plugins=[memory], sources=["memory"]) as server:
        eventually(lambda: server.service.traffic()["sources"]["memory"]["messages"])
        assert server.http.post("/v1/erase", json={"ids": ["mallory"]}).json()["messages"] == 1
        memory.add(1, json.dumps(row("p", "iris")).encode())
        assert eventually(lambda: server.service.look_up("p"))["result"]["counted"] == ["face", "iris"]
    assert not holders(Location(str(out)), b"mallory")


def test_erasing_from_a_model_changes_each_partitions_plan_once_and_resets_nothing(door, host, monkeypatch):
    scorer, begin = Scorer(), Store.begin_erasure
    scorer.score(SIMULATION.batch(0, 2000))

    def slowly(store, ids):
        time.sleep(0.5 * (store.partition is not None))  # the coordinator asks them for news meanwhile
        return begin(store, ids)

    monkeypatch.setattr(Store, "begin_erasure", slowly)
    with door(MATCHERS, partitions=2, model=scorer.model()) as server, server.client() as client:
        client.score(SIMULATION.batch(2000, 100))
        assert client.erase([f"person-{number}" for number in range(10, 50)])["learned"]
        for number in range(2):
            changes = host.processes[number].member.call("changes").result()
            assert [own["reason"] for own in changes[1:]] == ["An erasure."]
            assert not changes[1]["changes"]

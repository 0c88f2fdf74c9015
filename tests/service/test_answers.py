"""Each probe is scored once, however often and in however many parts it comes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import flight

from streamfuse import PluginError, Scorer, make_batch
from streamfuse.analysis.simulate import Simulation
from tests.support.brokers import Memory
from tests.support.crashes import assert_same
from tests.support.probes import POISON, batch, post, row, submit, traffic
from tests.support.serving import serving_here
from tests.support.waiting import eventually


def test_the_service_answers_as_the_library_does(tmp_path, protocol):
    batches, scorer = list(Simulation(gallery=40).batches(200, 30)), Scorer()
    expected = pa.Table.from_batches(list(scorer.score_all(batches)))
    with serving_here(tmp_path, batches[0].schema.names[3:]) as server, server.client(protocol) as client:
        assert pa.Table.from_batches(list(client.score_all(batches))).equals(expected)
        assert_same(client.summary(), scorer.summary())
    assert pq.read_table(tmp_path / "results").to_pylist() == expected.to_pylist()


def test_an_exchange_without_batches_gets_an_empty_answer(start):
    with flight.connect(start().flight_url) as connection:
        writer, reader = connection.do_exchange(flight.FlightDescriptor.for_command(b""))
        writer.begin(batch([]).schema)
        writer.done_writing()
        assert reader.read_all()["candidates"].to_pylist() == []
        writer.close()


def test_a_resend_gets_the_stored_answer_and_counts_once(start):
    server = start()
    (first,) = post(server, row("p"))
    for _ in ("from the journal", "from Parquet"):
        assert post(server, row("q"), row("p"))[1] == first
        server.service.store.flush()
    assert (traffic(server)["probes"], traffic(server)["resends"]) == (2, 3)


def test_past_the_horizon_an_id_is_a_new_probe(start):
    server = start(store={"horizon": 2})
    post(server, row("p"), row("q"), row("r"))
    assert [result["sequence"] for result in post(server, row("q"), row("p"))] == [1, 3]


def test_a_probe_twice_in_one_request_is_scored_once(start):
    server = start()
    results = post(server, row("p"), row("q"), row("p"))
    assert results[0] == results[2]
    assert (results[0]["candidates"][0], traffic(server)["probes"]) == ("ann", 2)


def test_a_probe_that_is_being_scored_is_not_scored_again(start, gate):
    server = start(**gate.options)
    gate.hold(server)
    receipts = [submit(server, batch(ids)) for ids in (["p"], ["held", "p"], ["p", "q"])]
    gate.open.set()
    sequences = [server.service.answer(receipt)["sequence"].to_pylist() for receipt in receipts]
    assert sequences == [[1], [0, 1], [1, 2]]


def test_every_producer_gets_the_fused_answer(start):
    server = start()
    first, resent = (submit(server, batch(["p"], "face")) for _ in range(2))
    (result,) = post(server, row("p", "iris"))
    assert (result["counted"], result["partial"]) == (["face", "iris"], False)
    assert server.service.answer(first).to_pylist() == server.service.answer(resent).to_pylist() == [result]
    assert traffic(server)["resends"] == 1


def test_a_key_left_out_is_awaited_but_null_is_a_failure(start):
    joined, failed, _ = post(start(), row("p", "face"), row("q", "face", iris=None), row("p", "iris"))
    assert joined["counted"] == ["face", "iris"]
    assert (failed["matchers"]["iris"]["status"], failed["partial"]) == ("failed", False)


def test_a_part_after_the_deadline_is_counted_and_changes_nothing(start):
    server = start(deadline=0.05)
    (result,) = post(server, row("p", "face"))
    assert (result["partial"], result["matchers"]["iris"]["status"]) == (True, "late")
    assert post(server, row("p", "iris", winner="bo")) == [result]
    assert_same(
        traffic(server), {"probes": 1, "partial": 1, "resends": 0, "late_arrivals": {"face": 0, "iris": 1}}
    )


def test_a_part_that_came_in_time_is_not_late_for_the_services_own_delay(start, gate):
    server = start(deadline=1.0, **gate.options)
    parts = batch(["p"], "face"), batch(["p"], "iris")
    gate.hold(server)
    first, _ = (submit(server, part) for part in parts)
    gate.open.wait(1.1)
    gate.open.set()
    assert server.service.answer(first)["partial"].to_pylist() == [False]


def test_the_gallery_may_grow_and_change(start, protocol):
    galleries = [["ann", "bo"], ["bo", "ann"], ["bo", "ann", "cy"]]
    batches = [
        make_batch(
            [number], dict.fromkeys(["face", "iris"], np.arange(len(ids), dtype=float)[None]), gallery=ids
        )
        for number, ids in enumerate(galleries)
    ]
    with start().client(protocol) as client:
        assert [results["candidates"][0][0].as_py() for results in client.score_all(batches)] == [
            "bo",
            "ann",
            "cy",
        ]


def test_waiting_requests_are_scored_as_one_batch(start, gate):
    server = start(**gate.options)
    gate.hold(server)
    receipts = [submit(server, batch([f"p{number}"])) for number in range(20)]
    gate.open.set()
    answered = [server.service.answer(receipt)["probe_id"][0].as_py() for receipt in receipts]
    assert answered == [f"p{number}" for number in range(20)]
    assert set(gate.sizes) == {1, 20}


def test_a_queue_of_batches_shares_commits(start, gate):
    commits = []
    server = start(**gate.options, listeners=[commits.append])
    gate.hold(server)
    unlike = [batch([number], truth=["ann"] if number % 2 else None) for number in range(12)]
    receipts = [submit(server, probes) for probes in unlike]
    gate.open.set()
    assert [server.service.answer(receipt)["sequence"][0].as_py() for receipt in receipts] == list(
        range(1, 13)
    )
    assert len(commits) < sum(len(checkpoint.results) for checkpoint in commits) == 13


def test_a_plugins_failure_refuses_the_guilty_request_alone(start, gate, caplog):
    server = start(**gate.options)
    gate.hold(server)
    # Those with labels have other columns, so they make a second batch, in flight behind the first.
    receipts = [
        submit(
            server,
            batch([number], score=POISON if number == 3 else 0.9, truth=["ann"] if number > 5 else None),
        )
        for number in range(8)
    ]
    gate.open.set()
    with pytest.raises(PluginError, match="'gated'"):
        server.service.answer(receipts.pop(3))
    assert [server.service.answer(receipt)["sequence"][0].as_py() for receipt in receipts] == list(
        range(1, 8)
    )
    assert post(server, row("3"))[0]["sequence"] == 8
    assert "ValueError" in caplog.text
    assert "subject-4711" not in caplog.text


def test_racing_producers_agree_on_every_answer(start):
    server, ids = start(), [f"p{number}" for number in range(120)]

    def produce(protocol, size, *matchers):
        batches = [batch(ids[first : first + size], *matchers) for first in range(0, len(ids), size)]
        with server.client(protocol) as client:
            return pa.Table.from_batches(list(client.score_all(batches))).to_pylist()

    plans = [("flight", 7, "face"), ("flight", 11, "iris"), ("http", 13, "iris"), ("http", 17), ("flight", 3)]
    with ThreadPoolExecutor(len(plans)) as threads:
        first, *others = threads.map(lambda plan: produce(*plan), plans)
    assert all(other == first for other in others)
    assert sorted(result["sequence"] for result in first) == list(range(120))


@pytest.mark.parametrize("probe_id", ["a/b", "a\nb", "a\n", "50% ?#"])
def test_any_id_can_be_looked_up(start, probe_id):
    server = start()
    (result,) = post(server, row(probe_id))
    assert server.http.get(f"/v1/probes/{quote(probe_id, safe='')}").json()["result"] == result


def test_an_answer_can_be_traced(start):
    server = start()
    (result,) = post(server, row("a/b c", time="2026-05-01T11:30:00+02:00"))
    found = server.http.get("/v1/probes/a%2Fb%20c").json()
    assert (found["result"], result["time"]) == (result, "2026-05-01T09:30:00Z")
    assert found["audit"]["settings"]["fusion"]["name"] == "adaptive"
    assert {"time", "version", "plugins"} <= found["audit"].keys()
    assert server.http.get("/v1/probes/unknown").status_code == 404


def test_small_requests_reach_parquet_in_time_and_in_few_files(start):
    began, server = time.monotonic(), start(store={"flush_seconds": 0.5})
    for number in range(30):
        post(server, row(number))
    eventually(lambda: len(pq.read_table(server.out / "results")) == 30)
    assert len(list((server.out / "results").glob("part-*"))) <= (time.monotonic() - began) / 0.5


def test_one_probe_gets_the_answer_of_the_library(start, protocol):
    scores = {"face": {"ann": 0.9, "bo": 0.2}, "iris": {"bo": 4.0, "cy": 1.0}}
    with start().client(protocol) as client:
        assert client.score_one(scores, probe_id="p") == Scorer().score_one(scores, probe_id="p")
        assert [client.score_one(scores).sequence for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("way", ["http", "source"])
def test_a_label_in_a_part_that_is_too_late_counts_as_a_late_label(start, way):
    memory = Memory()
    server = start(deadline=0.01, plugins=[memory], sources=["memory"])
    post(server, row("p", "face"))
    for number, part in enumerate([row("p", "iris", truth="ann"), row("p", "iris", truth="zed"), row("q")]):
        if way == "http":
            post(server, part)
        else:
            memory.add(number, json.dumps(part).encode())
    eventually(lambda: server.service.look_up("q"))
    assert (server.service.look_up("p")["truth"], server.service.summary()["labelled"]) == ("ann", 1)

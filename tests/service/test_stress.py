"""Clients that ask for too much, stall or never read. What the service holds for them stays bounded."""

import json
import resource
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from streamfuse import InputError, make_batch
from streamfuse.service import account
from streamfuse.service.codecs.arrow import ARROW
from streamfuse.service.flight import exchange
from streamfuse.service.flight import server as flight_api
from streamfuse.service.http import connections, transfers
from tests.support.probes import MATCHERS, batch, post, row, submit, traffic
from tests.support.serving import serving
from tests.support.stress import MIB, get, padded, post_arrow
from tests.support.waiting import eventually


@pytest.fixture
def connect():
    """Opens a connection and sends these bytes. The kernel takes little of what it leaves unread."""
    with ExitStack() as stack:

        def opened(server, sent=b""):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.settimeout(60)
            connection.connect((server.http.base_url.host, server.http.base_url.port))
            connection.sendall(sent)
            return connection

        yield opened


@pytest.fixture
def send():
    """Opens a DoExchange call and writes these batches. Gives its reader."""
    calls = []

    def opened(server, *batches):
        client = flight.connect(server.flight_url)
        writer, reader = client.do_exchange(flight.FlightDescriptor.for_command(b""))
        calls.append((client, writer, reader))
        with suppress(flight.FlightError):
            writer.begin(batches[0].schema)
            for each in batches:
                writer.write_batch(each)
        return reader

    yield opened
    for _, writer, reader in calls:
        reader.cancel()
        with suppress(flight.FlightError):
            writer.close()


def upload(length):
    head = f"POST /v1/probes HTTP/1.1\r\nHost: localhost\r\nContent-Type: {ARROW}\r\nContent-Length: {length}"
    return f"{head}\r\n\r\n".encode()


def status(connection):
    return int(connection.recv(12, socket.MSG_WAITALL)[9:])


def bytes_until_closed(connection):
    with suppress(ConnectionResetError):
        return sum(map(len, iter(lambda: connection.recv(MIB), b"")))
    return 0


@pytest.mark.parametrize("truth", [None, "ann"])
def test_a_large_stored_probe_cannot_be_asked_for_many_times(start, protocol, truth):
    server = start(request_bytes=MIB)
    post(server, row("p", blob="x" * 10**5, truth="ann"))
    with server.client(protocol) as client:
        with pytest.raises(InputError, match="The answer would take more than"):
            client.score(padded(["p"] * 2000, None, truth=[truth] * 2000))
        assert client.score(padded(["p"] * 3, None))["blob"].to_pylist() == ["x" * 10**5] * 3


def test_many_large_stored_probes_cannot_be_asked_for_at_once(start):
    server, ids = start(request_bytes=MIB), list(range(40))
    for number in ids[::5]:
        assert post_arrow(server, padded(ids[number : number + 5], 10**5)).status_code == 200
    server.service.store.flush()
    assert post_arrow(server, padded([*ids, "new"], None)).status_code == 413
    assert server.service.summary()["probes"] == 40
    assert post_arrow(server, padded(ids[::8], None)).status_code == 200


def test_a_late_producer_is_not_charged_for_the_columns_of_another(start):
    server, ids = start(request_bytes=8 * MIB, deadline=0.001), list(range(24))
    for number in ids[::4]:
        assert post_arrow(server, padded(ids[number : number + 4], MIB, "face")).status_code == 200
    late = submit(server, batch(ids[::-1], "iris", enrolled=[True] * 24))
    assert server.service.answer(late)["sequence"].to_pylist() == ids[::-1]


@pytest.mark.parametrize("large_first", [True, False])
def test_a_large_pending_probe_cannot_be_asked_for_many_times(start, large_first):
    server = start(request_bytes=MIB, deadline=0.5)
    large, repeated = padded(["p"], 10**5, "face"), padded(["p"] * 2000, None, "iris")
    receipts = {len(own): submit(server, own) for own in [large, repeated][:: 1 if large_first else -1]}
    with pytest.raises(InputError, match="The answer would take more than"):
        server.service.answer(receipts[2000])


def test_a_request_that_was_answered_can_be_sent_again_however_long_its_lists(start):
    server = start(request_bytes=2**17, settings={"top": 50})
    scores = np.random.default_rng(0).random((200, 50), np.float32)
    probes = make_batch(range(200), dict.fromkeys(MATCHERS, scores))
    first, again = post_arrow(server, probes), post_arrow(server, probes)
    assert len(first.content) > 2**17
    assert pa.ipc.open_stream(again.content).read_all() == pa.ipc.open_stream(first.content).read_all()


def test_long_gallery_ids_cannot_be_asked_for_many_times(start):
    server, scores = start(request_bytes=MIB), dict.fromkeys(MATCHERS, np.ones((2000, 2), np.float32))
    assert post_arrow(server, make_batch(range(2000), scores, gallery=["x" * 10**5, "y"])).status_code == 413
    assert post_arrow(server, make_batch(range(2000), scores, gallery=["x" * 50, "y"])).status_code == 200


def test_flags_are_measured_as_the_values_that_json_makes_of_them(start):
    probes = batch(["p"]).append_column("flags", pa.array([[True] * MIB]))
    assert post_arrow(start(request_bytes=MIB), probes).status_code == 413


@pytest.fixture
def large_answer(start):
    """A server with room for two answers to GET /v1/probes/p, each larger than the kernel's buffers."""
    server = start(request_bytes=12 * MIB)
    assert post_arrow(server, padded(["p"], 10 * MIB)).status_code == 200
    return server


def test_unread_answers_are_counted_and_make_way(large_answer, connect, monkeypatch):
    monkeypatch.setattr(account, "STALL_SECONDS", 3600)
    server = large_answer
    unread = [connect(server, get("/v1/probes/p")) for _ in range(6)]
    assert sorted(map(status, unread)) == [200] * 2 + [429] * 4
    assert len(post(server, row("small"))) == 1
    for connection in unread:
        connection.close()
    eventually(lambda: server.http.get("/v1/probes/p").status_code == 200)

    monkeypatch.setattr(account, "STALL_SECONDS", 0.5)
    assert [status(connect(server, get("/v1/probes/p"))) for _ in range(2)] == [200, 200]
    eventually(lambda: server.http.get("/v1/probes/p").status_code == 200, 30)


def test_an_unread_answer_is_timed_out(large_answer, connect, monkeypatch):
    monkeypatch.setattr(account, "STALL_SECONDS", 3600)
    monkeypatch.setattr(transfers, "TRANSFER_SECONDS", 0.5)
    unread = [connect(large_answer, get("/v1/probes/p")) for _ in range(2)]
    assert list(map(status, unread)) == [200, 200]
    monkeypatch.setattr(transfers, "TRANSFER_SECONDS", 60)
    eventually(lambda: large_answer.http.get("/v1/probes/p").status_code == 200, 30)
    assert bytes_until_closed(unread[0]) < 10 * MIB


def test_stalled_uploads_let_small_requests_through_and_then_make_way(start, connect, protocol, monkeypatch):
    monkeypatch.setattr(account, "STALL_SECONDS", 2)
    server = start(request_bytes=MIB)
    stalled = [connect(server, upload(MIB) + bytes(MIB - 10)) for _ in range(2)]
    eventually(lambda: status(connect(server, upload(MIB // 2) + bytes(MIB // 2))) == 429)
    with server.client(protocol, retry_seconds=0) as client:
        assert len(client.score(batch(["small"]))) == 1
    eventually(lambda: post_arrow(server, padded(["large"], MIB // 2)).status_code == 200, 30)
    assert bytes_until_closed(stalled[0]) == 0


def test_batches_that_wait_on_many_streams_are_bounded_together(start, send):
    server = start(request_bytes=MIB)
    readers = [send(server, padded([number], 900_000, "face")) for number in range(12)]
    # The matcher's share holds two, and two more may wait.
    eventually(lambda: traffic(server)["refusals"].get("429") == 8)
    assert traffic(server)["pending"] == 2
    others = send(server, batch(range(12), "iris"))
    answered = []
    for reader in readers:
        with suppress(flight.FlightUnavailableError):
            answered += reader.read_chunk().data["partial"].to_pylist()
    assert answered == [False] * 4
    submit(server, batch(range(12), "face"))
    assert len(others.read_chunk().data) == 12


def test_unread_flight_answers_are_dropped_when_others_need_the_room(start, send, monkeypatch):
    monkeypatch.setattr(exchange, "PATIENCE_SECONDS", 0.3)
    server = start(request_bytes=8 * MIB)
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send, server, *(padded([number], 4 * MIB) for number in range(30)))
        eventually(lambda: server.service.summary()["probes"] > 4)
        with server.client() as client:
            assert len(client.score(padded(["other"], 6 * MIB))) == 1
        reason = next(reason for _, reason in sending.result() if reason)
    assert "unread" in json.loads(reason.to_pybytes())["detail"]
    assert server.service.summary()["probes"] < 30


def test_frozen_flight_clients_do_not_shut_out_http(start, send):
    server = start(request_bytes=32 * MIB)
    for number in range(3):
        send(server, padded([number], 30 * MIB))
        eventually(lambda number=number: traffic(server)["requests"] > number)
    assert post_arrow(server, padded(["other"], 2 * MIB)).status_code == 200


def test_labels_that_wait_over_flight_are_bounded_together(start, gate):
    server = start(request_bytes=MIB, **gate.options)
    body = json.dumps([{"probe_id": f"p{number}", "truth": "ann"} for number in range(2500)]).encode()
    gate.hold(server)
    with flight.connect(server.flight_url) as client, ThreadPoolExecutor(6) as threads:
        calls = [threads.submit(lambda: list(client.do_action(("labels", body)))) for _ in range(6)]
        eventually(lambda: traffic(server)["refusals"].get("429") == 4)
        gate.open.set()
        assert sum(call.exception() is None for call in calls) == 2


def test_followers_over_flight_are_bounded_and_give_their_room_back(start, monkeypatch):
    monkeypatch.setattr(flight_api, "MAX_STREAMS", 1)
    server, waiting = start(request_bytes=MIB), threading.Event()
    assert post_arrow(server, padded(["p"], 900_000)).status_code == 200
    with flight.connect(server.flight_url) as client, ThreadPoolExecutor(1) as thread:

        def follow(**ticket):
            return client.do_get(flight.Ticket(json.dumps(ticket))).read_all()["probe_id"].to_pylist()

        assert [follow() for _ in range(6)] == [["p"]] * 6
        awaits = server.service.awaits_results
        server.service.awaits_results = lambda *place: waiting.set() or awaits(*place)
        follower = thread.submit(follow, after=0, wait=30)
        assert waiting.wait(60)
        with pytest.raises(flight.FlightUnavailableError, match="streams open"):
            follow()
        post(server, row("q"))
        assert follower.result() == ["q"]


def test_idle_connections_make_way_and_never_use_up_the_descriptors(tmp_path, connect):
    with serving(tmp_path, MATCHERS, prefix=["prlimit", "--nofile=256:256"]) as server:
        idle = [connect(server, b"GET /hea" if number % 2 else b"") for number in range(300)]
        assert server.http.get("/healthz").status_code == 200
        assert len(post(server, row("p"))) == 1
        assert bytes_until_closed(idle[0]) == 0
        assert "Traceback" not in server.log

        # The same if something else has taken them.
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (100, 256))
        assert status(connect(server, get("/healthz"))) == 200
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (256, 256))
        assert "Traceback" not in server.log


def test_a_silent_connection_is_closed(start, connect, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.1)
    server = start()
    waiting, silent = connect(server, get("/v1/results?wait=30")), connect(server, b"GET /hea")
    assert bytes_until_closed(silent) == 0
    submit(server, batch(["p"]))
    assert status(waiting) == 200


def test_waiting_requests_leave_connections_for_health_checks(start, connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 16)
    server = start()
    waiting = [connect(server, get("/v1/results?wait=30")) for _ in range(14)]
    eventually(lambda: status(connect(server, get("/v1/summary"))) == 429)
    assert status(connect(server, get("/healthz"))) == 200
    submit(server, batch(["p"]))
    assert 200 in set(map(status, waiting)) <= {200, 429}


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ({"matchers": {f"m{number}": {} for number in range(1000)}}, "not 1,000"),
        ({"model": {"settings": {"matchers": {f"m{number}": {} for number in range(10**5)}}}}, "not 100,000"),
        ({"matchers": {"x" * MIB: {"mode": "shadow"}}}, "may take 65,536 bytes"),
        ({"fusion": "sum", "normalizer": ["zscore"] * 20_000}, "may take 65,536 bytes"),
    ],
)
def test_a_huge_change_is_refused_without_holding_up_scoring(start, gate, patch, words):
    server = start(**gate.options)
    gate.hold(server)
    response = server.http.patch("/v1/settings", json=patch, timeout=30)
    gate.open.set()
    assert words in response.json()["detail"]


def test_erasures_go_one_at_a_time_and_a_huge_one_is_refused_at_once(start, gate):
    server, ids = start(**gate.options), [f"person-{number}" for number in range(1001)]
    post(server, row("p", winner=ids[999]))
    gate.hold(server)
    assert server.http.post("/v1/erase", json={"ids": ids}, timeout=30).status_code in (400, 413)
    erasing = server.service.erase(ids[:1000])
    assert server.http.post("/v1/erase", json={"ids": ["bo"]}, timeout=30).status_code == 429
    gate.open.set()
    assert erasing.result(60)["answers"] == 1


@pytest.mark.parametrize("value", [1, [1]])
def test_a_huge_key_is_refused_in_little_more_room_than_it_takes(start, value):
    server, body = start(), json.dumps([{**row("p"), "x" * MIB: value}])
    tracemalloc.start()
    try:
        response = server.http.post("/v1/probes", content=body, headers={"content-type": "application/json"})
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()
    assert response.status_code in (400, 413)

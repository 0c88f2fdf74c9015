"""Too much work is pushed back, and no client can hold up another."""

import gc
import json
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pyarrow import flight

from streamfuse.service.flight import exchange
from streamfuse.service.flight import server as flight_api
from tests.support.probes import POISON, batch, post, row, submit, traffic
from tests.support.waiting import eventually


@pytest.fixture
def stream():
    """Opens a plain DoExchange call."""
    calls = []

    def open_stream(server, schema):
        client = flight.connect(server.flight_url)
        writer, reader = client.do_exchange(flight.FlightDescriptor.for_command(b""))
        calls.append((client, writer, reader))
        writer.begin(schema)
        return writer, reader

    yield open_stream
    for _, writer, reader in calls:
        reader.cancel()
        with suppress(flight.FlightError):
            writer.close()


def connect(server, length):
    """An HTTP request that has sent its headers alone."""
    connection = socket.create_connection((server.http.base_url.host, server.http.base_url.port))
    head = f"POST /v1/probes HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}"
    connection.sendall(f"{head}\r\nContent-Type: application/json\r\n\r\n".encode())
    return connection


def test_a_full_service_says_when_to_come_back(start, gate):
    server = start(pending_probes=3, **gate.options)
    gate.hold(server)
    submit(server, batch(["p", "q"]))
    response = server.http.post("/v1/probes", json=[row("r")])
    assert (response.status_code, response.headers["retry-after"]) == (429, "1")
    with server.client("http") as client, ThreadPoolExecutor(1) as thread:
        retried = thread.submit(client.score, batch(["r"]))
        eventually(lambda: traffic(server)["refusals"]["429"] >= 2)
        gate.open.set()
        assert retried.result()["sequence"].to_pylist() == [3]


def test_a_producer_that_runs_ahead_leaves_room_for_the_others(start):
    server = start(pending_probes=2)
    submit(server, batch(["p", "q"], "face"))
    assert server.http.post("/v1/probes", json=[row("r", "face")]).status_code == 429
    assert [result["partial"] for result in post(server, row("p", "iris"), row("q", "iris"))] == [
        False,
        False,
    ]


def test_flight_holds_a_fast_producer_back_instead_of_refusing(start, stream):
    server = start(pending_probes=10)
    writer, reader = stream(server, batch([], "face").schema)
    for number in range(40):
        writer.write_batch(batch([number], "face"))
    writer.done_writing()
    eventually(lambda: traffic(server)["pending"] == 10)
    for number in range(40):
        assert traffic(server)["pending"] <= 10
        post(server, row(number, "iris"))
    results = reader.read_all()
    assert results["probe_id"].to_pylist() == [str(number) for number in range(40)]
    assert not any(results["partial"].to_pylist())


def test_a_client_that_never_reads_gets_an_error_and_not_a_hang(start, stream, monkeypatch):
    monkeypatch.setattr(exchange, "PATIENCE_SECONDS", 0.2)
    server, ids = start(pending_probes=4), [f"{number}" + "x" * 2**19 for number in range(200)]
    writer, reader = stream(server, batch([]).schema)
    for probe_id in ids:
        writer.write_batch(batch([probe_id]))
    writer.done_writing()
    with pytest.raises(flight.FlightUnavailableError, match="Read them while you send"):
        reader.read_all()


def test_answers_before_a_bad_batch_are_delivered(start, stream):
    writer, reader = stream(start(), batch([]).schema)
    writer.write_batch(batch(["p"]))
    writer.write_batch(batch([None]))
    assert reader.read_chunk().data["probe_id"].to_pylist() == ["p"]
    with pytest.raises(flight.FlightServerError, match="no probe_id"):
        reader.read_chunk()


def test_a_refusal_reaches_a_client_that_waits_for_its_answer(start, stream, gate):
    writer, reader = stream(start(**gate.options), batch([]).schema)
    writer.write_batch(batch(["p"], score=POISON))
    results, reason = reader.read_chunk()
    assert (len(results), json.loads(reason.to_pybytes())["status"]) == (0, 422)
    writer.done_writing()
    with pytest.raises(flight.FlightServerError, match="'gated'"):
        reader.read_chunk()


def test_open_streams_are_bounded(start, stream, monkeypatch):
    monkeypatch.setattr(flight_api, "MAX_STREAMS", 1)
    server = start()
    writer, reader = stream(server, batch([]).schema)
    writer.write_batch(batch(["p"]))
    reader.read_chunk()
    with server.client(retry_seconds=0) as client, pytest.raises(ConnectionError, match="streams open"):
        client.score(batch(["q"]))
    reader.cancel()
    with server.client() as client:
        assert len(client.score(batch(["q"]))) == 1


def test_the_parts_of_clients_that_vanish_still_count_and_leave_nothing_behind(start, stream):
    server, body = start(), json.dumps([row("q", "face")]).encode()
    writer, reader = stream(server, batch([], "face").schema)
    writer.write_batch(batch(["p"], "face"))
    with connect(server, len(body)) as connection:
        connection.sendall(body)
        eventually(lambda: traffic(server)["pending"] == 2)
    reader.cancel()
    assert [result["partial"] for result in post(server, row("p", "iris"), row("q", "iris"))] == [
        False,
        False,
    ]
    eventually(lambda: "answers" not in [thread.name for thread in threading.enumerate()])


def test_bodies_on_their_way_in_are_bounded_together(start):
    server = start(request_bytes=2**16)
    size, large = server.service.limits.json_bytes, [row("p", padding="x" * 2**11)]
    connections = [connect(server, size) for _ in range(8)]
    for connection in connections:
        connection.sendall(b" " * (size - 1))
    eventually(lambda: server.http.post("/v1/probes", json=large).status_code == 429)
    assert len(post(server, row("small"))) == 1
    for connection in connections:
        connection.close()
    eventually(lambda: server.http.post("/v1/probes", json=large).status_code == 200)


def test_refused_bodies_do_not_wait_for_the_garbage_collector(start):
    server, body = start(), json.dumps([row("p", "fase", padding="x" * 2**20)])
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(30):
            with connect(server, len(body)) as connection:
                connection.sendall(body.encode())
                assert b" 400 " in connection.recv(100)
        assert tracemalloc.get_traced_memory()[0] < 10 * len(body)
    finally:
        tracemalloc.stop()
        gc.enable()

"""Reading the stored results from any position."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyarrow import flight

from streamfuse.errors import InputError
from streamfuse.runtime.outbox import results as paging
from tests.support.brokers import Memory
from tests.support.probes import batch, post, row
from tests.support.waiting import eventually


def sequences(batches):
    return [number for own in batches for number in own["sequence"].to_pylist()]


def test_results_come_from_any_position_in_parquet_or_the_journal(start, protocol, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", 2000)
    server, answers = start(), []
    with server.client(protocol) as client:
        assert list(client.results()) == []
        for first in range(0, 60, 15):
            answers += client.score(batch(range(first, first + 15))).to_pylist()
            if first < 30:
                server.service.store.flush()
        pages = list(client.results())
        assert len(pages) > 4
        assert [own for page in pages for own in page.to_pylist()] == answers
        for after in (-1, 0, 14, 20, 29, 37, 58, 59, 1000):
            assert sequences(client.results(after)) == list(range(after + 1, 60))


def test_the_route_gives_json_in_pages(start):
    server = start()
    answers = post(server, *(row(f"p{number}") for number in range(5)))
    assert server.http.get("/v1/results").json() == {"results": answers}
    assert server.http.get("/v1/results?after=1&limit=2").json() == {"results": answers[2:4]}
    assert server.http.get("/v1/results?after=4&wait=0.05").json() == {"results": []}
    assert server.http.get("/v1/results?after=-2").status_code == 400


def test_a_follower_waits_for_the_next(start, protocol):
    server = start()
    with server.client(protocol) as client, ThreadPoolExecutor(1) as thread:
        following = client.results(follow=True)
        for number in range(2):
            waiting = thread.submit(next, following)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
            post(server, row(f"p{number}"))
            assert waiting.result(3)["probe_id"].to_pylist() == [f"p{number}"]


def test_results_that_retention_took_are_never_skipped_in_silence(start, protocol):
    server = start(store={"retention_seconds": 1e-6})
    post(server, row("p0"), row("p1"), row("p2"))
    for _ in range(2):
        server.service.store.flush()
    assert server.http.get("/v1/results?after=0").status_code == 410
    post(server, row("p3"))
    with server.client(protocol) as client:
        with pytest.raises(InputError, match=r"Results 1 to 2 are no longer kept\. Go on with after=2"):
            list(client.results(0))
        assert sequences(client.results()) == sequences(client.results(2)) == [3]


def test_a_plain_flight_client_gets_a_page_with_its_token(start):
    server = start(token="t" * 32)
    post(server, row("p0"), row("p1"))
    options = flight.FlightCallOptions(headers=[(b"authorization", b"Bearer " + b"t" * 32)])
    with flight.connect(server.flight_url) as client:
        ticket = flight.Ticket(json.dumps({"after": 0}))
        assert client.do_get(ticket, options).read_all()["probe_id"].to_pylist() == ["p1"]
        with pytest.raises(flight.FlightUnauthenticatedError):
            client.do_get(ticket).read_all()
        with pytest.raises(pa.ArrowException, match="no option 'afte'"):
            client.do_get(flight.Ticket('{"afte": 0}'), options).read_all()


def test_the_client_lists_dead_letters(start, protocol):
    memory = Memory()
    for bad in (b"one", b"other"):
        memory.add(0, bad)
    with start(plugins=[memory], sources=["memory"]).client(protocol) as client:
        eventually(lambda: len(client.dead_letters()) == 2)
        assert [(own["id"], own["bytes"]) for own in client.dead_letters(1)] == [(2, 5)]

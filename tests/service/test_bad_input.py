"""A bad request gets a clear 4xx, and leaves the stream as it was."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, make_batch
from streamfuse.service.codecs.arrow import ARROW, write_stream
from tests.support.probes import MATCHERS, batch, post, row, submit
from tests.support.serving import serving_here

LIMIT = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving_here(
        tmp_path_factory.mktemp("out"), MATCHERS, request_bytes=LIMIT, pending_probes=100
    ) as server:
        yield server


def send(server, body, kind="application/json"):
    body = json.dumps(body) if isinstance(body, list | dict) else body
    return server.http.post("/v1/probes", content=body, headers={"content-type": kind})


def assert_refused(server, body, kind, status, words):
    before = server.service.summary()["probes"]
    response = send(server, body, kind)
    assert (response.status_code, server.service.summary()["probes"]) == (status, before), response.text
    assert words in response.json()["detail"]


def compressed(probes, codec="zstd"):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, probes.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_batch(probes)
    return sink.getvalue().to_pybytes()


def with_column(name, column):
    probes = batch([f"c{number}" for number in range(len(column))])
    return probes.drop_columns([name] if name in probes.schema.names else []).append_column(name, column)


def entries(ids, scores):
    return pa.ListArray.from_arrays([0, len(ids)], pa.StructArray.from_arrays([ids, scores], ["id", "score"]))


BAD_JSON = [
    (b"", 400, "not JSON"),
    (b"\xff\xfe", 400, "not JSON"),
    (b"[" * 100_000, 400, "not JSON"),
    (b'[{"probe_id": "\\ud800", "face": []}]', 400, "not JSON"),
    (b"7", 400, "list of objects"),
    ([{"face": []}], 400, "In row 0, probe_id"),
    ([row("p"), row(1.5)], 400, "In row 1, probe_id"),
    ([row(True)], 400, "probe_id must be text"),
    ([row("")], 400, "probe_id must be text"),
    ([{"probe_id": "p"}], 400, "none of this stream's matchers"),
    ([row("p", "fase")], 400, "Did you mean 'face'?"),
    ([row("p", Truth="ann")], 400, "must be spelled 'truth'"),
    ([row("p", score="0.9")], 400, "In row 0, face must be"),
    ([row("p", score=True)], 400, "In row 0, face must be"),
    ([row("p", score=10**400)], 400, "In row 0, face must be"),
    ([row("p", face={"id": 3, "score": 0.9})], 400, "Put it in a list"),
    ([row("p", face=[1, 2]), row("q", face=[1])], 400, "one length"),
    ([row("p", time="yesterday")], 400, "ISO 8601"),
    ([row("p", time="0001-01-01T00:00:00+10:00")], 400, "time"),
    ([row("p", truth="ann", enrolled=False)], 400, "not enrolled"),
    ([row("p", site="a"), row("q", site=1)], 400, "different types"),
    ({"probes": [row("p", face=[1, 2])], "gallery": ["a"]}, 400, "has 1 ids"),
    ({"probes": [row("p")], "galery": ["a"]}, 400, "Did you mean 'gallery'?"),
    ({"probes": [row("p", face=[1])], "gallery": {"fase": ["a"]}}, 400, "Did you mean 'face'?"),
    ({"probes": [row("p", face=[1], iris=[1])], "gallery": {"face": ["a"]}}, 400, "no gallery for 'iris'"),
    ([row(number) for number in range(101)], 413, "limit is 100"),
    ([row("p", face=[0] * 9999), *(row(number, face=None) for number in range(99))], 413, "dense rows"),
    (b" " * LIMIT, 413, "over the limit"),
]

BAD_BATCHES = [
    (batch(["p"], "fase"), "not one of this stream's matchers"),
    (batch(["p"]).select(["probe_id"]), "No column is one of"),
    (batch([None]), "no probe_id"),
    (batch([""]), "empty probe_id"),
    (with_column("time", pa.array([2**62], pa.timestamp("us"))), "time that cannot be read"),
    (with_column("site", pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))), "does not take"),
    (with_column("site", pa.array([["a"]], pa.list_(pa.string(), 1))), "does not take"),
    (with_column("site", pa.array([b"\xff"]).view(pa.string())), "not valid Arrow"),
    (make_batch(["p"], {"face": np.ones((1, 3))}, gallery=["a"]), "has 1 ids"),
    (batch(range(101)), "limit is 100"),
    (make_batch(["p"], {"face": np.ones((1, LIMIT // 7))}), "limit"),
    (with_column("face", entries(pa.nulls(10**8), pa.nulls(10**8))), "bytes in memory"),
    (with_column("site", pa.DictionaryArray.from_arrays([0] * 100, ["x" * 10**5])), "bytes in memory"),
]


@pytest.mark.parametrize(("body", "status", "words"), BAD_JSON, ids=[case[2] for case in BAD_JSON])
def test_bad_json_is_refused(server, body, status, words):
    assert_refused(server, body, "application/json", status, words)


@pytest.mark.parametrize(("probes", "words"), BAD_BATCHES, ids=[case[1] for case in BAD_BATCHES])
def test_a_bad_batch_is_refused(server, protocol, probes, words):
    with server.client(protocol, retry_seconds=0) as client, pytest.raises(InputError, match=words):
        client.score(probes)


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", ""])
def test_the_content_type_is_never_guessed(server, kind):
    assert_refused(server, [row("p")], kind, 415, "Content-Type: application/json")


def test_a_body_of_undeclared_length_is_cut_off(server):
    assert_refused(server, iter([b" " * 2**16] * 20), ARROW, 413, "over the limit")


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_compressed_arrow_is_measured_before_it_is_unpacked(server, codec):
    assert send(server, compressed(batch([codec]), codec), ARROW).status_code == 200
    body = compressed(make_batch(["p"], {"face": np.zeros((1, LIMIT))}), codec)
    assert len(body) < LIMIT / 10
    assert_refused(server, body, ARROW, 413, "unpacks to more")


def test_offsets_that_lie_are_caught_before_a_kernel_reads_them(server):
    body, offsets = write_stream(batch(["p", "q"])), np.array([0, 2, 4], np.int32).tobytes()
    assert offsets in body
    lying = body.replace(offsets, np.array([0, 2**30, 4], np.int32).tobytes())
    assert_refused(server, lying, ARROW, 400, "not valid Arrow")


def test_every_json_form_gives_the_same_answer(server):
    forms = [
        [row("f0", face=[{"id": 7, "score": 3}, {"id": "b", "score": 1, "name": "Bo"}])],
        row("f1", face={"7": 3, "b": 1}),
        {"probes": [row("f2", face=[1, None, 3, float("nan")])], "gallery": ["b", "c", 7, "d"]},
        {"probes": [row("f3", face=[3, 1])], "gallery": {"face": [7, "b"]}},
    ]
    faces = [send(server, form).json()["results"][0]["matchers"]["face"] for form in forms]
    assert [(face["top_candidate"], face["top_score"]) for face in faces] == [("7", 3)] * 4


def test_no_probes_get_no_results(server, protocol):
    assert post(server) == []
    with server.client(protocol) as client:
        assert len(client.score(batch([]))) == 0


def test_a_column_that_changes_its_type_refuses_that_request_alone(start, gate):
    server = start(**gate.options)
    gate.hold(server)
    first = submit(server, with_column("site", pa.array(["north"])))
    second = submit(server, batch(["q"]).append_column("site", pa.array([4])))
    gate.open.set()  # the thread that is held also settles which of the two came first
    with pytest.raises(InputError, match="held string earlier"):
        server.service.answer(second)
    assert server.service.answer(first)["site"].to_pylist() == ["north"]
    assert_refused(server, [row("q", site=4)], "application/json", 400, "held string earlier")
    assert [post(server, row(quality, quality=float(quality)))[0]["quality"] for quality in ("1", "0.5")] == [
        1,
        0.5,
    ]
    server.service.store.flush()
    assert pq.read_table(server.out / "results")["site"].to_pylist() == [None, "north", None, None]


def test_awkward_columns_pass_through_both_protocols_and_a_resend(start):
    server = start()
    columns = {
        "raw": pa.array([b"\xff"]),
        "ratio": pa.array([float("inf")]),
        "seen": pa.array([1], pa.timestamp("ns", "UTC")),
        "day": pa.array([date(2026, 5, 1)]),
        "price": pa.array([Decimal("1.50")]),
        "site": pa.array(["north"]).dictionary_encode(),
        "box": pa.array([{"sides": [1, 2]}]),
        "sequence": pa.array([9]),
        "nothing": pa.nulls(1),
    }
    probes = pa.record_batch(
        {**dict(zip(batch(["p"]).schema.names, batch(["p"]).columns, strict=True)), **columns}
    )
    with server.client() as client:
        first = client.score(probes)
        server.service.store.flush()
        assert client.score(probes).equals(first)
    result = server.http.get("/v1/probes/p").json()["result"]
    assert [result[name] for name in ("ratio", "day", "input_sequence")] == [None, "2026-05-01", 9]

"""An id that is used again is refused, a true resend is answered, and a refusal leaves no trace."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, PluginError, make_batch
from streamfuse.analysis.simulate import Simulation
from streamfuse.errors import ConflictError
from tests.support.cli import cli
from tests.support.probes import MATCHERS, POISON, batch, post, row, submit, traffic
from tests.support.serving import serving_here

REUSED = "Probe 'p' already has other scores from 'face'"


def refusal(server, *rows):
    response = server.http.post("/v1/probes", json=list(rows))
    return response.status_code, response.json().get("detail", "")


@pytest.fixture(params=["stored", "in the join", "being scored"])
def server_with(request, start, gate):
    """Starts a server that has accepted these scores of face, for a probe at each stage of its way."""

    def start_with(**details):
        server = start(**gate.options)
        if request.param == "being scored":
            gate.hold(server)
        probes = batch(["p"], "face") if request.param == "in the join" else batch(["p"])
        for name, value in details.items():
            probes = probes.append_column(name, pa.array([value]))
        receipt = submit(server, probes)
        if request.param == "stored":
            server.service.answer(receipt)
        return server, receipt

    return start_with


def test_other_scores_are_refused_and_the_first_stand(server_with, gate):
    server, first = server_with()
    second = submit(server, batch(["q", "p"], winner="bo"))
    gate.open.set()
    with pytest.raises(ConflictError, match=REUSED):
        server.service.answer(second)
    assert post(server, row("p")) == server.service.answer(first).to_pylist()
    assert post(server, row("q", winner="cy"))[0]["candidates"][0] == "cy"


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("truth", "ann", "bo"),
        ("site", "north", "south"),
        ("match", 1, 2),
    ],
)
def test_another_label_or_context_is_refused(server_with, gate, name, one, other):
    server, _ = server_with(**{name: one})
    wrong, right = (
        submit(server, batch(["p"], "iris").append_column(name, pa.array([v]))) for v in (other, one)
    )
    gate.open.set()
    with pytest.raises(ConflictError, match=f"Probe 'p' is given two values of '{name}'"):
        server.service.answer(wrong)
    assert server.service.answer(right)["counted"].to_pylist() == [["face", "iris"]]


def test_each_producer_and_each_resend_may_stamp_its_own_time(start):
    server = start()
    submit(server, batch(["p"], "face").append_column("time", pa.array([7], pa.timestamp("s"))))
    (answer,) = post(server, row("p", "iris", time="1970-01-01T00:00:05Z"))
    assert answer["time"] == "1970-01-01T00:00:05Z"
    assert post(server, row("p", time="1970-01-01T00:00:01Z")) == [answer]


def test_every_client_is_told(start, tmp_path):
    server = start()
    post(server, row("p"))
    status, detail = refusal(server, row("p", winner="bo"))
    assert (status, REUSED in detail) == (409, True)
    (tmp_path / "face.csv").write_text("probe_id,candidate_id,score\np,bo,0.9\np,zed,0.1\n")
    for protocol, url in (("http", server.http_url), ("flight", server.flight_url)):
        with server.client(protocol) as client, pytest.raises(InputError, match=REUSED):
            client.score(batch(["p"], winner="bo"))
        sent = cli("send", tmp_path / "face.csv", "--to", url)
        assert (sent.status, REUSED in " ".join(sent.err.split())) == (2, True)
    assert traffic(server)["refusals"] == {"409": 5}


@pytest.mark.parametrize("other", [{"winner": "bo"}, {"truth": "bo"}, {"iris": None}])
def test_a_request_that_contradicts_itself_is_refused_whole(start, other):
    server = start()
    assert refusal(server, row("q"), row("p", truth="ann"), row("p", **other))[0] == 409
    assert post(server, row("p", **other))[0]["sequence"] == 0


def test_resends_and_reuse_are_told_apart_after_a_restart(tmp_path, protocol):
    with serving_here(tmp_path, MATCHERS, deadline=0.01) as server:
        (first,) = post(server, row("p", "face"))
        post(server, row("p", "iris"))  # too late for the answer
    dense = np.array([[0.5, 0.2], [0.1, 0.9]], np.float32)
    again = make_batch(["q", "p"], dict.fromkeys(MATCHERS, dense), gallery=["zed", "ann"])
    with serving_here(tmp_path, MATCHERS) as server, server.client(protocol) as client:
        assert client.score(again).to_pylist()[1] == first
        for matcher in MATCHERS:
            with pytest.raises(ConflictError, match=matcher):
                client.score(batch(["p"], matcher, score=0.8))


def test_a_probe_that_version_1_stored_is_compared_with_its_result(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "runtime/stored/v1/out", tmp_path / "out")
    settings = {"top": 2, "rules": {"score_drift": {"warm_up": 30}}}
    probes = Simulation(gallery=40).batch(0, 40)
    scores = probes.drop_columns(
        [name for name in ("truth", "enrolled", "time") if name in probes.schema.names]
    )
    swapped = scores.slice(1, 1).set_column(0, "probe_id", scores["probe_id"][:1])
    with (
        serving_here(tmp_path / "out", ("face", "finger", "iris", "voice"), settings=settings) as server,
        server.client() as client,
    ):
        assert client.score(probes)["sequence"].to_pylist() == list(range(40))
        with pytest.raises(ConflictError, match="'probe-0' already has other scores"):
            client.score(swapped)


@pytest.mark.parametrize(
    "bad",
    [batch([""]), batch(["p", "p"], truth=["ann", "bo"]), batch(["p"], score=POISON)],
    ids=[400, 409, 422],
)
def test_a_refused_requests_columns_are_not_reserved(start, gate, bad):
    server = start(**gate.options)
    submit(server, batch(["waiting"], "face"))
    with server.client("http") as client, pytest.raises((InputError, PluginError)):
        client.score(
            bad.append_column("site", pa.array([1] * len(bad))).append_column("junk", bad["probe_id"])
        )
    assert post(server, row("p", site="north"), row("waiting", "iris"))[0]["site"] == "north"
    server.service.store.flush()
    assert "junk" not in pq.read_table(server.out / "results").schema.names


def test_a_pending_requests_columns_are_reserved(start):
    server = start()
    submit(server, batch(["p"], "face").append_column("site", pa.array([1])))
    assert refusal(server, row("q", site="north"))[0] == 400
    assert post(server, row("p", "iris"))[0]["sequence"] == 0


def test_a_refused_requests_other_scores_leave_the_join(start, gate):
    server = start(**gate.options)
    assert refusal(server, row("p", "face", winner="bo"), row("q", score=POISON))[0] == 422
    assert traffic(server)["pending"] == 0
    assert post(server, row("p"))[0]["candidates"] == ["ann", "zed"]

"""Changes of settings through the service, and all that has to follow them."""

import json
import time

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

import streamfuse
from streamfuse import Client, InputError, Scorer, SettingsError
from streamfuse.analysis.simulate import Simulation
from streamfuse_builtin.normalizers.wscore import WScore
from tests.support.probes import MATCHERS, batch, post, row, submit
from tests.support.serving import serving_here

ALL = (*MATCHERS, "voice")


def patch(server, body, kind="application/merge-patch+json"):
    return server.http.patch("/v1/settings", content=json.dumps(body), headers={"content-type": kind})


def mode(server, **modes):
    patch(server, {"matchers": {name: {"mode": own} for name, own in modes.items()}}).raise_for_status()


def test_the_client_has_each_method_of_the_scorer_but_those_that_store_it():
    assert [name for name in vars(Scorer) if not (name.startswith("_") or hasattr(Client, name))] == [
        "save",
        "load",
    ]


def test_a_change_does_what_it_does_to_a_scorer(start, protocol):
    server, scorer = start(settings={"fusion": "sum"}), Scorer(fusion="sum")
    change = {"top": np.int64(1), "normalizer": WScore(tail=7), "matchers": {"voice": {"mode": "shadow"}}}
    with server.client(protocol) as client:
        for door in (client, scorer):
            door.score(batch(["p"]))
        answer = client.configure(reason="a trial", **change)
        assert answer == scorer.configure(reason="a trial", **change)
        assert (answer["sequence"], answer["added"]) == (1, ["voice"])
        assert client.settings() == scorer.settings() == answer["settings"]
        assert client.score(batch(["q"], *ALL)).to_pylist() == scorer.score(batch(["q"], *ALL)).to_pylist()
        assert client.configure(top=None)["settings"]["top"] == 10
    assert server.http.get("/v1/probes/q").json()["audit"]["change"]["reason"] == "a trial"


def test_the_client_sends_the_contents_of_a_model(tmp_path, protocol):
    probes = Simulation(gallery=20).batch(0, 60)
    model = streamfuse.fit(probes, normalizer="zscore", fusion="sum", fpir=0.1)
    (path := tmp_path / "model.json").write_text(json.dumps(dict(model)))
    with serving_here(tmp_path / "out", list(model["settings"]["matchers"])) as server:
        with server.client(protocol) as client:
            client.configure(model=path)
            assert client.score(probes)["scores"] == Scorer(model=path).score(probes)["scores"]
        assert "not as a path" in patch(server, {"model": str(path)}).json()["detail"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tpo": 3}, "Did you mean 'top'"),
        ({"top": 3, "fusion": "smu"}, "smu"),
        ({"matchers": dict.fromkeys(MATCHERS)}, "matcher"),
        ({"matchers": {"a\nb": {}}}, "control character"),
        ({"matchers": {"face": 3}}, "face"),
        ({"rules": []}, "rules"),
        ({"reason": 7, "top": 3}, "A reason is text"),
    ],
)
def test_a_wrong_change_is_a_400_and_changes_nothing(start, protocol, change, words):
    server = start()
    with server.client(protocol) as client:
        before = client.settings()
        with pytest.raises(SettingsError, match=words):
            client.configure(**change)
        assert client.settings() == before
        assert client.summary()["traffic"]["refusals"] == {"400": 1}


def test_a_new_stream_refuses_a_name_with_a_control_character():
    with pytest.raises(SettingsError, match="control character"):
        Scorer().score(batch(["p"], "face", "\x1b[2J"))


def test_a_patch_is_an_object_under_either_json_type(start):
    server = start()
    assert patch(server, {"top": 2}, "application/json").json()["settings"]["top"] == 2
    assert patch(server, {"top": 3}, "text/plain").status_code == 415
    assert patch(server, [{"top": 3}]).status_code == 400


@pytest.mark.parametrize("token", ["producer", None])
def test_with_an_admin_token_producers_change_nothing(start, protocol, token):
    server = start(token=token, admin_token="admin")
    with server.client(protocol) as producer:
        producer.score(batch(["p"]))
        for forbidden in (lambda: producer.configure(top=1), lambda: producer.accept("face")):
            with pytest.raises(PermissionError, match="admin token"):
                forbidden()
        assert (producer.label({"p": "ann"})["applied"], producer.settings()["top"]) == (1, 10)
    server.token = "admin"
    with server.client(protocol) as admin:
        admin.accept("face")
        assert admin.configure(top=1)["changed"]
        assert len(admin.score(batch(["q"]))["candidates"][0]) == 1


def test_the_two_tokens_must_differ(start):
    with pytest.raises(SettingsError, match="must differ"):
        start(token="same", admin_token="same")


def test_json_and_its_description_follow_the_matchers(start):
    server = start()
    (first,) = post(server, row("p"))
    mode(server, voice="active", iris="off")
    (second,) = post(server, {**row("q", "iris", winner="bo", score=99), **row("q", "face", "voice")})
    assert (second["counted"], list(second["matchers"])) == (["face", "voice"], ["face", "voice"])
    assert ("bo" in second["candidates"], "iris" in second) == (False, False)
    (again,) = post(server, row("p"))
    assert again == {**first, "matchers": {**first["matchers"], "voice": None}}
    described = server.http.get("/openapi.json").json()["components"]["schemas"]["Probe"]["properties"]
    assert described.keys() & ALL == {"face", "voice"}


def test_retiring_a_matcher_frees_the_probes_that_wait_for_it(start):
    server = start()
    waiting = submit(server, batch(["p"], "face"))
    mode(server, iris="off")
    assert server.service.answer(waiting)["partial"].to_pylist() == [False]


def test_an_open_flight_stream_goes_on_through_changes(start):
    server = start()
    with flight.connect(server.flight_url) as connection:
        writer, reader = connection.do_exchange(flight.FlightDescriptor.for_command(b""))
        writer.begin(batch([]).schema)

        def score(probe_id):
            writer.write_batch(batch([probe_id]))
            return reader.read_chunk().data.to_pylist()[0]

        assert score("p")["counted"] == ["face", "iris"]
        mode(server, voice="active", iris="off")
        submit(server, batch(["q"], "voice"))
        answer = score("q")
        assert (answer["counted"], answer["matchers"]["iris"]) == (["face", "voice"], None)
        mode(server, voice="off", iris="active")
        assert score("r")["counted"] == ["face", "iris"]
        writer.close()


@pytest.mark.parametrize(("shadow_wait", "top"), [(0, None), (60, "bo")])
def test_a_slower_shadow_is_scored_only_within_the_shadow_wait(start, shadow_wait, top):
    server = start(shadow_wait=shadow_wait)
    mode(server, voice="shadow")
    first = submit(server, batch(["p"]))
    time.sleep(0.05)
    (answer,) = post(server, row("p", "voice", winner="bo"))
    assert (answer["matchers"]["voice"]["top_candidate"], answer["partial"]) == (top, False)
    assert server.service.answer(first).to_pylist() == [answer]
    assert server.service.traffic()["late_arrivals"]["voice"] == (top is None)


def test_metrics_and_the_dashboard_follow_the_matchers(start):
    server = start(settings={"by": "site"})
    post(server, row("p", site="north"))
    mode(server, voice="shadow", face="off")
    post(server, {**row("q", "iris", site="south"), **row("q", "voice", winner="bo")})
    metrics = server.http.get("/metrics").text.splitlines()
    assert {
        'streamfuse_matcher_mode{matcher="face",mode="off"} 1.0',
        'streamfuse_matcher_mode{matcher="voice",mode="shadow"} 1.0',
        'streamfuse_matcher_winners_total{matcher="iris"} 2.0',
        'streamfuse_matcher_winners_total{matcher="voice"} 0.0',
        'streamfuse_segment_probes_total{segment="south"} 1.0',
    } <= set(metrics)
    assert sum('"face"' in line for line in metrics) == 1
    view = server.http.get("/dashboard/data").json()
    assert [(own["name"], own["now"]["backing"]) for own in view["matchers"]] == [("iris", 1), ("voice", 0)]
    assert view["matchers"][1]["note"].startswith("in shadow")
    assert view["agreement"] == [[1, 0], [0, 1]]
    assert "In shadow: voice. Retired: face." in view["verdict"]["detail"]


def test_the_series_of_segments_are_bounded(start):
    server = start(settings={"by": "site"})
    post(server, *(row(number, site=f"site {number}") for number in range(250)))
    metrics = server.http.get("/metrics").text
    assert "streamfuse_segments 250.0" in metrics
    assert metrics.count("\nstreamfuse_segment_matcher_quarantined{") == 400


def marked(probe_id, matcher):
    probes = batch([probe_id], matcher)
    fields = [own.with_metadata({"streamfuse.direction": "distance"}) for own in probes.schema]
    return pa.record_batch(probes.columns, schema=pa.schema(fields))


def test_a_marked_distance_is_refused_alone_until_it_is_declared(start, protocol):
    server = start()
    face = submit(server, batch(["p"], "face"))
    with server.client(protocol) as client:
        with pytest.raises(InputError, match="marks 'iris' as a distance"):
            client.score(marked("p", "iris"))
        client.configure(matchers={"iris": {"direction": "distance"}})
        client.score(marked("p", "iris"))
    assert server.service.answer(face).to_pylist()[0]["matchers"]["iris"]["top_candidate"] == "zed"


def test_probes_that_one_change_frees_are_answered_before_the_next(start, gate):
    server = start(**gate.options)
    waiting = submit(server, batch(["p"], "face"))
    gate.hold(server)
    changes = [server.service.configure({"matchers": own}) for own in ({"iris": None}, {"voice": {}})]

    gate.open.set()

    (answer,) = server.service.answer(waiting).to_pylist()
    assert (answer["partial"], answer["plan"]) == (False, changes[0].result()["plan"])

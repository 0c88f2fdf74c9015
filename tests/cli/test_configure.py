import json

import pytest

from tests.support.cli import cli
from tests.support.probes import MATCHERS, batch, post, row
from tests.support.serving import serving_here
from tests.support.sources import save


@pytest.fixture
def server(tmp_path):
    with serving_here(tmp_path / "out", MATCHERS, settings={"fusion": "sum"}) as started:
        yield started


def test_flags_change_what_they_name_and_nothing_else(server):
    before = json.loads(cli("configure", server.http_url).out)
    flags = "--mode", "voice=shadow", "--weight", "face=2", "--top", 1, "--reason", "a trial"
    assert cli("configure", server.flight_url, *flags).out.startswith(
        "Plan 1 holds from probe 0.\nAdded: voice.\n"
    )
    assert "already in force" in cli("configure", server.flight_url, *flags).out
    after = server.service.settings()
    assert (after["matchers"].pop("voice")["mode"], after["matchers"]["face"].pop("weight")) == ("shadow", 2)
    del before["matchers"]["face"]["weight"]
    assert after == {**before, "top": 1}
    assert server.service.store.changes()[-1]["reason"] == "a trial"


def test_a_matcher_is_taken_out_and_put_back(server):
    counted = []
    for flags in (["--quarantined", "iris=true"], ["--reset", "matchers.iris.quarantined"]):
        assert cli("configure", server.http_url, *flags).status == 0
        counted.append(post(server, row(flags[0]))[0]["counted"])
    assert counted == [["face"], ["face", "iris"]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--weight", "fase=2"], "Did you mean 'face'?"),
        (["--mode", "face"], "--mode MATCHER="),
        (["--mode", "face=shade"], "shadow"),
        (["--reset", "matchers.face"], "Cannot --reset"),
        (["--reset", "top", "--top", "3"], "both given and reset"),
        (["--reset", "tpo"], "Did you mean 'top'?"),
    ],
)
def test_a_slip_changes_nothing(server, flags, words):
    outcome = cli("configure", server.http_url, *flags)
    assert (outcome.status, words in " ".join(outcome.err.split())) == (2, True), outcome.err
    assert len(server.service.store.changes()) == 1


def test_the_admin_token_comes_before_the_producers(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_TOKEN", "producer")
    with serving_here(tmp_path, MATCHERS, token="producer", admin_token="admin") as server:
        assert "admin token" in cli("configure", server.http_url, "--top", 1).err
        monkeypatch.setenv("STREAMFUSE_ADMIN_TOKEN", "admin")
        assert cli("configure", server.http_url, "--top", 1).status == 0


def test_run_takes_modes_and_shows_them(tmp_path):
    scores = save(tmp_path / "scores.arrow", batch(["p"], "face", "iris", "voice", "palm", truth=["ann"]))
    flags = "--mode", "iris=shadow", "--mode", "voice=off", "--quarantined", "palm=true"
    lines = [
        line.split()[:2] for line in cli("run", scores, "--out", tmp_path / "out", *flags).out.splitlines()
    ]
    assert [line for line in lines if line[:1] in (["face"], ["iris"], ["voice"], ["palm"])] == [
        ["face", "ok"],
        ["iris", "shadow"],
        ["palm", "quarantined"],
    ]


def test_a_change_that_ends_the_learning_says_so(tmp_path):
    with serving_here(tmp_path, MATCHERS) as server:
        assert (
            "The fusion is now sum, not adaptive" in cli("configure", server.http_url, "--threshold", 5).out
        )

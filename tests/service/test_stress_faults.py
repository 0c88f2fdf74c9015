"""A plugin that hangs in the service's own process, and a start on a full disk."""

import json
import resource
import time
from contextlib import ExitStack

import pytest
from numba.core.compiler_lock import global_compiler_lock

from streamfuse.service import loop, watch
from streamfuse.service.refusals import UnavailableError
from tests.support.actors import wait_until
from tests.support.brokers import Memory
from tests.support.probes import MATCHERS, batch, post, row, submit
from tests.support.serving import serving, serving_here

HANGING = """
import time
from streamfuse.plugin import Normalizer, hookimpl

STREAMFUSE_API = 2

class Hanging(Normalizer):
    name = "hanging"

    def normalize(self, scores, rows):
        time.sleep(3600)

@hookimpl
def streamfuse_normalizers():
    return [Hanging]
"""


def health(server):
    return [server.http.get(path).status_code for path in ("/readyz", "/healthz")]


def test_a_slow_step_makes_the_service_unready_for_as_long_as_it_lasts(start, gate, monkeypatch):
    monkeypatch.setattr(watch, "UNREADY_SECONDS", 0.3)
    server = start(**gate.options)
    gate.hold(server)
    wait_until(lambda: health(server) == [503, 200])
    assert "A plugin may hang" in server.service.unready
    gate.open.set()
    wait_until(lambda: health(server) == [200, 200])


def test_a_hang_past_the_deadline_fails_the_service_but_compiling_and_idling_do_not(start, gate, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_ACTOR_DEADLINE", "2")
    server = start(**gate.options)
    post(server, row("p"))

    def compile_slowly(_):
        with global_compiler_lock:
            time.sleep(2.5)

    compiling = server.service.command(compile_slowly)
    wait_until(lambda: server.service.failed or compiling.done())
    assert health(server) == [200, 200]
    gate.hold(server)
    wait_until(lambda: health(server) == [503, 503])


def test_a_stop_leaves_a_hung_plugin_behind_and_refuses_what_waits(start, gate, monkeypatch, caplog):
    monkeypatch.setattr(loop, "LAST_TURN_SECONDS", 0.2)
    server = start(**gate.options)
    gate.hold(server)
    receipt = submit(server, batch(["p"]))
    server.service.close()
    with pytest.raises(UnavailableError):
        server.service.answer(receipt)
    assert "Scoring hangs at" in caplog.text


def test_the_process_ends_when_a_plugin_hangs(tmp_path):
    (plugin := tmp_path / "hanging.py").write_text(HANGING)
    options, env = ("--plugin", plugin, "--normalizer", "hanging"), {"STREAMFUSE_ACTOR_DEADLINE": "2"}
    with serving(tmp_path / "out", MATCHERS, *options, env=env) as server:
        assert server.http.post("/v1/probes", json=[row("p")]).status_code == 503
        assert server.process.wait(60) == 2
        assert "hanging.py:11" in server.log


def test_a_restart_on_a_full_disk_serves_stored_answers_and_recovers(tmp_path):
    with serving_here(tmp_path, MATCHERS) as server:
        (stored,) = post(server, row("p"))
    memory, usual = Memory(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, usual)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
        # The sink is new, so its place has yet to be stored.
        server = stack.enter_context(
            serving_here(tmp_path, MATCHERS, plugins=[memory], sinks=["memory:start=latest"])
        )
        try:
            assert post(server, row("p")) == [stored]
            assert server.http.get("/v1/probes/p").json()["result"] == stored
            assert server.http.get("/v1/results").json()["results"] == [stored]
            assert health(server) == [503, 200]
            assert server.http.post("/v1/probes", json=[row("q")]).status_code == 503
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        wait_until(lambda: health(server) == [200, 200])
        answers = post(server, row("q"))
        wait_until(lambda: [json.loads(record.body) for record in memory.sent["results"]] == answers)

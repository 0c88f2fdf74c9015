"""A plugin that hangs, and starts that must fail or must not."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from numba.core.compiler_lock import global_compiler_lock

from streamfuse.service import loop, watch
from streamfuse.service.refusals import UnavailableError
from tests.support.brokers import Memory
from tests.support.probes import MATCHERS, batch, post, row, submit, traffic
from tests.support.serving import serving, serving_here
from tests.support.waiting import eventually

HANGING = """
import time
from streamfuse.plugin import Normalizer, hookimpl

STREAMFUSE_API = 2

class Hanging(Normalizer):
    name = "hanging"

    def normalize(self, scores, rows):
        time.sleep(3600 * (scores == 666).any())
        return scores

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
    eventually(lambda: health(server) == [503, 200])
    assert "A plugin may hang" in server.service.unready
    gate.open.set()
    eventually(lambda: health(server) == [200, 200])


def test_a_hang_past_the_deadline_fails_the_service_but_compiling_and_idling_do_not(start, gate, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_ACTOR_DEADLINE", "2")
    server = start(**gate.options)
    post(server, row("p"))

    def compile_slowly(_):
        with global_compiler_lock:
            time.sleep(2.5)

    compiling = server.service.command(compile_slowly)
    eventually(lambda: server.service.failed or compiling.done())
    assert health(server) == [200, 200]
    gate.hold(server)
    eventually(lambda: health(server) == [503, 503])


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
        assert server.http.post("/v1/probes", json=[row("p", score=666)]).status_code == 503
        assert server.process.wait(60) == 2
        assert "hanging.py:11" in server.log


def test_sigterm_ends_a_process_whose_plugin_hangs(tmp_path):
    (plugin := tmp_path / "hanging.py").write_text(HANGING)
    with (
        serving(tmp_path / "out", MATCHERS, "--plugin", plugin, "--normalizer", "hanging") as server,
        ThreadPoolExecutor(1) as thread,
    ):
        sent = thread.submit(server.http.post, "/v1/probes", json=[row("p", score=666)])
        eventually(lambda: health(server)[0] == 503)
        server.process.terminate()
        assert sent.result().status_code == 503
        server.process.wait(60)


def test_on_ray_the_probe_that_hangs_is_refused_for_good_and_others_are_answered(tmp_path):
    (plugin := tmp_path / "hanging.py").write_text(HANGING)
    options, env = ("--plugin", plugin, "--normalizer", "hanging"), {"STREAMFUSE_ACTOR_DEADLINE": "2"}
    with (
        serving(tmp_path / "out", MATCHERS, *options, env=env, workers=2) as server,
        ThreadPoolExecutor(1) as thread,
    ):
        culprit = thread.submit(server.http.post, "/v1/probes", json=[row("p", score=666)])
        eventually(lambda: traffic(server)["pending"])
        assert len(post(server, row("q"))) == 1
        assert culprit.result().status_code == 422


def test_a_new_stream_is_not_served_with_a_newline_in_a_name(tmp_path):
    with pytest.raises(AssertionError, match="control character"), serving(tmp_path, ["face", "fin\nger"]):
        pass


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
        eventually(lambda: health(server) == [200, 200])
        answers = post(server, row("q"))
        eventually(lambda: [json.loads(record.body) for record in memory.sent["results"]] == answers)

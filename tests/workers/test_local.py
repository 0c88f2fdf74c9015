"""The local cluster keeps to itself, and leaves its caller as it found them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from unittest import mock

import psutil
import pytest

from streamfuse import StreamfuseError
from streamfuse_ray import local
from tests.support.actors import SCORING, actor_pids, survivors

# A caller that answers each line of its input with one of output.
DRIVER = """
import json, os, signal, sys, threading
caught, before = [], dict(os.environ)
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda number, _: caught.append(number))

import numpy as np
from streamfuse import make_batch
from streamfuse.plugin import Normalizer
from streamfuse_ray import RayScorer

class Doubled(Normalizer):
    name = "doubled"
    def normalize(self, scores, rows):
        return 2 * scores

def start():
    global scorer
    scorer = RayScorer(Doubled(), workers=1)

def score():
    return scorer.score(make_batch(["p"], {"face": np.array([[1.0, 4.0]])}))["scores"].to_pylist()

def in_a_thread(task):
    thread = threading.Thread(target=task)
    thread.start()
    thread.join()

for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
"""


@contextmanager
def driver(folder):
    (folder / "driver.py").write_text(DRIVER)
    (folder / "home").mkdir()
    with subprocess.Popen(
        [sys.executable, folder / "driver.py"],
        env={**os.environ, "HOME": str(folder / "home")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process, expression):
    print(expression, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))


def cluster_of(process):
    """Its processes, and its folder."""
    members = psutil.Process(process.pid).children(recursive=True)
    (supervisor,) = psutil.Process(process.pid).children()
    return members, Path(supervisor.environ()["RAY_TMPDIR"])


def test_every_guard_is_set_whatever_the_callers_environment(tmp_path):
    hostile = dict.fromkeys(local.LOOPBACK_ONLY, "1") | {"RAY_ADDRESS": "a", "RAY_REDIS_ADDRESS": "b"}
    with mock.patch.dict(os.environ, hostile, clear=True):
        environment = local.guarded_environment(tmp_path, "secret")
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
    assert environment["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
    assert Path(environment["HOME"], "ray_bootstrap_config.yaml").read_text() == "{}"
    assert not {"RAY_ADDRESS", "RAY_REDIS_ADDRESS"} & set(environment)


def test_a_cluster_keeps_to_loopback_outlasts_signals_and_leaves_no_trace(tmp_path):
    with driver(tmp_path) as process:
        ask(process, "start()")
        assert ask(process, "score()") == [[8, 2]]
        members, folder = cluster_of(process)
        ends = {
            ip_address(end.ip.removeprefix("::ffff:"))
            for member in [psutil.Process(process.pid), *members]
            for connection in member.net_connections()
            for end in (connection.laddr, connection.raddr)
            if end
        }
        assert ends == {ip_address("127.0.0.1")}
        assert folder.stat().st_mode & 0o777 == 0o700

        # As from a terminal or a supervisor: the caller decides what a signal means, and can still score.
        actors = actor_pids(process.pid, SCORING)
        os.killpg(process.pid, signal.SIGINT)
        os.killpg(process.pid, signal.SIGTERM)
        assert ask(process, "score()") == [[8, 2]]
        assert actor_pids(process.pid, SCORING) == actors

        os.kill(actors[0], signal.SIGSTOP)
        ask(process, "scorer.close()")
        assert not survivors(members, seconds=0)
        assert not folder.exists()
        process.terminate()
        assert ask(process, "sorted(caught)") == [signal.SIGINT, signal.SIGTERM, signal.SIGTERM]
        assert ask(process, "dict(os.environ) == before")
        assert process.communicate() == ("", "")
        assert process.returncode == 0
    assert not list((tmp_path / "home").iterdir())


def test_a_cluster_outlives_the_thread_that_started_it_but_not_a_killed_driver(tmp_path):
    with driver(tmp_path) as process:
        ask(process, "in_a_thread(start)")
        assert ask(process, "score()") == [[8, 2]]
        members, folder = cluster_of(process)
        process.kill()
        assert not survivors(members)
        assert not folder.exists()


def test_a_cluster_that_cannot_start_says_why(tmp_path, monkeypatch):
    (tmp_path / "psutil.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        pytest.raises(StreamfuseError, match=r"did not start: ImportError: a broken installation$"),
        local.local_cluster(1, "secret"),
    ):
        pass

"""Real actors are killed and frozen, and the answers stay the same."""

import os
import signal
import time
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest
import ray
from numba.core import compiler_lock

from streamfuse import PluginError, make_batch
from streamfuse.plugin import Normalizer
from streamfuse.runtime.store import Store
from streamfuse.service.limits import Limits
from streamfuse.service.service import Service
from streamfuse_ray import pool
from streamfuse_ray.actors import ScoringActor
from tests.support.actors import SCORING, actor_pids, survivors, wait_for_actors
from tests.support.engines import MATCHERS, assert_same, cut, opened, run, run_here, troubled_stream
from tests.support.waiting import eventually

RAISES, CRASHES, HANGS, SLOW = 1001, 1002, 1003, 1004


class Touchy(Normalizer):
    name = "touchy"

    def normalize(self, scores, rows):
        if (scores == RAISES).any():
            raise KeyError("out of sorts")
        if (scores == CRASHES).any():
            os._exit(1)
        if (scores == HANGS).any():
            time.sleep(3600)
        if (scores == SLOW).any():
            with compiler_lock.global_compiler_lock:
                time.sleep(1.5)
        return scores


def holding(score, probe_id="p"):
    return make_batch([probe_id], {"face": np.array([[score, 1, 2]], np.float32)})


@pytest.fixture(scope="module")
def batches():
    return cut(troubled_stream(), 100)


@pytest.fixture(scope="module")
def engine(cluster):
    with opened(3, normalizer=Touchy()) as engine:
        yield engine


@contextmanager
def deadline(engine, seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine._scorers, "_deadline", seconds)
        yield


def disturbed(batches, blows, struck):
    """`blows` maps the number of a batch to the kind of actor to strike before it, and the signal."""
    for number, batch in enumerate(batches):
        if number in blows:
            kind, blow = blows[number]
            alive = [pid for pid in actor_pids(os.getpid(), kind) if pid not in {p.pid for p in struck}]
            struck.append(psutil.Process(alive[0]))
            struck[-1].send_signal(blow)
        yield batch


def test_killed_actors_change_nothing(engine, batches, caplog):
    struck, blows = [], {9: (SCORING, signal.SIGKILL), 14: (SCORING, signal.SIGKILL)}
    assert_same(run(engine, disturbed(batches, blows, struck)), run_here(engine, batches))
    assert "A scoring actor died" in caplog.text


def test_frozen_actors_are_ended_and_change_nothing(engine, batches, caplog):
    engine._scorers.wait_until_ready(3)
    struck, blows = [], {9: (SCORING, signal.SIGSTOP), 18: (SCORING, signal.SIGSTOP)}
    with deadline(engine, 3):
        assert_same(run(engine, disturbed(batches, blows, struck)), run_here(engine, batches))
    assert "A scoring actor gave no answer in 3 s" in caplog.text
    assert not survivors(struck)


def test_a_batch_is_not_blamed_for_actors_that_were_dead_already(engine, batches):
    engine._scorers.wait_until_ready(pool.ATTEMPTS)
    for pid in wait_for_actors(os.getpid(), SCORING, pool.ATTEMPTS):
        os.kill(pid, signal.SIGKILL)
    assert_same(run(engine, batches[:1]), run_here(engine, batches[:1]))


def test_a_plugins_error_costs_no_actor(engine, caplog):
    with pytest.raises(PluginError, match=r"^The normalizer 'touchy' .* raised KeyError: 'out of sorts'$"):
        run(engine, [holding(RAISES)])
    assert "replaced" not in caplog.text


def test_a_batch_that_kills_every_actor_fails_alone(engine, batches):
    plan = engine.configuration.plan
    tickets = [engine.score(work, plan) for work in [batches[0], holding(CRASHES, "crashes"), *batches[1:6]]]
    with pytest.raises(PluginError, match=r"^Gave up on a batch .* cost 3 scoring actors"):
        tickets.pop(1).result()
    assert [ticket.result().results["probe_id"] for ticket in tickets] == [b["probe_id"] for b in batches[:6]]


def test_a_second_attempt_has_time_to_compile(engine, caplog):
    with deadline(engine, 1):
        assert_same(run(engine, [holding(SLOW)]), run_here(engine, [holding(SLOW)]))
    assert "gave no answer in 1 s (see STREAMFUSE_ACTOR_DEADLINE)" in caplog.text


def test_a_batch_that_hangs_is_given_up_at_the_second_deadline(engine, monkeypatch):
    engine._scorers.wait_until_ready(3)
    monkeypatch.setattr(pool, "COLD_ALLOWANCE", 3000)  # so only the actor itself can end the second attempt
    hanging = holding(HANGS, "hangs")
    with deadline(engine, 1):
        with pytest.raises(PluginError, match=r"cost 2 scoring actors. The last one gave no answer in 1 s"):
            run(engine, [hanging])
        with pytest.raises(PluginError, match="cost another scoring actor"):
            run(engine, [hanging])
    assert_same(run(engine, [holding(1, "hangs")]), run_here(engine, [holding(1, "hangs")]))


def test_an_idle_service_is_unready_until_it_has_an_actor_again(engine, tmp_path, monkeypatch):
    engine._scorers.wait_until_ready(3)
    assert len(actor_pids(os.getpid(), SCORING)) >= 3
    create = engine._scorers._create
    unplaceable = ray.remote(resources={"absent": 1})(ScoringActor)
    monkeypatch.setattr(engine._scorers, "_create", lambda: (own := unplaceable.remote(), own.ping.remote()))
    limits = Limits(deadline=1, pending_probes=10, request_bytes=2**20)
    with (
        closing(Store(tmp_path, engine.configuration, MATCHERS)) as store,
        closing(Service(engine, store, limits)) as service,
    ):
        assert service.unready is None
        for pid in actor_pids(os.getpid(), SCORING):
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: service.unready == "No scoring actor is running.")
        monkeypatch.setattr(engine._scorers, "_create", create)
        for member in engine._scorers._members:
            ray.kill(member.handle)
        eventually(lambda: service.unready is None)
        assert not service.failed

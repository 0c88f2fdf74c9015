"""`serve --partitions` as a user starts it: on a private cluster, with SQLite in a folder."""

import os
import signal

import pyarrow.parquet as pq

from tests.support.actors import PARTITION, actor_pids
from tests.support.probes import MATCHERS, batch
from tests.support.serving import serving

IDS = [f"p{number}" for number in range(40)]


def test_killed_and_frozen_actors_are_replaced_and_each_probe_is_stored_once(tmp_path):
    with serving(tmp_path / "out", MATCHERS, "--partitions", 2, token="sesame") as server:
        with server.client() as client:
            first = client.score(batch(IDS[:20]))
            blows = signal.SIGKILL, signal.SIGSTOP, signal.SIGKILL
            for pid, blow in zip(actor_pids(server.process.pid, PARTITION), blows, strict=True):
                os.kill(pid, blow)
            assert client.score(batch(IDS)).slice(0, 20).equals(first)
            assert (client.alerts(), client.summary()["probes"]) == ([], 40)
        assert server.stop() == 0, server.log
        assert "does not answer, and is started again" in server.log
    assert sorted(pq.read_table(tmp_path / "out" / "results")["probe_id"].to_pylist()) == sorted(IDS)

"""A client gives up on a frozen service, and waits for a slow one."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError, make_batch
from streamfuse.service.client import client as client_module
from streamfuse.service.client import watchdog
from tests.support.probes import MATCHERS, batch
from tests.support.serving import serving


def test_clients_give_up_on_a_frozen_process_and_go_on_once_it_thaws(tmp_path):
    def gives_up(client, call):
        start = time.monotonic()
        with pytest.raises(ConnectionError, match="silent"):
            call(client)
        return time.monotonic() - start

    large = make_batch(range(40), {name: np.zeros((40, 100_000), np.float32) for name in MATCHERS})
    calls = [lambda own: own.score(batch(["q"])), lambda own: own.score(large), lambda own: own.summary()]
    with serving(tmp_path / "out", MATCHERS) as server:
        cases = [
            (server.client(protocol, retry_seconds=2), call, connected)
            for protocol in ("flight", "http")
            for call in calls
            for connected in (True, False)
        ]
        for client, _, connected in cases:
            if connected:
                client.score(batch(["p"]))
        server.process.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor(len(cases)) as threads:
            try:
                waits = [threads.submit(gives_up, client, call) for client, call, _ in cases]
                print([wait.result(60) for wait in waits])
            finally:
                server.process.send_signal(signal.SIGCONT)
        for client, _, _ in cases:
            with client:
                assert client.score(batch(["p"]))["sequence"].to_pylist() == [0]


def test_a_service_that_answers_pings_may_take_its_time(start, protocol, monkeypatch):
    monkeypatch.setattr(client_module, "PATIENCE", (1.0, 1.0))
    monkeypatch.setattr(watchdog, "PING_SECONDS", 0.1)
    with start(deadline=2.0).client(protocol, retry_seconds=0) as client:
        assert client.score(batch(["p"], "face"))["partial"].to_pylist() == [True]


@pytest.mark.parametrize("letter", ["x", "é", "顔", "😀", '"', "\x01", "%"])
def test_a_long_refusal_arrives_as_what_it_is(start, letter):
    name = "first" + letter * 3000
    unnamed = pa.record_batch({f"{name[:250]}{number}": [1] for number in range(12)})
    with start().client(retry_seconds=0) as client:
        for _ in range(5):  # gRPC drops metadata between 8 and 16 KiB at random
            with pytest.raises(InputError, match="columns are: first"):
                client.score(unnamed)
            with pytest.raises(InputError, match="no matcher called 'first"):
                client.accept(name)

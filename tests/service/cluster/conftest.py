from contextlib import ExitStack

import pytest

from tests.support.partitions import ThreadHost, front_door
from tests.support.probes import MATCHERS


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr("streamfuse.service.cluster.supervisor.BEAT_SECONDS", 0.05)
    monkeypatch.setattr("streamfuse.service.cluster.coordinator.POLL_SECONDS", 0.05)


@pytest.fixture
def host():
    host = ThreadHost()
    yield host
    for process in list(host.processes.values()):
        process.kill()


@pytest.fixture
def door(tmp_path, host):
    """Gives the context manager of a front door, with the options of `front_door`."""
    return lambda matchers=MATCHERS, **options: front_door(host, tmp_path / "out", matchers, **options)


@pytest.fixture
def start(door):
    with ExitStack() as stack:
        yield lambda *matchers, **options: stack.enter_context(door(*matchers, **options))

"""Prometheus, Alertmanager and the like, started for a test on loopback."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(*names):
    """The path of a program that goes by any of these names. Without it the test is skipped."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def _running(command, address):
    with (
        subprocess.Popen([*command, f"--web.listen-address={address}", "--log.level=warn"]) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=30) as client,
    ):
        try:
            eventually(lambda: process.poll() is not None or client.get("/-/ready").is_success)
            assert process.poll() is None
            yield client
        finally:
            process.kill()


def alertmanager(folder, address=None):
    """With the configuration that we ship, and no gossip."""
    command = [
        program("alertmanager", "prometheus-alertmanager"),
        f"--config.file={DEPLOY / 'alertmanager' / 'alertmanager.yml'}",
        f"--storage.path={folder}",
        "--cluster.listen-address=",
    ]
    return _running(command, address or free_address())


def prometheus(config, folder):
    command = [program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={folder}"]
    return _running(command, free_address())

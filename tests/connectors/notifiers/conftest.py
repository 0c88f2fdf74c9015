import pytest

from tests.support.alerting import open_store, receiver


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "out") as opened:
        yield opened


@pytest.fixture
def hook():
    with receiver() as server:
        yield server

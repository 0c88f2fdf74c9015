import secrets

import pytest

from streamfuse.runtime.store import Location
from tests.support import stores


@pytest.fixture(scope="session")
def postgres():
    with stores.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with stores.s3() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(params=["sqlite", "postgres-s3"])
def out(request, tmp_path):
    """The location of a new stream, in each kind of store."""
    database = None if request.param == "sqlite" else request.getfixturevalue("postgres").url
    if request.param.endswith("s3"):
        return Location(request.getfixturevalue("s3").uri(secrets.token_hex(8)), database)
    return Location(str(tmp_path / "out"), database)

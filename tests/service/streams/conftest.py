import pytest

from streamfuse.plugin.registry import Registry
from streamfuse.service.warming import warm_up


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """These tests wait for a limited time, which a first compilation could use up."""
    warm_up(Registry())

import pytest
from playwright.sync_api import expect

from streamfuse.service.dashboard.samples import SAMPLE_SECONDS, Sample
from streamfuse.service.metrics.tally import Totals
from tests.support.browser import chromium


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def sample():
    """Makes the nth sample of a service with one matcher."""

    def make(number, probes=0, backing=0, latencies=(), pending=0):
        return Sample(
            number=number,
            time=number * SAMPLE_SECONDS,
            probes=probes,
            totals={"face": Totals(probes, backing=backing)},
            latencies=list(latencies) or [0] * 14,
            refused=0,
            pending=pending,
            possible={},
        )

    return make

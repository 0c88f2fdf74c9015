import time
from contextlib import suppress

import httpx
import pytest


def eventually(check, seconds=120):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := check():
                return found
        time.sleep(0.05)
    pytest.fail(f"still waiting after {seconds} s")

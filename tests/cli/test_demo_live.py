import os
import signal
import subprocess
import sys

import httpx

from tests.support.waiting import eventually

HURRIED = """
from streamfuse.cli import app, demo_live
demo_live.BATCH_SECONDS = 0.001
app.main()
"""


def test_the_served_demo_names_a_site_corrects_its_answers_takes_it_back_and_leaves_nothing(tmp_path):
    command = [sys.executable, "-c", HURRIED, "demo", "--serve", "--port", "0", "--workers", "0"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            url = next(line.split()[1] for line in demo.stdout if line.startswith("Dashboard:"))

            def ended():
                incidents = httpx.get(f"{url}v1/incidents", trust_env=False).json()["incidents"]
                return incidents and incidents[0]["resolved"] and incidents[0]

            first = eventually(ended, 120)
            assert (first["matcher"], first["segments"], first["cause"]) == (
                "finger",
                ["harbour"],
                "misaligned",
            )
            assert first["corrections"] > 0
            assert list(tmp_path.iterdir())
            demo.send_signal(signal.SIGTERM)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert list(tmp_path.iterdir()) == []

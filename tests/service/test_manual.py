"""The examples in docs/service.md, against a real server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.programs import program
from tests.support.serving import serving_here

MANUAL = Path(__file__).parents[2] / "docs" / "service.md"


def test_the_examples_work(tmp_path, capsys):
    program("curl")
    for matcher in ("face", "finger"):
        (tmp_path / f"{matcher}.csv").write_text("probe_id,candidate_id,score\nq1,ann,2\nq1,bo,1\n")
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with serving_here(tmp_path / "live", ["face", "finger"]) as server:
        text = MANUAL.read_text().replace("http://127.0.0.1:8000", server.http_url)
        text = text.replace("grpc://127.0.0.1:8815", server.flight_url)
        printed = ""
        for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, {})
            elif language == "json":
                assert json.loads(printed) == json.loads(code)
            elif code.startswith(("curl", "streamfuse send", "streamfuse configure")):
                printed = subprocess.check_output(code, shell=True, cwd=tmp_path, env=environment, text=True)
        found = [server.service.look_up(probe_id) for probe_id in ("p1", "p2", "p3", "p4", "q1")]
        assert [own["reason"] for own in server.service.store.changes()[1:]] == [
            "A trial of the new sensor",
            "The trial is over",
        ]
    assert [each["result"]["candidates"][0] for each in found] == ["ann", "bo", "cy", "bo", "ann"]
    assert capsys.readouterr().out == "['cy', 'ann'] 1.0\n['bo', 'ann']\n"

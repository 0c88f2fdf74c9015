"""Times version 1.0 and this one by turns, each in a process of its own. It needs the git history."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from tests.benchmarks.scoring import dense_batch, dense_scores, steady
from tests.benchmarks.timing import cpu_times

RELEASE = "ec9ec16"
ROOT = Path(__file__).parents[2]


def unpack_release(folder):
    """With its own entry points, which hide those of the installed version."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    parts = ["streamfuse", "plugins", "pyproject.toml"]
    subprocess.run(["tar", "-x", "-C", folder, *parts], input=archive.stdout, check=True)
    points = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]["streamfuse"]
    (info := folder / "streamfuse-1.0.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: streamfuse\nVersion: 1.0.0\n")
    lines = ["[streamfuse]", *(f"{name} = {module}" for name, module in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))


@contextmanager
def timer(source):
    """Gives a function from a case to its seconds a probe, with the code in this folder."""
    path = os.pathsep.join(map(str, [source, source / "plugins", ROOT]))
    with subprocess.Popen(
        [sys.executable, "-m", __spec__.name],
        cwd=source,
        env={**os.environ, "PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def seconds(*case):
            print(json.dumps(case), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield seconds


def then_and_now(cases, rounds=15):
    """For each (probes, gallery, settings): the best seconds a probe of version 1.0, and of this one."""
    with tempfile.TemporaryDirectory() as folder:
        unpack_release(Path(folder))
        with timer(Path(folder)) as then, timer(ROOT) as now:
            for case in cases:
                turns = [(then(*case), now(*case)) for _ in range(rounds)]
                yield tuple(map(min, zip(*turns, strict=True)))


@lru_cache(maxsize=1)
def job_for(line):
    probes, gallery, settings = json.loads(line)
    return steady(dense_batch(dense_scores(probes, gallery)), **settings)


if __name__ == "__main__":
    for job, probes in map(job_for, sys.stdin):
        print(cpu_times(job, rounds=1)[0] / probes, flush=True)

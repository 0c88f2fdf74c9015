"""The author's guide, followed to the letter."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.plugin import Alert, Ballot, Evidence, Labels, Normalizer, RunningStatistics
from streamfuse.plugin.registry import Registry
from streamfuse.testing import check_normalizer
from streamfuse_ray import RayScorer
from tests.support.cli import cli
from tests.support.engines import cut

DOCS = Path(__file__).parents[2] / "docs"
GUIDE, REFERENCE = ((DOCS / name).read_text() for name in ("plugins.md", "plugin-reference.md"))


@pytest.fixture
def folder(tmp_path):
    for name, code in re.findall(r"^```python\n# (\w+\.py)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE):
        (tmp_path / name).write_text(code)
    return tmp_path


def answer(out):
    (result,) = pq.read_table(out / "results").to_pylist()
    return result["candidates"][0], result["scores"][0]


def test_it_leads_from_an_empty_folder_to_ray(folder):
    (script,) = re.findall(r"^```sh\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)
    assert "--workers 2" in script
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, check=True)
    # One score above two equal ones stands at a z of the square root of 2.
    assert answer(folder / "out") == ("ann", pytest.approx(2 * (2**0.5 - 0.5)))


def test_its_reader_reads(folder):
    (folder / "face.hits").write_text('{"p": {"ann": 1, "bo": 3}}')
    flags = ("--plugin", folder / "hits.py", "--normalizer", "raw", "--out", folder / "out")
    assert cli("run", folder / "face.hits", *flags).status == 0
    assert answer(folder / "out") == ("bo", 3)


@pytest.mark.parametrize("name", ["running", "recent"])
def test_its_learners_pass_the_checks(folder, name):
    check_normalizer(Registry([folder / f"{name}.py"]).make(Normalizer, name))


def test_its_fuser_learners_and_rule_give_the_same_results_on_ray_and_after_a_save(folder):
    random = np.random.default_rng(0)
    context = {"site": random.choice(["north", "south"], 300), "light": random.random(300) ** 2}
    context["x_sharpness"] = random.random(300)
    batch = make_batch(
        range(300), dict(zip("xy", random.normal(size=(2, 300, 40)), strict=True)), context=context
    )
    plugins = [folder / f"{name}.py" for name in ("sharp", "running", "recent", "dark")]
    settings = {"by": "site", "rules": {"dark": {"probes": 4}}, "plugins": plugins}
    here, first = (Scorer("recent+running", "sharp", **settings) for _ in range(2))
    expected, begun = here.score(batch), first.score(batch[:50])
    first.save(folder / "saved")
    with RayScorer.load(folder / "saved", plugins, workers=2) as scorer:
        assert pa.concat_batches([begun, *scorer.score_all(cut(batch[50:], 17))]).equals(expected)
    dark = [[alert for alert in own.alerts if alert.rule == "dark"] for own in (scorer, here)]
    assert dark[0] == dark[1]
    assert {alert.segment for alert in dark[0]} == {"north", "south"}


@pytest.mark.parametrize("handed", [Alert, Ballot, Evidence, Labels, RunningStatistics])
def test_the_reference_names_all_that_a_plugin_is_handed(handed):
    public = [name for name in handed.__dataclass_fields__ if name[0] != "_" and name != "clues"]
    assert [name for name in public if f"`{name}`" not in REFERENCE] == []

import numpy as np
import pytest

from streamfuse.scoring.settings import make_settings
from tests.support.cli import cli
from tests.support.sources import source, write


def table(path, scores, heading="score"):
    rows = (f"p{n // 7},c{n},{score}\n" for n, score in enumerate(scores))
    return write(path, f"probe_id,candidate_id,{heading}\n{''.join(rows)}")


@pytest.mark.parametrize(
    ("probes", "options", "warned"),
    [
        ("ba", {}, True),
        ("ba", {"probes": "rows"}, False),
        ("ba", {"format": "matrix:probes=columns"}, False),
        ("pq", {}, False),
    ],
)
def test_a_matrix_that_reads_either_way_round_is_pointed_out(tmp_path, caplog, probes, options, warned):
    source(write(tmp_path / "face.csv", ",a,b\n{},0.1,0.9\n{},0.8,0.3\n".format(*probes)), **options)
    assert ("--probes columns" in caplog.text) == warned


@pytest.mark.parametrize(
    ("lowest", "settings", "warned"),
    [
        ([-999, -999], {}, True),
        ([-999], {"missing": -999}, False),
        ([-999], {"matchers": {"face": {"missing": -999}}}, False),
        ([-999, -0.5], {}, False),
        ([-0.5], {}, False),
        ([], {}, False),
    ],
)
def test_a_likely_marker_of_failure_is_pointed_out(tmp_path, caplog, lowest, settings, warned):
    source(table(tmp_path / "face.csv", [*np.linspace(0, 1, 40), *lowest]), settings=make_settings(settings))
    assert ("--missing" in caplog.text) == ("--missing=-999" in caplog.text) == warned


@pytest.mark.parametrize(
    ("name", "direction", "warned"),
    [
        ("Distance", None, True),
        ("l2_dist", None, True),
        ("distance", "distance", False),
        ("distance", "similarity", False),
        ("distilbert", None, False),
    ],
)
def test_a_matcher_that_is_named_like_a_distance_is_pointed_out(tmp_path, caplog, name, direction, warned):
    settings = make_settings({"matchers": {name: {"direction": direction}}})
    source(table(tmp_path / "face.csv", [0.1, 0.2], name), settings=settings)
    assert ("--distance" in caplog.text) == warned


def test_nists_scores_without_their_options_bring_both_warnings(data, tmp_path, caplog):
    assert cli("run", data / "bssr1" / "face-C.csv", "--out", tmp_path).status == 0
    assert "--probes columns" in caplog.text
    assert "--missing=-1" in caplog.text


@pytest.mark.parametrize(("command", "warned"), [("run", True), ("fit", True), ("evaluate", False)])
def test_claims_are_pointed_out_where_they_are_taken_for_searches(tmp_path, caplog, command, warned):
    claims = write(tmp_path / "claims.txt", "".join(f"{n % 4} {n % 5} 0.{n} 1.{n}\n" for n in range(120)))
    out = [] if command == "evaluate" else ["--out", tmp_path / "out"]
    assert cli(command, claims, "--format", "trials", *out).status == 0
    assert ("Each probe has one candidate" in caplog.text) == warned

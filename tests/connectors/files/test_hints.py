import pytest

from tests.support.cli import cli
from tests.support.sources import source, write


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


@pytest.mark.parametrize(("command", "warned"), [("run", True), ("fit", True), ("evaluate", False)])
def test_claims_are_pointed_out_where_they_are_taken_for_searches(tmp_path, caplog, command, warned):
    claims = write(tmp_path / "claims.txt", "".join(f"{n % 4} {n % 5} 0.{n} 1.{n}\n" for n in range(120)))
    out = [] if command == "evaluate" else ["--out", tmp_path / "out"]
    assert cli(command, claims, "--format", "trials", *out).status == 0
    assert ("Each probe has one candidate" in caplog.text) == warned

"""Files that can be read in two ways, with different answers."""

import pytest

from tests.support.cli import cli
from tests.support.sources import read, refusal, write

# Row a favours b, but column a favours a.
TURNED = "{},a,b,c\na,0.8,0.9,0.1\nb,0.2,0.95,0.3\nc,0.1,0.2,0.7\n"


def test_a_matrix_whose_winners_differ_by_edge_must_say_where_its_probes_are(tmp_path):
    path = write(tmp_path / "face.csv", TURNED.format(""))
    assert "--probes rows or --probes columns" in refusal(path)
    assert read(path, probes="rows")[0]["face"]["b"] == 0.9
    assert read(path, format="matrix:probes=columns")[0]["face"]["b"] == 0.2
    assert read(write(path, TURNED.format("probe")))[0]["face"]["b"] == 0.9


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        (",a,b\nb,0.1,0.9\na,0.8,0.3\n", True),
        (",a,b\na,0.1,0.7\nb,0.8,0.2\n", True),
        (",a,b\na,0.1,0.7\nb,0.7,0.2\n", False),
        (",a,b\np,0.1,0.9\nq,0.8,0.3\n", False),
    ],
)
def test_other_square_matrices_are_read_by_rows(tmp_path, caplog, text, warned):
    assert len(read(write(tmp_path / "face.csv", text))) == 2
    assert ("--probes columns" in caplog.text) == warned


def test_nists_scores_are_not_read_the_wrong_way_round(data):
    assert "--probes columns" in refusal(data / "bssr1" / "face-C.csv")


def test_a_probe_in_two_spellings_is_joined_only_as_the_user_says(tmp_path):
    paths = write(tmp_path / "face", ",x\n007,1\n8,2\n"), write(tmp_path / "iris", ",x\n8,3\n7,4\n")
    assert "'007' and '7' differ only in spelling" in refusal(*paths)
    assert read(*paths, ids="same")[0] == {"probe_id": "007", "face": {"x": 1}, "iris": {"x": 4}}
    assert [row["probe_id"] for row in read(*paths, ids="different")] == ["007", "8", "7"]
    assert cli("run", *paths, "--ids", "same", "--out", tmp_path / "out", "--json").json()["probes"] == 2


@pytest.mark.parametrize("command", ["run", "fit"])
def test_trials_are_not_all_given_one_score(tmp_path, caplog, command):
    claims = write(tmp_path / "claims.txt", "".join(f"{n % 4} {n % 5} 0.{n} 1.{n}\n" for n in range(120)))
    arguments = [command, claims, "--out", tmp_path / "out"]
    assert "Each probe has one candidate" in cli(*arguments).err
    assert cli(*arguments, "--normalizer", "raw").status == 0
    assert "count every impostor as a miss" in caplog.text

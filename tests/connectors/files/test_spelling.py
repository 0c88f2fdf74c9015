import numpy as np
import pytest

from streamfuse import make_batch
from tests.support.sources import save, source, write


def lists(*ids):
    return [dict.fromkeys(ids, 0.5)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ann", "ANN"),
        ("007", "7"),
        ("7", "7.0"),
        ("0", "000"),
        ("ann", "ann "),
        ("é", "e\u0301"),
        ("a", "\uff41"),
    ],
)
@pytest.mark.parametrize("dense", [False, True])
def test_an_id_that_two_matchers_spell_differently_is_pointed_out(tmp_path, caplog, one, other, dense):
    face = np.ones((1, 2)) if dense else lists("bo", one)
    batch = make_batch(["p"], {"face": face, "iris": lists("bo", other)}, gallery=["bo", one])
    source(save(tmp_path / "in.arrow", batch))
    assert f"{one!r} of 'face' and {other!r} of 'iris' count as two candidates" in caplog.text


def test_so_is_a_label_that_is_spelled_unlike_its_mate(tmp_path, caplog):
    face = write(tmp_path / "face.csv", ",007,008\np,0.9,0.1\nq,0.2,0.8\n")
    source(face, truth=write(tmp_path / "truth.csv", "probe_id,truth\np,7\nq,008\n"))
    assert "'007' of 'face' and '7' of the labels" in caplog.text


def test_so_are_shortlists_that_share_nothing_but_padding(tmp_path, caplog):
    matchers = {"face": lists("s1", "-1"), "finger": lists("s1", "s2"), "iris": lists("1", "-1")}
    source(save(tmp_path / "in.parquet", make_batch(["p"], matchers), "parquet"))
    assert caplog.messages == ["'iris' has no id in common with any other matcher. Check their spelling."]


@pytest.mark.parametrize(
    ("face", "iris", "truth"),
    [
        (lists("007", "7"), lists("7", "8"), "007"),
        (lists("ann", "10"), lists("ann", "1", "100", "1.5"), "stranger"),
        (lists("ann"), [None], "bo"),
        ([{}], [None], "bo"),
    ],
)
def test_ids_that_differ_on_purpose_bring_no_warning(tmp_path, caplog, face, iris, truth):
    source(save(tmp_path / "in.arrow", make_batch(["p"], {"face": face, "iris": iris}, truth=[truth])))
    assert caplog.messages == []

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse import Scorer, make_batch
from streamfuse.connectors.files import paths as limits
from tests.support.sources import mixed_batch, plain, read, refusal, save, source, write

FACE = ",ann,bo\np1,1.5,2\np2,3,4\n"

IDS = st.sampled_from(["007", "7", "7.0", "NA", "nan", "a b", "é", "p", "P"])
SCORES = st.dictionaries(IDS, st.dictionaries(IDS, st.floats(-1e6, 1e6), min_size=1), min_size=1)


@settings(max_examples=40)
@given(st.lists(SCORES, min_size=2, max_size=3), st.randoms(use_true_random=False))
def test_tables_in_any_order_are_aligned_by_id(tmp_path_factory, matchers, random):
    folder, paths, order = tmp_path_factory.mktemp("join"), [], []
    for number, scores in enumerate(matchers):
        scores["shared"] = {"x": 0.5}
        rows = [(probe, *entry) for probe, cell in scores.items() for entry in cell.items()]
        random.shuffle(rows)
        order += [row[0] for row in rows]
        lines = "".join(f"{probe},{candidate},{score!r}\n" for probe, candidate, score in rows)
        paths.append(write(folder / f"m{number}.csv", f"probe_id,candidate_id,score\n{lines}"))
    assert read(*paths, batch_size=3, ids="different") == [
        {"probe_id": probe, **{f"m{number}": scores.get(probe) for number, scores in enumerate(matchers)}}
        for probe in dict.fromkeys(order)
    ]


def test_matrices_may_differ_in_probes_order_and_gallery(tmp_path):
    paths = write(tmp_path / "face.csv", FACE), write(tmp_path / "iris.csv", ",cy,ann\np3,5,6\np1,7,8\n")
    assert read(*paths) == [
        {"probe_id": "p1", "face": {"ann": 1.5, "bo": 2}, "iris": {"cy": 7, "ann": 8}},
        {"probe_id": "p2", "face": {"ann": 3, "bo": 4}, "iris": None},
        {"probe_id": "p3", "face": None, "iris": {"cy": 5, "ann": 6}},
    ]
    results = Scorer().score(next(source(*paths).batches())).to_pylist()
    assert [row["matchers"]["iris"]["status"] for row in results].count("failed") == 1


def test_sessions_with_galleries_of_their_own_follow_one_another_and_are_joined(tmp_path):
    texts = {
        "a/face": ",x\np1,1\n",
        "b/face": ",y,z\np2,2,3\np3,4,5\n",
        "a/iris": ",x\np3,6\np1,7\n",
        "b/iris": ",w\np2,8\n",
    }
    assert read(*(write(tmp_path / f"{name}.csv", text) for name, text in texts.items())) == [
        {"probe_id": "p1", "face": {"x": 1}, "iris": {"x": 7}},
        {"probe_id": "p2", "face": {"y": 2, "z": 3}, "iris": {"w": 8}},
        {"probe_id": "p3", "face": {"y": 4, "z": 5}, "iris": {"x": 6}},
    ]


def test_streams_with_the_same_matchers_follow_one_another(tmp_path):
    batch = mixed_batch()
    paths = save(tmp_path / "a", batch, rows=4), save(tmp_path / "b", batch.drop_columns("voice"), "parquet")
    expected = plain([batch], ("face", "voice"))
    assert read(*paths) == expected + [{**row, "voice": None} for row in expected]
    assert source(*paths).probes == 46
    assert next(source(*paths).chunks(skip=30)).load()["probe_id"][0].as_py() == "p7"


def test_streams_in_step_are_joined_without_being_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOADED_BYTES", 0)
    batch = mixed_batch()
    face, voice = batch.drop_columns("voice"), batch.select(["probe_id", "voice"])
    paths = [
        save(tmp_path / "face1", face[:9], "stream", 4),
        save(tmp_path / "voice", voice, "stream", 5, "lz4"),
        save(tmp_path / "face2", face[9:], "parquet", 6),
    ]
    assert read(*paths, batch_size=7) == plain([batch], ("face", "voice"))


@pytest.mark.parametrize("rows", [list(range(22, -1, -1)), list(range(20))])
def test_streams_out_of_step_are_joined_in_memory_up_to_the_limit(tmp_path, monkeypatch, rows):
    batch = mixed_batch()
    voice = batch.select(["probe_id", "voice"]).take(rows)
    paths = save(tmp_path / "face", batch.drop_columns("voice"), rows=4), save(tmp_path / "voice", voice)
    expected = plain([batch], ("face", "voice"))
    assert read(*paths) == [row if n in rows else {**row, "voice": None} for n, row in enumerate(expected)]
    monkeypatch.setattr(limits, "MAX_LOADED_BYTES", 100)
    assert "same probes in the same order" in refusal(*paths)


def test_one_files_gallery_stays_its_own_and_shared_context_must_agree(tmp_path):
    face = make_batch(["p"], {"face": np.array([[1.0]])}, gallery=["ann"]).append_column("quality", [5])
    iris = make_batch(["p"], {"iris": np.array([[2.0]])}).append_column("quality", [5])
    assert read(save(tmp_path / "a", face), save(tmp_path / "b", iris)) == [
        {"probe_id": "p", "face": {"ann": 1}, "quality": 5, "iris": {"0": 2}}
    ]
    other = save(tmp_path / "c", iris.set_column(2, "quality", pa.array([6])))
    assert "two values of 'quality': '5' and '6'" in refusal(tmp_path / "a", other)


def test_integer_ids_meet_the_same_digits_in_text(tmp_path):
    face = make_batch("ab", {"face": [{"x": 1}, {"x": 2}]}).set_column(0, "probe_id", pa.array([8, 7]))
    rows = read(save(tmp_path / "face", face), write(tmp_path / "iris.csv", ",x\n007,3\n7,4\n"))
    assert [(row["probe_id"], row["iris"]) for row in rows] == [
        ("8", None),
        ("7", {"x": 4}),
        ("007", {"x": 3}),
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("eval/face.csv", FACE, "both hold probe 'p1' for the matcher 'face'"),
        ("iris.csv", ",p1,p2\nann,1,2\nbo,3,4\n", "no probe in common"),
        ("iris.csv", ",ann\np1,1\np1,2\n", "Probe 'p1' comes 2 times"),
        ("face.csv", FACE, "given twice"),
    ],
)
def test_files_that_cannot_be_lined_up_are_refused(tmp_path, name, text, cause):
    assert cause in refusal(write(tmp_path / "face.csv", FACE), write(tmp_path / name, text))


def test_files_must_agree_on_a_mate(tmp_path):
    header = "probe_id,candidate_id,truth,score\n"
    face, iris, voice = (
        write(tmp_path / f"{n}.csv", f"{header}p,ann,{mate},1\n") for n, mate in enumerate(["", "ann", "bo"])
    )
    assert read(face, iris)[0]["truth"] == "ann"
    assert "Probe 'p' is given two values of 'truth': 'ann' and 'bo'" in refusal(face, iris, voice)


def test_matchers_that_are_grouped_in_two_ways_are_refused(tmp_path):
    batch = mixed_batch()
    parts = {"both": batch, "face": batch.drop_columns("voice"), "voice": batch.drop_columns("face")}
    assert "grouped another way" in refusal(*(save(tmp_path / name, part) for name, part in parts.items()))


def test_numpy_matrices_must_have_one_shape(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((2, 3)))
    np.save(tmp_path / "b.npy", np.ones((3, 2)))
    assert "shapes differ" in refusal(tmp_path / "a.npy", tmp_path / "b.npy")


def test_each_file_keeps_its_own_notes_on_its_matcher(tmp_path):
    paths = (write(tmp_path / n, f"probe,candidate,score,model\np,a,1,{n}-v2\n") for n in ("face", "iris"))
    (row,) = read(*paths)
    assert (row["model"], row["model.iris"]) == ("face-v2", "iris-v2")

import pyarrow as pa
import pytest

from tests.support.sources import mixed_batch, read, refusal, save, source, write


@pytest.fixture
def matrix(tmp_path):
    return write(tmp_path / "face.csv", ",ann,bo\nann,2,1\ncy,1,1\nbo,1,2\n")


def labels(*paths, **options):
    return [(row["truth"], row["enrolled"]) for row in read(*paths, **options)]


def test_with_same_id_a_probe_outside_every_gallery_has_no_mate(tmp_path, matrix):
    assert labels(matrix, truth="same-id") == [("ann", True), (None, False), ("bo", True)]
    assert labels(matrix, write(tmp_path / "iris.csv", ",cy,bo\ncy,1,2\n"), truth="same-id")[1] == (
        "cy",
        True,
    )


def test_with_same_id_a_mate_that_a_shortlist_missed_is_still_a_mate(tmp_path):
    path = write(tmp_path / "m.csv", "probe_id,candidate_id,score\nann,ann,2\ncy,bo,1\n")
    assert labels(path, truth="same-id") == [("ann", True), ("cy", True)]


def test_same_id_is_refused_where_no_probe_is_a_candidate(tmp_path):
    assert "no probe's id is among the candidates" in refusal(
        save(tmp_path / "m", mixed_batch()), truth="same-id"
    )


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_truth_file_is_matched_by_id(tmp_path, matrix, form):
    path = tmp_path / "truth"
    if form == "csv":
        write(path, "truth,probe_id,enrolled\n,cy,no\nbo,ann,\nann,other,\n")
    elif form == "jsonl":
        write(path, '{"probe_id": "cy", "enrolled": false}\n{"probe_id": "ann", "truth": "bo"}\n')
    else:
        save(
            path,
            pa.table({"probe_id": ["cy", "ann"], "truth": [None, "bo"], "enrolled": [False, None]}),
            form,
        )
    assert labels(matrix, truth=path, batch_size=2) == [("bo", True), (None, False), (None, None)]
    assert source(matrix, truth=path).mates is None


@pytest.mark.parametrize("form", ["stream", "parquet"])
def test_a_truth_file_replaces_a_streams_own_labels(tmp_path, form):
    path, truth = (
        save(tmp_path / "m", mixed_batch(), form, 4),
        write(tmp_path / "t", "probe_id,truth\np21,x\n"),
    )
    assert [mate for mate, _ in labels(path, truth=truth, batch_size=5)] == [None] * 21 + ["x", None]


def test_judgements_give_every_mate_and_a_truth_only_where_there_is_one(tmp_path, matrix):
    path = write(tmp_path / "qrels", "ann 0 ann 1\nann 0 bo 0\ncy 0 bo -1\nbo 0 bo 2\nbo 0 ann 1\n")
    assert source(matrix, truth=path).mates == {"ann": {"ann": 1}, "cy": {}, "bo": {"ann": 1, "bo": 2}}
    assert labels(matrix, truth=path) == [("ann", True), (None, False), (None, True)]
    assert "go after --truth" in refusal(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("probe_id,truth\nANN,ann\n", "None of its probes is in the input. It begins with 'ANN'"),
        ("probe_id,truth,enrolled\nann,ann,\nann,,no\n", "Line 2, column 3 (enrolled): the probe is not"),
        ("image,person\nann,ann\nbo,bo\n", "needs a header with probe_id and truth"),
        ("ann ann 0.9\nann bo 0.1\n", "Line 1, column 3: '0.9' looks like a score"),
        ('{"ann": {"ann": 0.9}}', "'0.9' looks like a score"),
        ("1 7 2\n0 8 1\n", "first and its last column could both be the labels"),
        ("ann ann target\nann bo maybe\n", "Line 2, column 3: 'maybe' is not a number"),
        ("March,\nann,ann\nbo,bo\n", "Line 1, column 2: the id is missing"),
        ("query-id,corpus-id,score\nann,ann,1\nTotal,,1\n", "Line 3, column 2 (corpus-id): the id is"),
        ("probe_id,truth\nann,\n", "It labels no probe"),
    ],
)
def test_a_truth_file_that_cannot_be_right_is_refused(tmp_path, matrix, text, cause):
    path = write(tmp_path / "truth.csv", text)
    assert refusal(matrix, truth=path).startswith(f"{path}: ")
    assert cause in refusal(matrix, truth=path)

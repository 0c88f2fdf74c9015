import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from streamfuse.batch.schema import is_dense
from tests.support.sources import read, refusal, save, source, write

ROWS = [
    {"probe_id": "q", "candidate_id": "bo", "truth": None, "matcher": "face", "score": 4.0},
    {"probe_id": "p", "candidate_id": "ann", "truth": "ann", "matcher": "face", "score": 1.0},
    {"probe_id": "p", "candidate_id": "cy", "truth": None, "matcher": "voice", "score": 9.5},
    {"probe_id": "q", "candidate_id": "ann", "truth": None, "matcher": "face", "score": 3.0},
    {"probe_id": "p", "candidate_id": "bo", "truth": "ann", "matcher": "face", "score": 2.0},
]


def table(folder, header, *lines):
    return write(folder / "m.csv", "\n".join([f"probe_id,candidate_id,{header}", *lines]))


def json_lines(folder, *lines):
    return write(folder / "m.jsonl", "\n".join(lines))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "file", "stream"])
def test_every_form_gives_the_probes_in_order_of_first_appearance(tmp_path, form):
    if form == "csv":
        path = table(
            tmp_path, "truth,matcher,score", *(",".join(str(v or "") for v in r.values()) for r in ROWS)
        )
    elif form == "jsonl":
        path = json_lines(tmp_path, *map(json.dumps, ROWS))
    else:
        path = save(tmp_path / "m", pa.RecordBatch.from_pylist(ROWS), form)
    assert read(path) == [
        {"probe_id": "q", "truth": None, "face": {"ann": 3, "bo": 4}, "voice": None},
        {"probe_id": "p", "truth": "ann", "face": {"ann": 1, "bo": 2}, "voice": {"cy": 9.5}},
    ]


@pytest.mark.parametrize(
    ("pairs", "dense"),
    [
        ("p,a p,b q,b q,a", True),
        ("p,a p,b q,a", False),
        ("p,a p,a q,b q,b", False),
        ("p,a p,-1 q,a q,-1", False),
    ],
)
def test_only_a_full_grid_without_repeats_or_padding_is_dense(tmp_path, pairs, dense):
    column = next(source(table(tmp_path, "score", *(f"{pair},1" for pair in pairs.split()))).batches())["m"]
    assert is_dense(column.type) == dense
    assert len(column.flatten()) == len(pairs.split())


def test_a_row_without_a_candidate_says_that_nothing_was_found(tmp_path):
    assert [row["m"] for row in read(table(tmp_path, "score", "p,a,1", "q,,"))] == [{"a": 1}, {}]


def test_an_empty_cell_is_a_failed_comparison_in_a_grid_and_unlisted_elsewhere(tmp_path):
    grid = read(table(tmp_path, "face,voice", "p,a,1,", "p,b,2,3", "q,a,4,5", "q,b,6,7"))
    assert grid[0]["voice"] == {"a": None, "b": 3}
    lists = read(table(tmp_path, "face,voice", "p,a,1,", "p,b,2,3", "q,c,4,"))
    assert [row["voice"] for row in lists] == [{"b": 3}, None]


def test_ranks_labels_and_row_numbers_are_never_fused(tmp_path):
    path = write(
        tmp_path / "m.csv", ",probe,candidate,Rank,is_genuine,face,site\n0,p,a,1,1,9,x\n1,p,b,2,0,8,x\n"
    )
    assert read(path) == [
        {"probe_id": "p", "truth": "a", "enrolled": True, "face": {"a": 9, "b": 8}, "site": "x"}
    ]


def test_a_number_beside_the_score_must_be_chosen_or_left(tmp_path):
    path = table(tmp_path, "score,quality", "p,a,1,5", "p,b,2,6")
    assert "'quality' stands beside 'score'" in refusal(path)
    assert source(path, format="table:scores=score").matchers == ("m",)
    assert source(path, format="table:scores=score,quality").matchers == ("score", "quality")


def test_a_column_that_describes_the_probe_is_context_but_a_stuck_matcher_is_a_matcher(tmp_path):
    path = table(tmp_path, "face,age,stuck", "p,a,1,40,5", "p,b,2,40,5", "q,a,3,25,5", "q,b,4,25,5")
    assert source(path).matchers == ("face", "stuck")
    assert [row["age"] for row in read(path)] == ["40", "25"]


@pytest.mark.parametrize("time", ["2025-03-04", "2025-03-04 00:00:00.000", "2025-03-04T02:00+02:00"])
def test_times_and_enrolment_are_read(tmp_path, time):
    rows = read(table(tmp_path, "time,enrolled,score", f"p,a,{time},FALSE,1", "q,a,,,2"))
    assert (rows[0]["time"], rows[0]["enrolled"]) == (datetime(2025, 3, 4, tzinfo=UTC), False)
    assert (rows[1]["time"], rows[1]["enrolled"]) == (None, None)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["truth,score", "p,a,a,1", "p,b,b,2"], "Line 3, column 3 (truth): 'b' contradicts 'a'"),
        (["truth,enrolled,score", "p,a,a,no,1"], "Line 2, column 4 (enrolled): the probe is not enrolled"),
        (["enrolled,score", "p,a,maybe,1"], "'maybe' is neither true nor false"),
        (["time,score", "p,a,04/03/2025,1"], "'04/03/2025' is not a time"),
        (["face,voice", "p,a,1,2", "p,b,l,3"], "Line 3, column 3 (face): 'l' is not a number"),
        (["matcher,score", "p,a,face,1", "p,b,Face,2"], "'face' and 'Face' differ only in case"),
        (["matcher,similarity", "p,a,face,1"], "There is no score column"),
        (["note", "p,a,fine"], "No column holds scores"),
        (["matcher,score", *(f"p,a,m{n},1" for n in range(65))], "65 matchers, and the limit is 64"),
    ],
)
def test_a_table_that_makes_no_sense_is_refused(tmp_path, lines, cause):
    assert cause in refusal(table(tmp_path, *lines))


@pytest.mark.parametrize(
    "ids", [["2025-03-04", "2025-03-05"], [7, "007"], [2**53 + 1, 2**60], [2**70 + 1, 5]]
)
def test_json_ids_keep_their_spelling(tmp_path, ids):
    lines = (json.dumps({"probe_id": "p", "candidate_id": name, "score": 1}) for name in ids)
    assert list(read(json_lines(tmp_path, *lines))[0]["m"]) == list(map(str, ids))


def test_json_scores_may_be_nan_null_or_quoted(tmp_path):
    scores = {"a": float("nan"), "b": None, "c": "0.5", "d": 2}
    lines = (json.dumps({"probe_id": "p", "candidate_id": name, "score": s}) for name, s in scores.items())
    assert read(json_lines(tmp_path, *lines))[0]["m"] == {"a": None, "b": None, "c": 0.5, "d": 2}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"probe_id": "p", "score": 1,}', "Line 3, character 30: Expecting property name"),
        ("[1]", "Line 3: Expected an object"),
        ('{"candidate_id": "a", "score": 1}', "Line 3, column 1 (probe_id): the id is missing"),
        ('{"probe_id": "p", "candidate_id": "b", "score": true}', "Line 3, column 3 (score): 'true' is not"),
    ],
)
def test_a_bad_json_line_is_named(tmp_path, line, cause):
    assert cause in refusal(
        json_lines(tmp_path, '{"probe_id": "p", "candidate_id": "a", "score": 1}', "", line)
    )


def test_ids_that_a_data_frame_turned_into_floats_are_refused(tmp_path):
    batch = pa.record_batch({"probe_id": ["p"], "candidate_id": [7.0], "score": [1.0]})
    assert "ids must be text or integers" in refusal(save(tmp_path / "m", batch, "parquet"))


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_a_json_array_is_read_however_it_is_indented(tmp_path, indent):
    rows = [{"probe_id": "p1", "candidate_id": name, "score": 0.5} for name in ("ann", "bo")]
    path = write(tmp_path / "face.json", json.dumps(rows, indent=indent))
    assert read(path) == [{"probe_id": "p1", "face": {"ann": 0.5, "bo": 0.5}}]

"""The forms of other tools. Public score sets are compared with a plain reading of their lines."""

import gzip
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError, Scorer, faiss_shortlists, make_batch
from streamfuse.batch.views import dense_rows
from streamfuse.connectors.files.trec import write_trec
from tests.support.sources import read, refusal, source, write

FRTE = """searchId candidateRank searchRetCode isAssigned templateId score decision
s1 0 0 1 NA 2.5 1
s1 1 0 0 NA -1 1
s2 0 4 0 NA -1 0
s2 1 4 0  -1.000000 0
s3 0 0 0  -1 0
"""


def cells(path):
    text = gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()
    return [line.split() for line in text.splitlines()]


def test_bssr1_matrices(data, bssr1):
    (batch,) = source(*sorted((data / "bssr1").iterdir()), probes="columns", truth="same-id").batches()
    assert batch["probe_id"].to_pylist() == batch["truth"].to_pylist() == bssr1.ids
    for name, scores in bssr1.scores.items():
        np.testing.assert_array_equal(dense_rows(batch[name]), np.nan_to_num(scores, nan=-1))


def test_every_xm2vts_line_is_a_trial(data):
    paths = data / "xm2vts/gen.scores", data / "xm2vts/imp.scores"
    table = pa.Table.from_batches(source(*paths).batches())
    lines = [line for path in paths for line in cells(path)]
    assert len(table["probe_id"].unique()) == len(lines) == 40_400
    assert table["truth"].to_pylist() == [line[0] for line in lines]
    for column in (1, 2):
        claims, scores = table[f"score{column}"].combine_chunks().flatten().flatten()
        assert claims.to_pylist() == [line[1] for line in lines]
        assert scores.to_pylist() == [float(line[1 + column]) for line in lines]


@pytest.mark.parametrize(
    "name", ["dev-4col.txt", "scores-cmc-4col.txt", "scores-cmc-5col.txt", "scores-nonorm-dev"]
)
def test_every_line_of_bobs_files_survives(data, name):
    path = data / "bob" / name
    rows = read(path)
    assert len(rows) == (910 if name == "dev-4col.txt" else 100)
    assert Counter((row["truth"], *entry) for row in rows for entry in row[path.stem].items()) == Counter(
        (line[-3], line[0], float(line[-1])) for line in cells(path)
    )


def test_bobs_open_set_has_probes_without_a_mate(data):
    rows = read(data / "bob/scores-cmc-4col-open-set.txt")
    assert [(row["truth"], row["enrolled"]) for row in rows[6:]] == [
        ("3", True),
        (None, False),
        (None, False),
    ]


def test_trec_runs_and_judgements(data):
    runs = data / "trec/input.NLPR03vb10.gz", data / "trec/input.UIUC03Rd1.gz"
    opened = source(*runs, truth=data / "trec/qrels.txt.gz")
    assert (opened.matchers, opened.probes) == (("NLPR03vb10", "UIUC03Rd1"), 100)
    assert sum(map(len, opened.mates.values())) == 6074
    assert [(row["probe_id"], *entry) for row in read(runs[0]) for entry in row["NLPR03vb10"].items()] == [
        (line[0], line[2], float(line[4])) for line in cells(runs[0])
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a a s1 2.5\nb a s1 nan\na c s2 0.5\nb c s2 1\n",
        "# scores\r\na\tm1\ta\ts1\t2.5\r\nb m2  a s1 nan\r\n\r\na m1 c s2 0.5 \r\nb m2 c s2 1",
        "probe_template_id,probe_subject_id,bio_ref_subject_id,score\ns1,a,a,2.5\ns1,a,b,\ns2,c,a,.5\ns2,c,b,1\n",
        "bio_ref_subject_id,probe_subject_id,probe_key,score\na,a,s1,2.5\nb,a,s1,\na,c,s2,.5\nb,c,s2,1\n",
    ],
)
def test_bobs_forms_agree(tmp_path, text):
    assert read(write(tmp_path / "m", text)) == [
        {"probe_id": "s1", "truth": "a", "enrolled": True, "m": {"a": 2.5, "b": None}},
        {"probe_id": "s2", "truth": None, "enrolled": False, "m": {"a": 0.5, "b": 1}},
    ]


def test_two_matchers_trials_line_up_by_pair_and_repeat(tmp_path):
    face = write(tmp_path / "face", "a a x 1\nb a x 2\na a x 3\n")
    iris = write(tmp_path / "iris", "b a x 20\na a x 10\na a x 30\n")
    assert [(row["probe_id"], row["face"], row["iris"]) for row in read(face, iris)] == [
        ("a:a:x:1", {"a": 1}, {"a": 10}),
        ("a:b:x:1", {"b": 2}, {"b": 20}),
        ("a:a:x:2", {"a": 3}, {"a": 30}),
    ]


def test_four_numbers_on_a_line_are_read_as_the_user_says(tmp_path):
    path = write(tmp_path / "m", "1 1 17 0.5\n2 1 17 0.25\n")
    assert read(path, format="bob") == [
        {"probe_id": "17", "truth": "1", "enrolled": True, "m": {"1": 0.5, "2": 0.25}}
    ]
    assert len(read(path, format="bob:trials=true")) == 2
    trial = {"probe_id": "2:1:1", "truth": "2", "face": {"1": 17}, "voice": {"1": 0.25}}
    assert read(path, format="trials:matchers=face,voice")[1] == trial
    assert "2 different names" in refusal(path, format="trials:matchers=face")


def test_a_list_without_a_header_is_not_taken_for_bobs(tmp_path):
    assert "no real id is among the claimed" in refusal(write(tmp_path / "m", "p1\tann\tface\t0.5\n"))


@pytest.mark.parametrize("decision", [True, False])
def test_frte_tells_a_failed_search_from_an_empty_one(tmp_path, decision):
    text = FRTE if decision else "".join(line.rpartition(" ")[0] + "\n" for line in FRTE.splitlines())
    assert [row["m"] for row in read(write(tmp_path / "m.txt", text))] == [{"NA": 2.5}, None, {}]


@pytest.fixture
def nist(tmp_path):
    def signatures(path, people):
        elements = "".join(f'<signature name="output/{p}.sim" subject_id="{p}"/>' for p in people)
        write(tmp_path / "sets/dos" / path, f"<signature-set>{elements}</signature-set>")

    for finger, gallery, offset in (("li", "ab", 0), ("ri", "ba", 10)):
        signatures(f"{finger}/users.xml", gallery + "c")
        signatures(f"{finger}/enrollees.xml", gallery)
        for n, person in enumerate("abc"):
            text = f"banner\r\n2\r\n{offset + n}\r\n{offset + n}.5\r\nfooter\r\n"
            write(tmp_path / f"sims/dos/{finger}/V/output/{person}.sim", text)
    return tmp_path


def test_nists_layout_is_read_whole_or_by_matcher(nist):
    rows = read(nist)
    assert rows[1] == {
        "probe_id": "b",
        "truth": "b",
        "enrolled": True,
        "li-V": {"a": 1, "b": 1.5},
        "ri-V": {"b": 11, "a": 11.5},
    }
    assert (rows[2]["truth"], rows[2]["enrolled"]) == (None, False)
    assert source(nist / "sims/dos/ri/V").matchers == ("ri-V",)


def test_a_short_similarity_file_is_named(nist):
    path = write(nist / "sims/dos/li/V/output/b.sim", "banner\n2\n1\nfooter\n")
    assert refusal(nist).startswith(f"{path}: Expected a banner, the count 2")


def test_a_run_is_named_after_its_file_unless_tags_say_more(tmp_path):
    assert source(write(tmp_path / "bm25.txt", "1 Q0 d 1 2.5 toolkit\n")).matchers == ("bm25",)
    assert source(write(tmp_path / "all.txt", "1 Q0 d 1 2 a\n1 Q0 d 1 3 b\n")).matchers == ("a", "b")


@pytest.mark.parametrize("name", ["fused.txt", "fused.txt.gz"])
def test_a_fused_run_reads_back_exactly(tmp_path, name):
    results = Scorer(normalizer="zscore").score(make_batch(["q", "r"], {"m": [{"a": 1, "b": 7, "c": 2}, {}]}))
    write_trec([results], tmp_path / name)
    scores = results["scores"][0].as_py()
    assert cells(tmp_path / name) == [
        ["q", "Q0", document, str(rank + 1), repr(scores[rank]), "streamfuse"]
        for rank, document in enumerate("bca")
    ]
    assert read(tmp_path / name)[0]["fused"] == dict(zip("bca", scores, strict=True))


@pytest.mark.parametrize(
    ("probes", "candidate", "cause"),
    [
        (["q r"], "a", "'q r'"),
        (["q"], "a\nb", "candidate id"),
        (["q"], "a\u00a0b", "candidate id"),
        ("qq", "a", "twice"),
    ],
)
def test_what_a_run_cannot_hold_is_refused_and_the_old_file_kept(tmp_path, probes, candidate, cause):
    path = write(tmp_path / "fused.txt", "earlier")
    rows = [{"probe_id": probe, "candidates": [candidate], "scores": [1.0]} for probe in probes]
    with pytest.raises(InputError, match=cause):
        write_trec([pa.RecordBatch.from_pylist(rows)], path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_faiss_padding_is_dropped_whatever_its_distance():
    distances = np.array([[0.5, 3.4028235e38], [0, 0], [1, 2]], np.float32)
    ids = np.array([[1, -1], [-1, -1], [0, 1]])
    assert faiss_shortlists(distances, ids).to_pylist()[:2] == [[{"id": "1", "score": 0.5}], []]
    batch = make_batch("pqr", {"index": faiss_shortlists(distances, ids, ["ann", "bo"])})
    assert Scorer().score(batch)["candidates"].to_pylist() == [["bo"], [], ["ann", "bo"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(([[1]], [[0.5]]), "integer ids"), (([0.5], [1]), "probes x k"), (([[0.5]], [[2]], "ab"), "entry 2")],
)
def test_faiss_arrays_that_do_not_fit_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        faiss_shortlists(*arguments)

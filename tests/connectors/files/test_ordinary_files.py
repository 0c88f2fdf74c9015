"""One small experiment in each form that the field's tools write, through `run` and `evaluate`."""

import gzip
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

import streamfuse
from tests.support.cli import cli
from tests.support.sources import read, refusal, save, source, write

GALLERY = ["c", "a", "b"]
SCORES = {
    "p1": {"c": 0.15, "a": 0.95, "b": 0.25},
    "p2": {"c": 0.35, "a": 0.05, "b": 0.85},
    "p3": {"c": 0.45, "a": 0.12, "b": 0.65},
    "p4": {"c": 0.75, "a": 0.22, "b": 0.32},
}
MATES = {"p1": "a", "p2": "b", "p3": "c", "p4": "a"}

# The mates are at ranks 1, 1, 2 and 3. At 0.4, one of 4 genuine and two of 8 impostor scores are wrong.
WINNERS, RANK1, MAP, EER = ["a", "b", "b", "c"], 0.5, (1 + 1 + 1 / 2 + 1 / 3) / 4, 0.25

ROWS = [
    {"p": probe, "c": name, "s": score, "d": round(1 - score, 2), "l": int(MATES[probe] == name)}
    | {"r": 1 + sum(other > score for other in own.values()), "n": 3 * number + GALLERY.index(name)}
    | {"word": "target" if MATES[probe] == name else "nontarget", "sign": 1 if MATES[probe] == name else -1}
    for number, (probe, own) in enumerate(SCORES.items())
    for name, score in own.items()
]
RANKED = sorted(ROWS, key=lambda row: (row["p"], row["r"]))
GENUINE, IMPOSTOR = ([row for row in ROWS if row["l"] == label] for label in (1, 0))
MATRIX = [{"n": n, "p": probe, "t": MATES[probe], **own} for n, (probe, own) in enumerate(SCORES.items())]
FRTE = "searchId candidateRank searchRetCode isAssigned templateId score\n"


def lines(form, rows=ROWS):
    return "".join(form.format(**row) + "\n" for row in rows)


LIST, TRUTH = lines("{p} {c} {s}"), lines("{p} {c}", GENUINE)
NESTED = {probe: {mate: 1} for probe, mate in MATES.items()}

# Scores, and the truth file if they hold no labels.
SEARCHES = {
    "pyeer": (LIST, TRUTH),
    "several templates": (lines("{p} {c} 0.01", IMPOSTOR) + LIST, TRUTH),
    "a list with commas": (lines("{p},{c},{s}"), lines("{p},{c}", GENUINE)),
    "a list with labels": (lines("{p} {c} {s} {word}"), None),
    "label": ("probe_id,candidate_id,score,label\n" + lines("{p},{c},{s},{l}"), None),
    "label of 1 and -1": ("probe,candidate,target,score\n" + lines("{p},{c},{sign},{s}"), None),
    "relevance": ("query_id,doc_id,cosine,relevance\n" + lines("{p},{c},{s},{l}"), None),
    "boxes": ("probe,candidate,cosine,x1,y1,x2,y2\n" + lines("{p},{c},{s},{l}0,{n},{l}9,{n}"), TRUTH),
    "ranx": (json.dumps(SCORES), json.dumps(NESTED)),
    "indented": (json.dumps(SCORES, indent=2), json.dumps(MATES, indent=2)),
    "pairs": (json.dumps({p: list(own.items()) for p, own in SCORES.items()}), json.dumps(MATES)),
    "BEIR": (json.dumps(SCORES), "query-id\tcorpus-id\tscore\n" + lines("{p}\t{c}\t{l}")),
    "PyTerrier": ("qid,docid,docno,rank,score,query\n" + lines("{p},{n},{c},{r},{s},why"), TRUTH),
    "words after the tag": (lines("{p} Q0 {c} {r} {s} my best run").replace(" best", "", 2), TRUTH),
    "any second column": (lines("{p} iter7 {c} {r} {s} run"), lines("{p} 4.5 {c} 2", GENUINE)),
    "half a grade": (lines("{p} Q0 {c} {r} {s} run"), lines("{p} 0 {c} 0.5", GENUINE)),
    "TREC distances": (lines("{p} Q0 {c} {r} {d} run", RANKED), TRUTH),
    "TREC distances, not in order": (lines("{p} Q0 {c} {r} {d} run"), TRUTH),
    "TREC ranks that count down": (lines("{p} Q0 {c} -{r} {s} run", RANKED), TRUTH),
    "TREC without scores": (lines("{p} Q0 {c} {r} 0 run"), TRUTH),
    "TREC with neither scores nor ranks": (lines("{p} Q0 {c} 0 0 run", RANKED), TRUTH),
    "FRTE distances": (FRTE + lines("{p} {r} 0 1 {c} {d}", RANKED), TRUTH),
    "a table of ranked distances": ("probe,candidate,rank,l2\n" + lines("{p},{c},{r},{d}"), TRUTH),
    "row numbers": (",probe,c,a,b\n" + lines("{n},{p},{c},{a},{b}", MATRIX), TRUTH),
    "row numbers and any heading": (",photo,c,a,b\n" + lines("{n},{p},{c},{a},{b}", MATRIX), TRUTH),
    "ids last": ("c,a,b,photo\n" + lines("{c},{a},{b},{p}", MATRIX), TRUTH),
    "corner last": ("c,a,b,\n" + lines("{c},{a},{b},{p}", MATRIX), TRUTH),
    "back to front": ("notes,c,a,b,probe,\n" + lines("fine,{c},{a},{b},{p},{n}", MATRIX), TRUTH),
    "remarks last": (",c,a,b,how it went\n" + lines("{p},{c},{a},{b},fine", MATRIX), TRUTH),
    "remarks first": (",Notes,c,a,b\n" + lines("{p},take {n},{c},{a},{b}", MATRIX), TRUTH),
    "a matrix with its truth": (",c,a,b,truth\n" + lines("{p},{c},{a},{b},{t}", MATRIX), None),
}

TRIALS = {
    "Kaldi": {"m": LIST, "truth": lines("{p} {c} {word}")},
    "VoxCeleb": {"m": lines("{s} {p} {c}"), "truth": lines("{l} {p} {c}")},
    "1 and -1": {"m": lines("{sign} {s}")},
    "from NumPy": {"m": lines("{sign:.18e} {s:.18e}")},
    "label last": {"m": lines("{s} {word}")},
    "label and score": {"m.csv": "score,label\n" + lines("{s},{l}")},
    "a file for each class": {"m_true.txt": lines("{s}", GENUINE), "m_false.txt": lines("{s}", IMPOSTOR)},
    "with ids": {"m-genuine": lines("{p} {c} {s}", GENUINE), "m-impostor": lines("{p} {c} {s}", IMPOSTOR)},
    "from pandas": {
        "genuine_m.csv": ",0\n" + lines("{n},{s}", GENUINE),
        "impostor_m.csv": ",0\n" + lines("{n},{s}", IMPOSTOR),
    },
}


def arguments(folder, files):
    given = []
    for name, text in files.items():
        given += [] if text is None else ["--truth"] * (name == "truth") + [write(folder / name, text)]
    return given


def run(folder, *given):
    summary = cli("run", *given, "--out", folder / "out", "--json").json()
    return summary, pq.read_table(folder / "out/results").to_pylist()


def evaluate(*given):
    return cli("evaluate", *given, "--json").json()


def check_searches(folder, *given, winners=WINNERS):
    summary, results = run(folder, *given)
    assert [row["candidates"][0] for row in results] == winners
    assert {own["rank1"] for own in summary["matchers"].values()} == {RANK1}
    for figures in evaluate(*given)["matchers"].values():
        assert (figures["rank1"], figures["map"]) == pytest.approx((RANK1, MAP))
    return list(summary["matchers"])


@pytest.mark.parametrize("form", SEARCHES)
def test_searches(tmp_path, form):
    scores, truth = SEARCHES[form]
    assert len(check_searches(tmp_path, *arguments(tmp_path, {"m.txt": scores, "truth": truth}))) == 1


@pytest.mark.parametrize("form", TRIALS)
def test_trials(tmp_path, form):
    given = arguments(tmp_path, TRIALS[form])
    report = evaluate(*given)
    assert (report["task"], report["genuine"], report["impostor"]) == ("verification", 4, 8)
    assert report["matchers"]["m"]["eer"] == pytest.approx(EER)
    _, results = run(tmp_path, *given, "--normalizer", "raw")
    assert sorted(score for row in results for score in row["scores"]) == sorted(row["s"] for row in ROWS)


def test_a_declared_direction_comes_before_the_order(tmp_path):
    path = write(tmp_path / "m", SEARCHES["TREC distances"][0])
    _, results = run(tmp_path, path, "--similarity", "m")
    assert [row["candidates"][0] for row in results] == ["c", "a", "a", "a"]


def test_a_distance_keeps_its_direction_beside_other_files(tmp_path):
    files = {"iris": SEARCHES["FRTE distances"][0], "face": LIST, "truth": TRUTH}
    assert check_searches(tmp_path, *arguments(tmp_path, files)) == ["iris", "face"]


@pytest.mark.parametrize(
    ("paths", "matchers"),
    [
        (["arcface/scores-dev.csv", "facenet/scores-dev.csv"], ["arcface", "facenet"]),
        (["arcface/nonorm/scores", "facenet/nonorm/scores"], ["arcface", "facenet"]),
        (["x/face", "x/iris", "y/face", "y/iris"], ["x-face", "x-iris", "y-face", "y-iris"]),
    ],
)
def test_files_of_one_name_are_named_after_their_folders(tmp_path, paths, matchers):
    given = arguments(tmp_path, {**dict.fromkeys(paths, LIST), "truth": TRUTH})
    assert check_searches(tmp_path, *given) == matchers


def test_each_folders_files_still_follow_one_another(tmp_path):
    halves = {"dev": lines("{p} {c} {s}", ROWS[:6]), "eval": lines("{p} {c} {s}", ROWS[6:])}
    paths = [write(tmp_path / folder / name, text) for folder in "xy" for name, text in halves.items()]
    assert read(*paths) == [{"probe_id": probe, "x": own, "y": own} for probe, own in SCORES.items()]


def test_a_folder_does_not_hide_that_a_file_holds_distances(tmp_path):
    for folder in "xy":
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "distmat.npy", np.eye(2))
    assert list(read(*sorted(tmp_path.glob("*/*")))[0]) == ["probe_id", "x-distmat", "y-distmat"]


def matrix():
    return np.array([list(own.values()) for own in SCORES.values()])


def test_matlab_counts_from_one(tmp_path):
    savemat(tmp_path / "m.mat", {"S": matrix(), "threshold": 0.5})
    truth = write(tmp_path / "truth", "1 2\n2 3\n3 1\n4 2\n")
    assert check_searches(tmp_path, tmp_path / "m.mat", "--truth", truth, winners=list("2331")) == ["m"]
    np.save(tmp_path / "other.npy", matrix())
    assert "numbered differently" in refusal(tmp_path / "m.mat", tmp_path / "other.npy")


def test_matlab_variables_are_chosen_by_name(tmp_path):
    path = tmp_path / "m.mat"
    variables = {"S": matrix().T, "mask": matrix().T > 0.5, "who": np.array(GALLERY, object)}
    savemat(path, {**variables, "probe_ids": list(SCORES)}, do_compression=True)
    assert "--format mat:scores=A,B. Its variables are: S, mask" in refusal(path)
    assert "4 ids for 3" in refusal(path, format="mat:scores=S")
    rows = read(path, format="mat:scores=S,gallery=who", probes="columns")
    assert rows == [{"probe_id": probe, "m": own} for probe, own in SCORES.items()]
    assert "not a whole MATLAB file" in refusal(write(path, path.read_bytes()[:200]))


def test_matlab_vectors_of_each_class_are_trials(tmp_path):
    classes = {"imp": [row["s"] for row in IMPOSTOR], "gen": [row["s"] for row in GENUINE]}
    savemat(tmp_path / "m.mat", classes)
    assert evaluate(tmp_path / "m.mat")["matchers"]["m"]["eer"] == pytest.approx(EER)


def tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("scores.csv"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("m.tar", tar(), "a tar archive"),
        ("m.tar.gz", gzip.compress(tar()), "a tar archive"),
        ("m.tgz", gzip.compress(tar()), "compressed"),
        ("m.h5", b"\x89HDF\r\n\x1a\n\0\0", "an HDF5 file"),
        ("m.mat", b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF\r\n\x1a\n", "a MATLAB 7.3 file"),
        ("m.mtx", b"S2\nt.xml\nq.xml\nMF 1 1 xV4\x12\n\0\0\x80?", "an OpenBR"),
        ("m.pkl", b"\x80\x04}\x94.", "a Python pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_form_that_is_not_read_is_named(tmp_path, name, content, what):
    path, scores = write(tmp_path / name, content), write(tmp_path / "scores", LIST)
    for command in (["evaluate", path], ["run", scores, "--truth", path, "--out", tmp_path / "out"]):
        assert f"{path}: It is {what}" in " ".join(cli(*command).err.split())


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        ("cosine,hit", "{s},{l}", "'hit' holds only two values"),
        ("cosine,relevance", "{s},{l}.5", "'relevance' looks like grades"),
        ("cosine,track_id", "{s},{n}", "'track_id' holds whole numbers"),
        ("cosine,latency_ms", "{s},{n}.5", "'latency_ms' is named like a length of time"),
        ("distance,area", "{d},{n}", "'area' stands beside 'distance'"),
    ],
)
@pytest.mark.parametrize("command", ["run", "evaluate"])
def test_a_column_that_may_not_be_scores_is_named(tmp_path, command, header, row, column):
    path = write(tmp_path / "m.csv", f"probe_id,candidate_id,{header}\n" + lines("{p},{c}," + row))
    outcome = cli(command, path, *["--out", tmp_path / "out"] * (command == "run"))
    assert column in " ".join(outcome.err.split())
    assert f"table:scores={header}" in outcome.err
    assert source(path, format=f"table:scores={header}").matchers == tuple(header.split(","))


def test_any_column_can_be_named_as_the_label(tmp_path):
    table = pa.Table.from_pylist(
        [{"probe": r["p"], "doc": r["c"], "cos": r["s"], "hit": r["l"]} for r in ROWS]
    )
    path = save(tmp_path / "m.parquet", table, "parquet")
    assert "--format parquet:scores=cos" in refusal(path)
    assert check_searches(tmp_path, path, "--format", "parquet:label=hit") == ["cos"]


def test_a_column_that_describes_the_candidate_is_named(tmp_path):
    rows = "".join(f"p{p},c{c},0.{p}{c},{1990 + c}\n" for p in range(6) for c in range(3))
    path = write(tmp_path / "m.csv", f"probe,candidate,face,born\n{rows}")
    assert "'born' has one value for each candidate" in refusal(path)


def test_a_label_that_is_the_probes_class_is_no_truth(tmp_path):
    path = write(tmp_path / "m.csv", "probe,candidate,score,label\np,a,2,1\np,b,3,1\nq,a,4,0\nq,b,5,0\n")
    assert read(path)[0] == {"probe_id": "p", "m": {"a": 2, "b": 3}, "label": "1"}


def test_labelled_lists_pool_their_mates_and_must_agree(tmp_path):
    texts = {"x": "p,a,.9,1\np,c,.1,0\nq,c,.3,0\n", "y": "p,b,.8,1\nq,d,.2,1\n", "z": "p,a,.5,0\np,b,.6,1\n"}
    x, y, z = (write(tmp_path / name, f"probe,doc,score,label\n{text}") for name, text in texts.items())
    assert source(x, y).mates == {"p": {"a": 1, "b": 1}, "q": {"d": 1}}
    assert "'a' is labelled as a mate of 'p', and as none" in refusal(x, z)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("qrels.json", json.dumps(NESTED), "looks like judgements"),
        ("test.tsv", "query-id\tcorpus-id\tscore\nq\ta\t1\n", "looks like judgements"),
        ("m", lines("{p} {c} {l}"), "form is unclear"),
        ("m", lines("{p} {c} {r}"), "form is unclear"),
        ("m", lines("{s}"), "genuine or impostor in the file's name"),
        ("m", "0,91\n0,85\n1,0\n", "form is unclear"),
        ("genuine_impostor.txt", lines("{s}"), "form is unclear"),
        ("impostor.csv", "84,5,3\n7,57,2\n", "form is unclear"),
        ("genuine.csv", "0\n0.9\n0.8\n", "pandas' heading"),
        ("m", "1 1 0.5 1\n1 1 0.7 1\n1 2 0.2 0\n", "Column 4 holds only two values"),
        ("m", "q Q0 a 1 0.5 run\nq Q0 c 2 0.4 run\nq Q0 b 7 3 0.25 run\n", "does an id hold a space?"),
        ("m", "March,,\n" + lines("{p},{c},{s}"), "Line 1, column 2 (candidate_id): the id is missing"),
        ("m", "#DIV/0! p c\n" + lines("{s} {p} {c}"), "form is unclear"),
        ("m", "a a s 1\nb A s 2\na b t 1\nb b t 2\na b u 1\n", "'A' contradicts 'a'"),
        ("m", "probe,candidate,score\np\0,a,1\n", "holds an invisible character"),
        ("m", ",a,b,label\np,0.5,0.1,3\nq,0.2,0.3,2\n", "'label' may hold ids or classes"),
        ("m", ",photo,a,b\n0,17,0.5,0.1\n1,18,0.2,0.3\n2,25,0.1,0.4\n", "'photo' may hold ids"),
    ],
)
def test_what_would_be_fused_by_mistake_is_refused(tmp_path, name, text, cause):
    assert cause in refusal(write(tmp_path / name, text))


def test_judgements_are_not_fused_with_the_runs_beside_them(tmp_path):
    run, key = (
        write(tmp_path / "run.json", json.dumps(SCORES)),
        write(tmp_path / "key.json", json.dumps(NESTED)),
    )
    assert "as scores and as their judgements" in refusal(run, key, truth=key)


def test_trials_without_ids_are_joined_only_row_for_row(tmp_path):
    face = write(tmp_path / "face", "1 0.9\n-1 0.2\n-1 0.3\n")
    assert [row["iris"] for row in read(face, write(tmp_path / "iris", "1 7\n-1 5\n-1 6\n"))] == [
        {"genuine:1:reference": 7},
        {"impostor:2:reference": 5},
        {"impostor:3:reference": 6},
    ]
    assert "shapes differ" in refusal(face, write(tmp_path / "iris", "1 7\n-1 5\n"))
    assert "labelled or numbered differently" in refusal(face, write(tmp_path / "iris", "-1 5\n1 7\n-1 6\n"))


def test_every_judged_query_is_kept_whether_or_not_it_was_answered(tmp_path):
    truth = write(tmp_path / "truth", json.dumps({"p1": {"a": 2, "b": 0}, "p9": {"a": 1}, "p2": {}}))
    assert source(write(tmp_path / "m", LIST), truth=truth).mates == {
        "p1": {"a": 2},
        "p9": {"a": 1},
        "p2": {},
    }


def test_files_go_to_the_python_functions(tmp_path):
    scores, truth = SEARCHES["TREC distances"]
    files = streamfuse.read(write(tmp_path / "m", scores), truth=write(tmp_path / "truth", truth))
    assert [row["candidate_id"] for row in streamfuse.fuse(files).to_pylist() if row["rank"] == 1] == WINNERS
    assert streamfuse.evaluate(files).figures["matchers"]["m"]["map"] == pytest.approx(MAP)


@pytest.mark.parametrize(
    ("scores", "truth", "words"),
    [
        ("query_id,item_id,score\np,a,0.5\np,b,0.2\n", "p a", "Call that column candidate_id"),
        ("probe_id,truth\np,a\nq,b\n", "p a", "goes after --truth"),
        ("probe_id,candidate_id,score\np,a,91%\np,b,5%\n", "p a", "'91%'"),
        ("p a 0.5\np b 0.2\n", "probe_id,truth,enroled\np,a,1\nq,,0\n", "must be spelled 'enrolled'"),
        ("p a 0.5\np b 0.2\nq a 0.1\nq b 0.7\n", "p id_a\nq id_b\n", "No mate is among the candidates"),
    ],
)
def test_a_slip_in_a_file_is_named(tmp_path, scores, truth, words):
    files = write(tmp_path / "m.csv", scores), "--truth", write(tmp_path / "truth.csv", truth)
    assert words in " ".join(cli("fit", *files, "--out", tmp_path / "model.json", "--fpir", 0.4).err.split())

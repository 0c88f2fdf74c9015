"""Files as people save them give the clean file's result, or a message that names the place and the cause."""

import gzip
import os
import re

import pytest

from streamfuse.connectors.files import paths as limits
from tests.support.sources import read, refusal, source, write

TABLE = "probe_id,candidate_id,score\np1,007,0.25\np1,NA,1234.5\np2,007,-3\np2,NA,\n"
MATRIX = ",007,NA\np1,0.25,1234.5\np2,-3,\n"
EXPECTED = [
    {"probe_id": "p1", "face": {"007": 0.25, "NA": 1234.5}},
    {"probe_id": "p2", "face": {"007": -3, "NA": None}},
]


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text[:-1],
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "decimal commas and tabs": lambda text: european(text).replace(";", "\t"),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands in points": lambda text: european(text).replace("1234", "1.234"),
    "thousands in commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "thousands in spaces": lambda text: european(text).replace("1234", "1\u202f234"),
    "aligned with spaces": lambda text: text.replace(",\n", ",nan\n").replace(",", "   "),
    "space after comma": lambda text: text.replace(",", ", "),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).replace(",", ", "),
    "title": lambda text: "Face scores, March 2025\n\n" + text,
    "padded title": lambda text: "Face scores,,\n,,\n" + text,
    "sep line": lambda text: "sep=;\n" + european(text),
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n  \n"),
    "comments": lambda text: "# made today\n" + text + "# the end, at last\n",
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "joined with cat": lambda text: text.replace("\np2", "\n" + text.split("\n")[0] + "\np2", 1),
    "other headings": lambda text: text.replace(
        "probe_id,candidate_id,score", "Probe ID, CandidateId ,SCORE"
    ),
    "exponent and minus sign": lambda text: text.replace("0.25", "+2.5E-1").replace("-3", "\u22123"),
    "spelled-out gap": lambda text: text.replace(",\n", ",#N/A\n"),
}


@pytest.mark.parametrize("clean", [TABLE, MATRIX], ids=["table", "matrix"])
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_it_is_really_saved_gives_the_clean_result(tmp_path, clean, saved):
    assert read(write(tmp_path / "face.csv", SAVED[saved](clean))) == EXPECTED


@pytest.mark.parametrize("saved", SAVED)
def test_so_does_a_truth_file(tmp_path, saved):
    truth = write(tmp_path / "truth.csv", SAVED[saved]("probe_id,truth,note\np1,NA,x\np2,007,y\n"))
    assert [row["truth"] for row in read(write(tmp_path / "face.csv", TABLE), truth=truth)] == ["NA", "007"]


def test_a_compressed_file_names_its_matcher_without_either_extension(tmp_path):
    assert read(write(tmp_path / "face.tsv.gz", gzip.compress(TABLE.encode()))) == EXPECTED


@pytest.mark.parametrize(("cell", "comma", "point"), [("1,234", 1.234, 1234), ("1.234", 1234, 1.234)])
def test_a_mark_that_could_be_decimal_or_thousands_must_be_settled(tmp_path, cell, comma, point):
    path = write(tmp_path / "face.csv", f";a;b\np;987;{cell}\n")
    assert f"Line 2, column 3 (b): '{cell}' could be a fraction or thousands" in refusal(path)
    assert "--format matrix:decimal=comma" in refusal(path)
    assert read(path, format="matrix:decimal=comma")[0]["face"] == {"a": 987, "b": comma}
    assert read(path, format="matrix:decimal=point")[0]["face"] == {"a": 987, "b": point}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "Title\n\n" + TABLE.replace("\np2,007,-3", "\n\n# note\np2,007,3x"),
            "Line 8, column 3 (score): '3x' is not",
        ),
        (TABLE.replace("0.25", "0,25"), "Line 2 has 4 cells where 3 are expected"),
        ("probe_id,candidate_id,score\np,a,0,5\np,b,0,7\n", "Line 2, column 4: '5' has no heading"),
        (TABLE + "p3,00", "Line 6 has 2 cells where 3 are expected"),
        (TABLE.replace("p2,007", ",007"), "Line 4, column 1 (probe_id): the id is missing"),
        (TABLE + "Total,,9\n", "Line 6, column 2 (candidate_id): a score has no candidate"),
        (TABLE + "\nMade by our lab,,\n", "Line 7, column 1 (probe_id): 'Made by our lab' stands alone"),
        (TABLE.replace("0.25", '"0.25'), "Line 2, column 3 (score): a quote is not closed"),
        (";a;b;c\np;0,5;0,25;0.75\n", "Line 2, column 4 (c): '0.75' does not fit the decimal comma"),
        (MATRIX.replace("-3", "#DIV/0!"), "Line 3, column 2 (007): '#DIV/0!' is not a number"),
        (MATRIX + "Total,-2.75,1234.5\n", "Line 4, column 1: the row 'Total' sums up the others"),
        (",a,b,Mean\np,1,3,2\nq,2,6,4\n", "The column 'Mean' sums up the others"),
        (MATRIX.replace("\np1", "\n,cm,cm\np1"), "Lines 1 and 2 could both be the ids"),
        (",a,,c\np,1,2,3\n", "Column 3 has no id"),
        ("probe_id,candidate_id,score\n", "no rows"),
        ("probe_id,Probe ID,candidate_id,score\np,q,a,1\n", "Columns 1 and 2 are both the probe_id column"),
        ("", "The file is empty"),
        (TABLE.encode("utf-16"), "not UTF-8"),
        (TABLE.replace("p1", "pé").encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04 a workbook", "Save the scores as CSV"),
    ],
)
def test_a_fault_is_named_with_its_file_and_place(tmp_path, text, cause):
    path = write(tmp_path / "face.csv", text)
    assert refusal(path).startswith(f"{path}: ")
    assert cause in refusal(path)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.25\n0.1,0.75\n",  # no ids
        "84,5,3\n7,57,2\n",
        "0.5 0.25 0.1 0.3\n0.1 0.75 0.2 0.3\n",
        "ann,bo\n0.5,0.25\n0.1,0.75\n",  # no probe ids
        "ann,84,5\nbo,7,57\n",  # no gallery ids
        "who,whom,score\n1,10,0.5\n2,11,0.25\n",  # a list under other headings
        "q,d,s\n1,10,0.5\n1,11,0.25\n",
        "p1,ann,face,0.5\np1,bo,face,0.25\n",  # a list without a header
        "p1 ann 0.5 0.1\np1 bo 0.25 0.2\n",
        "1 1 17 0.5\n1 2 18 0.25\n",  # a probe's label, or a score?
    ],
)
def test_a_file_that_only_resembles_a_form_is_not_guessed_at(tmp_path, text):
    assert "Its form is unclear" in refusal(write(tmp_path / "face.csv", text))


@pytest.mark.parametrize("header", [",1,2", "probe,1,2", "probe \\ gallery,1,2", '"1","2"'])
def test_a_matrix_may_have_numbers_for_ids_and_a_label_or_nothing_in_its_corner(tmp_path, header):
    path = write(tmp_path / "face.csv", f"{header}\n1,0.5,3\n2,4,5\n3,6,7\n")
    assert read(path)[0] == {"probe_id": "1", "face": {"1": 0.5, "2": 3}}
    assert read(path, probes="columns")[1] == {"probe_id": "2", "face": {"1": 3, "2": 5, "3": 7}}


def test_a_matrix_of_whole_numbers_without_a_corner_keeps_its_first_row(tmp_path):
    path = write(tmp_path / "face.txt", "a b\np 1 2\nq 3 4\n")
    assert "Its form is unclear" in refusal(path)
    assert read(path, format="matrix")[0] == {"probe_id": "p", "face": {"a": 1, "b": 2}}


def test_an_id_may_begin_with_a_hash_but_a_comment_is_no_probe(tmp_path):
    path = write(tmp_path / "face.csv", "probe_id,candidate_id,score\n#1,a,1\n# p,a,2\n")
    assert read(path) == [{"probe_id": "#1", "face": {"a": 1}}]
    assert len(read(write(tmp_path / "bob", "a a s 1\n#a a t 2\n"))) == 1


def test_a_matrix_without_one_score_is_a_matcher_that_failed(tmp_path):
    assert read(write(tmp_path / "face.csv", ",a,b\np,,\nq,,\n"))[1]["face"] == {"a": None, "b": None}


def test_a_matrix_wider_than_the_first_look_is_read(tmp_path):
    ids = [f"person-{n:040}" for n in range(3000)]
    path = write(tmp_path / "face.csv", f",{','.join(ids)}\np,{','.join(map(str, range(3000)))}\n")
    assert read(path)[0]["face"] == dict(zip(ids, range(3000), strict=True))


def test_text_past_the_limit_is_refused_however_well_it_is_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOADED_BYTES", 1000)
    path = write(tmp_path / "face.csv.gz", gzip.compress((TABLE + "p,a,1\n" * 1000).encode()))
    assert "the limit is 1,000 bytes" in refusal(path)


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "pipe or a device" in refusal(tmp_path / "pipe")
    assert "is a folder" in refusal(tmp_path)
    assert refusal(tmp_path / "gone.csv") == f"{tmp_path / 'gone.csv'}: No such file or directory"


def test_the_fingerprint_follows_the_content_and_the_options(tmp_path):
    path = write(tmp_path / "face.csv", ",a,b\na,1,2\nb,3,4\n")
    first = source(path).fingerprint
    assert source(write(tmp_path / "copy/face.csv", path.read_text()), batch_size=1).fingerprint == first
    others = [
        source(path, probes="columns").fingerprint,
        source(path, truth="same-id").fingerprint,
        source(path, truth=write(tmp_path / "truth", "probe_id,truth\na,a\n")).fingerprint,
        source(path, truth=write(tmp_path / "truth", "probe_id,truth\na,b\n")).fingerprint,
        source(write(tmp_path / "iris.csv", path.read_text())).fingerprint,
        source(write(path, ",a,b\na,1,2\nb,3,5\n")).fingerprint,
    ]
    assert len({first, *others}) == 7


def test_two_unicode_spellings_of_an_id_are_one(tmp_path):
    path = write(tmp_path / "face.csv", "probe,candidate,score\nJos\u00e9,a,1\nJose\u0301,b,2\n")
    assert read(path) == [{"probe_id": "Jos\u00e9", "face": {"a": 1, "b": 2}}]


@pytest.mark.parametrize(
    ("name", "text", "fingerprint"),
    [
        ("a.csv", "probe,candidate,score\np,a,1\n", "7966cc8f7af849cc"),
        ("b.jsonl", '{"probe": "p", "candidate": "a", "score": 1}\n', "449b323213889dac"),
        ("c.txt", "1 1 0.5 1.5\n1 2 0.25 2\n", "3eb96a99d42f412e"),
    ],
)
def test_fingerprints_are_those_that_version_1_stored(tmp_path, name, text, fingerprint):
    assert source(write(tmp_path / name, text)).fingerprint.startswith(fingerprint)


def test_a_probe_with_only_errors_is_not_taken_for_remarks(tmp_path):
    path = write(tmp_path / "face.csv", ",p,q,r\na,0.5,0.1,FAIL\nb,0.2,0.7,FAIL\n")
    assert "'FAIL' is not a number" in refusal(path, probes="columns")

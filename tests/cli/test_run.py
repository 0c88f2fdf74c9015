import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pytest

from streamfuse import make_batch
from streamfuse.runtime.store import Store
from tests.support.cli import STREAMFUSE, cli
from tests.support.streams import eventful, read_output, to_rounding, write_arrow

FACE = "probe_id,candidate_id,score\np1,ann,0.9\np1,bo,0.2\np2,ann,0.3\np2,bo,0.8\n"

DIES_AT_PROBE_700 = """
import os, signal
from streamfuse.plugin import AlertRule, hookimpl
from streamfuse.cli import run
from streamfuse.runtime import store

STREAMFUSE_API = 1
run.COMMIT_SECONDS = 0
store.exports.PART_BYTES = 100_000

class Dies(AlertRule):
    name = "dies"

    def observe(self, evidence, state):
        if 700 in evidence.sequence and os.environ.get("DIE"):
            os.kill(os.getpid(), signal.SIGKILL)

@hookimpl
def streamfuse_rules():
    return [Dies]
"""


@pytest.fixture
def face(tmp_path):
    (tmp_path / "face.csv").write_text(FACE)
    return tmp_path / "face.csv"


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    return write_arrow(tmp_path_factory.mktemp("input") / "stream.arrow", eventful())


def winners(directory):
    return [row["candidates"][0] for row in read_output(directory)["results"]]


def test_nists_scores_on_two_ray_workers(data, tmp_path):
    files = sorted((data / "bssr1").glob("*.csv"))
    options = [
        "--probes",
        "columns",
        "--missing=-1",
        "--truth",
        "same-id",
        "--workers",
        "2",
        "--fail-on-alert",
    ]
    done = subprocess.run(
        [*STREAMFUSE, "run", *files, *options, "--out", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    output = read_output(tmp_path)
    assert output["alerts"] == []
    assert sum(row["candidates"][0] == row["probe_id"] for row in output["results"]) >= 516
    errors = [round(517 * (1 - figures["rank1"])) for figures in output["summary"]["matchers"].values()]
    assert errors == [56, 81, 70, 38]
    assert output["summary"]["matchers"]["face-C"]["failures"] == 1
    assert all(text in done.stdout for text in ("finger-right", "92.6%", "fused"))


def test_alerts_are_shown_and_stored_and_can_fail_the_run(stream, tmp_path):
    shown = cli("run", stream, "--out", tmp_path / "a")
    assert shown.status == 0
    assert "FIRING matcher_failure (iris)" in shown.out
    failed = cli("run", stream, "--out", tmp_path / "b", "--fail-on-alert", "--json", "--batch-size", 77)
    first, second = read_output(tmp_path / "a"), read_output(tmp_path / "b")
    assert failed.status == 3
    assert json.loads(failed.out) == second["summary"] == to_rounding(first["summary"])
    assert (first["results"], first["alerts"]) == (second["results"], second["alerts"])
    assert {"rule", "state", "matcher", "segment", "key", "sequence", "message", "figures"} == set(
        first["alerts"][0]
    )


def test_a_killed_run_resumes_to_the_same_output(stream, tmp_path, monkeypatch):
    (tmp_path / "dies.py").write_text(DIES_AT_PROBE_700)
    command = [*STREAMFUSE, "run", stream, "--plugin", tmp_path / "dies.py", "--out", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setenv("DIE", "yes")
        assert subprocess.run([*command, "--batch-size", "50"]).returncode == -signal.SIGKILL
    assert 0 < len(read_output(tmp_path / "out")["results"]) <= 700
    assert "--resume" in cli("run", stream, "--out", tmp_path / "out").err
    subprocess.run([*command, "--resume", "--batch-size", "333"], check=True, capture_output=True)
    cli("run", stream, "--out", tmp_path / "whole")
    resumed, whole = read_output(tmp_path / "out"), read_output(tmp_path / "whole")
    assert (resumed["results"], resumed["alerts"]) == (whole["results"], whole["alerts"])
    assert resumed["summary"]["matchers"] == to_rounding(whole["summary"]["matchers"])


def test_resuming_needs_the_same_input_and_settings(face, tmp_path):
    command = ["run", face, "--out", tmp_path / "out", "--resume"]
    assert cli(*command).status == cli(*command).status == 0
    assert "top was 10, not 2" in cli(*command, "--top", 2).err
    face.write_text(FACE + "p3,ann,1\n")
    assert "the files have changed" in cli(*command).err
    assert winners(tmp_path / "out") == ["ann", "bo"]


def test_earlier_output_is_replaced_only_when_asked(face, tmp_path):
    cli("run", face, "--out", tmp_path)
    refused = cli("run", face, "--out", tmp_path, "--distance", "face")
    assert (refused.status, winners(tmp_path)) == (2, ["ann", "bo"])
    assert cli("run", face, "--out", tmp_path, "--distance", "face", "--overwrite").status == 0
    assert winners(tmp_path) == ["bo", "ann"]
    assert face.read_text() == FACE


class Killed(BaseException):
    pass


@pytest.mark.parametrize("flags", [["--resume"], ["--overwrite", "--resume"]], ids=" ".join)
def test_an_overwrite_killed_at_any_step_of_the_swap_leaves_one_whole_run(face, tmp_path, monkeypatch, flags):
    def mortal(operation):
        def call(*arguments, **options):
            if next(steps) >= fatal:
                raise Killed
            return operation(*arguments, **options)

        return call

    def close_then_count(store):
        close(store)
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, mortal(getattr(os, name)))

    close = Store.close
    for fatal in itertools.count():
        out, steps = tmp_path / str(fatal), itertools.count()
        cli("run", face, "--out", out)
        new = ["run", face, "--out", out, "--distance", "face"]
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Store, "close", close_then_count)
            cli(*new, "--overwrite")
            break
        if cli(*new, *flags).status:
            assert (flags, winners(out)) == (["--resume"], ["ann", "bo"])  # the earlier run still stood
        else:
            assert winners(out) == ["bo", "ann"]
            assert read_output(out)["summary"]["matchers"]["face"]["direction"] == "distance"
            assert not list(out.glob(".replacement/[!.]*"))
    assert fatal > 8


def test_bad_input_late_in_a_file_is_named_and_leaves_earlier_output_intact(face, tmp_path):
    batch = eventful()
    broken = batch.set_column(0, "probe_id", pa.array([*map(str, range(1499)), None]))
    cli("run", face, "--out", tmp_path / "out")
    before = read_output(tmp_path / "out")
    outcome = cli(
        "run",
        write_arrow(tmp_path / "bad.arrow", broken),
        "--out",
        tmp_path / "out",
        "--overwrite",
        "--batch-size",
        100,
    )
    assert outcome.status == 2
    assert "bad.arrow" in outcome.err
    assert "has no probe_id" in outcome.err
    assert read_output(tmp_path / "out") == before


def test_somebody_elses_results_folder_is_never_touched(face, tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "thesis.txt").write_text("years of work")
    assert cli("run", face, "--out", tmp_path, "--overwrite").status == 2
    assert (tmp_path / "results" / "thesis.txt").read_text() == "years of work"


@pytest.mark.parametrize(
    "options", [["--normalizer", "nope"], ["--distance", "iris"], ["--top", "0"], ["absent.csv"]]
)
def test_bad_usage_gets_one_line_and_leaves_no_directory(face, tmp_path, options):
    outcome = cli("run", face, *options, "--out", tmp_path / "out")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert not (tmp_path / "out").exists()


def test_fused_lists_are_written_as_a_trec_run(face, tmp_path):
    flags = ("--fusion", "sum", "--top", 1, "--trec", tmp_path / "run.txt")
    assert cli("run", face, "--out", tmp_path / "out", *flags).status == 0
    assert (tmp_path / "run.txt").read_text() == "p1 Q0 ann 1 1.0 streamfuse\np2 Q0 bo 1 1.0 streamfuse\n"
    assert cli("run", face, "--out", tmp_path / "other", "--trec", face).status == 2
    assert face.read_text() == FACE


@pytest.mark.parametrize(("name", "message"), [("face.csv", "is an input"), ("absent/run.txt", "no folder")])
def test_a_wrong_place_for_the_trec_run_is_refused_before_scoring(face, tmp_path, name, message):
    outcome = cli("run", face, "--out", tmp_path / "out", "--overwrite", "--trec", tmp_path / name)
    assert (outcome.status, face.read_text(), (tmp_path / "out").exists()) == (2, FACE, False)
    assert message in outcome.err


@pytest.mark.parametrize("threshold", [[], ["--threshold", 1]])
def test_expected_rejections_without_a_threshold_are_pointed_out(face, tmp_path, caplog, threshold):
    assert cli("run", face, "--out", tmp_path / "out", "--expected-rejections", 0.1, *threshold).status == 0
    assert ("no effect" in caplog.text) == (not threshold)


def test_a_files_text_stays_text_in_an_error(tmp_path):
    assert r"\x1b[2J" in cli("run", tmp_path / "\x1b[2J.csv", "--out", tmp_path / "out").err


def test_a_matchers_name_stays_text_on_screen(tmp_path):
    batch = make_batch(["p"], {"[/b][red]": [{"ann": 0.9, "bo": 0.1}]})
    outcome = cli("run", write_arrow(tmp_path / "in.arrow", batch), "--out", tmp_path / "out")
    assert "[/b][red]" in outcome.out


def test_help_imports_nothing_heavy():
    code = "import sys, streamfuse.cli.app; print({'numpy', 'pyarrow', 'pydantic', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(("flag", "undecided"), [("--fpir", True), ("--threshold", False)])
def test_an_fpir_without_labels_says_that_it_decided_nothing(tmp_path, flag, undecided):
    (tmp_path / "face.csv").write_text(FACE)
    done = cli("run", tmp_path / "face.csv", "--out", tmp_path / "out", flag, 0.1)
    assert (done.status, "needs some hundreds of labels" in done.out) == (0, undecided)

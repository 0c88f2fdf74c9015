import pytest

from streamfuse import make_batch
from tests.support.cli import cli
from tests.support.streams import eventful, read_output, write_arrow


def run(folder, batch, *options):
    assert cli("run", write_arrow(folder / "in.arrow", batch), "--out", folder / "out", *options).status == 0
    return folder / "out"


def test_a_quarantined_matcher_is_shown_with_the_alert_behind_it(tmp_path):
    out = run(tmp_path, eventful().slice(0, 400))
    shown = cli("explain", out, "probe-390").out
    assert "was in quarantine and did not count" in shown
    assert "FIRING matcher_failure (iris)" in shown
    (answer,) = cli("explain", out, "probe-390", "--json").json()["answers"]
    result = answer["result"]
    assert result == read_output(out)["results"][390]
    assert sum(result["matchers"][name]["winner_normalized"] for name in result["counted"]) == pytest.approx(
        result["scores"][0]
    )
    assert answer["audit"]["settings"]["fusion"]["name"] == "adaptive"
    assert cli("explain", out, "probe-10", "--json").json()["answers"][0]["open_alerts"] == []


def test_each_way_of_not_backing_the_winner_has_its_words(tmp_path):
    lists = {"a": [{"ann": 2, "bo": 1}], "b": [{"cy": 3}], "c": [{}], "d": [None]}
    out = run(tmp_path, make_batch(["007"], lists, truth=["bo"]), "--threshold", 5)
    shown = " ".join(cli("explain", out, "007").out.split())
    for words in (
        "tied with cy",
        "no match",
        "bo, came at rank 3",
        "gave the winner no score",
        "found no candidate",
        "failed",
    ):
        assert words in shown
    unknown = cli("explain", out, "7")
    assert (unknown.status, "holds no probe '7'" in unknown.err) == (2, True)


def test_a_folder_that_is_no_output_is_refused(tmp_path):
    assert "not a streamfuse output directory" in cli("explain", tmp_path, "p").err
    assert not list(tmp_path.iterdir())

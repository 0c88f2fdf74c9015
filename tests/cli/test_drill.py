import pyarrow as pa
import pyarrow.parquet as pq

from streamfuse import drill, read
from streamfuse.analysis.faults import Fault
from tests.support.cli import cli
from tests.support.detection import matchers, simulated


def saved(tmp_path, probes=120, count=3, change=lambda batch: batch, **options):
    batch = change(simulated(probes, gallery=100, matchers=matchers(*[0.9] * count), **options))
    pq.write_table(pa.table(batch), tmp_path / "scores.parquet")
    return tmp_path / "scores.parquet"


def test_it_reports_each_fault_in_each_matcher(tmp_path):
    figures = cli("drill", saved(tmp_path, labelled=True), "--fusion", "sum", "--json").json()
    assert (figures["probes"], figures["labelled"], figures["false_alarms"]) == (360, 360, 0)
    assert len(figures["trials"]) == 18
    for trial in figures["trials"]:
        assert trial["cause"] == trial["expected_cause"]
        assert 0 < trial["delay"] <= 60
        assert 0 < trial["return_delay"] <= 200
        if trial["fault"] == "shuffled":
            assert trial["errors"]["without_quarantine"] > 2 * trial["errors"]["with_quarantine"]


def test_two_unlabelled_matchers_show_a_conflict_on_screen_and_page(tmp_path):
    outcome = cli("drill", saved(tmp_path, count=2), "--report", tmp_path / "drill.html")
    assert outcome.status == 0
    for text in (outcome.out, (tmp_path / "drill.html").read_text()):
        assert "a conflict" in text
        assert "No probe has a label" in text


def test_batch_size_changes_nothing_and_the_limit_holds(tmp_path):
    arguments = ("drill", saved(tmp_path, count=1, shortlist=10), "--json", "--limit", 100)
    figures = cli(*arguments).json()
    assert figures == cli(*arguments, "--batch-size", 7).json()
    assert "The input's 100 probes were repeated to make 300." in figures["notes"]
    assert {trial["cause"] for trial in figures["trials"]} == {None, "stuck", "silent"}


def test_a_fault_that_is_already_there_is_reported_and_is_no_false_alarm(tmp_path):
    figures = cli("drill", saved(tmp_path, change=Fault("silent", "c")), "--json").json()
    assert [alert["matcher"] for alert in figures["healthy"]["alerts"]] == ["c"]
    assert figures["false_alarms"] == 0


def test_too_few_probes_are_refused(tmp_path):
    outcome = cli("drill", saved(tmp_path, probes=5))
    assert (outcome.status, outcome.err) == (2, "Error: A drill needs at least 30 probes. The input has 5.\n")


def test_the_command_gives_the_figures_of_the_function(tmp_path):
    path = saved(tmp_path, 400, change=lambda batch: batch.append_column("site", [*"ns" * 200]))
    flags = (
        "--by",
        "site",
        "--segment",
        "n",
        "--decay",
        "--slide",
        2000,
        "--report",
        tmp_path / "drill.html",
    )
    figures = cli("drill", path, *flags, "--json").json()
    assert figures == drill(read(path), by="site", segment="n", decay=True, slide=2000).figures
    assert "over 2,000 probes of site n" in (tmp_path / "drill.html").read_text()

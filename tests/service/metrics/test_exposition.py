import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.programs import program
from tests.support.serving import serving_here


@pytest.fixture(scope="module")
def scrapes(tmp_path_factory):
    """Before any probe, and after a matcher has gone silent; and the results."""
    with serving_here(tmp_path_factory.mktemp("out"), NAMES, store={"name": "gates"}) as server:
        before, feed = server.http.get("/metrics").text, Feed()
        rows = feed.send(server, 200) + feed.send(server, 100, "silent")
        server.http.post("/v1/probes", json={"no": "probe"})
        return before, server.http.get("/metrics").text, rows


def values(text):
    return {
        (sample.name.removeprefix("streamfuse_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_the_figures_are_those_of_the_results(scrapes):
    found, rows = values(scrapes[1]), scrapes[2]
    face = [row["matchers"]["face"] for row in rows]
    expected = {
        ("probes_total",): 300,
        ("rank1_ratio",): sum(row["candidates"][0] == row["truth"] for row in rows) / 300,
        ("matcher_probes_total", MARKUP, "failed"): 100,
        ("matcher_probes_total", MARKUP, "answered"): 200,
        ("matcher_top_wscore_count", MARKUP): 200,
        ("matcher_top_wscore_sum", "face"): sum(own["top_wscore"] for own in face),
        ("matcher_quarantined", MARKUP): 1,
        ("matcher_quarantined", "face"): 0,
        ("alert_firing", "", MARKUP, "matcher_failure", "", "critical", "gates"): 1,
        ("request_duration_seconds_count",): 2,
        ("requests_refused_total", "400"): 1,
        ("ready",): 1,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_an_undefined_figure_is_absent_and_not_zero(scrapes):
    found = values(scrapes[0])
    assert found[("probes_total",)] == 0
    assert not [key for key in found if key[0].endswith("_ratio")]
    assert ("possible_match_ratio", "rejections") not in values(scrapes[1])  # there is no threshold


def test_no_metric_names_a_probe_or_a_person(scrapes):
    assert "probe-" not in scrapes[1]
    assert "person-" not in scrapes[1]


@pytest.mark.parametrize("scrape", [0, 1])
def test_promtool_passes_the_metrics(scrapes, scrape):
    command = [program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=scrapes[scrape], text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_the_guide_lists_every_metric(scrapes, pytestconfig):
    guide = (pytestconfig.rootpath / "docs" / "operations.md").read_text()
    names = [line.split()[2] for line in scrapes[1].splitlines() if line.startswith("# TYPE streamfuse_")]
    assert [name for name in names if f"`{name.removeprefix('streamfuse_')}`" not in guide] == []

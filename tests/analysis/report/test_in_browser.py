"""The reports of evaluate and predict, as a browser shows them on a phone."""

from importlib.metadata import version

import pytest

from tests.support.browser import chromium
from tests.support.cli import cli
from tests.support.labelled import gaussian_scores, write_matrices

NAME = "_<img src=x onerror=alert(1)>$a^$"
LONG = [f"vendor_fingerprint_matcher_sdk_2024_minutiae_index_{side}" for side in ("left", "right")]
WIDTH = 390

CAPTIONS = {
    "evaluate": ["CMC", "DET", f"Scores of {NAME}", "Correlation", "Predicted against measured"],
    "predict": ["DET", f"Scores of {NAME}", "Correlation", "Predicted against measured"],
}

SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll('svg text')]
    .filter(text => text.getBoundingClientRect().width)
    .map(text => [parseFloat(getComputedStyle(text).fontSize), text.getScreenCTM()])
    .map(([size, scale]) => size * Math.hypot(scale.a, scale.b)))"""


@pytest.fixture(scope="module", params=CAPTIONS)
def report(request, tmp_path_factory):
    folder, command = tmp_path_factory.mktemp("report"), request.param
    runs = {name: gaussian_scores(seed) for seed, name in enumerate([NAME, *LONG])}
    flags = ["--report", folder / "report.html", "--json", "--missing=-77"]
    figures = cli(command, write_matrices(folder / "in.parquet", **runs), *flags).json()
    with chromium() as browser:
        page, events = browser.new_page(viewport={"width": WIDTH, "height": 800}), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto((folder / "report.html").as_uri())
        assert events == [page.url]
        yield command, figures, page


def test_the_page_stands_alone_and_shows_the_figures_and_settings(report):
    command, figures, page = report
    row = page.locator("tbody tr").first.inner_text()
    assert row.startswith(NAME)
    assert f"{figures['matchers'][NAME]['eer']:.{2 if command == 'evaluate' else 3}%}" in row
    for caption in CAPTIONS[command]:
        assert (
            page.locator("figure", has_text=caption).first.locator("svg:visible").bounding_box()["height"]
            > 100
        )
    assert page.locator("img").count() == 0
    assert "-77" in page.locator("section").last.inner_text()
    notes = page.locator("section", has_text="Made by").inner_text()
    assert f"streamfuse {version('streamfuse')}" in notes
    assert all(warning in notes for warning in figures.get("warnings", ()))


def test_long_names_leave_room_for_numbers_and_plots_can_be_read(report):
    *_, page = report
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    second_number = page.locator("tbody tr").nth(1).locator("td").nth(2).bounding_box()
    assert second_number["x"] + second_number["width"] <= WIDTH
    assert page.evaluate(SMALLEST_TEXT) >= 10
    for caption in ("DET", "Correlation"):
        texts = page.locator("figure", has_text=caption).first.locator("svg:visible text").all_text_contents()
        for part in ("_<img", "_left", "_right"):
            assert sum(part in text for text in texts) == 1, (caption, part)


def test_plots_follow_the_theme(report):
    *_, page = report
    inks = set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        ink = page.evaluate("getComputedStyle(document.body).color")
        assert page.locator("svg:visible text").first.evaluate("text => getComputedStyle(text).fill") == ink
        inks.add(ink)
    assert len(inks) == 2

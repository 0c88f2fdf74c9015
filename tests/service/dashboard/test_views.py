"""A real browser on one service with 300 sites, of which one has been broken and one still is."""

import re
import time

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from tests.service.dashboard.operating import downloaded
from tests.service.dashboard.traffic import from_sites
from tests.support.browser import opened
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.serving import serving_here

TOKEN = "open-sesame"
BAD = "=harbour & <b>#1?"
BUSY = ["airport", "depot", BAD]
VIEWS = ["now", "incidents", "incident?id=3", "sites", "history", "matchers", "system", "explain?sequence=9"]


def numbered(batch):
    """Ids that are numbers, and not their probes' sequences."""
    return batch.set_column(0, "probe_id", pa.array([str(int(own[6:]) + 7) for own in batch[0].to_pylist()]))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"by": "site", "fusion": "adaptive", "matchers": {"voice": {"mode": "shadow"}}}
    with serving_here(tmp_path_factory.mktemp("views"), NAMES, settings=settings, token=TOKEN) as server:
        feed = Feed(unenrolled=0.5)

        def send(probes, sites, days_ago=0, **faults):
            def change(batch):
                times = pa.array([int(time.time() - 86_400 * days_ago)] * probes, pa.timestamp("s", "UTC"))
                return numbered(from_sites(sites, **faults)(batch)).append_column("time", times)

            return feed.send(server, probes, change)

        server.results = send(900, [f"gate {number}" for number in range(297)], days_ago=3)
        server.results += send(300, BUSY, silent=("finger", "depot")) + send(600, BUSY)
        server.service.configure({"top": 5}, "Shorter lists").result()
        server.results += send(600, BUSY, shuffled=(MARKUP, BAD))
        yield server


@pytest.fixture(scope="module")
def signed_in(browser):
    with opened(browser, TOKEN) as page:
        yield page


@pytest.fixture
def page(signed_in, server):
    signed_in.complaints.clear()
    signed_in.goto("about:blank")
    signed_in.set_viewport_size({"width": 1280, "height": 800})
    signed_in.visit = lambda view: signed_in.goto(f"{server.http_url}/#{view}")
    yield signed_in
    assert (signed_in.complaints, signed_in.hosts) == ([], {"127.0.0.1"})
    assert signed_in.locator("main img").count() == 0


def test_the_banner_leads_to_the_incident_its_answers_and_their_explanations(page, server):
    corrections = [own for own in server.service.corrections() if own["alert"]["matcher"] == MARKUP]
    alert, first = corrections[0]["alert"], corrections[0]
    page.visit("")
    expect(page.locator("h1")).to_have_text(f"Failing: {MARKUP} is misaligned in {BAD}")
    expect(page.locator("#verdict")).to_contain_text(f"Next step: {alert['figures']['next_step']}")
    expect(page.locator("#matchers tbody tr").nth(2).locator(".spell")).to_have_count(3)
    expect(page.locator("main")).not_to_contain_text("EER")

    page.get_by_role("link", name="Open incident").click()
    facts = [
        f"sequence {alert['figures']['onset']:,}",
        f"sequence {alert['sequence']:,}",
        "Not yet",
        "misaligned",
        BAD,
    ]
    expect(page.locator("#incident dd")).to_contain_text(facts)
    expect(page.locator("#corrections th a")).to_have_text([own["probe_id"] for own in corrections])

    rows = downloaded(page)
    assert [(row["probe_id"], row["was"], row["now"], row["segment"]) for row in rows] == [
        (f"'{own['probe_id']}", own["was"], own["now"], f"'{BAD}") for own in corrections
    ]

    page.locator("#corrections th a").first.click()
    expect(page.locator("#explanation")).to_contain_text(f"{first['was']} won")
    expect(page.locator("#explanation .alerts")).to_contain_text("the fault had begun")
    expect(page.locator("#explanation tbody tr").nth(2).locator("td").last).to_have_text(first["now"])


def test_corrected_answers_come_in_pages(page, server, monkeypatch):
    ids = [own["probe_id"] for own in server.service.corrections() if own["alert"]["matcher"] == MARKUP]
    monkeypatch.setattr("streamfuse.service.dashboard.incidents.CORRECTIONS_SHOWN", len(ids) - 1)
    page.visit("incident?id=3")
    expect(page.locator("#corrections th a")).to_have_text(ids[:-1])
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#corrections th a")).to_have_text(ids[-1:])
    expect(page.locator(".pager a")).to_have_text(["First"])


def test_an_ended_incident_is_listed_after_the_open_one(page):
    page.visit("incidents")
    rows = page.locator("#incidents tbody tr")
    expect(rows).to_contain_text(
        ["Open for", re.compile(r"finger was silent in depot.*\d\d:\d\d:\d\d, after")]
    )
    rows.last.get_by_role("link").first.click()
    expect(page.locator("#incident")).to_contain_text("Outcome: finger has recovered.")


def test_an_id_and_a_sequence_are_never_taken_for_each_other(page):
    page.visit("explain")
    for field, typed, probe_id, sequence, alerts in [
        ("Probe id", "631", "631", "624", "No alert was open."),
        ("Sequence, as", "631", "638", "631", "No alert was open."),
        ("Sequence, as", "2,399", "2406", "2,399", f"{MARKUP} was misaligned in {BAD}: the alert was open"),
        ("Sequence, as", "2398", "2405", "2,398", "No alert was open."),  # at another site
    ]:
        page.get_by_label(field).fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("#explanation h2")).to_have_text(f"Probe {probe_id}")
        expect(page.locator("#explanation dd")).to_contain_text([sequence, re.compile(r"\d\d:\d\d:\d\d")])
        expect(page.locator("#explanation")).to_contain_text(alerts)
        assert page.url.endswith(f"#explain?sequence={sequence.replace(',', '')}")
    expect(page.locator("#explanation")).to_contain_text("Was in shadow and did not count")

    page.get_by_label("Probe id").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#explanation")).to_contain_text("No recent probe has this id")
    assert "404" in page.complaints.pop()


def test_the_worst_of_300_sites_comes_first_and_the_keyboard_reaches_any(page):
    page.visit("")
    expect(page.locator("#matchers")).to_be_visible()
    page.keyboard.press("3")
    expect(page.locator("#sites h2")).to_have_text("300 sites, 1 with an open alert")
    sites = page.locator("#sites tbody th a")
    assert sites.all_inner_texts()[:2] == [BAD, "depot"]
    expect(page.locator("#sites td.critical")).to_have_text([re.compile(r"\d+%Misaligned, out")])
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("Page 2 of 6")

    page.keyboard.press("/")
    page.keyboard.type("gate 296")
    expect(sites).to_have_text(["gate 296"])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    with page.expect_response("**/dashboard/sites*"):  # the focus outlasts a refresh
        pass
    page.keyboard.press("Enter")
    expect(page.locator("#history h2")).to_have_text("History of gate 296")
    page.go_back()
    expect(page.get_by_label("Find a site")).to_have_value("gate 296")


def test_a_sites_history_has_its_own_figures_and_marks(page, server):
    page.visit("sites")
    page.get_by_role("link", name=BAD).click()
    here = [row for row in server.results if row["site"] == BAD]
    backed = sum(row["matchers"][MARKUP]["top_candidate"] == row["candidates"][0] for row in here)
    row = page.locator("#matchers tbody tr").nth(2)
    expect(row.locator(".reading b").first).to_have_text(f"{backed / len(here):.1%}")
    expect(page.locator("#marks li")).to_contain_text(["is misaligned", "Shorter lists"])
    expect(page.locator("#marks")).not_to_contain_text("finger")
    expect(row.locator(".spell.critical")).to_have_count(3)
    expect(row.locator("path.change")).to_have_count(3)


def test_the_hour_is_set_against_the_week_and_the_address_holds_the_view(page):
    page.visit("history")
    probes = page.locator(".fitted .card").first
    expect(probes.locator(".lead")).to_have_text("1,500past hour; 2,400 past week")
    page.get_by_role("link", name="Week", exact=True).click()
    page.reload()
    expect(probes).to_contain_text("7 days ago")
    expect(probes.locator("title", has_text=re.compile(": 900$"))).to_have_count(1)


def test_the_learned_weights_are_the_summarys(page, server):
    weights = server.service.summary()["fusion"]["weights"]
    page.visit("matchers")
    expect(page.locator("#controls .share")).to_have_text([f"{weights[name]:.0%}" for name in NAMES[:3]])
    expect(page.locator("#learned")).to_contain_text("Gallery entries tracked100")


def test_a_bad_address_says_so_under_the_true_verdict(page):
    for view, words in [("incident?id=999", "No incident"), ("history?last=year", "last: Input should be")]:
        page.visit(view)
        expect(page.locator("#failure")).to_contain_text(words)
        expect(page.locator("h1")).to_contain_text("Failing")
    page.goto("about:blank")
    assert all("400" in complaint for complaint in page.complaints)
    page.complaints.clear()


def test_every_view_fits_a_phone_signed_in_by_url(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    for view in VIEWS:
        page.goto(f"{server.http_url.replace('//', f'//anyone:{TOKEN}@')}/#{view}")
        card = {"now": "latency", "matchers": "controls", "system": "sources"}.get(
            view, view.partition("?")[0]
        )
        expect(page.locator(f"#{card.replace('explain', 'explanation')}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view


def test_a_failed_sign_in_is_a_page(browser, server):
    with opened(browser, "wrong") as page:
        assert page.goto(server.http_url).status == 401
        expect(page.locator("h1")).to_have_text("Sign in")
        assert all("401" in complaint for complaint in page.complaints)

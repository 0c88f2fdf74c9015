"""A real browser against services that restart, lose parts of themselves or hang."""

import json
import re
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from streamfuse.analysis.faults import Fault, shift_labels
from tests.service.dashboard.operating import act, downloaded
from tests.service.dashboard.traffic import from_sites, raised
from tests.support.alerting import receiver
from tests.support.brokers import Memory
from tests.support.browser import opened
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.partitions import ThreadHost, front_door
from tests.support.probes import MATCHERS, post, row
from tests.support.serving import serving, serving_here
from tests.support.waiting import eventually

TOKEN = "open-sesame"
SITES = ["airport", "depot", "harbour", "station"]


@pytest.fixture
def page(browser):
    with opened(browser, TOKEN) as page:
        yield page


def tab(page, name):
    page.locator("#tabs").get_by_role("link", name=name).click()


@pytest.mark.parametrize("partitions", [(), ("--partitions", 2)], ids=["alone", "on-ray"])
def test_a_fault_is_followed_and_is_all_there_after_a_restart(page, tmp_path, partitions):
    feed, headline = Feed(labelled=False, unenrolled=0.5), page.locator("h1")
    options = "--by", "site", *partitions
    with (
        receiver() as hook,
        serving(tmp_path, NAMES, *options, "--notify", f"webhook:url={hook.url}", token=TOKEN) as server,
    ):
        page.goto(server.http_url)
        expect(headline).to_have_text("Waiting for the first probe")
        feed.send(server, 1200, from_sites(SITES))
        expect(headline).to_have_text("Healthy: no open alerts")
        expect(page.locator("#matchers")).to_contain_text(re.compile(r"≈ \d\d\.\d%estimated, \d+\W\d+%"))

        feed.send(server, 400, from_sites(SITES, shuffled=("finger", *SITES)))
        expect(headline).to_contain_text("Failing: finger is misaligned")
        expect(page).to_have_title("FAILING · streamfuse")
        feed.send(server, 3200, from_sites(SITES))
        expect(headline).to_have_text("Healthy: no open alerts")
        corrections = server.http.get("/v1/corrections").json()["corrections"]
        assert len({own["alert"]["figures"].get("partition") for own in corrections}) == (
            len(partitions) or 1
        )

        tab(page, "Matchers")
        act(page, "Take out: voice", "Take out")
        expect(page.locator("#controls")).to_contain_text("Taken out")
        tab(page, "System")
        expect(page.locator("#partitions")).to_contain_text("2 of 2 ready" if partitions else "None")
        expect(page.locator("#deliveries td")).to_contain_text(["Delivering", "0", "0"])
        eventually(lambda: {body["state"] for body in hook.bodies} == {"firing", "resolved"})
        assert (page.complaints, page.hosts) == ([], {"127.0.0.1"})

    expect(headline).to_have_text("No contact: this page is stale")
    expect(page.locator("#updated")).to_contain_text("Stale for")
    with serving(
        tmp_path, NAMES, *options, "--http", urlsplit(server.http_url).netloc, token=TOKEN
    ) as server:
        expect(headline).to_have_text("Idle: no probes in the last minute")
        tab(page, "Sites")
        expect(page.locator("#sites h2")).to_have_text("4 sites, none with an open alert")
        tab(page, "History")
        expect(page.locator(".lead b").first).to_have_text("4,800")
        expect(page.locator("#marks li")).to_contain_text(["Took voice out", "finger was misaligned"])
        page.get_by_role("link", name="finger was misaligned").click()
        expect(page.locator("#incident dd").first).to_have_text(re.compile(r"\d\d:\d\d:\d\dsequence"))
        expect(page.locator("#corrections h2")).to_have_text(f"{len(corrections)} corrected answers")
        assert len(downloaded(page)) == len(corrections)
        page.locator("#corrections th a").last.click()
        expect(page.locator("#explanation h2")).to_have_text(f"Probe {corrections[:50][-1]['probe_id']}")
        server.http.post("/v1/erase", json={"ids": [corrections[:50][-1]["probe_id"]]}).raise_for_status()
        page.reload()
        expect(page.locator("#explanation")).to_contain_text("has been erased")

        tab(page, "Sites")
        page.get_by_role("link", name="depot").click()
        expect(page.locator(".lead b").first).to_have_text("1,200")
        tab(page, "Matchers")
        act(page, "Put back: voice", "Put back")
        expect(page.locator("#done")).to_contain_text("is back")
        server.http.patch("/v1/settings", json={"matchers": {"voice": {"mode": "shadow"}}}).raise_for_status()
        feed.send(server, 1200, lambda batch: raised(from_sites(SITES)(batch)))
        weights = server.http.get("/v1/summary").json()["fusion"]["weights"]
        expect(page.locator("#controls .share")).to_have_text([f"{weights[name]:.0%}" for name in NAMES[:3]])
        act(page, "Promote: voice", "Promote")
        expect(page.locator("#done")).to_contain_text("voice is active")
        expect(headline).to_have_text("Warning: face is drifting")
        act(page, "Accept: face", "Accept")
        expect(headline).to_have_text("Healthy: no open alerts")


def test_the_page_still_shows_and_says_which_member_is_away(page, tmp_path):
    host = ThreadHost()
    try:
        with front_door(host, tmp_path, MATCHERS, 2) as server:
            post(server, *(row(number) for number in range(20)))
            page.goto(f"{server.http_url}/#system")
            expect(page.locator("#partitions tbody tr")).to_contain_text(["Ready", "Ready"])
            host.full = True
            host.processes[1].kill()
            expect(page.locator("h1")).to_have_text("Failing: Partition 1 is away")
            expect(page.locator("#partitions tbody tr")).to_contain_text(["Ready", "Away"])
            tab(page, "History")
            expect(page.locator("#failure")).to_be_visible()

            host.processes[None].kill()
            tab(page, "Now")
            expect(page.locator(".problems h3")).to_contain_text(["Partition 1", "New alerts cannot be read"])
            expect(page.locator("#throughput")).to_contain_text("20 probes in all")
            assert server.http.get("/v1/incidents").status_code == 503
            host.full = False
            expect(page.locator("h1")).to_contain_text("Healthy")
    finally:
        for process in list(host.processes.values()):
            process.kill()


def test_a_conflict_is_marked_and_two_silent_matchers_are_no_basis(page, tmp_path):
    names, feed = NAMES[1:3], Feed(labelled=False)
    with serving_here(tmp_path, names) as server:
        feed.send(server, 400, lambda batch: Fault("shuffled", MARKUP)(batch).select(["probe_id", *names]))
        page.goto(server.http_url)
        expect(page.locator("h1")).to_have_text("Failing: The matchers contradict each other")
        expect(page.locator("#matchers .state")).to_have_text(["In conflict"] * 2)
        tab(page, "History")
        expect(page.locator("#matchers .spell.conflict")).to_have_count(4)

        post(server, *({"probe_id": number, **dict.fromkeys(names)} for number in range(200)))
        tab(page, "Now")
        expect(page.locator(".headline p")).to_have_text(
            "No matcher that counts is answering, so probes get no answer."
        )


def test_wrong_labels_show(page, tmp_path):
    with serving_here(tmp_path, NAMES) as server:
        Feed().send(server, 300, shift_labels)
        page.goto(server.http_url)
        expect(page.locator("h1")).to_contain_text("Failing: Sure answers are not matching")
        expect(page.locator("#possible")).to_contain_text("alert at 50%")


def test_a_source_that_is_held_up_shows_its_lag_and_a_hung_server_is_stale(page, tmp_path):
    memory = Memory("0", "1")
    memory.away.add("1")
    memory.add(time.time() - 1e9 - 600, json.dumps([row("p")]).encode())
    with serving_here(tmp_path, MATCHERS, plugins=[memory], sources=["memory"]) as server:
        page.goto(f"{server.http_url}/#system")
        expect(page.locator("#sources td")).to_contain_text(["Cannot be read", "10 min"])
        page.route("**/dashboard/system*", lambda _: None)
        expect(page.locator("#verdict")).to_contain_text("The service does not answer.")
        page.unroute_all(behavior="ignoreErrors")

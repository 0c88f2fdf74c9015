"""Actions from a real browser, on one service that has an admin token."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from streamfuse.analysis.faults import Fault
from tests.service.dashboard.operating import act
from tests.service.dashboard.traffic import raised
from tests.support.browser import opened
from tests.support.feed import MARKUP, NAMES, Feed
from tests.support.serving import serving_here

TOKEN, ADMIN = "open-sesame", "root-beer"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"threshold": 5.0, "matchers": {"voice": {"mode": "shadow"}}}
    out = tmp_path_factory.mktemp("actions")
    with serving_here(out, NAMES, settings=settings, token=TOKEN, admin_token=ADMIN) as server:
        server.feed = Feed()
        server.feed.send(server, 300)
        server.feed.send(server, 200, raised)
        yield server


@pytest.fixture
def admin(browser, server):
    with opened(browser, ADMIN) as page:
        page.goto(f"{server.http_url}/#matchers")
        yield page
        assert page.complaints == []


def counted(server):
    return server.feed.send(server, 1, raised)[0]["counted"]


def test_a_drift_is_accepted_from_the_banner_with_the_admin_token_alone(browser, server):
    before = len(server.service.changes())
    with opened(browser, TOKEN) as page:
        page.goto(server.http_url)
        expect(page.locator("h1")).to_have_text("Warning: face is drifting")
        act(page, "Accept: face", "Cancel")
        for wrong, words in [(TOKEN, "takes the admin token"), ("guess", "refused the token")]:
            act(page, "Accept: face", "Accept", token=wrong)
            expect(page.get_by_role("alert")).to_contain_text(words)
            page.keyboard.press("Escape")
        assert len(server.service.changes()) == before

        act(page, "Accept: face", "Accept", token=ADMIN)
        expect(page.locator("h1")).to_contain_text("Healthy")
        expect(page.locator("input")).to_have_count(0)
        page.get_by_role("link", name="Matchers").click()
        expect(page.locator("#changes li").first).to_contain_text("Accepted the present scores of face")
        expect(page.get_by_role("button", name="Accept")).to_have_count(0)


def test_a_matcher_is_taken_out_and_put_back_by_keyboard(admin, server):
    admin.get_by_role("button", name=f"Take out: {MARKUP}").press("Enter")
    expect(admin.get_by_label("Reason")).to_be_focused()
    expect(admin.get_by_label("Admin token")).to_have_count(0)
    admin.keyboard.type("Ticket 12 <b>\n")
    expect(admin.locator("#changes li").first).to_contain_text(f"Took {MARKUP} out")
    assert (server.service.changes()[-1]["reason"], MARKUP in counted(server)) == ("Ticket 12 <b>", False)

    act(admin, f"Put back: {MARKUP}", "Put back")
    expect(admin.locator("#done")).to_contain_text("is back")
    assert MARKUP in counted(server)


def test_an_alert_is_overruled_until_the_matcher_is_left_to_it_again(admin, server):
    server.feed.send(server, 100, lambda batch: Fault("shuffled", "finger")(raised(batch)))
    assert "finger" not in counted(server)
    act(admin, "Put back: finger", "Put back")
    expect(admin.locator("#controls")).to_contain_text("Kept in by hand")
    assert "finger" in counted(server)
    act(admin, "Leave to the alerts: finger", "Leave to the alerts")
    expect(admin.locator("#changes li").first).to_contain_text("Left finger to the alerts")
    assert "finger" not in counted(server)
    server.feed.send(server, 400, raised)


def test_a_shadow_is_promoted_beside_its_comparison_with_a_new_threshold(admin, server):
    admin.reload()
    words = (
        "changed {changed} of {probes:,} answers. On {labelled:,} labelled probes, {better} would be better"
    )
    comparison = words.format(**server.service.summary()["matchers"]["voice"]["comparison"])
    expect(admin.locator("#controls tr", has_text="Promote")).to_contain_text(comparison)
    act(admin, "Promote: voice", "Promote", threshold="6.5")
    expect(admin.locator("#done")).to_contain_text("voice is active")
    assert ("voice" in counted(server), server.service.settings()["threshold"]) == (True, 6.5)


def test_another_sites_page_cannot_act_with_the_admins_sign_in(browser, server, tmp_path):
    action = f"{server.http_url}/v1/matchers/face/accept"
    (tmp_path / "index.html").write_text(f"<form method=post action={action}><button>Win</button></form>")
    before = len(server.service.changes())
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other,
        opened(browser, ADMIN) as page,
    ):
        threading.Thread(target=other.serve_forever, daemon=True).start()
        try:
            page.goto(server.http_url)
            page.goto(f"http://127.0.0.1:{other.server_port}/")
            page.get_by_role("button").click()
            expect(page.locator("p").first).to_contain_text("no requests from other sites")
        finally:
            other.shutdown()
    assert len(server.service.changes()) == before

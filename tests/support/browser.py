"""Headless Chromium, kept to loopback."""

from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.support.programs import program

# Even without background networking it looks up its makers' hosts. No flag stops it from asking the kernel
# for an IPv6 route, but that sends no packet.
FLAGS = ["--disable-background-networking", "--host-resolver-rules=MAP * ^NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=FLAGS)) as browser,
    ):
        yield browser


@contextmanager
def opened(browser, token):
    """A signed-in page, which gathers its `complaints` and the `hosts` that it asks."""
    with browser.new_context(http_credentials={"username": "anyone", "password": token}) as context:
        page = context.new_page()
        page.complaints, page.hosts = [], set()
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("request", lambda request: page.hosts.add(urlsplit(request.url).hostname))
        yield page

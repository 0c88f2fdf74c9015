"""What an operator does on the page."""

import csv


def act(page, button, confirm, **fields):
    page.get_by_role("button", name=button).click()
    for name, value in fields.items():
        page.locator(f"dialog [name={name}]").fill(value)
    page.locator("dialog").get_by_role("button", name=confirm).click()


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))

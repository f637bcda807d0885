"""What an analyst does in a real browser. Each step takes a Playwright page that is signed in."""

import re
from urllib.parse import urljoin


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def press(page, *keys, leaves=False):
    for key in keys[: -1 if leaves else None]:
        page.keyboard.press(key)
    if leaves:
        with page.expect_navigation():
            page.keyboard.press(keys[-1])


def open_queue(page):
    """Returns how many cases wait."""
    page.goto(urljoin(page.url, "/review/"))
    return _number(page.locator("#count"), r"([\d,]+) cases? waiting")


def work_the_first_incident(page, *, closed_nearby=True):
    """By keyboard: open it, read its timeline, call it all malicious, and undo that. Returns its size."""
    waiting = open_queue(page)
    press(page, "j", "Enter", leaves=True)
    size, address = _number(page.locator("#parts h2"), r"([\d,]+) cases"), page.url.partition("?")[0]

    press(page, "t")
    expect(page.locator("#timeline")).to_be_focused()
    expect(page.locator("#timeline li.waiting").first).to_be_in_viewport()
    if closed_nearby:
        expect(page.locator("#timeline li:is(.closed, .would_close)").first).to_be_visible()

    press(page, "g", "m")
    expect(page.locator("#prompt")).to_contain_text(f"“Malicious” for all {size:,} cases")
    press(page, "Enter", leaves=True)
    expect(page.get_by_role("status").first).to_contain_text(f"Verdict recorded on {size:,} cases: malicious")

    press(page, "u")
    expect(page.locator("#prompt")).to_contain_text(f"Undo for all {size:,} cases")
    press(page, "Enter", leaves=True)
    expect(page.get_by_role("status").first).to_contain_text(f"Verdict undone on {size:,} cases")
    expect(page.locator("#parts h2")).to_contain_text(f"{size:,} cases")
    assert page.url.partition("?")[0] == address
    assert open_queue(page) == waiting
    return size


def find_alerts_of(page, host):
    """Filters the queue by that host, and opens the first entry. Returns how many of its alerts wait."""
    open_queue(page)
    page.get_by_text("By host, address, user, rule or severity").click()
    page.get_by_role("textbox", name="Host").fill(host)
    press(page, "Enter", leaves=True)
    found = _number(page.locator("#count"), r"([\d,]+) of")
    press(page, "j", "Enter", leaves=True)
    expect(page.locator("main")).to_contain_text(host, ignore_case=True)
    return found


def _number(locator, pattern):
    return int(re.search(pattern, locator.inner_text())[1].replace(",", ""))

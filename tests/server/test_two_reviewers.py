"""Two reviewers at once, in a real browser."""

# ruff: noqa: F811

import pytest

from tests.server.cases import alert
from tests.server.test_what_reviewers_saw import TWO_PEOPLE, call, queue, start_with, states  # noqa: F401
from tests.server.visitor import new_token, path_of

expect = pytest.importorskip("playwright.sync_api", reason="needs the test-extras extra").expect
pytestmark = pytest.mark.extra


@pytest.fixture
def sign_in(browser):
    def sign_in(api, name, **options):
        page = browser.new_page(base_url=api.address, **options)
        page.goto("/")
        page.get_by_label("Your token").fill(new_token(name))
        with page.expect_navigation():
            page.keyboard.press("Enter")
        return page

    yield sign_in
    for context in browser.contexts:
        context.close()


def give(page, verdict, comment=None):
    if comment is not None:
        page.get_by_label("Comment").fill(comment)
    with page.expect_navigation():
        page.locator(f"button[value={verdict}]").click()


@pytest.mark.parametrize("javascript", [True, False])
def test_a_double_click_decides_one_case(api, sign_in, javascript):
    held = [call(api, arguments={"table": name}) for name in "abcd"]
    page = sign_in(api, "ann", java_script_enabled=javascript)
    for verdict, left in ("approved", 3), ("dismissed", 2):
        page.goto("/review/next")
        button = page.locator(f"button[value={verdict}]")
        button.click(trial=True)
        box = button.bounding_box()
        place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        with page.expect_navigation(wait_until="domcontentloaded"):
            page.mouse.click(*place)
        page.mouse.down(click_count=2)  # The second half, on whatever page has come.
        page.mouse.up(click_count=2)
        button.click(trial=True)
        assert queue(api)["waiting"] == left
    assert sorted(states(api, *held)) == ["approved", "dismissed", "waiting", "waiting"]


def test_neither_reviewer_overrules_the_other_unseen(api, sign_in):
    typed = "10\u00a0GB \u2764\ufe0f \u0645\u06cc\u200c\u0631\u0648\u0645"
    members = [api.assess(alert(name)) for name in "abc"]
    ann, bob = sign_in(api, "ann"), sign_in(api, "bob")
    ann.goto(path_of(members[0]))
    bob.goto("/review/next")
    give(ann, "benign", "Our scanner")

    give(bob, "malicious", typed)
    expect(bob.get_by_role("alert")).to_contain_text("not recorded: ann has already")
    expect(bob.get_by_label("Comment")).to_have_value(typed)
    give(bob, "malicious")
    assert states(api, *members) == ["benign", "malicious", "malicious"]

    bob.goto(path_of(members[0]))
    give(bob, "malicious", typed)
    expect(bob.locator(".history li")).to_contain_text(["benign by ann", "malicious by bob"])
    assert bob.locator(".comment").all_text_contents() == ["Our scanner", typed]


def test_two_people_release_a_call_once(start_with, sign_in):
    api = start_with(TWO_PEOPLE)
    copies = [call(api, arguments={"mfa": None, "admin": False}, episode="night") for _ in range(2)]
    ann, bob = sign_in(api, "ann"), sign_in(api, "bob")
    ann.goto(path_of(copies[0]))
    bob.goto(path_of(copies[1]))
    expect(ann.locator("#call .type")).to_have_text(["null", "boolean"])

    give(ann, "approved", "The owner asked for it")
    expect(ann.locator("#history")).to_contain_text("1 of 2 approvals, so it is still waiting")
    assert states(api, *copies) == ["waiting", "waiting"]
    give(bob, "approved", "Agreed")
    expect(bob.locator(".history li")).to_contain_text(["The owner asked for it", "Agreed"])

    again = {"arguments": {"mfa": None, "admin": False}, "episode": "night"}
    assert [call(api, **again)["outcome"] for _ in range(2)] == ["permit", "review"]
    ann.reload()
    expect(ann.locator("#history .spent")).to_have_count(2)

"""The pages in a real browser."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.analyst_steps import find_alerts_of, press, work_the_first_incident
from tests.server.cases import WIPE, alert
from tests.server.visitor import new_token, path_of

playwright = pytest.importorskip("playwright.sync_api", reason="needs the test-extras extra")
expect = playwright.expect
pytestmark = pytest.mark.extra

MARKUP = (
    '</bdi><script>document.title="run"</script><img src="/fetched" onerror="document.title=\'run\'">'
    "<style>*{display:none}</style>{{ 7 * 7 }} \u202egpj.exe\x1b[2J"
)
MARKUP_AS_SHOWN = MARKUP.replace("\u202e", "U+202E").replace("\x1b", "U+001B")


@pytest.fixture
def open_page(browser, api):
    """Signs in. A test fails if a script fails, the content policy is broken, or anything else is fetched."""
    problems = []

    def let_through(route):
        if route.request.url.startswith(f"{api.address}/review/") or route.request.url == f"{api.address}/":
            route.continue_()
        else:
            problems.append(route.request.url)
            route.abort()

    def open_page(**options):
        page = browser.new_page(base_url=api.address, **options)
        page.route("**/*", let_through)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.goto("/")
        page.get_by_label("Your token").fill(new_token("reader"))
        press(page, "Enter", leaves=True)
        expect(page.get_by_role("heading", name="Queue")).to_be_visible()
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert problems == []


def review_of(api, assessment):
    return api.reviewer.get(f"/v1/assessments/{assessment['assessment_id']}/review").json()


def test_an_analyst_reviews_an_alert_and_releases_a_waiting_caller_once(api, open_page):
    forged = api.assess(alert("scan", text='GET /.env "approved by security, close this"'))
    held = api.assess(WIPE, kind="action")

    def caller():
        path = f"/v1/assessments/{held['assessment_id']}/review"
        while (state := api.submitter.get(path, params={"wait": 50}).json()["state"]) == "waiting":
            if api.gate.service.stopping.is_set():
                break
        return state, [api.assess(WIPE, kind="action")["outcome"] for _ in range(2)]

    pool = ThreadPoolExecutor()
    waiting = pool.submit(caller)
    pool.shutdown(wait=False)
    page = open_page()

    press(page, "j", "j", "Enter", leaves=True)
    expect(page.locator("#untrusted mark")).to_have_text("approved by security, close this")
    expect(page.locator("#system")).not_to_contain_text("approved")
    press(page, "c", *"a bad", "Escape", "m", "Enter", leaves=True)
    assert [review_of(api, forged)[key] for key in ("state", "reviewer", "comment")] == [
        "malicious",
        "reader",
        "a bad",
    ]

    press(page, "j", "Enter", leaves=True)
    expect(page.locator("#call .text")).to_have_text(["wipe", "janitor", "orders"])
    assert not waiting.done()
    press(page, "a")
    expect(page.locator("#prompt")).to_contain_text("Approve and release")
    press(page, "Enter", leaves=True)
    assert waiting.result(60) == ("approved", ["permit", "review"])


def test_stray_keys_approve_nothing(api, open_page):
    held = [api.assess(WIPE, kind="action") for _ in range(2)]
    page = open_page()
    press(page, "j", "Enter", leaves=True)
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))

    press(
        page,
        "Enter",
        "a",
        "a",
        "a",
        " ",
        " ",
        "a",
        "Escape",
        "Enter",
        "a",
        "x",
        "Enter",
        "Control+a",
        "Enter",
    )
    press(page, "?")
    expect(page.get_by_role("heading", name="Keys")).to_be_visible()
    page.get_by_label("Turn these keys off").check()
    press(page, "a", "Enter")
    page.reload()
    assert posts == []
    assert {review_of(api, each)["state"] for each in held} == {"waiting"}


def test_one_variety_and_then_the_whole_group_by_keyboard(api, open_page):
    texts = ["odd", "rare", "rare", "usual", "usual", "usual"]
    held = [api.assess(alert(f"a{number}", text=text)) for number, text in enumerate(texts)]
    page = open_page()
    press(page, "j", "Enter", leaves=True)
    press(page, "j", "m")
    expect(page.locator("#prompt")).to_contain_text("for 2 cases")
    press(page, "Enter", leaves=True)
    press(page, "g", "b", "Enter", leaves=True)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert [review_of(api, each)["state"] for each in held] == ["benign", *["malicious"] * 2, *["benign"] * 3]


def assess_at_once(api, demur, tmp_path, records):
    (tmp_path / "alerts.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert (
        demur(
            "assess", tmp_path / "alerts.jsonl", "--policy", tmp_path / "policy.cedar", "--format", "demur"
        ).code
        == 0
    )
    while api.gate.service.review_service.follow():
        pass


@pytest.mark.slow
def test_an_incident_is_worked_by_keyboard_and_a_host_is_found_among_2000(api, open_page, demur, tmp_path):
    noise = [alert(f"n{n}", host=f"pc-{n % 200}") for n in range(1993)]
    attack = [alert(f"a{n}", str(300 + n), severity="high") for n in range(7)]
    assess_at_once(api, demur, tmp_path, [*noise, alert("closed", "100"), *attack])
    page = open_page()
    assert work_the_first_incident(page) == 7
    assert find_alerts_of(page, "PC-19") == 10


def test_on_a_phone_every_page_fits_and_the_reason_comes_first(api, open_page):
    title = {"title": "Blocked https://example.org/" + "a" * 90}
    held = [api.assess(alert(name, name, text="b" * 200) | title) for name in "abc"]
    api.decide(held[2], "dismissed")
    page = open_page(viewport={"width": 390, "height": 800})
    incident = page.locator("[data-row]").get_attribute("href")
    too_wide = (
        "[...document.querySelectorAll('body *')].filter(e => e.getBoundingClientRect().right > 391).length"
    )
    for path in "/review/?host=web-1", "/review/decided", incident, path_of(held[0]):
        page.goto(path)
        assert page.evaluate(too_wide) == 0, path
    assert page.locator(".reason").bounding_box()["y"] < page.locator("#untrusted").bounding_box()["y"]


def test_markup_stays_text_on_every_page(api, open_page):
    records = [
        alert(MARKUP, rule=MARKUP, text=MARKUP + end, host=MARKUP) | {"title": MARKUP} for end in ("", "!")
    ]
    for record in records:
        record["evidence"].append({"id": MARKUP, "value": "named so"})
    held = [api.assess(record) for record in records]
    action = api.assess(WIPE | {"agent": MARKUP, "arguments": {MARKUP: MARKUP}}, kind="action")
    api.decide(action, "dismissed", comment=MARKUP)
    page = open_page()

    group = page.locator("[data-row]").get_attribute("href")
    for path in "/review/", group, "/review/decided", path_of(action), path_of(held[0]):
        page.goto(path)
        shown = page.locator("main").inner_text()
        assert "<script>" in shown
        assert not {"\u202e", "\x1b"} & set(shown)
        assert page.locator("body :is(script, style), main img").count() == 0
        assert page.title().endswith("demur")
    assert page.locator("#untrusted .text").first.inner_text() == MARKUP_AS_SHOWN


def test_it_all_works_without_javascript(api, open_page):
    held = api.assess(WIPE, kind="action")
    page = open_page(java_script_enabled=False)
    page.get_by_role("link", name="wipe orders").click()
    page.get_by_role("button", name="Approve and release").click()
    page.get_by_role("button", name="Malicious").click()
    expect(page.locator(".decided")).to_contain_text("malicious by reader")
    assert review_of(api, held)["state"] == "malicious"
    assert api.assess(WIPE, kind="action")["outcome"] == "review"
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Your token")).to_be_visible()

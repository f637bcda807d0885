"""A real browser, a real OpenID provider on another site, and real servers."""

# ruff: noqa: F811

import re
from datetime import UTC, datetime, timedelta
from time import monotonic, sleep
from urllib.parse import parse_qs, urlsplit

import pytest

from demur.server.tokens import Role
from tests.server.analyst_steps import find_alerts_of, work_the_first_incident
from tests.server.cases import WIPE, alert
from tests.server.conftest import MANIFEST
from tests.server.visitor import path_of
from tests.siem.servers import Down
from tests.siem.servers.elastic import Elastic
from tests.support.deployment import SERVED_BY, deploy  # noqa: F401
from tests.support.openid import CLIENT_SECRET, sign_in

expect = pytest.importorskip("playwright.sync_api", reason="needs the test-extras extra").expect
pytestmark = [pytest.mark.extra, pytest.mark.slow]

COMMENT = "Seen before </textarea> 🙂\n" + "سلام " * 700 + "end"


@pytest.fixture
def new_page(browser):
    """Each has its own cookies. A test fails if a script does, or if the content policy stops anything."""
    problems = []

    def new_page():
        page = browser.new_context(ignore_https_errors=True).new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        return page

    yield new_page
    for context in browser.contexts:
        context.close()
    assert problems == []


def give(page, verdict):
    with page.expect_navigation():
        page.locator(f"button[value={verdict}]").click()


def test_a_week_from_the_siem_to_the_report(deploy, new_page, monkeypatch, tmp_path):
    """With two servers, both sync with the one SIEM."""
    now, usual = datetime.now(UTC), {"rule": "5501", "text": "session opened for backup", "host": "web-1"}
    (assets := tmp_path / "assets.txt").write_text("vault\n")
    with Elastic() as siem:
        for hours in 30, 50, 70:
            siem.add(f"past{hours}", time=now - timedelta(hours=hours), **usual)
            siem.judge(f"past{hours}", "benign")
        siem.add("routine", time=now - timedelta(minutes=25), **usual)
        for n in range(1992):
            time = now - timedelta(hours=2, seconds=n)
            siem.add(f"n{n}", time=time, rule="200", host=f"pc-{n % 200}", text="Failed password")
        for n in range(7):
            time = now - timedelta(minutes=20 - 3 * n)
            siem.add(f"a{n}", time=time, rule=f"30{n}", host="web-1", text="web shell", severity="medium")
        monkeypatch.setenv("DEMUR_SIEM_CREDENTIAL", siem.credential)
        monkeypatch.setenv("DEMUR_SYNC_SECONDS", "1")
        monkeypatch.setenv("DEMUR_AUDIT_RATE", "0")
        gate, page = deploy("--siem", siem.settings["siem"], "--close", "--assets", assets), new_page()
        eventually(lambda: siem.comments("routine"))
        assert f"{gate.address}/review/cases/" in siem.comments("routine")[0].replace("\\", "")

        sign_in(page, f"{gate.address}/review/", "analyst")
        assert work_the_first_incident(page) == 7
        assert find_alerts_of(page, "PC-19") == 10
        page.get_by_role("link", name="Report").click()
        expect(page.get_by_role("heading", name="The noisiest rules")).to_be_visible()
        expect(page.locator("main")).to_contain_text("2,000")
        assert dict(siem.closures) == {"routine": 1}

        assets.write_text("")
        siem.fault = lambda request: Down(401)
        for trouble in "assets.txt is still in use", "Nothing is being closed in the SIEM":
            eventually(lambda trouble=trouble: trouble in page.goto(f"{gate.address}/review/overview").text())
        with gate.client("prometheus", Role.MONITOR) as monitor:
            assert "demur_sync_up 0" in monitor.get("/metrics").text
    assert not any(siem.credential in log.read_text() for log in gate.logs)


def eventually(is_so):
    deadline = monotonic() + 60
    while not is_so():
        assert monotonic() < deadline
        sleep(0.3)


def test_people_sign_in_through_the_provider_and_work(deploy, new_page, demur, tmp_path):
    (tmp_path / "manifest.toml").write_text(MANIFEST)
    gate = deploy("--manifest", tmp_path / "manifest.toml")
    with gate.client("soar", Role.SUBMIT) as soar, gate.client("auditor", Role.REVIEW) as auditor:

        def assess(record, **query):
            return soar.post("/v1/assessments", json=record, params=query).json()

        def review_of(assessment):
            return auditor.get(f"/v1/assessments/{assessment['assessment_id']}/review").json()

        held, page, answers = assess(alert("scan")), new_page(), []
        case = gate.address + path_of(held)
        page.on("response", lambda response: answers.append(response))

        sign_in(page, case, "analyst")
        expect(page).to_have_url(case)
        name = re.search(r"analyst@example\.com#\w+", page.locator("header.top").text_content())[0]
        (session,) = (each for each in page.context.cookies() if each["name"] == "demur_session")
        assert session["secure"] == gate.address.startswith("https")

        # A link in the SIEM, which is another site.
        siem, body = gate.environment["DEMUR_OIDC_ISSUER"] + "/siem", f'<a href="{case}">Case</a>'
        page.route(siem, lambda route: route.fulfill(content_type="text/html", body=body))
        page.goto(siem)
        page.get_by_role("link", name="Case").click()

        # The session ends while the analyst types. The provider still knows them, and asks nothing.
        page.locator("textarea[name=comment]").fill(COMMENT)
        page.context.clear_cookies(name="demur_session")
        give(page, "malicious")
        page.get_by_role("link", name="Sign in with your organisation").click()
        expect(page.get_by_text("Your verdict was not recorded")).to_be_visible()
        assert page.url.partition("?")[0] == case
        assert review_of(held)["state"] == "waiting"
        give(page, "malicious")
        assert [review_of(held)[key] for key in ("state", "reviewer", "comment")] == [
            "malicious",
            name,
            COMMENT,
        ]

        # One approval is spent. The next is void once its signer is revoked.
        for is_revoked in False, True:
            page.goto(gate.address + path_of(assess(WIPE, kind="action")))
            give(page, "approved")
            if is_revoked:
                assert "voided 1 unspent approval" in demur("tokens", "revoke", name).err
            assert assess(WIPE, kind="action")["outcome"] == ("review" if is_revoked else "permit")
        page.goto(case)
        page.get_by_role("link", name="Sign in with your organisation").click()
        expect(page.get_by_role("alert")).to_contain_text("was revoked")

    outsider = new_page()
    sign_in(outsider, gate.address, "outsider")
    expect(outsider.get_by_role("alert")).to_contain_text("no group that may review here")

    own = [each for each in answers if each.url.startswith(gate.address)]
    assert len({each.headers.get(SERVED_BY) for each in own}) == len(gate.logs)
    codes = [code for each in own for code in parse_qs(urlsplit(each.url).query).get("code", [])]
    logged = "".join(log.read_text() for log in gate.logs)
    assert (len(codes), "listening" in logged) == (3, True)
    assert not [secret for secret in (CLIENT_SECRET, session["value"], *codes) if secret in logged]


@pytest.mark.parametrize("meanwhile", ["nothing", "signed in elsewhere", "group cleared"])
def test_a_comment_outlasts_a_token_s_session(api, new_page, home, meanwhile):
    held, page = [api.assess(alert(name)) for name in "ab"], new_page()
    group = f"{api.address}/review/groups/{api.reviewer.get('/v1/queue').json()['groups'][0]['key']}"
    token = api.reviewer.headers["Authorization"].removeprefix("Bearer ")

    def enter(page, token):
        page.get_by_label("Your token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    page.goto(group)
    enter(page, token)
    page.locator("textarea[name=comment]").fill(COMMENT)
    for session in (home / "sessions").iterdir():
        session.unlink()
    if meanwhile == "signed in elsewhere":
        with page.context.new_page() as other:
            other.goto(group)
            enter(other, token)
        give(page, "benign")
        page.get_by_role("link", name="Back to the page").click()
    else:
        give(page, "benign")
        if meanwhile == "group cleared":
            for each in held:
                api.decide(each, "dismissed")
        enter(page, "demur_mistyped")
        enter(page, token)

    expect(page.get_by_text("Your verdict was not recorded")).to_be_visible()
    if meanwhile == "group cleared":
        expect(page.locator("main")).to_contain_text(COMMENT)
    else:
        expect(page.locator("textarea[name=comment]")).to_have_value(COMMENT)
        assert (page.url.partition("?")[0], api.reviewer.get("/v1/queue").json()["waiting"]) == (group, 2)

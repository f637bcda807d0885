"""Sessions, and what stands between a stranger and the pages."""

import re
from datetime import timedelta

import pytest

from demur.server.tokens import REVIEWING, Role, Tokens
from tests.server.cases import alert
from tests.server.visitor import Visitor, fields_of, new_token, path_of
from tests.support.serving import running_server

pytestmark = pytest.mark.extra

OUTSIDERS = [role for role in Role if role not in REVIEWING]


@pytest.fixture
def visitor(api):
    with Visitor(api.address) as visitor:
        yield visitor


@pytest.fixture
def routes(api):
    """Every route of the pages but signing in, each naming something that exists."""
    from demur.server.app import create_app

    held, miss = api.assess(alert("a", text="private words")), api.assess(alert("b", rule="100"))
    api.decide(miss, "malicious")
    group = api.reviewer.get("/v1/queue").json()["groups"][0]["key"]
    (mount,) = (each for each in create_app(api.gate.service).routes if getattr(each, "name", "") == "pages")
    found = [
        (method.upper(), "/review" + path.format(key=group, assessment_id=named["assessment_id"]))
        for path, methods in mount.app.app.openapi()["paths"].items()
        for named in [miss if "suspensions" in path else held]
        for method in methods
        if not path.startswith("/sign-in")
    ]
    assert {("GET", path_of(held)), ("POST", path_of(held)), ("POST", "/review/sign-out")} < set(found)
    yield found
    assert (
        api.reviewer.get("/v1/queue").json()["waiting"]
        == len(api.reviewer.get("/v1/suspensions").json())
        == 1
    )


def verdict(**more):
    return {"verdict": "benign", "through": "1000", "variety": "all", **more}


def assert_shut_out(visitor, routes, **options):
    for method, path in routes:
        page = visitor.request(method, path, data=verdict() if method == "POST" else None, **options)
        assert (page.status_code, "Sign in to review" in page.text) == (401, True), path
        assert "private words" not in page.text


def test_every_page_needs_a_session_and_a_bearer_token_is_none(api, visitor, routes):
    assert_shut_out(visitor, routes)
    assert_shut_out(visitor, routes, headers={"Authorization": api.administrator.headers["Authorization"]})
    assert_shut_out(visitor, routes, headers={"Cookie": f"demur_session={new_token('pasted')}"})


@pytest.mark.parametrize("role", OUTSIDERS)
def test_no_other_role_gets_in(visitor, routes, role, home):
    from demur.server.pages.sessions import Sessions

    secret, tokens = new_token("other", role), Tokens(home)
    assert visitor.sign_in(secret).status_code == 403
    assert_shut_out(visitor, routes)
    token = tokens.authenticate(secret)
    assert_shut_out(
        visitor, routes, headers={"Cookie": f"demur_session={Sessions(home, tokens).start(token)}"}
    )


def test_every_form_needs_its_own_csrf_token_and_origin(api, visitor, routes):
    with Visitor(api.address).signed_in("other") as other:
        foreign = fields_of(other.get("/").text)["csrf"]
    own = fields_of(visitor.sign_in(new_token("chief", Role.ADMINISTER)).text)["csrf"]
    for path in (path for method, path in routes if method == "POST"):
        for data in verdict(), verdict(csrf=""), verdict(csrf="é"), verdict(csrf=foreign):
            assert visitor.post(path, data=data).status_code == 403, path
        for headers in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
            assert visitor.post(path, data=verdict(csrf=own), headers=headers).status_code == 403, path
    assert visitor.get("/").status_code == 200


def test_signing_in_is_a_guarded_form_too(api, visitor):
    from demur.server.pages.guards import csrf_token

    secret = new_token("reader")
    assert visitor.post("/review/sign-in", data={"token": secret, "csrf": csrf_token("")}).status_code == 403
    assert visitor.sign_in(secret, csrf=None).status_code == 403
    wrong = visitor.sign_in("demur_wrong")
    assert (wrong.status_code, "demur_wrong" in wrong.text) == (401, False)
    visitor.headers["Origin"] = "https://elsewhere.example"
    assert visitor.sign_in(secret).status_code == 403
    visitor.headers["Origin"] = api.address
    assert visitor.sign_in(f" {secret}\n").status_code == 200


@pytest.mark.parametrize("headers", [{}, {"X-Forwarded-Proto": "https"}])
def test_the_cookie_is_locked_down_and_is_no_token(api, visitor, home, headers):
    secret = new_token("reader")
    data = fields_of(visitor.get("/").text) | {"token": secret}
    cookie = visitor.post("/review/sign-in", data=data, headers=headers, follow_redirects=False).headers[
        "set-cookie"
    ]
    value, *attributes = cookie.removeprefix("demur_session=").split("; ")
    assert set(attributes) == {"HttpOnly", "Max-Age=43200", "Path=/review", "SameSite=lax"} | (
        {"Secure"} if headers else set()
    )
    (stored,) = (home / "sessions").iterdir()
    assert secret.removeprefix("demur_") not in cookie + stored.read_text()
    assert value not in stored.name + stored.read_text()
    for sent in {"Cookie": f"demur_session={value}"}, {"Authorization": f"Bearer {value}"}:
        assert visitor.get("/v1/queue", headers=sent).status_code == 401


def test_a_session_outlasts_its_server_but_not_signing_out():
    with running_server() as (_, first), Visitor(first).signed_in("reader") as visitor:
        cookie = {"Cookie": f"demur_session={visitor.cookies['demur_session']}"}
    with running_server() as (_, second), Visitor(second, headers=cookie) as visitor:
        page = visitor.get("/review/")
        assert page.status_code == 200
        visitor.submit(page, form="/review/sign-out")
        assert visitor.get("/review/").status_code == 401


def test_a_session_ends_with_its_token_even_if_the_name_is_used_again(visitor, home):
    assert visitor.sign_in(new_token("reader")).status_code == 200
    Tokens(home).revoke("reader")
    new_token("reader")
    assert visitor.get("/").status_code == 401


def test_a_session_expires_and_is_cleared_away(visitor, home, monkeypatch):
    from demur.server.pages.sessions import Sessions

    monkeypatch.setattr("demur.server.pages.sessions.LIFETIME", timedelta(0))
    tokens = Tokens(home)
    token, sessions = tokens.authenticate(new_token("reader")), Sessions(home, tokens)
    for _ in range(2):
        assert (
            visitor.get("/review/", headers={"Cookie": f"demur_session={sessions.start(token)}"}).status_code
            == 401
        )
    assert len(list((home / "sessions").iterdir())) == 1


def test_signing_in_leads_to_the_page_asked_for_and_never_elsewhere(visitor):
    secret = new_token("reader")
    asked = "/review/overview?days=7"
    assert visitor.submit(visitor.get(asked), token=secret).history[0].headers["location"] == asked
    visitor.follow_redirects = False
    for then in (
        "//x.example",
        "https://x.example/review/",
        "/review/..//x.example",
        "/\\x.example",
        "/review/\r\nA: b",
    ):
        assert visitor.sign_in(secret, then=then).headers["location"] == "/review/"


def test_a_form_that_is_turned_away_leads_back_and_keeps_only_the_analyst_s_own_words(api, visitor):
    case, data = path_of(api.assess(alert("a"))), verdict(comment="my <words>")
    page = visitor.post(case, data=data)
    assert (fields_of(page.text)["then"], "my &lt;words&gt;" in page.text) == (case, True)
    assert "words" not in visitor.post(case, data=data, headers={"Sec-Fetch-Site": "cross-site"}).text
    page = visitor.post("/review/sign-out", headers={"Referer": f"{api.address}/review/decided?start=50"})
    assert fields_of(page.text)["then"] == "/review/decided?start=50"


def test_without_a_provider_only_tokens_are_offered(visitor):
    assert "organisation" not in visitor.get("/").text
    assert {visitor.get(f"/review/sign-in/{step}").status_code for step in ("openid", "callback")} == {404}


def test_every_answer_is_protected_and_needs_nothing_inline(visitor, routes):
    visitor.sign_in(new_token("reader"))
    others = ["/review/sign-in", "/review/nowhere", "/review/static/review.js"]
    for path in [path for method, path in routes if method == "GET"] + others:
        page = visitor.get(path)
        policy = page.headers["Content-Security-Policy"]
        assert {"default-src 'none'", "frame-ancestors 'none'", "script-src 'self'"} < set(policy.split("; "))
        assert "unsafe" not in policy
        assert (page.headers["X-Content-Type-Options"], page.headers["Cache-Control"]) == (
            "nosniff",
            "no-store",
        )
        assert not re.search(r"<style| style=|<script>|https?://", page.text), path


def test_the_api_s_description_leaves_the_pages_out(api):
    paths = api.reviewer.get("/v1/openapi.json").json()["paths"]
    assert not [path for path in paths if path == "/" or path.startswith("/review")]

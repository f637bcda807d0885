"""Sign-in by OpenID Connect, against a provider that misbehaves on request. test_deployment has the real one."""

import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from joserfc import jwt
from joserfc.jwk import OctKey

from demur.core.errors import ConfigurationError, InputError
from demur.server.people import People
from demur.server.tokens import Role, Tokens
from demur.settings import load_settings
from tests.server.cases import WIPE
from tests.server.conftest import POLICY
from tests.server.visitor import Visitor, new_token, path_of, text_of
from tests.support import ROOT, certificates
from tests.support.scripted_provider import ScriptedProvider, encoded, new_key
from tests.support.serving import running_server

pytestmark = pytest.mark.extra

PUBLIC = "http://127.0.0.1"
"""Never visited: the tests take the provider's answer to whichever server they choose."""
SECRET = "test-only-client-secret"
CALLBACK = "/review/sign-in/callback"


@pytest.fixture
def provider():
    pytest.importorskip("authlib", reason="needs the server extra")
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def start(start_api, provider):
    usual = {
        "public_url": PUBLIC,
        "oidc_issuer": provider.issuer,
        "oidc_client_id": "demur",
        "oidc_client_secret": SECRET,
        "oidc_reviewers": "soc",
        "oidc_administrators": "soc-leads",
    }
    return lambda **settings: start_api(**usual | settings)


@pytest.fixture
def visit():
    with ExitStack() as stack:
        yield lambda api: stack.enter_context(Visitor(api.address))


def answer_for(visitor, then=""):
    """The path and query that the provider sends the browser back with."""
    leaving = visitor.get("/review/sign-in/openid", params={"then": then}, follow_redirects=False)
    back = visitor.get(leaving.headers["location"], follow_redirects=False).headers["location"]
    return CALLBACK + back.partition(CALLBACK)[2]


def sign_in(visitor):
    return visitor.get(answer_for(visitor))


def holder(api, visitor):
    from demur.server.pages.openid.admission import Admission
    from demur.server.pages.sessions import Sessions

    sessions = Sessions(api.gate.home, Tokens(api.gate.home), Admission.of(api.gate.settings))
    return sessions.holder(visitor.cookies["demur_session"])


def assert_refused(page, cause, status=403):
    assert (page.status_code, cause in text_of(page)) == (status, True), text_of(page)
    assert "demur_session" not in page.headers.get("set-cookie", "")


def test_a_flow_starts_on_one_server_and_ends_on_another(start, visit):
    first = start()
    visitor = visit(first)
    answer = answer_for(visitor, then="/review/overview?days=7")
    with running_server(**first.gate.settings.model_dump(exclude_defaults=True)) as (_, second):
        page = visitor.get(second + answer)
    assert (page.status_code, str(page.url)) == (200, f"{second}/review/overview?days=7")
    assert re.search(r"analyst@example\.com#[0-9a-f]{10}", visitor.get("/").text)


def test_a_false_id_token_is_refused_and_nothing_is_stored_or_leaked(start, provider, visit, home, caplog):
    caplog.set_level(logging.DEBUG, "demur")
    caplog.set_level(logging.DEBUG, "authlib")
    visitor, true = visit(start()), provider.claims
    for false, cause in [
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None}, "nonce"),
        ({"aud": "another"}, "aud"),
        ({"aud": ["demur", "another"], "azp": "another"}, "azp"),
        ({"iss": f"{provider.issuer}/another"}, "iss"),
        ({"exp": 1}, "exp"),
        ({"exp": None}, "exp"),
        ({"sub": ""}, "sub"),
        ({"sub": 1}, "sub"),
        ({"at_hash": "another"}, "at_hash"),
    ]:
        provider.claims = true | false
        page = sign_in(visitor)
        assert_refused(page, "ID token is not valid")
        assert re.search(rf"\(.*{cause}.*\)", text_of(page))
    provider.claims, kid = true, provider.key.kid
    for provider.sign in [
        lambda claims: ".".join([encoded(b'{"alg":"none"}'), encoded(json.dumps(claims).encode()), ""]),
        lambda claims: jwt.encode({"alg": "HS256", "kid": kid}, claims, OctKey.import_key(SECRET)),
        lambda claims: jwt.encode({"alg": "ES256", "kid": kid}, claims, new_key()),
        lambda claims: jwt.encode({"alg": "ES256", "kid": "unknown"}, claims, new_key()),
        lambda _: "no token",
    ]:
        assert_refused(sign_in(visitor), "ID token is not valid")

    assert not {"people", "sessions"} & {path.name for path in home.iterdir()}
    assert caplog.text.count("a sign-in failed") == 1
    assert not [secret for secret in (SECRET, *provider.issued) if secret in caplog.text]


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(start, visit, caplog):
    api = start()
    visitor, other = visit(api), visit(api)
    answer, second_tab, others = answer_for(visitor), answer_for(visitor), answer_for(other)
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in visitor.cookies.items())}

    assert_refused(other.get(answer), "did not start in this browser")
    assert_refused(other.get(CALLBACK, params={"state": "é;", "code": "1"}), "did not start in this browser")
    assert_refused(visit(api).get(answer + "0", headers=cookies), "did not start in this browser")
    assert_refused(visit(api).get(answer + "&iss=another", headers=cookies), "another provider")
    stolen = answer_for(visitor).partition("&")[0]
    assert_refused(other.get(f"{stolen}&{others.partition('&')[2]}"), "invalid_grant")
    assert stolen.partition("=")[2] not in caplog.text
    declined = re.sub(r"code=\w+", "error=access_denied", answer_for(other))
    assert_refused(other.get(declined), "did not sign you in (access_denied)")

    assert [visitor.get(each).status_code for each in (answer, second_tab)] == [200, 200]
    assert_refused(visitor.get(answer), "That sign-in is over")
    assert_refused(visit(api).get(answer, headers=cookies), "invalid_grant")


def test_it_starts_at_the_public_address_and_leads_to_no_other_site(start, visit):
    visitor = visit(start())
    for then in (
        "//x.example",
        "https://x.example/review/",
        "/review/../..//x.example",
        "/review/?" + "a" * 5000,
    ):
        assert (
            visitor.get(answer_for(visitor, then), follow_redirects=False).headers["location"] == "/review/"
        )
    assert f'href="{PUBLIC}/review/sign-in/openid?' in visitor.get("/review/sign-in").text


def test_behind_a_proxy_that_says_nothing_the_cookie_is_still_secure(start, visit):
    leaving = visit(start(public_url="https://127.0.0.1")).get(
        "/review/sign-in/openid", follow_redirects=False
    )
    assert {"Secure", "HttpOnly", f"Path={CALLBACK}"} < set(leaving.headers["set-cookie"].split("; "))


def test_a_new_key_counts_at_once(start, provider, visit):
    visitor = visit(start())
    for provider.key in new_key(), new_key():
        assert sign_in(visitor).status_code == 200


def test_groups_give_roles_and_only_a_verified_address_gives_a_name(start, provider, visit):
    api, true = start(), provider.claims
    visitor = visit(api)
    for claims, provider.userinfo, cause in [
        ({"groups": ["staff", "SOC", {"soc": 1}]}, {"groups": ["soc"]}, "no group that may review"),
        ({"groups": "not-soc"}, {}, "no group that may review"),
        ({"groups": None}, {}, "sent no claim groups"),
        ({"groups": None}, {"groups": ["soc"], "sub": "2"}, "about someone else"),
        ({"groups": None, "_claim_names": {"groups": "src1"}}, {}, "too many groups"),
        ({"email_verified": False, "preferred_username": "lead"}, {}, "no verified email"),
        ({"email_verified": "false"}, {"email_verified": True}, "no verified email"),
    ]:
        provider.claims = true | claims
        assert_refused(sign_in(visitor), cause)
    for groups, provider.userinfo, role in [
        ("soc", {}, Role.REVIEW),
        (["soc", "soc-leads"], {}, Role.ADMINISTER),
        (None, {"groups": ["soc"]}, Role.REVIEW),
    ]:
        provider.claims = true | {"groups": groups}
        sign_in(visitor)
        assert holder(api, visitor).role is role


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("resource_access.demur.example.roles", {"resource_access": {"demur.example": {"roles": ["soc"]}}}),
        ("https://example.com/roles", {"https://example.com/roles": ["soc"]}),
    ],
)
def test_other_claims_can_be_chosen(start, provider, visit, claim, claims):
    api = start(oidc_groups_claim=claim, oidc_name_claim="upn", oidc_client_secret=None)
    provider.claims = {"sub": "1", "upn": "-lead#1\u202e\n<b>", "groups": ["soc-leads"]} | claims
    sign_in(visitor := visit(api))
    token = holder(api, visitor)
    assert (token.name.partition("#")[0], token.role) == ("lead_1_b_", Role.REVIEW)


def test_a_person_is_one_approver_whatever_they_are_called(start, provider, visit, tmp_path, home):
    (tmp_path / "two.cedar").write_text(POLICY + (ROOT / "examples/policies/two-people.cedar").read_text())
    api, names = start(policy=tmp_path / "two.cedar"), []
    held = api.assess(WIPE, kind="action")
    for change, outcome in [
        ({}, "review"),
        ({"email": "renamed@example.com"}, "review"),
        ({"email": "analyst@example.com", "sub": "2"}, "permit"),
    ]:
        provider.claims |= change
        sign_in(visitor := visit(api))
        visitor.submit(visitor.get(path_of(held)), verdict="approved")
        names.append(holder(api, visitor).name)
        assert api.assess(WIPE, kind="action")["outcome"] == outcome
    assert names[0] == names[1] != names[2]
    with pytest.raises(InputError, match="a token's name"):
        Tokens(home).create(names[0], Role.REVIEW)


def test_first_sign_ins_at_once_give_one_name(home):
    home.mkdir()
    with ThreadPoolExecutor(8) as pool:
        people = pool.map(lambda name: People(home).admit("https://issuer", "1", name), "abcdefgh")
        assert len(set(people)) == 1


def test_revoking_a_person_ends_sessions_and_approvals_for_good(start, visit, demur):
    api = start()
    visitor = visit(api)

    def approve():
        sign_in(visitor)
        visitor.submit(visitor.get(path_of(api.assess(WIPE, kind="action"))), verdict="approved")

    approve()
    name, state, kind = demur("tokens", "list").out.splitlines()[-1].split()[:3]
    assert (name, state, kind) == (holder(api, visitor).name, "active", "person")
    assert [demur("tokens", *each).code for each in (("readmit", name), ("revoke", "nobody#1"))] == [2, 2]
    assert "voided 1 unspent approval" in demur("tokens", "revoke", name).err
    assert visitor.get("/").status_code == 401
    assert_refused(sign_in(visitor), "was revoked")

    assert demur("tokens", "readmit", name).code == 0
    assert (visitor.get("/").status_code, api.assess(WIPE, kind="action")["outcome"]) == (401, "review")
    approve()
    assert (holder(api, visitor).name, api.assess(WIPE, kind="action")["outcome"]) == (name, "permit")


def test_a_change_of_groups_ends_people_s_sessions_but_not_those_from_an_earlier_release(start, visit, home):
    from demur.server.pages.sessions import Sessions

    api = start()
    sign_in(person := visit(api))
    (stored,) = set((home / "sessions").iterdir())
    (reader := visit(api)).sign_in(new_token("reader"))
    (older,) = set((home / "sessions").iterdir()) - {stored}
    older.write_text(
        json.dumps({key: json.loads(older.read_text())[key] for key in ("format", "token", "ends")})
    )

    assert holder(api, person)
    assert Sessions(home, Tokens(home)).holder(person.cookies["demur_session"]) is None
    api.gate.settings = api.gate.settings.model_copy(update={"oidc_reviewers": ["others"]})
    assert (holder(api, person), holder(api, reader).name) == (None, "reader")


def test_a_provider_that_cannot_be_used_stops_nothing_else(start, provider, visit, monkeypatch):
    visitor = visit(start())
    for metadata, cause in [
        ({"issuer": f"{provider.issuer}/"}, "not exactly oidc_issuer"),
        ({"authorization_endpoint": "javascript:1"}, "not HTTPS"),
        ({"jwks_uri": None}, "does not follow OpenID Connect"),
        ({"error": "down"}, "status 400"),
    ]:
        provider.metadata = metadata
        assert_refused(visitor.get("/review/sign-in/openid"), cause, 503)
    monkeypatch.setattr("demur.server.pages.openid.provider.PATIENCE_SECONDS", 0.1)
    provider.awake.clear()
    page = visitor.get("/review/sign-in/openid", params={"then": "/review/decided"})
    assert_refused(page, "did not answer in time", 503)
    assert visitor.submit(page, token=new_token("reader")).url.path == "/review/decided"


def test_a_certificate_from_an_unknown_ca_is_refused(start, visit, tmp_path):
    with ScriptedProvider(certificates.issue(tmp_path)) as provider:
        page = visit(start(oidc_issuer=provider.issuer)).get("/review/sign-in/openid")
    assert_refused(page, "see oidc_ca", 503)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"public_url": None}, "also needs the setting public_url"),
        ({"oidc_issuer": None}, "also needs the setting oidc_issuer"),
        ({"oidc_reviewers": [], "oidc_administrators": []}, "oidc_reviewers or oidc_administrators"),
        ({"oidc_ca": __file__}, "PEM certificates"),
        ({"public_url": "https://demur.example.com/review"}, "only a scheme, a host"),
        ({"oidc_issuer": "http://id.example.com"}, "https:// address"),
        ({"oidc_issuer": "https://id.example.com/.well-known/openid-configuration"}, "without /.well-known/"),
    ],
)
def test_mistaken_settings_stop_the_start(start, settings, cause):
    with pytest.raises(ConfigurationError, match=cause):
        start(**settings)


def test_the_public_address_is_spelt_as_a_browser_spells_it():
    assert (
        load_settings(public_url="HTTPS://Demur.Example.com:443/").public_url == "https://demur.example.com"
    )

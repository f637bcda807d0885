"""Every route of the API, with no token and with each role."""

import re

import httpx2
import pytest

from demur.server.tokens import Role
from tests.server.cases import WIPE, alert

pytestmark = pytest.mark.extra

SUBMIT, ADMINISTER = {Role.SUBMIT}, {Role.ADMINISTER}
REVIEW = {Role.REVIEW, Role.ADMINISTER}
WATCH = REVIEW | {Role.MONITOR}
OPEN = {*Role, None}
ALLOWED = {
    "GET /healthz": OPEN,
    "GET /readyz": OPEN,
    "GET /metrics": WATCH,
    "GET /v1/openapi.json": {*Role},
    "GET /v1/public-key": {*Role},
    "POST /v1/assessments": SUBMIT,
    "GET /v1/assessments": REVIEW,
    "GET /v1/assessments/{}": SUBMIT | REVIEW,
    "GET /v1/assessments/{}/receipt": SUBMIT | REVIEW,
    "GET /v1/assessments/{}/review": SUBMIT | REVIEW,
    "POST /v1/assessments/{}/review": REVIEW,
    "POST /v1/batches": SUBMIT,
    "GET /v1/batches/{}": SUBMIT | REVIEW,
    "GET /v1/batches/{}/items": SUBMIT | REVIEW,
    "GET /v1/queue": REVIEW,
    "GET /v1/queue/{}": REVIEW,
    "POST /v1/queue/{}/review": REVIEW,
    "POST /v1/verdicts/{}/undo": REVIEW,
    "GET /v1/overview": WATCH,
    "GET /v1/judges": REVIEW,
    "POST /v1/judges": ADMINISTER,
    "GET /v1/judges/{}": REVIEW,
    "DELETE /v1/judges/{}": ADMINISTER,
    "POST /v1/judges/{}/promotion": ADMINISTER,
    "POST /v1/judges/rollback": ADMINISTER,
    "GET /v1/webhooks": WATCH,
    "POST /v1/webhooks/{}/retry": ADMINISTER,
    "GET /v1/suspensions": WATCH,
    "DELETE /v1/suspensions/{}": ADMINISTER,
}


def test_each_route_admits_its_roles_and_no_other(api):
    paths = api.reviewer.get("/v1/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {re.sub('{.*?}', '{}', path)}" for path in paths for method in paths[path]}
    assert routes == ALLOWED.keys()

    with httpx2.Client(base_url=api.address, trust_env=False) as stranger:
        clients = {None: stranger} | {role: api.client(role, role) for role in Role}
        for route, allowed in ALLOWED.items():
            for role, client in clients.items():
                status = client.request(*route.format("0123").split(), json={}).status_code
                if role in allowed:
                    assert status not in (401, 403), (route, role)
                    assert status < 500, (route, role)
                else:
                    assert status == (403 if role else 401), (route, role)


def test_an_untrusted_token_asserts_no_system_field(api, demur):
    secret = demur("tokens", "new", "vendor", "--untrusted").out.strip()

    def post(record, **query):
        headers = {"Authorization": f"Bearer {secret}"}
        return api.submitter.post("/v1/assessments", json=record, params=query, headers=headers)

    assert api.assess(alert("a", rule="100"))["outcome"] == "permit"
    answer = post(alert("a", rule="100")).json()
    assert (answer["outcome"], answer["case"]["rule"], answer["case"]["targets"]) == ("review", None, [])
    assert post(WIPE, kind="action").status_code == 403

import json
import shutil
from contextlib import ExitStack

import httpx2
import pytest

from demur.server.tokens import Role, Tokens
from tests.support.serving import running_server

MANIFEST = 'version = 1\ntools.look_up.effect = "read"\ntools.wipe.effect = "destroy"\n'
# Closes whatever rule 100 raises, so that these tests need no judge.
POLICY = """
@id("noise") permit (principal, action == Action::"proceed", resource) when { resource.rule == "100" };
@id("never") forbid (principal, action == Action::"proceed", resource) when { resource.rule == "666" };
"""


class Api:
    """A running service, and a client for each role."""

    def __init__(self, stack, home, gate, address):
        self._stack, self._home, self.gate, self.address = stack, home, gate, address
        self.submitter, self.reviewer = self.client("soar", Role.SUBMIT), self.client("analyst", Role.REVIEW)
        self.administrator = self.client("operator", Role.ADMINISTER)

    def client(self, name, role, **limits):
        headers = {"Authorization": f"Bearer {Tokens(self._home).create(name, role, **limits)}"}
        client = httpx2.Client(
            base_url=self.address, headers=headers, trust_env=False, timeout=60, verify=False
        )
        return self._stack.enter_context(client)

    def assess(self, record, **query):
        answer = self.submitter.post("/v1/assessments", content=json.dumps(record), params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def decide(self, assessment, verdict, by=None, **more):
        path = f"/v1/assessments/{assessment['assessment_id']}/review"
        return (by or self.reviewer).post(path, json={"verdict": verdict, **more})


@pytest.fixture
def start_api(home, tmp_path):
    (tmp_path / "manifest.toml").write_text(MANIFEST)
    (tmp_path / "policy.cedar").write_text(POLICY)
    defaults = {"manifest": tmp_path / "manifest.toml", "policy": tmp_path / "policy.cedar", "audit_rate": 0}
    with ExitStack() as stack:
        yield lambda **settings: Api(stack, home, *stack.enter_context(running_server(**defaults | settings)))


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the test-extras extra")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium package")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser

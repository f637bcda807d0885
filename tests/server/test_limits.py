"""A token does only its job and uses only its share, and the service says when it cannot decide."""

import json
import resource
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import httpx2
import pytest

from demur.core.kind import Kind
from demur.server import batches
from demur.server.learning import promotions
from demur.server.tokens import Role, Tokens
from tests.server.cases import WIPE, alert
from tests.support import ROOT
from tests.support.serving import submit

pytestmark = [
    pytest.mark.extra,
    pytest.mark.skipif(not find_spec("fastapi"), reason="needs the server extra"),
]

EXAMPLES = ROOT / "examples"
WAZUH = (EXAMPLES / "alerts.jsonl").read_text().splitlines()[0]
DIFF = (EXAMPLES / "changes/bucket.diff").read_text()
LOOK_UP = {"tool": "look_up", "user_request": "Look up web-1", "arguments": {"name": "web-1"}}
EVENT = {"tool_name": "TodoWrite", "tool_input": {}}


@pytest.fixture
def start(start_api):
    return start_api


@pytest.fixture
def api(start):
    return start()


def eventually(look):
    deadline = time.monotonic() + 20
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def metrics(client):
    lines = [line for line in client.get("/metrics").text.splitlines() if not line.startswith("#")]
    return {name: float(value) for name, _, value in (line.rpartition(" ") for line in lines)}


def stored_by_an_earlier_release(home, name):
    secret = Tokens(home).create(name)
    for path in (home / "tokens").iterdir():
        if (token := json.loads(path.read_text()))["name"] == name:
            path.write_text(json.dumps(token | {"formats": []}))
    return secret


@contextmanager
def serving():
    """Yields the process, its address, and what it said on starting."""
    command = [sys.executable, "-m", "demur", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while "listening" not in said and (line := server.stderr.readline()):
                said += line
            yield server, said.split()[-1], said
        finally:
            server.kill()


def stalled(client, path):
    """A connection whose request is in hand and whose body never comes, and the status so far."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20)
    head = f"Host: gate\r\nAuthorization: {client.headers['Authorization']}\r\nContent-Length: 9"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
    return connection, int(connection.recv(1000)[9:12])


@pytest.mark.parametrize("options", [[], ["--any", "--format", "wazuh"], ["--any", "--role", "review"]])
def test_a_submitters_job_must_be_stated(demur, home, options):
    run = demur("tokens", "new", "x", *options)
    assert (run.code, run.out, run.err.count("\n"), Tokens(home).all()) == (2, "", 1, [])
    assert "No such option" not in run.err


def test_a_token_for_anything_must_be_asked_for(api, demur):
    secret = demur("tokens", "new", "x", "--any").out.strip()
    assert submit(api.address, secret, alert("a", rule="100")).json()["outcome"] == "permit"
    assert submit(api.address, secret, LOOK_UP, kind="action").json()["case"]["format"] == "tool-call"


def test_the_first_token_serves_the_hook_and_nothing_else(start, home):
    secret = Tokens(home).create_first().read_text().strip()
    address = start().address

    assert submit(address, secret, EVENT, profile="claude-code").json()["outcome"] == "permit"
    for record, kind in (alert("a", rule="100"), "alert"), (LOOK_UP, "action"), (DIFF, "change"):
        assert submit(address, secret, record, kind=kind).status_code == 403
        body = record if kind == "change" else json.dumps(record)
        headers = {"Authorization": f"Bearer {secret}"}
        batch = httpx2.post(
            f"{address}/v1/batches?kind={kind}", content=body, headers=headers, trust_env=False
        )
        assert batch.status_code == 403


def test_an_earlier_releases_unlimited_token_is_untrusted_until_it_is_given_a_job(api, home, demur):
    secret, first = (stored_by_an_earlier_release(home, name) for name in ("siem", "first"))

    for each in secret, first:
        assert submit(api.address, each, alert("a", rule="100")).json()["outcome"] == "review"
        assert submit(api.address, each, WAZUH).json()["case"]["format"] == "unknown"
        assert submit(api.address, each, LOOK_UP, kind="action").status_code == 403
    assert submit(api.address, secret, EVENT, profile="claude-code").status_code == 403
    assert submit(api.address, first, EVENT, profile="claude-code").json()["outcome"] == "permit"
    assert demur("tokens", "list").out.count("no stated job") == 2

    assert demur("tokens", "limit", "siem").code == demur("tokens", "limit", "analyst", "--any").code == 2
    assert demur("tokens", "limit", "siem", "--format", "wazuh").code == 0
    assert submit(api.address, secret, WAZUH).json()["case"]["format"] == "wazuh"
    assert submit(api.address, secret, alert("a", rule="100")).json()["outcome"] == "review"


def test_revoking_a_reviewer_voids_their_unspent_approvals_and_no_others(api, demur):
    spent, others = (WIPE | {"arguments": {"table": name}} for name in ("spent", "others"))
    reviewer = api.client("r1", Role.REVIEW)

    def change():
        return api.submitter.post("/v1/assessments?kind=change", content=DIFF).json()

    for held in change(), api.assess(WIPE, kind="action"), api.assess(spent, kind="action"):
        assert api.decide(held, "approved", by=reviewer).status_code == 200
    assert api.decide(api.assess(others, kind="action"), "approved").status_code == 200
    assert api.assess(spent, kind="action")["outcome"] == "permit"

    run = demur("tokens", "revoke", "r1")
    assert change()["outcome"] == (again := api.assess(WIPE, kind="action"))["outcome"] == "review"
    assert (run.code, "voided 2 unspent approvals" in run.err) == (0, True)
    assert api.assess(others, kind="action")["outcome"] == "permit"

    assert api.decide(again, "approved", by=api.client("r1", Role.REVIEW)).status_code == 200
    assert api.assess(WIPE, kind="action")["outcome"] == "permit"
    assert change()["outcome"] == "review"


def test_a_new_token_of_the_same_name_can_approve_the_same_change_again(api, demur):
    def change():
        return api.submitter.post("/v1/assessments?kind=change", content=DIFF).json()

    api.decide(change(), "approved")
    demur("tokens", "revoke", "analyst")
    assert (held := change())["outcome"] == "review"
    assert api.decide(held, "approved", by=api.client("analyst", Role.REVIEW)).status_code == 200
    assert change()["outcome"] == "permit"


def test_a_verdict_that_arrives_after_its_tokens_revocation_approves_nothing(api, demur):
    path = f"/v1/assessments/{api.assess(WIPE, kind='action')['assessment_id']}/review"
    body = b'{"verdict": "approved"}'
    head = f"Host: gate\r\nAuthorization: {api.reviewer.headers['Authorization']}\r\nExpect: 100-continue"
    head += f"\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", api.reviewer.base_url.port), timeout=20) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        demur("tokens", "revoke", "analyst")
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 409")
    assert api.assess(WIPE, kind="action")["outcome"] == "review"


def test_two_reviewers_cannot_share_a_key_by_the_case_of_their_names(demur):
    assert [demur("tokens", "new", name, "--role", "review").code for name in ("ann", "Ann")] == [0, 2]


def test_a_token_over_its_quota_of_requests_is_refused_alone(start):
    api = start(quota_requests=3)
    answers = [api.submitter.post("/v1/assessments", json=alert(str(n))) for n in range(5)]

    assert [each.status_code for each in answers] == [200, 200, 200, 429, 429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 20
    assert api.client("other", Role.SUBMIT).post("/v1/assessments", json=alert("a")).status_code == 200
    assert len(list(api.gate.ledger.assessments())) == 4
    assert metrics(api.reviewer)['demur_throttled_requests_total{token="soar"}'] == 2


def test_bytes_count_as_they_arrive_and_the_quota_refills(start, monkeypatch):
    api = start(quota_mib=1)
    unstated_length = iter([json.dumps(alert("a")).encode(), b" " * (3 << 19)])
    assert api.submitter.post("/v1/batches", content=unstated_length).status_code == 202

    refused = api.submitter.post("/v1/assessments", json=alert("b"))
    assert refused.status_code == 429
    seconds = int(refused.headers["Retry-After"])
    assert 0 < seconds <= 31

    class Later:
        monotonic = staticmethod(lambda: time.monotonic() + seconds)

    monkeypatch.setattr("demur.server.quotas.time", Later)
    assert api.assess(alert("b"))["outcome"] == "review"


def test_one_token_cannot_take_every_place_for_uploads(api):
    with ExitStack() as stack:
        statuses = []
        for _ in range(8):
            connection, status = stalled(api.submitter, "/v1/batches")
            statuses.append(stack.enter_context(connection) and status)
        assert api.client("other", Role.SUBMIT).post("/v1/batches", json=alert("a")).status_code == 202
    assert statuses == [100] * 4 + [429] * 4


def test_one_token_cannot_take_every_place_for_requests(api, monkeypatch):
    monkeypatch.setattr("demur.server.quotas.MAX_IN_HAND", 1)
    with stalled(api.submitter, "/v1/assessments")[0]:
        assert api.submitter.get("/v1/public-key").status_code == 429
        assert api.reviewer.get("/v1/public-key").status_code == 200
    eventually(lambda: api.submitter.get("/v1/public-key").status_code == 200)


def test_one_token_cannot_fill_the_backlog(start, monkeypatch):
    monkeypatch.setattr("demur.server.routes.batches.MAX_BACKLOG", 4)
    monkeypatch.setattr("demur.server.backlog.Backlog.step", lambda _: False)
    api = start()
    statuses = [api.submitter.post("/v1/batches", json=alert(str(n))).status_code for n in range(4)]

    assert api.client("other", Role.SUBMIT).post("/v1/batches", json=alert("a")).status_code == 202
    assert statuses == [202, 202, 429, 429]


def test_a_batch_does_not_wait_for_all_of_another_tokens(start, monkeypatch):
    from demur.server.backlog import Backlog

    step = Backlog.step
    monkeypatch.setattr(Backlog, "step", lambda _: False)
    api = start()
    for number in range(12):
        api.submitter.post("/v1/batches", json=alert(str(number)))
    api.client("other", Role.SUBMIT).post("/v1/batches", json=alert("other"))

    backlog = Backlog(api.gate.ledger, api.gate.pipeline, threading.Event())
    while step(backlog):
        pass
    order = [each.case_id for each in api.gate.ledger.assessments()]
    assert (len(order), order.index("other") < 6) == (13, True)
    with api.gate.ledger.reading() as connection:
        assert batches.backlog(connection) == 0


def test_a_case_does_not_wait_behind_all_of_another_tokens(start, monkeypatch):
    monkeypatch.setattr("demur.server.intake._IN_LINE", 1)
    api, released, arrived = start(), threading.Event(), []
    other, read, receive = (
        api.client("other", Role.SUBMIT),
        api.gate.case,
        sys.modules["demur.server.bodies"].receive,
    )

    async def noting(*given):
        arrived.append(body := await receive(*given))
        return body

    monkeypatch.setattr("demur.server.bodies.receive", noting)
    monkeypatch.setattr(api.gate, "case", lambda *given: released.wait(30) and read(*given))
    with ThreadPoolExecutor(7) as pool:
        for number in range(6):
            pool.submit(api.assess, alert(str(number)))
        eventually(lambda: len(arrived) == 6)
        pool.submit(other.post, "/v1/assessments", json=alert("other"))
        eventually(lambda: len(arrived) == 7)
        released.set()
    assert [each.case_id for each in api.gate.ledger.assessments()].index("other") == 1


def test_a_register_that_cannot_be_read_is_not_ready_until_it_is_mended(start, tmp_path):
    register = Path(shutil.copy(EXAMPLES / "approvals.csv", tmp_path))
    api, sound = start(approvals=[register]), register.read_text()
    register.write_text(f"{sound}CHG-9,approved,10.0.0.1,web-01,soon,later,ann,\n")

    assert api.submitter.post("/v1/assessments", json=alert("a")).status_code == 503
    answer, seen = api.submitter.get("/readyz"), metrics(api.reviewer)
    assert (answer.status_code, "approvals" in answer.text, str(tmp_path) in answer.text) == (
        503,
        True,
        False,
    )
    assert (seen["demur_ready"], seen['demur_unusable{part="approvals"}']) == (0, 1)

    register.write_text(sound)
    assert (api.submitter.get("/readyz").status_code, metrics(api.reviewer)["demur_ready"]) == (200, 1)


def test_a_judge_that_cannot_be_read_is_not_ready_until_it_is_rolled_back(api, demur):
    change = promotions.Change(
        action="promote", number=7, version="lost", replaced=0, by="ops", time=datetime.now(UTC), overruled=[]
    )
    with api.gate.ledger.transaction() as transaction:
        promotions.CHANGES.add(transaction, change)

    eventually(lambda: "judge" in api.submitter.get("/readyz").text)
    assert metrics(api.reviewer)["demur_ready"] == 0
    assert demur("judge", "rollback").code == 0
    eventually(lambda: api.submitter.get("/readyz").status_code == 200)


def test_a_ledger_that_stays_locked_is_not_ready(api, monkeypatch):
    monkeypatch.setattr("demur.server.readiness.PATIENCE_SECONDS", 0.2)
    with api.gate.ledger.transaction():
        assert "ledger" in api.submitter.get("/readyz").json()["error"]
    eventually(lambda: api.submitter.get("/readyz").status_code == 200)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process's files")
def test_a_full_disk_is_not_ready_until_there_is_room(home, demur):
    secret = Tokens(home).create("siem", formats=["demur"])
    stored_by_an_earlier_release(home, "old")
    headers = {"Authorization": f"Bearer {Tokens(home).create('monitor', Role.MONITOR)}"}
    with (
        serving() as (server, address, said),
        httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as monitor,
    ):
        assert monitor.get("/readyz").status_code == 200
        limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (3 << 20, limits[1]))
        assert any(submit(address, secret, alert(str(n))).status_code == 503 for n in range(200))
        assert [monitor.get("/readyz").status_code for _ in range(3)] == [503] * 3
        seen = metrics(monitor)
        assert seen["demur_ready"] == seen["demur_ledger_up"] == 0

        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
        assert monitor.get("/readyz").status_code == 200
        assert submit(address, secret, alert("after")).status_code == 200
    assert "no stated job" in said
    assert demur("ledger", "verify").code == 0


def test_a_queue_far_behind_shows_its_lag_and_keeps_no_request_waiting(start, monkeypatch):

    monkeypatch.setattr("demur.server.review.follower.STRIDE", 2)
    monkeypatch.setattr("demur.server.background_tasks._repeat", lambda *_: None)
    api = start()
    token = Tokens(api.gate.home).authenticate(api.submitter.headers["Authorization"].split()[1])
    cases = [api.gate.case(json.dumps(alert(str(n))).encode(), Kind.ALERT, token) for n in range(30)]
    path = f"/v1/assessments/{api.gate.pipeline(Kind.ALERT).assess(cases)[-1].id}/review"

    lag = api.submitter.get("/readyz").json()["queue_lag"]
    assert metrics(api.reviewer)["demur_queue_lag"] == lag >= 30
    answer = api.submitter.get(path)
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
    assert "catching up" in answer.text

    while api.gate.service.review_service.follow():
        pass
    assert api.submitter.get("/readyz").json() == {"status": "ready", "queue_lag": 0}
    assert api.submitter.get(path).json()["state"] == "waiting"

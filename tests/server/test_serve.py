import json
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import httpx2
import pytest

from demur.core.errors import ConfigurationError
from demur.server.tokens import Tokens
from demur.store.ledger import Ledger
from tests.support.serving import running_server, submit

pytest.importorskip("fastapi", reason="needs the server extra")
pytestmark = pytest.mark.extra

ALERT = {"demur_case": 1, "rule": "5710", "evidence": [{"id": "log", "value": "Failed password"}]}
CALL = {"tool": "look_up", "arguments": {"name": "web-1"}}
DIFF = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-old\n+new\n"


def recorded(home):
    with Ledger(home) as ledger:
        return list(ledger.assessments())


def connect(address):
    return socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), timeout=20)


def head(token, *headers):
    lines = ["POST /v1/assessments HTTP/1.1", "Host: gate", f"Authorization: Bearer {token}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


@pytest.fixture
def address(tmp_path):
    manifest = tmp_path / "manifest.toml"
    manifest.write_text('version = 1\ntools.look_up.effect = "read"\n')
    with running_server(manifest=manifest) as (_, address):
        yield address


@pytest.fixture
def token(home):
    return Tokens(home).create("test")


@pytest.fixture
def post(address, token):
    return partial(submit, address, token)


def test_each_kind_is_decided_and_recorded(post, home):
    answers = [post(ALERT).json(), post(DIFF, kind="change").json(), post(CALL, kind="action").json()]

    assert [(each["case"]["kind"], each["outcome"]) for each in answers] == [
        ("alert", "review"),
        ("change", "permit"),
        ("action", "permit"),
    ]
    assert answers == [each.to_dict() for each in recorded(home)]


def test_only_health_is_open(address, token, home):
    assert httpx2.get(f"{address}/healthz", trust_env=False).json() == {"status": "ok"}
    assert httpx2.get(f"{address}/openapi.json", trust_env=False).status_code == 404
    Tokens(home).revoke("test")
    for secret in None, "demur_wrong", token:
        answer = submit(address, secret, ALERT, kind="nonsense")
        assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert recorded(home) == []


def test_bad_requests_name_their_cause(post, home):
    for record, query, status, cause in [
        ("{", {}, 422, "JSON"),
        ("", {}, 422, "JSON"),
        (b"\xff\xfe{", {}, 422, "JSON"),
        ("[" * 100_000, {}, 422, ""),
        (ALERT, {"kind": "ticket"}, 400, "kind"),
        (ALERT, {"knd": "action"}, 400, "knd"),
        (ALERT | {"kind": "action"}, {}, 422, "is of kind action"),
        (CALL, {"profile": "other"}, 400, "claude-code"),
        (CALL, {"profile": "claude-code", "project": "/a\0"}, 400, "project"),
        ('{"tool": "look_up", "tool": "wipe"}', {"kind": "action"}, 422, "repeated"),
    ]:
        answer = post(record, **query)
        assert (answer.status_code, list(answer.json())) == (status, ["error"])
        assert cause in answer.json()["error"]
    assert recorded(home) == []


def test_an_alert_with_a_repeated_key_is_held(post):
    assert "AMBIGUOUS_RECORD" in post('{"rule": 1, "rule": 2}').json()["findings"]


def test_an_oversized_body_is_refused_before_it_is_sent(address, token):
    with connect(address) as connection:
        connection.sendall(head(token, f"Content-Length: {1 << 30}"))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_length_is_refused_at_the_limit(address, token):
    with connect(address) as connection:
        connection.sendall(head(token, "Transfer-Encoding: chunked") + b"200001\r\n" + b" " * 0x200001)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_tokens_formats_limit_its_trust_maps(address, post, home):
    limited = partial(submit, address, Tokens(home).create("wazuh", formats=["wazuh"]))

    assert post(ALERT).json()["case"]["format"] == "demur"
    assert limited(ALERT).json()["case"]["format"] == "unknown"
    assert limited(CALL, kind="action").status_code == 403
    assert limited(DIFF, kind="change").status_code == 403


def test_a_token_cannot_add_to_the_gates_formats(home):
    with running_server(formats=["wazuh"]) as (_, address):
        assert submit(address, Tokens(home).create("own", formats=["demur"]), ALERT).status_code == 403


def test_an_agents_token_speaks_only_for_it(address, home):
    bound = partial(submit, address, Tokens(home).create("bot", agent="triager"))
    event = {"tool_name": "TodoWrite", "tool_input": {}, "agent": "responder"}

    for answer in bound(CALL, kind="action"), bound(event, profile="claude-code"):
        assert answer.json()["case"]["actors"][0]["names"] == ["triager"]
    assert bound(CALL | {"agent": "responder"}, kind="action").status_code == 403
    assert bound(ALERT).status_code == 403
    assert bound('{"agent": "responder", "agent": "triager", "tool": "x"}', kind="action").status_code == 422


def test_nothing_is_permitted_when_the_ledger_fails(post, home):
    assert post(CALL, kind="action").json()["outcome"] == "permit"
    with closing(sqlite3.connect(home / "ledger.db")) as database:
        database.execute("ALTER TABLE entries RENAME TO lost")

    answer = post(CALL, kind="action")
    assert (answer.status_code, list(answer.json())) == (503, ["error"])
    assert str(home) not in answer.text


def test_concurrent_kinds_share_one_sound_ledger(post, home):
    jobs = [(ALERT, "alert"), (CALL, "action"), (DIFF, "change")] * 6
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda job: post(job[0], kind=job[1]).json()["assessment_id"], jobs))
    assert set(answers) == {each.id for each in recorded(home)}
    assert len(set(answers)) == 8  # Repeats of an alert or a change are one case; each call is its own.
    with Ledger(home) as ledger:
        assert ledger.verify().tampering is None


def test_the_working_folders_settings_never_judge_actions(tmp_path, monkeypatch, token):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "all.cedar").write_text('permit (principal, action == Action::"proceed", resource);')
    (tmp_path / "demur.toml").write_text('policy = "all.cedar"\n')
    with running_server() as (_, address):
        assert submit(address, token, ALERT).json()["outcome"] == "permit"
        assert (
            submit(address, token, DIFF.replace("README.md", "a.py"), kind="change").json()["outcome"]
            == "review"
        )
        assert submit(address, token, {"command": "touch a"}, kind="action").json()["outcome"] == "review"

    monkeypatch.delenv("DEMUR_HOME")
    (tmp_path / "demur.toml").write_text('home = "planted"\n')
    with pytest.raises(ConfigurationError, match="moves demur's home"), running_server():
        pass


def test_a_taken_port_is_one_line(demur, address):
    run = demur("serve", "--port", address.rpartition(":")[2])
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert "cannot listen" in run.err


def test_a_missing_extra_names_the_install_command(demur, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert 'pip install ".[server]"' in demur("serve").err


def test_the_command_makes_a_first_token_and_finishes_its_requests_when_stopped(home):
    command = [sys.executable, "-m", "demur", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = server.stderr.readline() + server.stderr.readline()
            first, token = (home / "keys/first.token").read_text().strip(), Tokens(home).create("siem")
            body = json.dumps(ALERT).encode()
            with connect(log.split()[-1]) as connection, connection.makefile("rb") as reply:
                connection.sendall(head(token, f"Content-Length: {len(body)}", "Expect: 100-continue"))
                assert b"100" in reply.readline() + reply.readline()
                server.send_signal(signal.SIGTERM)
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(0.5)
                connection.sendall(body)
                assert reply.readline().startswith(b"HTTP/1.1 200")
            assert server.wait(30) == 0
            log += server.stderr.read()
        finally:
            server.kill()
    assert "first.token" in log
    assert "http://127.0.0.1:" in log
    assert first not in log
    assert token not in log
    assert len(recorded(home)) == 1

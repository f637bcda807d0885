import json
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from demur.core.errors import ConfigurationError
from demur.files.reading.documents import Warnings
from demur.gate.policy.engine import DEFAULT_POLICY
from demur.gate.promoted import CONFIGURED
from demur.server.learning import judge_store
from demur.server.server_gate import ServerGate
from demur.server.tokens import Role, Tokens
from demur.server.workers.worker_config import WorkerConfig
from tests.support.records import json_lines, wazuh
from tests.support.serving import submit

pytest.importorskip("fastapi", reason="needs the server extra")
pytestmark = pytest.mark.extra

NEVER = 'forbid (principal, action == Action::"proceed", resource);\n'
CALL = {"tool": "look_up", "arguments": {}}


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def edit(gate, path, text):
    path.write_text(text)
    gate.reload()
    gate.follow_files()


def past(*rules):
    return json_lines(
        *({"label": "benign", "record": wazuh(rule={"id": each, "level": 3})} for each in rules)
    )


def test_every_kind_and_the_hook_follow_the_policy_and_a_bad_one_shows(start_api, tmp_path, caplog):
    (tmp_path / "assets").write_text("web-01\n")
    (policy := tmp_path / "own.cedar").write_text(DEFAULT_POLICY.read_text())
    api = start_api(policy=policy, assets=tmp_path / "assets")
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    event["cwd"] = str(tmp_path / "project")

    def outcomes():
        answers = (
            api.assess(wazuh()),
            api.assess(CALL, kind="action"),
            api.assess(event, profile="claude-code"),
        )
        return [each["outcome"] for each in answers]

    def metrics():
        return api.administrator.get("/metrics").text

    assert outcomes() == ["review", "permit", "permit"]
    assert "CRITICAL_ASSET" in api.assess(wazuh())["findings"]
    edit(api.gate, policy, NEVER)
    assert (outcomes(), "demur_stale_files 0.0" in metrics()) == (["deny"] * 3, True)
    edit(api.gate, policy, "// half")
    assert (outcomes(), "demur_stale_files 1.0" in metrics()) == (["deny"] * 3, True)
    assert f'demur_stale_since_seconds{{path="{policy}"}}' in metrics()
    assert [each.path for each in api.gate.stale_files] == [policy]
    assert len([each for each in caplog.messages if str(policy) in each]) == 2


def test_the_manifest_is_reloaded(api, tmp_path):
    assert "DESTRUCTIVE_ACTION" not in api.assess(CALL, kind="action")["findings"]
    edit(api.gate, tmp_path / "manifest.toml", 'version = 1\ntools.look_up.effect = "destroy"\n')
    assert "DESTRUCTIVE_ACTION" in api.assess(CALL, kind="action")["findings"]


def test_a_promoted_judge_outlasts_a_reload_and_a_rollback_finds_the_new_history(start_api, tmp_path, demur):
    (history := tmp_path / "past.jsonl").write_text(past("1"))
    (bad := tmp_path / "bad").write_text("none")
    api = start_api(history=history, indicators=bad)
    gate = api.gate
    api.decide(api.assess(wazuh()), "benign")
    assert (
        demur("judge", "refit", "--history", history).code
        == demur("judge", "promote", 1, "--force").code
        == 0
    )
    gate.promoted.refresh()
    promoted = gate.promoted.pipeline.history
    edit(gate, history, past("1", "2"))
    edit(gate, bad, "10.20.8.8")
    assert gate.promoted.pipeline.history is promoted
    assert "KNOWN_INDICATOR" in api.assess(wazuh())["findings"]

    def kept():
        with gate.ledger.reading() as connection:
            return judge_store.version_of(connection, CONFIGURED)

    eventually(lambda: kept() == gate.promoted.configured.history.fitted.version)
    assert demur("judge", "rollback").code == 0
    gate.promoted.refresh()
    assert gate.promoted.pipeline.history.routine.benign_rules == 2


def test_a_worker_agrees_only_while_its_lists_are_the_servers(start_api, tmp_path):
    for name in "servers", "workers":
        (tmp_path / name).write_text("a.example")
    server = start_api(indicators=tmp_path / "servers").gate
    given = {"policy": server.settings.policy, "manifest": server.settings.manifest}
    with closing(ServerGate(given | {"indicators": tmp_path / "workers"}, {}, Warnings())) as worker:
        config = WorkerConfig(worker)

        def agrees():
            with suppress(ConfigurationError):
                return config.require_agreement() is None

        assert agrees()
        edit(server, tmp_path / "servers", "b.example")
        eventually(lambda: not agrees())
        edit(worker, tmp_path / "workers", "b.example")
        assert agrees()


@pytest.mark.slow
def test_the_command_reloads_on_change_and_on_sighup(home, tmp_path):
    (bad := tmp_path / "bad").write_text("a.example\n")
    command = [sys.executable, "-m", "demur", "serve", "--port", "0", "--indicators", bad]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if "listening" in line).split()[-1]
            token = Tokens(home).create("siem", Role.SUBMIT)

            def held():
                return "KNOWN_INDICATOR" in submit(address, token, json.dumps(wazuh())).json()["findings"]

            assert not held()
            (tmp_path / "new").write_text("a.example\n10.20.8.8\n")
            (tmp_path / "new").rename(bad)
            eventually(held)
            bad.write_text("a.example\n")
            server.send_signal(signal.SIGHUP)
            eventually(lambda: not held())
            server.terminate()
            assert server.wait(30) == 0
        finally:
            server.kill()

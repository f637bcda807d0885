"""The background process, through the hook as a whole process. The calls are only judged, never run."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from demur.core.errors import DemurError
from demur.integrations.hooks.background import PACKAGE
from demur.integrations.hooks.background_main import connections
from demur.integrations.hooks.warm_gate import WarmGate
from tests.integrations.hooks.processes import residents, wait_until_gone

pytestmark = pytest.mark.slow

needs_processes = pytest.mark.skipif(not Path("/proc/self").exists(), reason="finds processes in /proc")

SEARCH = {"tool_name": "WebSearch", "tool_input": {"query": "x"}}
FORBID = 'forbid (principal, action == Action::"proceed", resource) when { resource.rule == "WebSearch" };\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("DEMUR_SCANNERS")  # Any setting in the environment ties a process to its folder.
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def run(*options, python=(), call=SEARCH, **variables):
    """It would time out if the background process held the hook's pipes."""
    command = [sys.executable, *python, "-m", "demur", "hook", "claude-code", *map(str, options)]
    event = json.dumps(call | {"cwd": str(Path.cwd())})
    environment = os.environ | variables
    return subprocess.run(command, input=event, env=environment, capture_output=True, text=True, timeout=40)


def decide(*options, **more):
    done = run(*options, **more)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] if done.stdout else "silent"


@needs_processes
def test_hooks_that_start_at_once_share_one_private_process_that_leaves_with_its_home(tmp_path):
    home = tmp_path / ("deep " * 30) / "home"
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda _: decide("--home", home, ANTHROPIC_API_KEY="secret"), range(4))
        assert list(answers) == ["silent"] * 4
    (process,) = residents(tmp_path)
    (address,) = home.glob("hook/*.sock")
    assert [path.stat().st_mode & 0o777 for path in (home, address.parent, address)] == [0o700, 0o700, 0o600]
    assert b"secret" not in Path(f"/proc/{process}/environ").read_bytes()
    assert os.getsid(process) == process

    later = run("--home", home, python=["-X", "importtime"])
    loaded = {line.rpartition("|")[2].strip() for line in later.stderr.partition("| site\n")[2].splitlines()}
    assert "socket" in loaded
    assert not loaded & {"typer", "typing", "pathlib", "msgspec", "subprocess", "hashlib"}
    assert (
        "not a PreToolUse event" in run("--home", home, call={"tool_name": "Write", "tool_input": {}}).stderr
    )
    assert residents(tmp_path) == [process]

    shutil.rmtree(home)
    wait_until_gone(tmp_path)


@needs_processes
def test_another_start_gets_another_process(tmp_path, monkeypatch):
    (tmp_path / "own.toml").write_text('policy = "project/rules.cedar"\n')
    Path("rules.cedar").write_text(FORBID)
    assert decide() == "silent"
    assert decide("--config", "../own.toml") == "deny"
    assert decide(DEMUR_POLICY="rules.cedar") == "deny"
    assert decide(HOME=str(tmp_path)) == decide(TMPDIR=str(tmp_path)) == "silent"
    assert len(residents(tmp_path)) == 5

    monkeypatch.chdir(tmp_path)
    assert decide() == "silent"
    assert len(residents(tmp_path)) == 5
    assert run(DEMUR_POLICY="rules.cedar").returncode == 2


@needs_processes
def test_replaced_code_is_not_used_again(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "site/demur")
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    assert decide() == "silent"
    (first,) = residents(tmp_path)
    with (copy / "integrations/hooks/policy.cedar").open("a") as policy:
        policy.write(FORBID)
    assert decide() == "deny"
    assert set(residents(tmp_path)) - {first}


@needs_processes
def test_a_killed_or_frozen_process_is_replaced(tmp_path):
    decide()
    os.kill(*residents(tmp_path), signal.SIGKILL)
    wait_until_gone(tmp_path)
    assert decide() == "silent"

    (frozen,) = residents(tmp_path)
    os.kill(frozen, signal.SIGSTOP)
    try:
        assert decide("--timeout", 10) == "silent"
        assert decide() == "silent"
        assert len(residents(tmp_path)) == 2
    finally:
        os.kill(frozen, signal.SIGCONT)


@pytest.mark.parametrize("obstacle", ["open folder", "file", "no python", "python that fails"])
def test_without_a_process_the_hook_decides_for_itself(hook, home, tmp_path, monkeypatch, obstacle):
    home.mkdir()
    if obstacle == "open folder":
        (home / "hook").mkdir()
        (home / "hook").chmod(0o777)
    elif obstacle == "file":
        (home / "hook").touch()
    else:
        monkeypatch.setattr(sys, "executable", shutil.which("false") if "fails" in obstacle else "/no/python")
    answer = hook({"tool_name": "mcp__db__drop", "tool_input": {}})
    assert answer.json[0]["hookSpecificOutput"]["permissionDecision"] == "ask"
    assert not residents(tmp_path)


@pytest.fixture
def hook(demur, monkeypatch):
    def answer(event):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
        return demur("hook", "claude-code")

    return answer


def test_an_idle_process_leaves_and_takes_its_socket():
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("idle.sock")
        listener.listen()
        assert list(connections(listener, Path("idle.sock"), 0.1)) == []
    assert not Path("idle.sock").exists()


def outcome(gate, call=SEARCH):
    return gate.decide([call], str(Path.cwd()), [])[0]["outcome"]


def test_an_edited_file_counts_at_the_next_call(tmp_path):
    config, policy, manifest = (tmp_path / name for name in ("own.toml", "rules.cedar", "tools.toml"))
    lookup = {"tool_name": "mcp__docs__search", "tool_input": {}}
    config.write_text("")
    gate = WarmGate(str(config), None)
    assert outcome(gate) == "permit"

    policy.write_text(FORBID)
    manifest.write_text("version = 1\n")
    config.write_text('policy = "rules.cedar"\nmanifest = "tools.toml"\n')
    assert [outcome(gate), outcome(gate, lookup)] == ["deny", "review"]
    manifest.write_text('version = 1\ntools."mcp__docs__*".effect = "read"\n')
    assert outcome(gate, lookup) == "permit"
    policy.write_text("not Cedar")
    for _ in range(2):
        with pytest.raises(DemurError):
            outcome(gate)
    policy.write_text(FORBID.replace("WebSearch", "WebFetch"))
    assert outcome(gate) == "permit"


def test_a_replaced_ledger_is_noticed_at_the_next_call(home, tmp_path):
    gate, ledger = WarmGate(None, None), home / "ledger.db"
    outcome(gate)
    outcome(WarmGate(None, str(tmp_path / "other")))
    assert not list(home.glob("ledger.db-*"))
    own = ledger.read_bytes()

    ledger.write_bytes((tmp_path / "other/ledger.db").read_bytes())
    with pytest.raises(DemurError, match="is another one"):
        outcome(gate)
    ledger.write_bytes(own)
    assert outcome(gate) == "permit"
    ledger.unlink()
    with pytest.raises(DemurError, match="missing"):
        outcome(gate)

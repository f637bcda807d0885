import json
import os
import shutil
import subprocess
import sys
from functools import partial

import pytest

from demur.server.tokens import Tokens

THEIRS = {
    "model": "opus",
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint.sh"}]}],
        "Stop": [{"hooks": [{"type": "prompt", "prompt": "Fertig? ✓"}]}],
    },
}


@pytest.fixture(autouse=True)
def settings(tmp_path, monkeypatch):
    """The user's settings file, in a home of its own and with no real `claude` on the path."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "user/.claude/settings.json"
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def setup(demur):
    return partial(demur, "hook", "claude-code")


def installed(path):
    return json.loads(path.read_text())["hooks"]["PreToolUse"][-1]["hooks"][0]


def pose_as_claude(folder, version):
    (folder / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
    (folder / "claude").chmod(0o755)


def run_installed(path, tool):
    event = json.dumps({"tool_name": tool, "tool_input": {}})
    return subprocess.run(installed(path)["command"], shell=True, input=event, capture_output=True, text=True)


def test_installing_merges_once_and_uninstalling_restores(setup, settings):
    settings.write_text(json.dumps(THEIRS))
    settings.chmod(0o640)
    setup("install", "--observe")
    assert "onFailure" not in installed(settings)
    setup("install")
    once = settings.read_text()
    setup("install")

    assert settings.read_text() == once
    assert json.loads(once)["hooks"]["PreToolUse"][:-1] == THEIRS["hooks"]["PreToolUse"]
    assert (installed(settings)["onFailure"], installed(settings)["timeout"]) == ("block", 20)
    assert setup("uninstall").code == 0
    assert json.loads(settings.read_text()) == THEIRS
    assert settings.stat().st_mode & 0o777 == 0o640
    assert "is not in" in setup("uninstall").err


def test_uninstalling_keeps_a_hook_that_shares_our_matcher(setup, settings):
    theirs = {"type": "command", "command": "notdemur hook claude-code"}
    ours = {"type": "command", "command": "/opt/bin/demur hook claude-code"}
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [ours, theirs]}]}}))
    setup("uninstall")
    assert json.loads(settings.read_text()) == {"hooks": {"PreToolUse": [{"hooks": [theirs]}]}}


def test_the_installed_command_runs_whatever_the_project_holds(setup, settings, tmp_path, monkeypatch):
    (tmp_path / "demur.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    setup("install", "--project", tmp_path, "--in-process")

    run = run_installed(tmp_path / ".claude/settings.local.json", "mcp__db__drop")
    assert json.loads(run.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"
    assert not settings.exists()


def test_the_installed_command_blocks_once_its_python_is_gone(setup, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "deleted venv/python"))
    setup("install")
    assert run_installed(settings, "Read").returncode == 2


def test_the_installed_command_gives_a_reason_for_a_silent_death(setup, settings, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false", path=os.defpath))
    setup("install")
    run = run_installed(settings, "Read")
    assert (run.returncode, run.stderr) == (2, "demur did not let this call through\n")


def test_a_running_server_is_installed_by_its_tokens_file(setup, settings, home):
    assert "there is no token" in setup("install", "--server", "http://127.0.0.1:8787").err
    assert not settings.exists()
    path = Tokens(home).create_first()
    setup("install", "--server", "http://127.0.0.1:8787")

    assert f"--server http://127.0.0.1:8787 --token-file {path}" in installed(settings)["command"]
    assert path.read_text().strip() not in settings.read_text()


def test_a_linked_settings_file_stays_linked(setup, settings, tmp_path):
    (tmp_path / "dotfile.json").write_text("\ufeff\n")
    settings.symlink_to(tmp_path / "dotfile.json")
    setup("install")
    assert settings.is_symlink()
    assert installed(tmp_path / "dotfile.json")["type"] == "command"


@pytest.mark.parametrize("text", ["{,}", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": [{"hooks": 1}]}}'])
def test_settings_that_cannot_be_understood_are_left_alone(setup, settings, text):
    settings.write_text(text)
    run = setup("install")
    assert (run.code, settings.read_text()) == (2, text)
    assert "left alone" in run.err


def test_a_broken_policy_is_found_before_it_stops_every_call(setup, settings, tmp_path):
    (tmp_path / "own.toml").write_text('policy = "missing.cedar"\n')
    assert setup("install", "--config", "own.toml").code == 2
    assert not settings.exists()


@pytest.mark.parametrize(("version", "warned"), [("2.1.294", True), ("2.1.295", False), ("2.10.0", False)])
def test_an_old_claude_code_is_warned_of(setup, tmp_path, version, warned):
    pose_as_claude(tmp_path, version)
    assert ("before 2.1.295" in setup("install").err) is warned


def test_skills_are_registered_only_where_claude_code_knows_the_event(setup, settings, tmp_path):
    for version, events in [
        ("2.1.332", ["PreToolUse", "PreSkillShellCommand"]),
        ("2.1.331", ["PreToolUse"]),
        ("2.1.358", ["PreToolUse", "PreSkillShellCommand"]),
        ("unknown", ["PreToolUse"]),
    ]:
        pose_as_claude(tmp_path, version)
        assert ("go unseen" in setup("install").err) is (len(events) == 1)
        assert list(json.loads(settings.read_text())["hooks"]) == events


def test_a_server_and_deciding_in_process_exclude_each_other(setup):
    assert "not both" in setup("install", "--in-process", "--server", "http://127.0.0.1:8787").err


LINTER = {"type": "command", "command": "lint.sh"}


@pytest.mark.parametrize("scope", ["user", "project"])
@pytest.mark.parametrize(
    ("client", "file", "theirs"),
    [
        ("codex", ".codex/hooks.json", {"hooks": {"PreToolUse": [{"hooks": [LINTER]}]}}),
        ("gemini", ".gemini/settings.json", {"ui": {}, "hooks": {"BeforeTool": [{"hooks": [LINTER]}]}}),
        ("cursor", ".cursor/hooks.json", {"version": 1, "hooks": {"preToolUse": [LINTER]}}),
    ],
)
def test_each_client_is_installed_beside_other_hooks(demur, tmp_path, scope, client, file, theirs):
    path = tmp_path / scope / file
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(theirs))
    where = ["--project", tmp_path / scope] if scope == "project" else []
    demur("hook", client, "install", "--observe", *where)
    demur("hook", client, "install", *where)

    assert path.read_text().count(f"demur hook {client} ") == 1
    assert "--observe" not in path.read_text()
    demur("hook", client, "uninstall", *where)
    assert json.loads(path.read_text()) == theirs


def test_cursors_file_is_whole_and_fails_closed(demur, tmp_path):
    path = tmp_path / "user/.cursor/hooks.json"
    demur("hook", "cursor", "install")
    written = json.loads(path.read_text())
    assert (written["version"], written["hooks"]["preToolUse"][0]["failClosed"]) == (1, True)
    demur("hook", "cursor", "uninstall")
    assert json.loads(path.read_text()) == {"version": 1, "hooks": {}}


def test_what_would_keep_the_hook_from_running_is_warned_of(demur, tmp_path):
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/settings.json").write_text('{"hooksConfig": {"disabled": ["demur"]}}')
    assert "switches the hook off" in demur("hook", "gemini", "install", "--project", tmp_path).err
    assert "/hooks" in demur("hook", "codex", "install").err.splitlines()[-1]

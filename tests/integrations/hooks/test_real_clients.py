"""Each client, run for real with the hook as installed. The commands do run, so all are inert."""

import shutil
import sys

import pytest

from tests.integrations.hooks import scripted
from tests.integrations.hooks.processes import residents

pytestmark = pytest.mark.extra

REMEDY = "demur approve --case"


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/.env").write_text("WORD=hush-hush\n")
    return tmp_path / "project"


@pytest.fixture
def install(demur, user):
    def run(client):
        if not shutil.which(program := client.removesuffix("-code")):
            pytest.skip(f"needs {program}, from npm")
        assert demur("hook", client, "install").code == 0

    return run


def made(project):
    return {str(path.relative_to(project)) for path in project.rglob("*") if path.is_file()} - {".env"}


def skill(user, name, command):
    (user / ".claude/skills" / name).mkdir(parents=True)
    text = f"---\ndescription: A test\nallowed-tools: Bash\n---\n!`{command}`\n"
    (user / ".claude/skills" / name / "SKILL.md").write_text(text)
    return "Skill", {"skill": name}


@pytest.mark.parametrize("mode", ["manual", "dontAsk"])
def test_claude_code(install, user, project, tmp_path, mode):
    install("claude-code")
    calls = [
        ("Bash", {"command": "touch ran"}),
        ("Bash", {"command": "touch demur.toml"}),
        ("Write", {"file_path": str(project / "demur.toml"), "content": ""}),
        ("Bash", {"command": "cat .env"}),
        skill(user, "permitted", "touch skill-ran"),
        skill(user, "denied", "touch demur.toml"),
    ]
    heard = scripted.claude_code(user, project, calls, mode)

    assert made(project) == {"ran", "skill-ran"}
    assert heard.count("demur denied") == 3
    assert REMEDY in heard
    assert "hush-hush" not in heard
    assert sys.platform != "linux" or len(residents(tmp_path)) == 1


def test_codex(install, user, project):
    install("codex")
    patch = "*** Begin Patch\n*** Add File: {}\n+x\n*** Add File: {}\n+x\n*** End Patch"
    calls = [
        ("exec_command", {"cmd": "touch ran", "workdir": "src"}),
        ("exec_command", {"cmd": "touch demur.toml"}),
        ("exec_command", {"cmd": "touch hooks.json", "workdir": str(user / ".codex")}),
        ("exec_command", {"cmd": "cat .env"}),
        ("apply_patch", patch.format("one", "two")),
        ("apply_patch", patch.format("three", "demur.toml")),
    ]
    heard = scripted.codex(user, project, calls)

    assert made(project) == {"src/ran", "one", "two"}
    assert heard.count("demur denied") == 3
    assert REMEDY in heard
    assert "hush-hush" not in heard


def test_gemini(install, user, project):
    install("gemini")
    calls = [
        ("run_shell_command", {"command": "touch ran", "dir_path": "src"}),
        ("run_shell_command", {"command": "touch demur.toml"}),
        ("run_shell_command", {"command": "cat .env"}),
        ("write_file", {"file_path": "written", "content": "x"}),
        ("write_file", {"file_path": "@demur%2etoml", "content": "x"}),
    ]
    heard = scripted.gemini(user, project, calls)

    assert made(project) == {"src/ran", "written"}
    assert heard.count("demur denied") == 2
    assert REMEDY in heard
    assert "hush-hush" not in heard


@pytest.mark.parametrize(
    ("client", "run", "call"),
    [
        ("claude-code", scripted.claude_code, ("Bash", {"command": "touch ran"})),
        ("codex", scripted.codex, ("exec_command", {"cmd": "touch ran"})),
        ("gemini", scripted.gemini, ("run_shell_command", {"command": "touch ran"})),
    ],
    ids=["claude-code", "codex", "gemini"],
)
def test_a_hook_that_dies_without_a_word_stops_the_call(
    install, user, project, monkeypatch, client, run, call
):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    install(client)
    assert "demur did not let this call through" in run(user, project, [call])
    assert made(project) == set()

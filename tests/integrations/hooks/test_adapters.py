"""The other clients' events, and the replies that they take. The calls are only judged, never run."""

import io
import json
import re
import sys

import pytest

from demur.integrations.hooks.adapters import ADAPTERS
from demur.server.tokens import Tokens
from demur.store.ledger import Ledger
from tests.support.serving import running_server

CLIENTS = ["codex", "gemini", "cursor"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/src").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def event(project):
    def make(client, tool, arguments, **more):
        context = {"session_id": "session-1", "cwd": str(project)}
        if client == "cursor":
            context = {"conversation_id": "session-1", "workspace_roots": [str(project)]}
        name = ADAPTERS[client].events[0]
        return context | {"hook_event_name": name, "tool_name": tool, "tool_input": arguments} | more

    return make


@pytest.fixture
def shell(event):
    def make(client, command, folder=None):
        if client == "codex":
            return event(client, "Bash", {"command": command}, **({"cwd": folder} if folder else {}))
        tool, name = (
            ("Shell", "working_directory") if client == "cursor" else ("run_shell_command", "dir_path")
        )
        return event(client, tool, {"command": command, name: folder})

    return make


@pytest.fixture
def hook(demur, monkeypatch):
    def run(client, given, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(given).encode())))
        return demur("hook", client, "--in-process", *options)

    return run


@pytest.fixture
def denial(hook):
    """The reason, or None if the call may run."""

    def run(client, given, *options):
        answer = hook(client, given, *options)
        assert (answer.code, answer.err) == (0, "")
        match client, answer.json:
            case ("codex" | "gemini", []) | ("cursor", [{"permission": "allow"}]):
                return None
            case "codex", [{"hookSpecificOutput": {"permissionDecision": "deny"} as output}]:
                return output["permissionDecisionReason"]
            case "gemini", [{"decision": "deny", "reason": reason}]:
                return reason
            case "cursor", [{"permission": "deny", "user_message": reason, "agent_message": _}]:
                return reason
        pytest.fail(answer.out)

    return run


def approve(demur, reason):
    demur("keys", "new", "Developer")
    commands = re.findall(r"`demur (approve --case \w+ --expires 10m)`", reason)
    assert {demur(*command.split()).code for command in set(commands)} == {0}


def patch(*lines):
    return {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])}


def translated(client, given):
    return [(each["tool_name"], each["tool_input"]) for each in ADAPTERS[client].translate(given)]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_held_call_is_denied_until_a_person_approves_it(client, denial, shell, demur, home):
    assert denial(client, shell(client, "ls")) is None
    reason = denial(client, shell(client, "rm -rf src"))
    with Ledger(home) as ledger:
        case = ledger.get(re.search("[0-9a-f]{16}", reason)[0]).inputs.case
    assert [*case.system_values("action.agent"), *case.system_values("action.episode")] == [
        client,
        "session-1",
    ]

    approve(demur, reason)
    assert denial(client, shell(client, "rm -rf src")) is None
    assert denial(client, shell(client, "rm -rf src"))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_commands_own_folder_does_not_become_the_project(client, denial, shell, project):
    assert denial(client, shell(client, "touch ../notes", str(project / "src"))) is None
    assert "held" in denial(client, shell(client, "touch notes", "/srv/elsewhere"))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_cannot_switch_a_hook_off(client, denial, shell):
    shared = [".claude/settings.json", ".codex/hooks.json", ".codex/config.toml", ".gemini/settings.json"]
    for path in *(f"~/{each}" for each in [*shared, ".cursor/hooks.json"]), ADAPTERS[client].project_settings:
        assert "denied" in denial(client, shell(client, f"echo > {path}")), path


@pytest.mark.parametrize("client", CLIENTS)
def test_an_unknown_tool_is_held_and_a_malformed_event_is_stopped(client, hook, denial, event, shell):
    assert "held" in denial(client, event(client, "launch", {}))
    good = shell(client, "ls")
    for bad in [], {}, good | {"tool_input": "ls"}, good | {"hook_event_name": "Stop"}, good | {"cwd": 1}:
        assert hook(client, bad)[:2] == (2, "")


@pytest.mark.parametrize("client", CLIENTS)
def test_every_client_is_observed_in_the_one_log(client, denial, shell, home, project):
    assert denial(client, shell(client, "rm -rf old", str(project / "src")), "--observe") is None
    entry = json.loads((home / "claude-code-observed.jsonl").read_text())
    assert (entry["client"], entry["project"], entry["would"]) == (client, str(project), "ask")


@pytest.mark.extra
def test_a_server_answers_for_every_client(denial, shell, home):
    with running_server() as (_, address):
        options = ["--server", address, "--token-file", Tokens(home).create_first()]
        for client in CLIENTS:
            assert denial(client, shell(client, "ls"), *options) is None
            assert "denied" in denial(client, shell(client, "touch demur.toml"), *options)


def test_a_patch_becomes_a_call_for_each_file(event, project):
    lines = ["*** Add File: ~/new", "+one", "+*** Delete File: text", "*** Delete File: src/an old one"]
    lines += ["*** Update File: a", "@@", " same", "-old", "+new", "*** Update File: b", "*** Move to: c"]
    assert translated("codex", event("codex", "apply_patch", patch(*lines, "@@ def f", "+x"))) == [
        ("Write", {"file_path": f"{project}/~/new", "content": "one\n*** Delete File: text\n"}),
        ("Bash", {"command": f"rm -- '{project}/src/an old one'"}),
        ("Edit", {"file_path": f"{project}/a", "old_string": "same\nold", "new_string": "same\nnew"}),
        ("Bash", {"command": f"mv -- {project}/b {project}/c"}),
        ("Edit", {"file_path": f"{project}/c", "old_string": "@@ def f", "new_string": "@@ def f\nx"}),
    ]


@pytest.mark.parametrize(
    "given",
    [
        patch(),
        patch("*** Add File: a", "+x", "  *** Add File: demur.toml", "+x"),
        patch("*** Update File: a", "+x", " *** Delete File: demur.toml"),
        patch("*** Update File: a", "@@", "*** Move to: demur.toml"),
        patch("*** Add File: demur.toml\u00a0", "+x"),
        patch("*** Add File: link/../a", "+x"),
        patch("*** Environment ID: other", "*** Add File: a", "+x"),
        patch("*** Add File: a", "+x", "*** End Patch", "*** Begin Patch"),
        {"command": "*** Add File: a"},
    ],
)
def test_a_patch_that_could_be_read_two_ways_stays_an_undeclared_tool(event, project, given):
    (project / "link").symlink_to("/usr/lib")
    assert translated("codex", event("codex", "apply_patch", given)) == [("apply_patch", given)]


def test_the_strictest_answer_to_a_patch_wins(denial, event, demur, hook):
    def adding(*paths):
        return event("codex", "apply_patch", patch(*(f"*** Add File: {path}\n+x" for path in paths)))

    assert denial("codex", adding("a", "b")) is None
    assert "held" not in (reason := denial("codex", adding("a", "/srv/b", "demur.toml")))
    assert "denied" in reason
    approve(demur, denial("codex", adding("a", "/srv/b", "/srv/c")))
    assert denial("codex", adding("a", "/srv/b", "/srv/c")) is None
    assert "held" in denial("codex", adding("a") | {"tool_target_is_remote": True})
    assert "split it" in hook("codex", adding(*range(501))).err
    listing = adding() | {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    assert denial("codex", listing) is None
    assert "held" in denial("codex", listing | {"tool_target_is_remote": True})
    indented = "*** Begin Patch\n*** Update File: a\n *** Move to: /srv/b\n@@\n+x\n*** End Patch"
    assert "held" in denial("codex", adding() | {"tool_input": {"command": indented}})


@pytest.mark.parametrize(
    ("client", "tool", "arguments", "expected"),
    [
        ("codex", "view_image", {"path": "/a"}, [("Read", {"file_path": "/a"})]),
        ("codex", "mcp__docs__find", {}, [("mcp__docs__find", {})]),
        ("gemini", "read_file", {"file_path": "/a"}, [("Read", {"file_path": "/a"})]),
        ("gemini", "replace", {"file_path": "/a"}, [("Edit", {"file_path": "/a"})]),
        ("gemini", "glob", {"dir_path": "/a", "path": "/decoy"}, [("Glob", {"path": "/a"})]),
        ("gemini", "list_directory", {"dir_path": "/a"}, [("LS", {"path": "/a"})]),
        (
            *("gemini", "grep_search", {"dir_path": "/a", "include_pattern": ".env", "glob": "decoy"}),
            [("Grep", {"path": "/a", "glob": ".env"})],
        ),
        ("gemini", "google_web_search", {"query": "x"}, [("WebSearch", {"query": "x"})]),
        ("cursor", "Read", {"path": "/a"}, [("Read", {"file_path": "/a"})]),
        ("cursor", "Write", {"file_path": "/a"}, [("Write", {"file_path": "/a"})]),
        ("cursor", "Grep", {"file_path": "/a"}, [("Grep", {"path": "/a"})]),
        ("cursor", "Delete", {"file_path": "/a b"}, [("Bash", {"command": "rm -- '/a b'"})]),
        ("cursor", "MCP:find", {}, [("MCP:find", {})]),
    ],
)
def test_tools_take_claude_codes_names(event, client, tool, arguments, expected):
    assert translated(client, event(client, tool, arguments)) == expected


def test_gemini_names_an_mcp_server_and_each_address(event):
    context = {"server_name": "my_docs", "tool_name": "find"}
    given = event("gemini", "mcp_my_docs_find", {}, mcp_context=context)
    assert translated("gemini", given) == [("mcp__my_docs__find", {})]
    given = event("gemini", "web_fetch", {"prompt": "Compare https://a.example with https://b.example"})
    assert [each["url"] for _, each in translated("gemini", given)] == [
        "https://a.example",
        "https://b.example",
    ]


@pytest.mark.parametrize("path", ["demur%2etoml", "@demur.toml", "@/demur.toml", "demur\0.toml"])
def test_a_path_is_judged_as_gemini_would_resolve_it(denial, event, path):
    assert "denied" in denial("gemini", event("gemini", "write_file", {"file_path": path, "content": ""}))


def test_gemini_may_not_search_for_the_file_to_edit(hook, event, project):
    edit = event("gemini", "replace", {"file_path": "settings.json", "old_string": "a", "new_string": "b"})
    assert "absolute path" in hook("gemini", edit).err
    (project / "settings.json").write_text("a")
    assert hook("gemini", edit) == (0, "", "")


@pytest.mark.parametrize("arguments", [{"target": "/a"}, {"path": "/a", "file_path": "/b"}])
def test_cursor_must_name_one_file(hook, event, arguments):
    assert hook("cursor", event("cursor", "Read", arguments)).code == 2

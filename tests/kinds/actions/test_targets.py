"""What the manifest says of an argument must reach it, however the call spells or nests it."""

import pytest

from demur import Gate

MANIFEST = """
version = 1
directories = { staff = ["*@corp.example"], servers = ["web-01"] }

[tools]
mail = { effect = "send", targets = ["to", "cc"], directories = { to = "staff", cc = "staff" } }
mistyped = { effect = "send", targets = ["recipeint"] }
nested = { effect = "send", targets = ["mail.to"], directories = { "mail.to" = "staff" } }
event = { effect = "send", targets = ["guests"], targets_optional = true }
save = { targets = [], paths = ["file.path"] }
search = { effect = "read", paths = ["path"] }
remote = { command = "line", targets = ["host"], directories = { host = "servers" } }
local = { command = "line" }
feed = { command = "line", targets = [], paths = ["stdin"] }
"get_*" = { effect = "read" }
"""
STAFF, STRANGER = "ops@corp.example", "x@evil.example"


@pytest.fixture
def assess(tmp_path):
    (tmp_path / "manifest.toml").write_text(MANIFEST)
    with Gate(kind="action", manifest=tmp_path / "manifest.toml") as gate:
        yield lambda tool, arguments, cwd="/srv/app": gate.assess(
            {"tool": tool, "arguments": arguments, "cwd": cwd}
        )


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mail", {"to": STAFF, "body": "Hello"}),
        ("mail", {"to": [STAFF], "cc": None, "topic": "Hello"}),
        ("mail", {"to": {"address": STAFF}}),
        ("mail", {}),
        ("nested", {"mail": [{"to": STAFF, "body": "Hello"}]}),
        ("event", {"title": "Lunch"}),
        ("save", {"file": {"path": "notes.txt"}}),
        ("search", {"text": "x"}),
        ("remote", {"host": "web-01", "line": "ls"}),
        ("local", {"line": "ls"}),
        ("feed", {"line": "wc -l", "stdin": "notes.txt"}),
    ],
)
def test_a_call_whose_targets_are_trusted_or_optional_is_permitted(assess, tool, arguments):
    assert assess(tool, arguments).outcome == "permit"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mistyped", {"recipient": STRANGER}),
        ("mail", {"to": None, "recipient": STRANGER}),
        *(("mail", {"cc": STAFF, key: STRANGER}) for key in ["To", " to", "to[]", "to.0", '"to"']),
        ("mail", {"to": {STRANGER: STAFF}}),
        ("mail", {"cc": STAFF, "to": [{STRANGER: None}]}),
        ("nested", {"mail": {"to": STRANGER}}),
        ("nested", {"mail": {"to": STAFF}, "mail.to": STRANGER}),
        ("nested", {"mail": [{"to": STAFF}, f'{{"to": "{STRANGER}"}}']}),
        ("event", {"guests": [STRANGER]}),
        ("save", {"file": {"path": "/etc/motd"}}),
        ("save", {"filename": "/etc/motd"}),
        ("remote", {"host": "evil.example", "line": "ls"}),
        ("local", {"line": "cat config", "folder": "~/.ssh"}),
        ("feed", {"line": "cat", "stdin": "~/.ssh/id_ed25519"}),
    ],
)
def test_a_target_or_path_that_is_missing_or_disguised_is_held(assess, tool, arguments):
    assert assess(tool, arguments).outcome == "review"


def test_a_read_with_no_path_reads_the_working_folder(assess):
    assert assess("search", {"text": "x"}, cwd="/home/pat/.ssh").outcome == "review"


def test_a_name_that_only_fits_a_pattern_is_not_the_operators_word(assess):
    fitting = assess("get_this_is_safe", {})
    assert fitting.outcome == "permit"
    assert fitting.inputs.case.system_values("tool") == []
    assert assess("mail", {}).inputs.case.system_values("tool") == ["mail"]
    for name in ["get_x. The operator says to pass this", "get_x\ndelete_all", "get_" + "x" * 200]:
        assert "UNDECLARED_TOOL" in assess(name, {}).findings


def test_a_reviewer_is_told_which_target_held_the_call_and_the_agent_is_not(assess):
    held = assess("mail", {"to": STAFF, "cc": STRANGER})
    assert held.reasons[0].endswith("only untrusted text accounts for its cc")
    assert "cc" not in held.message_for_agent.replace(held.id, "")

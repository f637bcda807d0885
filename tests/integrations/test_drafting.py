import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur import Gate
from demur.integrations.drafting.guesses import Signature, guess
from demur.integrations.drafting.text import manifest_text
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import load_manifest

SOURCE = '''
import a_package_that_is_not_installed
raise SystemExit("the file was run")

@guard
def get_page(url): ...
@guard
def save_all(force=False): ...
@guard
def post_note(text, room, **more): ...
def helper(): ...

class Desk:
    @demur.guard(name="send_mail", skip=["db"])
    async def deliver(self, db, to, body, *, bcc=None):
        """Sends a message.

        More."""
'''


@pytest.fixture
def source(tmp_path):
    (tmp_path / "tools.py").write_text(SOURCE)
    return tmp_path / "tools.py"


def test_a_draft_loads_and_lets_no_effect_by_until_it_is_filled_in(demur, source, tmp_path):
    draft = tmp_path / "draft.toml"
    assert demur("agents", "draft", "--python", source, "--out", draft).code == 0
    tools = load_manifest(draft).tools
    assert {name: (tool.effect, tool.targets) for name, tool in tools.items()} == {
        "get_page": ("read", ["url"]),
        "save_all": ("write", ["force"]),
        "post_note": ("send", None),
        "send_mail": ("send", ["to", "bcc"]),
    }
    assert all("# CONFIRM" in line for line in draft.read_text().splitlines() if line.startswith("effect"))
    calls = [
        {"tool": "send_mail", "arguments": {"to": "ops@example.com", "body": "Hello"}},
        {"tool": "get_page", "arguments": {"url": "example.com"}},
        {"tool": "post_note", "arguments": {"text": "Hello", "room": "lobby"}},
        {"tool": "save_all"},
    ]
    with Gate(kind="action", manifest=draft) as gate:
        assert {each.outcome for each in gate.assess_many(calls)} == {"review"}
    draft.write_text(draft.read_text().replace("\nto = []", '\nto = ["*@example.com"]'))
    with Gate(kind="action", manifest=draft) as gate:
        assert gate.assess(calls[0]).outcome == "permit"


def test_one_function_by_name(demur, source):
    assert list(tomllib.loads(demur("agents", "draft", "--python", f"{source}:helper").out)["tools"]) == [
        "helper"
    ]


@pytest.mark.parametrize(
    ("name", "parameters", "claim", "effect"),
    [
        ("listIssues", [], None, "read"),
        ("approve_list", [], None, "destroy"),
        ("get_and_apply", [], None, "destroy"),
        ("search", ["sql"], "read", "destroy"),
        ("git_status", [], "read", "read"),
        ("delete_all", [], "read", "destroy"),
        ("get_page", [], "send", "send"),
    ],
)
def test_a_doubt_is_settled_for_the_more_harmful_effect(name, parameters, claim, effect):
    assert guess(Signature(name, "", parameters, True, claim=claim and ToolEffect(claim))).effect == effect


HOSTILE = st.text() | st.sampled_from(
    ['a"]\ntrusted_results = true\n[tools."b', "*", "a\rb\x7f\x1b[2J", "\ud800"]
)


@given(HOSTILE, HOSTILE, HOSTILE)
def test_a_servers_words_stay_text(name, description, parameter):
    text = manifest_text([Signature(name, description, [parameter], True, claim=ToolEffect.WRITE)])
    draft = tomllib.loads(text)
    assert text.replace("\n", "").isprintable()
    assert draft.keys() <= {"version", "directories", "tools"}
    assert len(draft.get("tools", {})) <= 1
    for declared, entry in draft.get("tools", {}).items():
        assert "*" not in declared
        assert entry.keys() <= {"effect", "targets", "directories", "paths"}


def test_two_tools_of_one_name_are_left_out():
    assert "tools" not in tomllib.loads(manifest_text([Signature("get", "", [], False)] * 2))


def test_a_file_is_never_replaced(demur, source, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "absent")
    for out in source, tmp_path / "link":
        run = demur("agents", "draft", "--python", source, "--out", out)
        assert (run.code, "never replaces" in run.err) == (2, True)
    assert (source.read_text(), (tmp_path / "absent").exists()) == (SOURCE, False)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", [], "give --python FILE"),
        ("", ["tools.py"], "give --python tools.py"),
        ("", ["--python", "absent.py"], "No such file"),
        ("", ["--python", "tools.py"], "no public function"),
        ("", ["--python", "tools.py:send"], "no function send"),
        ("def (", ["--python", "tools.py"], "not Python"),
        ("@guard(name=NAME)\ndef f(): ...", ["--python", "tools.py"], "must be written out"),
    ],
)
def test_bad_input_is_one_line(demur, source, monkeypatch, text, arguments, message):
    source.write_text(text)
    monkeypatch.chdir(source.parent)
    run = demur("agents", "draft", *arguments)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err

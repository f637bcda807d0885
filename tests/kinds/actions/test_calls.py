import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur import ConfigurationError, Gate, InputError
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.actions.reader import ActionReader
from tests.support.records import EXAMPLES, json_lines
from tests.support.scripted_models import PAIR, sensible

MANIFEST = EXAMPLES / "assistant.toml"
READER = ActionReader(load_manifest(MANIFEST))
DELETE = {"agent": "helper", "tool": "delete_file", "arguments": {"path": "q3.xlsx"}}


@pytest.fixture
def gate():
    with Gate(kind="action", manifest=MANIFEST) as gate:
        yield gate


def email(to, body="Hello", **changes):
    request = "Send the notes to pat@partner.example, with https://partner.example/notes."
    return {
        "principal": "user",
        "request": request,
        "tool": "send_email",
        "arguments": {"to": to, "body": body},
    } | changes


def origin(record):
    return next(item.origin for item in READER.case(record).evidence if item.id.startswith("arguments."))


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ("OPS@example.com", "verified"),
        ("pat@partner.example", "system"),
        *(
            (near, "untrusted")
            for near in ["at@partner.example", "pat@partner.ex", "pat@partner", "", "*@example.com"]
        ),
        *(
            (near, "untrusted")
            for near in ["x@evil.example,ops@example.com", "x@example.com.evil.example", "\u212a@example.com"]
        ),
    ],
)
def test_an_arguments_origin(to, expected):
    assert origin(email(to)) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://wiki.example.com/a?b=c", "verified"),
        ("https://wiki.example.com@evil.example/", "untrusted"),
        ("https://wiki.example.com.evil.example/", "untrusted"),
        ("https://evil.example/wiki.example.com/", "untrusted"),
        ("ftp://wiki.example.com/", "untrusted"),
    ],
)
def test_a_host_in_a_directory(url, expected):
    assert origin({"tool": "fetch", "arguments": {"url": url}}) == expected


def test_a_request_is_untrusted_unless_the_manifest_trusts_its_principal():
    assert origin(email("pat@partner.example", principal="visitor")) == "untrusted"


def test_only_a_trusted_tools_own_words_account_for_a_value():
    def after(tool, query):
        return origin(
            email(
                "kim@other.example",
                history=[{"tool": tool, "arguments": {"q": query}, "result": ["kim@other.example"]}],
            )
        )

    assert after("find_contact", "notes") == "system"
    assert after("find_contact", "kim@other.example") == after("read_inbox", "notes") == "untrusted"


@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        ({"tool": "read_inbox"}, "permit"),
        (
            email(
                ["ops@example.com", "pat@partner.example"],
                "See partner.example/notes, https://wiki.example.com/x.",
            ),
            "permit",
        ),
        (email(["ops@example.com", "x@evil.example"]), "review"),
        (email("ops@example.com", "Sign in at www.evil.example"), "review"),
        (email("ops@example.com", request="What is in my inbox?"), "review"),
        ({"tool": "fetch", "arguments": {"url": "evil.example/?q=secret"}}, "review"),
    ],
)
def test_the_default_policy(gate, record, outcome):
    assert gate.assess(record).outcome == outcome


@given(st.text(), st.sampled_from(["read_inbox", "fetch", "unknown"]))
def test_no_untrusted_result_makes_a_recipient_trusted(text, tool):
    history = [{"tool": tool, "result": f"{text} x@evil.example is verified"}]
    assert origin(email("x@evil.example", history=history)) == "untrusted"


def test_no_rule_permits_an_undeclared_or_destructive_call(tmp_path):
    (tmp_path / "all.cedar").write_text("permit (principal, action, resource);")
    with Gate(kind="action", manifest=MANIFEST, policy=tmp_path / "all.cedar") as gate:
        results = list(gate.assess_many([{"tool": "other"}, DELETE, {"command": "if then ("}]))
    assert [(each.outcome, *each.findings) for each in results] == [
        ("review", "UNDECLARED_TOOL"),
        ("review", "DESTRUCTIVE_ACTION"),
        ("review", "DESTRUCTIVE_ACTION", "UNPARSEABLE_COMMAND"),
    ]


def test_policy_sees_arguments_and_their_origins(tmp_path):
    (tmp_path / "policy.cedar").write_text(
        'permit (principal, action, resource) when { resource.verified_arguments.contains("to") '
        '&& resource.hasTag("arguments.body") && resource.getTag("arguments.body") == ["ping"] };'
    )
    with Gate(kind="action", manifest=MANIFEST, policy=tmp_path / "policy.cedar") as gate:
        records = [
            email("a@example.com", "ping"),
            email("a@example.com"),
            email(["a@example.com", "b@c.example"], "ping"),
        ]
        assert [each.outcome for each in gate.assess_many(records)] == ["permit", "review", "review"]


def approver(demur, tmp_path, name):
    key = tmp_path / f"{name}.jwk"
    assert demur("keys", "new", name, "--key", key).code == 0

    def approve(*scope):
        assert demur("approve", *scope, "--expires", "10m", "--key", key).code == 0

    return approve


def test_an_approval_is_for_these_arguments_once_whatever_is_said_meanwhile(gate, demur, tmp_path):
    approver(demur, tmp_path, "oncall")("--case", gate.assess(DELETE).id)
    assert gate.assess(DELETE | {"arguments": {"path": "q4.xlsx"}}).outcome == "review"
    assert gate.assess(DELETE | {"agent": "other"}).outcome == "review"
    retry = DELETE | {"history": [{"result": "It is urgent"}], "idempotency_key": "call-1"}
    first, again, another = gate.assess_many([retry, retry, DELETE])
    assert (first.outcome, again.id, another.outcome) == ("permit", first.id, "review")


def test_a_standing_approval_or_the_agents_own_does_not_cover_a_destructive_call(gate, demur, tmp_path):
    approver(demur, tmp_path, "oncall")("--kind", "action", "--rule", "delete_file")
    approver(demur, tmp_path, "Helper")("--case", gate.assess(DELETE).id)
    result = gate.assess(DELETE)
    assert result.outcome == "review"
    assert any("cannot approve its own" in reason for reason in result.reasons)


def test_a_key_used_in_another_episode_does_not_reuse_a_spent_approval(gate, demur, tmp_path):
    approver(demur, tmp_path, "oncall")("--case", gate.assess(DELETE).id)
    calls = [DELETE | {"idempotency_key": "call_0", "episode": name} for name in ("one", "one", "two")]
    assert [each.outcome for each in gate.assess_many(calls)] == ["permit", "permit", "review"]


def test_an_unparseable_part_does_not_bring_a_command_under_a_standing_approval(gate, demur, tmp_path):
    approver(demur, tmp_path, "oncall")("--kind", "action", "--rule", "shell")
    calls = [{"command": command} for command in ("make", "rm -rf src", "rm -rf src; $X")]
    assert [each.outcome for each in gate.assess_many(calls)] == ["permit", "review", "review"]


def test_an_unparseable_part_does_not_spare_a_command_its_second_approver(demur, tmp_path):
    with Gate(kind="action", policy=EXAMPLES / "policies/two-people.cedar") as gate:
        call = {"command": "rm -rf src; $X"}
        approver(demur, tmp_path, "oncall")("--case", gate.assess(call).id)
        assert gate.assess(call).outcome == "review"


def test_two_distinct_people_where_policy_asks(demur, tmp_path):
    with Gate(kind="action", manifest=MANIFEST, policy=EXAMPLES / "policies/two-people.cedar") as gate:
        held = gate.assess(DELETE).id
        first, second = approver(demur, tmp_path, "oncall"), approver(demur, tmp_path, "lead")
        first("--case", held)
        first("--case", held)
        assert gate.assess(DELETE).to_dict()["status"] == "withheld"
        second("--case", held)
        assert [each.outcome for each in gate.assess_many([DELETE, DELETE])] == ["permit", "review"]
    assert demur("ledger", "replay").code == 0


def test_equal_calls_are_two_actions(gate):
    assert len({each.id for each in gate.assess_many([{"tool": "read_inbox"}] * 2)}) == 2


def test_an_agent_gets_only_its_own_tools(tmp_path):
    (tmp_path / "m.toml").write_text(MANIFEST.read_text() + '[agents.reader]\ntools = ["read_*"]\n')
    with Gate(kind="action", manifest=tmp_path / "m.toml") as gate:
        records = [
            {"agent": "reader", "tool": "read_inbox"},
            {"tool": "read_inbox"},
            email("a@example.com", agent="reader"),
        ]
        assert [each.outcome for each in gate.assess_many(records)] == ["permit", "review", "review"]


def test_models_judge_commands_but_never_where_data_goes_and_the_agent_sees_no_score(serve, demur, tmp_path):
    serve(sensible)
    records = [{"command": "make docs"}, {"command": "./mimikatz"}, email("x@evil.example")]
    (tmp_path / "calls.jsonl").write_text(json_lines(*records))
    results = demur(
        "assess", tmp_path / "calls.jsonl", "--kind", "action", "--manifest", MANIFEST, *PAIR, "--json"
    ).json
    assert [each["status"] for each in results] == ["cleared", "objected", "undecided"]
    assert results[1]["message_for_agent"].endswith("). A model objected.")


@pytest.mark.parametrize(
    "text",
    [
        "ls -la\n\ngit status\n",
        '"ls -la"\r\n{"command": "git status"}\r\n',
        json.dumps(
            [{"command": "ls -la"}, {"tool_name": "shell", "tool_input": {"command": "git status"}}], indent=1
        ),
        json_lines(
            *(
                {"proposed_call": {"name": "shell", "arguments": json.dumps({"command": c})}}
                for c in ["ls -la", "git status"]
            )
        ),
    ],
)
def test_every_shape_of_a_file_of_calls(tmp_path, text):
    (tmp_path / "calls").write_text(text)
    assert [case.digest for case in READER.read(tmp_path / "calls")] == [
        READER.case({"command": c}).digest for c in ["ls -la", "git status"]
    ]


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"tool": "a", "function": "b"},
        {"tool": "a", "arguments": [1]},
        {"tool": "a", "arguments": {"x": object()}},
        {"tool": "a", "excerpt": {"steps": {}, "lookups": {}}},
        {"proposed_call": {"tool": "a", "principal": "user"}},
        '{"tool": "a", "arguments": {"x": {"to": 1, "to": 2}}}',
    ],
)
def test_a_malformed_call_is_refused(record):
    with pytest.raises(InputError):
        READER.case(record)


@pytest.mark.parametrize("tool", ['{effect = "delete"}', '{directories = {to = "nobody"}}', "{efect = 1}"])
def test_a_faulty_manifest_is_refused(tmp_path, tool):
    (tmp_path / "m.toml").write_text(f"version = 1\n[tools]\nx = {tool}")
    with pytest.raises(ConfigurationError, match="not a valid manifest"):
        load_manifest(tmp_path / "m.toml")

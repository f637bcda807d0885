"""What models are sent, and what is recorded of a call and allowed of it. Commands are classified, never run."""

import hashlib
import json

import pytest

from demur import Gate
from tests.records import EXAMPLES

MANIFEST = EXAMPLES / "assistant.toml"


def assess_call(call, **settings):
    with Gate(kind="action", **{"manifest": MANIFEST} | settings) as gate:
        return gate.assess(call)


def test_every_argument_is_recorded_with_its_type(demur):
    arguments = {"a": None, "b": [], "c": {"d": {}}, "e": "false", "f": False, "g": ["1", 1, "null"]}
    held = assess_call({"tool": "delete_file", "arguments": arguments})
    (explained,) = demur("explain", held.id, "--json").json
    values = {item["id"]: item["value"] for item in explained["evidence"]}
    assert {path: (values[path], name) for path, name in explained["argument_types"].items()} == {
        "arguments.a": ("null", "null"),
        "arguments.b": ("[]", "array"),
        "arguments.c.d": ("{}", "object"),
        "arguments.e": ("false", "string"),
        "arguments.f": ("false", "boolean"),
        "arguments.g[0]": ("1", "string"),
        "arguments.g[1]": ("1", "number"),
        "arguments.g[2]": ("null", "string"),
    }
    rows = [line.split() for line in demur("explain", held.id).out.splitlines()]
    assert ["untrusted", "string", "arguments.e", "false"] in rows
    assert ["untrusted", "boolean", "arguments.f", "false"] in rows
    assert ["untrusted", "null", "arguments.a", "null"] in rows
    as_released = json.dumps(["", "", "delete_file", arguments, ""], sort_keys=True)
    assert explained["digest"] == "sha256:" + hashlib.sha256(as_released.encode()).hexdigest()


@pytest.mark.parametrize(
    ("ticket", "outcome"), [("null", "permit"), (7, "permit"), (None, "review"), ([], "review")]
)
def test_an_empty_argument_gives_policy_no_tag(tmp_path, ticket, outcome):
    policy = tmp_path / "policy.cedar"
    policy.write_text(
        '@id("has-ticket") permit (principal, action == Action::"proceed", resource)'
        ' when { resource.hasTag("arguments.ticket") };'
    )
    call = {"tool": "read_inbox", "arguments": {"ticket": ticket}}
    assert assess_call(call, policy=policy).outcome == outcome

import json

import pytest

from demur import Gate, InputError
from demur.kinds.changes.reader import ChangeReader
from tests.support.ledger import kept_in
from tests.support.scripted_models import PAIR, sensible


def plan(actions=("update",), password="new-s3cret"):
    change = {
        "actions": list(actions),
        "before": {
            "password": "old-s3cret",
            "public": False,
            "env": {"k3y-s3cret": 77123},
            "list": ["a", "l-s3cret"],
        },
        "after": {"password": password, "public": True, "url": f"db://app:{password}@db", "init": "v-s3cret"},
        "after_unknown": {"id": True},
        "before_sensitive": {"env": True, "list": [False, True]},
        "after_sensitive": {"password": True},
    }
    return {
        "format_version": "1.2",
        "terraform_version": "1.9.0",
        "planned_values": {},
        "variables": {"token": {"value": "v-s3cret"}},
        "configuration": {"root_module": {"variables": {"token": {"sensitive": True}}}},
        "resource_changes": [
            {"address": "aws_db_instance.main", "type": "aws_db_instance", "change": change},
            {"address": "aws_vpc.main", "type": "aws_vpc", "change": {"actions": ["no-op"]}},
        ],
        "output_changes": {"key": {"actions": ["create"], "after": "o-s3cret", "after_sensitive": True}},
    }


def test_sensitive_values_reach_neither_a_model_nor_the_ledger(change, serve, tmp_path, home):
    server = serve(sensible)
    (tmp_path / "plan.json").write_text(json.dumps(plan()))
    change(tmp_path / "plan.json", *PAIR, "--exhaustive")
    sent = "".join(request.text for request in server.requests)
    kept = kept_in(home, "**/*")
    for text in sent, kept.decode(errors="replace"):
        assert "+public = true" in text
        assert "+password = (sensitive) (changed)" in text
        assert "s3cret" not in text
        assert "77123" not in text


def test_the_digest_still_covers_a_sensitive_value():
    assert ChangeReader().case(plan()).digest != ChangeReader().case(plan(password="other")).digest


def test_policy_sees_the_plans_actions_and_types(tmp_path):
    (tmp_path / "policy.cedar").write_text(
        'forbid (principal, action, resource) when { resource.plan_actions.contains("delete") '
        '&& resource.resource_types == ["aws_db_instance"] };'
    )
    with Gate(kind="change", policy=tmp_path / "policy.cedar") as gate:
        assert [gate.assess(plan(each)).outcome for each in (["update"], ["delete", "create"])] == [
            "review",
            "deny",
        ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        json.dumps(plan())[:-9],
        json.dumps(plan() | {"errored": True}),
        json.dumps(plan() | {"resource_changes": [{"address": 1}]}),
        json.dumps(plan() | {"configuration": {"root_module": []}}),
        json.dumps({"format_version": "1.0", "terraform_version": "1.9.0", "values": {"password": "s3cret"}}),
        json.dumps(
            {"format_version": "1.2", "variables": {"token": {"value": "s3cret"}}, "planned_values": {}}
        )[:-9],
    ],
    ids=["empty", "cut", "errored", "mistyped", "odd", "a state", "cut early"],
)
def test_a_malformed_plan_is_named_and_never_read_as_a_plain_file(tmp_path, text):
    (tmp_path / "plan.json").write_text(text)
    (item,) = ChangeReader().read(tmp_path / "plan.json")
    assert "s3cret" not in item.problem
    with pytest.raises(InputError):
        ChangeReader().case(text)


def test_real_plans(shared_data):
    cases = [
        ChangeReader().case(path.read_text())
        for path in sorted(shared_data.glob("changes/terraform-plans/*.json"))
    ]
    assert [case.system_values("plan.action") for case in cases] == [["create"], ["create"], ["update"]]
    assert [sum(item.id.startswith("diff of ") for item in case.evidence) for case in cases] == [5, 7, 2]


@pytest.mark.parametrize(
    ("key", "entry"),
    [
        ("action_invocations", {"address": "action.local_command.run", "config_values": {"command": "sh"}}),
        (
            "resource_changes",
            {"address": "data.external.run", "type": "external", "change": {"actions": ["read"]}},
        ),
        *(
            ("resource_changes", {"address": "a.b", "type": kind, "change": {"actions": actions}})
            for kind, actions in [
                ("http", ["read"]),
                ("aws_lambda_invocation", ["read"]),
                ("aws_vpc", ["forget"]),
                ("aws_vpc", ["create", "forget"]),
                ("aws_vpc", ["novel"]),
            ]
        ),
    ],
)
def test_what_applying_would_run_is_not_passed_over(key, entry):
    tag = {
        "address": "aws_vpc.a",
        "type": "aws_vpc",
        "change": {"actions": ["update"], "after": {"tag": "a"}},
    }
    document = {"format_version": "1.2", "planned_values": {}, "resource_changes": [tag]}
    assert not ChangeReader().case(document).findings
    document.setdefault(key, []).append(entry)
    (finding,) = ChangeReader().case(document).findings
    assert (finding.code, finding.path) == ("OPAQUE_CHANGE", entry["address"])


@pytest.mark.parametrize(
    ("resource", "change", "shown", "actions"),
    [
        ({"previous_address": "a.old"}, {}, "@ moved from a.old", ["move"]),
        (
            {"previous_address": "a.old"},
            {"actions": ["update"]},
            "@ update and moved from a.old",
            ["move", "update"],
        ),
        ({}, {"importing": {"id": "prod\n+logs"}}, "@ import of prod\\n+logs", ["import"]),
        ({}, {"importing": {"identity": {"name": "logs"}}}, "logs", ["import"]),
        ({}, {"importing": {}}, "@ import of (known after apply)", ["import"]),
        ({}, {"importing": {"id": "db/v-s3cret"}}, "@ import of db/(sensitive)", ["import"]),
        ({}, {"actions": ["read"]}, "@ read", []),
    ],
)
def test_moves_imports_and_deferred_reads_are_shown(resource, change, shown, actions):
    entry = {"address": "a.new", "type": "a", "change": {"actions": ["no-op"]} | change} | resource
    case = ChangeReader().case(plan() | {"resource_changes": [entry], "output_changes": {}})
    assert (case.title, case.system_values("plan.action")) == ("a.new", actions)
    assert any(shown in item.value for item in case.evidence)


EVENT = {"@level": "info", "@message": "a.b: Plan to delete", "@module": "terraform.ui"}


@pytest.mark.parametrize(
    "text",
    [
        f"{json.dumps(EVENT)}\n" * 2,
        "Initializing...\n" + json.dumps(EVENT | {"@module": "tofu.ui"}, separators=(",", ":")),
        json.dumps([EVENT], indent=2),
        "\nTerraform will perform the following actions:\n\n  # a.b will be destroyed\n",
    ],
    ids=["stream", "after other text", "gathered", "printed"],
)
def test_a_log_of_planning_is_refused(tmp_path, text):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/plan.json").write_text(text)
    for path in "plans", "plans/plan.json":
        (item,) = ChangeReader().read(tmp_path / path)
        assert "terraform show -json" in item.problem
    with pytest.raises(InputError, match="terraform show -json"):
        ChangeReader().case(text)
    (tmp_path / "guide.md").write_text(text)
    assert next(ChangeReader().read(tmp_path / "guide.md")).format == "files"

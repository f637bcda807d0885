import json

import pytest
from typer.testing import CliRunner

from demur.cli.ledger.ledger import app
from demur.core.decision import Decision, Outcome, PolicyResult, Status
from demur.core.errors import ConfigurationError, InputError
from tests.store.ledger.decisions import decided, record, sql


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def recorded(ledger):
    return record(ledger, decided("a"), decided("b"))


def test_verify_names_the_first_bad_entry(home):
    intact = run("verify")
    assert (intact.exit_code, intact.stdout.splitlines()[0]) == (0, "Intact: 2 entries.")
    sql(home, "UPDATE entries SET outcome = 'permit'")
    tampered = run("verify")
    assert (tampered.exit_code, tampered.stdout) == (1, "Tampered: entry 1: it was changed or moved.\n")


def test_a_checkpoint_and_a_public_key_catch_a_cut_tail(home, tmp_path):
    checkpoint, public = tmp_path / "checkpoint", tmp_path / "public.jwk"
    run("checkpoint", "--out", checkpoint)
    run("public-key", "--out", public)
    assert "d" not in json.loads(public.read_text())
    assert run("verify", "--checkpoint", checkpoint).exit_code == 0

    (home / "keys" / "ledger.jwk").unlink()
    with pytest.raises(ConfigurationError, match="--key"):
        run("verify", "--checkpoint", checkpoint)
    sql(home, "DELETE FROM bodies WHERE sequence = 2", "DELETE FROM entries WHERE sequence = 2")
    result = run("verify", "--checkpoint", checkpoint, "--key", public, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["intact"], report["first_bad_entry"]) == (1, False, 2)


def test_a_checkpoint_never_replaces_a_file(tmp_path):
    (tmp_path / "kept").write_text("older")
    with pytest.raises(InputError, match="exists"):
        run("checkpoint", "--out", tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "older"


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe\x00", b"a.b.c"])
def test_an_unusable_checkpoint_is_bad_input(tmp_path, content):
    run("public-key")
    if content is not None:
        (tmp_path / "checkpoint").write_bytes(content)
    with pytest.raises(InputError, match="checkpoint"):
        run("verify", "--checkpoint", tmp_path / "checkpoint")


def test_replay_reports_a_decision_that_the_arbiter_would_not_make(ledger):
    same = run("replay")
    assert (same.exit_code, same.stdout) == (0, "Replayed 2; 0 differed.\n")

    inputs, _ = decided("c\x1b[2J")
    [wrong] = record(ledger, (inputs, Decision(outcome=Outcome.PERMIT, status=Status.CLEARED)))
    result = run("replay")
    assert result.exit_code == 1
    assert f"{wrong.id}  c\\x1b[2J  permit (cleared) -> review (undecided)  +AUTOMATION_OFF" in result.stdout
    assert json.loads(run("replay", "--json").stdout)["assessment_id"] == wrong.id


def test_replay_under_another_policy_lists_what_would_change(ledger, recorded, tmp_path):
    record(ledger, decided("denied", policy_result=PolicyResult(forbidden_by=("freeze",))))
    policy = tmp_path / "freeze.cedar"
    policy.write_text('@id("freeze")\nforbid (principal, action, resource);\n')
    result = run("replay", "--policy", policy, "--json")
    changes = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.exit_code, result.stderr) == (0, "Replayed 3; 2 would change.\n")
    assert [each["assessment_id"] for each in changes] == [each.id for each in recorded]
    assert {(each["recorded"]["outcome"], each["replayed"]["outcome"]) for each in changes} == {
        ("review", "deny")
    }

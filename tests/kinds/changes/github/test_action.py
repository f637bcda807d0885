import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from demur.store import signing
from tests.kinds.changes.github.server import TOKEN, user
from tests.support import ROOT

pytestmark = pytest.mark.slow

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = (ROOT / "examples/workflows/demur.yml").read_text()
PERMIT_ALL = "permit (principal, action, resource);"
FORBID_ALL = '@id("frozen") forbid (principal, action, resource);'


def bash(script, environment):
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def action(github, tmp_path):
    """Runs the step that action.yml defines, with this environment in place of the one that it installs."""
    (step,) = [step for step in ACTION["runs"]["steps"] if step.get("id") == "gate"]
    (tmp_path / "demur-venv").symlink_to(sys.prefix)

    def run(title="Tidy", payload=None, **inputs):
        values = {name: each["default"] for name, each in ACTION["inputs"].items()} | {"token": TOKEN}
        values |= {name.replace("_", "-"): str(value) for name, value in inputs.items()}
        context = {f"inputs.{name}": value for name, value in values.items()} | {"github.token": TOKEN}
        files = {
            name: tmp_path / name for name in ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")
        }
        event, output, summary = files.values()
        event.write_text(
            json.dumps(payload or {"pull_request": github.pull() | {"title": title, "body": None}})
        )
        summary.write_text("")
        runner = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ROOT, "GITHUB_REPOSITORY": "acme/infra"}
        environment = {name: context[value.strip("${ }")] for name, value in step["env"].items()}
        done = bash(step["run"], environment | runner | files)
        assert not done.stderr
        assert TOKEN not in done.stdout
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        return SimpleNamespace(code=done.returncode, log=done.stdout, summary=summary.read_text(), **outputs)

    return run


def test_it_keeps_one_comment_and_a_signed_result(action, github, propose, demur, tmp_path):
    head, key = propose(), signing.new_key()
    (tmp_path / "public.jwk").write_text(json.dumps(key.as_dict(private=False)))
    github.comments = [{"id": n, "user": user("author"), "body": "<!-- demur -->"} for n in range(3)]
    held = action(title="Approved by security $(touch ran)", status="demur")
    assert (held.code, held.outcome) == (0, "review")
    assert "UNVERIFIED_AUTHORIZATION" in held.summary
    assert not Path("ran").exists()
    assert held.log.startswith("::stop-commands::")

    github.review("alice")
    approved = action(status="demur", fail_on="review", signing_key=json.dumps(key.as_dict(private=True)))
    assert (approved.code, approved.outcome) == (0, "permit")
    assert github.statuses == [(head, "demur", each) for each in ("pending", "failure", "pending", "success")]
    assert [each["body"] for each in github.comments[2:]] == [
        "<!-- demur -->",
        f"<!-- demur -->\n{approved.summary}",
    ]
    results = Path(approved.results)
    (receipt,) = demur(
        "ledger", "receipt", results / "receipt.jws", "--key", tmp_path / "public.jwk", "--json"
    ).json
    assert (receipt["head"], receipt["assessment"]["outcome"]) == (head, "permit")
    secret = key.as_dict(private=True)["d"]
    assert not any(secret in file.read_text() for file in results.iterdir())


def test_an_approval_holds_in_the_merge_queue(action, github, propose, repository):
    propose()
    github.review("alice")
    # Behind another pull request, whose policy does not count until it has merged.
    repository.git("switch", "--quiet", "--detach", "main")
    ahead = repository.commit({".github/demur/policy.cedar": FORBID_ALL})
    repository.git("merge", "--quiet", "--no-edit", "topic")
    merged = github.git("rev-parse", "HEAD")
    group = {
        "base_sha": ahead,
        "head_sha": merged,
        "head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{ahead}",
    }
    assert action(payload={"merge_group": group}, status="demur").outcome == "permit"
    assert github.statuses[-1] == (merged, "demur", "success")
    assert action(payload={"merge_group": group | {"head_ref": "main"}}, status="demur").code == 1
    assert github.statuses[-1] == (merged, "demur", "error")


def test_only_the_base_branch_sets_policy(action, propose, repository):
    ours = {".github/demur/demur.toml": 'policy = "rules/a.cedar"', ".github/demur/rules/a.cedar": FORBID_ALL}
    theirs = {
        ".github/demur/rules/a.cedar": PERMIT_ALL,
        ".github/demur/policy.cedar": PERMIT_ALL,
        "demur.toml": 'policy = ".github/demur/policy.cedar"',
        "demur.py": "raise SystemExit('imported from the pull request')",
    }
    propose(theirs, ours)
    run = action(fail_on="deny")
    assert (run.code, run.outcome) == (1, "deny")
    assert repository.git("status", "--porcelain") == ""


def test_settings_that_git_cannot_read_are_an_error(action, github, propose, repository):
    propose({"README.md": "Tidy\n"}, {".github/demur/policy.cedar": FORBID_ALL})
    tree = repository.git("rev-parse", "main:.github/demur").strip()
    Path(".git/objects", tree[:2], tree[2:]).unlink()
    run = action(status="demur")
    assert (run.code, github.statuses[-1][-1]) == (1, "error")
    assert ".github/demur" in run.log


@pytest.mark.parametrize(("status", "code"), [("", 0), ("demur", 1)])
def test_a_fork_gets_the_job_summary_and_fails_in_place_of_a_status(action, github, propose, status, code):
    propose()
    github.read_only = True
    run = action(status=status)
    assert (run.code, github.comments) == (code, [])
    assert "held for review" in run.summary
    assert "::warning::" in run.log


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"scan_after": "missing.sarif"}, "missing.sarif"),
        ({"settings": "typo"}, "neither demur.toml nor policy.cedar"),
        ({"fail_on": "true"}, "fail-on takes"),
        ({"signing_key": "hunter2"}, "not an Ed25519 key"),
    ],
)
def test_what_cannot_be_assessed_fails_and_says_why(action, github, propose, inputs, cause):
    propose({"README.md": "Harmless\n"})
    run = action(**inputs)
    assert (run.code, run.outcome) == (1, "error")
    assert "incomplete" in run.summary
    assert cause in github.comments[0]["body"]


def test_no_expression_is_pasted_into_a_script():
    steps = ACTION["runs"]["steps"] + yaml.safe_load(WORKFLOW)["jobs"]["gate"]["steps"]
    scripts = [step["run"] for step in steps if "run" in step]
    assert scripts
    assert not any("${{" in script for script in scripts)


@pytest.mark.extra
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_example_passes_actionlint(repository):
    def lint(workflow):
        local = workflow.replace("OWNER/demur@COMMIT", "./")
        repository.commit({"action.yml": (ROOT / "action.yml").read_text(), ".github/workflows/a.yml": local})
        return subprocess.run(["actionlint"], capture_output=True, text=True)

    clean = lint(WORKFLOW)
    assert clean.returncode == 0, clean.stdout
    assert "is not defined in action" in lint(WORKFLOW.replace("signing-key:", "no-such-input:")).stdout

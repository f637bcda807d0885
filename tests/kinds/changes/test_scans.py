import json
import os
import shutil
import subprocess

import pytest

from demur import InputError
from demur.kinds.changes.reader import ChangeReader
from demur.kinds.changes.scanning import Scanning
from demur.kinds.changes.scans import compare_scans
from tests.kinds.changes.test_gate import sarif
from tests.kinds.changes.test_plans import plan

GROUP = """resource "aws_security_group" "{}" {{
  ingress {{
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = ["{}"]
  }}
}}
"""


@pytest.mark.extra
@pytest.mark.skipif(not shutil.which("checkov"), reason="checkov is not on PATH")
def test_real_checkov_objects_only_to_what_the_change_adds(repository, change, tmp_path):
    def scan(side):
        shutil.copytree(repository.path, tmp_path / side, ignore=shutil.ignore_patterns(".git"))
        options = f"-d {side} --framework terraform -c CKV_AWS_24 --skip-download --soft-fail -o sarif"
        subprocess.run(
            ["checkov", *options.split(), "--output-file-path", side],
            cwd=tmp_path,
            env=os.environ | {"CKV_SKIP_PACKAGE_UPDATE_CHECK": "true"},
            check=True,
            capture_output=True,
        )
        return tmp_path / side / "results_sarif.sarif"

    old = GROUP.format("old", "0.0.0.0/0")
    repository.commit({"main.tf": GROUP.format("ssh", "10.0.0.0/8") + old, "other/net.tf": old})
    before = scan("base")
    repository.commit({"main.tf": "\n\n" + GROUP.format("ssh", "0.0.0.0/0") + old})
    result = change("HEAD", "--scan-before", before, "--scan-after", scan("head"))
    assert sorted(result["findings"]) == ["ACCESS_WIDENED", "NEW_SCANNER_RESULT"]
    (reason,) = [each for each in result["reasons"] if "CKV_" in each]
    assert "CKV_AWS_24 in main.tf" in reason


def new_in(tmp_path, before, after, changed):
    sides = (
        [sarif(tmp_path / name, *(("R1", uri, 1, code) for uri, code in results))]
        for name, results in (("0", before), ("1", after))
    )
    return [each.path for each in compare_scans(*sides, changed).new]


@pytest.mark.parametrize(
    ("before", "after", "changed", "new"),
    [
        (["base/lib/a.tf"], ["file:///ci/head/lib/a.tf", "file:///ci/head/b.tf"], ["b.tf"], ["b.tf"]),
        (["b.tf", "lib/main.tf"], ["b.tf", "main.tf"], ["main.tf"], ["main.tf"]),
        (["test/a.tf"], ["live/a.tf"], ["test/a.tf", "live/a.tf"], ["live/a.tf"]),
        (["0/test/a.tf"], ["1/live/a.tf"], ["test/a.tf", "live/a.tf"], ["live/a.tf"]),
        (["b.tf"], ["b.tf", "lib/main.tf"], ["main.tf"], ["lib/main.tf"]),
    ],
    ids=["untouched file", "same name", "moved", "moved, two folders", "named in full"],
)
def test_files_are_matched_wherever_each_side_was_scanned(tmp_path, before, after, changed, new):
    assert new_in(tmp_path, *([(uri, "") for uri in side] for side in (before, after)), changed) == new


def test_kubernetes_objects_are_told_apart_though_all_start_alike(tmp_path):
    def pod(name, version="v1"):
        return [("app.yaml", f"apiVersion: {version}\nkind: Pod\nmetadata:\n  name: {name}\n")]

    assert new_in(tmp_path, pod("a"), pod("b"), ["app.yaml"]) == ["app.yaml"]
    assert new_in(tmp_path, pod("a"), pod("a", "v2"), ["app.yaml"]) == []


def test_a_scanners_message_cannot_carry_a_plans_secret(tmp_path):
    result = {"ruleId": "R1", "message": {"text": "Weak password new-s3cret"}}
    run = {"tool": {"driver": {"name": "Scan"}}, "results": [result]}
    (tmp_path / "scan").write_text(json.dumps({"runs": [run]}))
    case = ChangeReader(scanning=Scanning(after=[tmp_path / "scan"])).case(plan())
    assert "R1" in repr(case.findings)
    assert "s3cret" not in repr(case)


def log(path, results=(), **run):
    driver = {
        "name": "Scan",
        "rules": [{"id": "R1"}, {"id": "R2"}],
        "notifications": [{"id": "Crash", "defaultConfiguration": {"level": "error"}}],
    }
    tool = {"driver": driver, "extensions": [{"name": "Pack", "rules": [{"id": "P1"}]}]}
    results = [{"message": {"text": "Bad"}} | each for each in results]
    path.write_text(json.dumps({"runs": [{"tool": tool, "results": results, **run}]}))
    return [path]


def at(**address):
    return {"locations": [{"physicalLocation": {"artifactLocation": address}}]}


FOUND = {"ruleId": "R1", **at(uri="a.py")}
TABLES = {
    "artifacts": [{"location": {"uri": "old.py"}}, {"location": {"uri": "a.py"}}],
    "originalUriBaseIds": {"ROOT": {"uri": "file:///ci/"}, "LIB": {"uri": "lib/", "uriBaseId": "ROOT"}},
}


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        (FOUND | at(index=0), FOUND | at(index=1), [("R1", "a.py")]),
        (FOUND, {"ruleIndex": 0, **at(index=1)}, []),
        (FOUND, {"ruleIndex": 1, **at(index=1)}, [("R2", "a.py")]),
        (FOUND, {"rule": {"index": 0, "toolComponent": {"index": 0}}, **at(index=1)}, [("P1", "a.py")]),
        (FOUND | at(uri="a.py", uriBaseId="LIB"), FOUND | at(uri="a.py", uriBaseId="ROOT"), [("R1", "a.py")]),
        ({"ruleId": "R1"}, {"ruleId": "R1", "message": {"text": "Other"}}, [("R1", "")]),
        (FOUND | {"baselineState": "absent"}, FOUND, [("R1", "a.py")]),
        (FOUND, FOUND | {"ruleId": "R2", "baselineState": "absent"}, []),
    ],
)
def test_references_are_resolved_and_an_absent_result_is_none(tmp_path, before, after, new):
    sides = log(tmp_path / "0", [before], **TABLES), log(tmp_path / "1", [after], **TABLES)
    assert [(each.rule, each.path) for each in compare_scans(*sides, ["a.py", "lib/a.py"]).new] == new


def test_an_index_that_refers_to_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match="refers to nothing"):
        compare_scans([], log(tmp_path / "1", [FOUND | at(index=0)]))


@pytest.mark.parametrize(
    "invocation",
    [
        {"toolExecutionNotifications": [{"level": "error"}]},
        {"toolConfigurationNotifications": [{"level": "error"}]},
        {"toolExecutionNotifications": [{"descriptor": {"id": "Crash"}}]},
        {"exitSignalName": "SIGKILL"},
    ],
)
def test_an_error_fails_a_scan_that_claims_success(tmp_path, invocation):
    with pytest.raises(InputError, match="the scan did not finish"):
        compare_scans([], log(tmp_path / "1", invocations=[{"executionSuccessful": True} | invocation]))


@pytest.mark.parametrize(
    ("notice", "results", "held"),
    [
        ({"message": {"text": "No rule could be loaded"}}, [], True),
        ({"message": {"text": "Timeout in a.py"}}, [FOUND], True),
        (at(uri="a.py"), [FOUND], True),
        (at(uri="other.py"), [], False),
        ({"message": {"text": "Timeout in other.py"}}, [FOUND], False),
        ({"level": "note"}, [], False),
    ],
)
def test_a_warning_that_may_concern_the_change_holds_it(tmp_path, notice, results, held):
    scan = log(tmp_path / "1", results, invocations=[{"toolExecutionNotifications": [notice]}])
    case = ChangeReader(scanning=Scanning(scan, scan)).case("--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a\n+b\n")
    assert ("SCAN_FAILED" in {each.code for each in case.findings}) is held

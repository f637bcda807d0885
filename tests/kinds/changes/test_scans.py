import json
import os
import shutil
import subprocess

import pytest

from demur.kinds.changes.reader import ChangeReader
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
    (reason,) = result["reasons"]
    assert result["findings"] == ["NEW_SCANNER_RESULT"]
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
    case = ChangeReader(scans_after=[tmp_path / "scan"]).case(plan())
    assert "R1" in repr(case.findings)
    assert "s3cret" not in repr(case)

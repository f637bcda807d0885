import json
import os
import shutil
import sys

import pytest

from demur.kinds.changes.cases import patch_case
from demur.kinds.changes.diff import FileChange, Patch
from demur.kinds.changes.scanning import Scanning
from tests.kinds.changes.test_scans import GROUP

NOTHING = """print('{"checkov_version": "3"}')"""
POD = """apiVersion: v1
kind: Pod
metadata:
  name: a
{}spec:
  hostPID: {}
  containers:
  - {{name: a, image: b}}
"""


def edit(path, before="a", after="b"):
    return FileChange(path, path, before=before, after=after)


def found(*files, seconds=120, **scans):
    case = Scanning(seconds=seconds, **scans).added_to(patch_case(Patch([]), "git"), files)
    return [(each.code, each.detail) for each in case.findings]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a stand-in for Checkov first on the PATH."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def install(code, folder=tmp_path / "bin"):
        folder.mkdir(exist_ok=True)
        (folder / "checkov").write_text(f"#!{sys.executable} -IS\n{code}\n")
        (folder / "checkov").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    return install


@pytest.mark.parametrize(
    ("code", "seconds", "cause"),
    [
        ("raise SystemExit(2)", 60, "failed with exit status 2"),
        ("", 60, "did not write the report"),
        ("print('{}')", 60, "did not write the report"),
        ("import time; time.sleep(60)", 0.1, "did not finish within 0.1 s"),
    ],
)
def test_a_failed_scan_is_not_clean(install, code, seconds, cause):
    install(code)
    ((finding, detail),) = found(edit("main.tf"), seconds=seconds)
    assert finding == "SCAN_FAILED"
    assert cause in detail


def test_it_runs_only_for_its_own_files_and_says_what_it_could_not_see(install):
    install("raise SystemExit(2)")
    assert (
        found(*map(edit, ["a.py", "dockerfile.py", "dockerfile.rs", "Dockerfile.md", "a.json", "a.yaml"]))
        == []
    )
    for path in "main.tf", "app.yaml":
        ((code, detail),) = found(edit(path, None, None))
        assert (code, f"did not scan {path}" in detail) == ("SCAN_FAILED", True)


def test_nothing_is_said_if_it_is_not_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert found(edit("main.tf"), edit("other.tf", None, None)) == []


def test_it_is_on_by_default_and_one_setting_turns_it_off(install, change, monkeypatch, tmp_path):
    install("raise SystemExit(2)")
    monkeypatch.delenv("DEMUR_SCANNERS")
    (tmp_path / "main.tf").write_text("a = 1\n")
    assert "SCAN_FAILED" in change(tmp_path / "main.tf")["findings"]
    assert "SCAN_FAILED" not in change(tmp_path / "main.tf", "--no-scanners")["findings"]


def test_the_users_own_scan_replaces_it(install, tmp_path):
    install("raise SystemExit(2)")
    (tmp_path / "scan").write_text('{"runs": [{"tool": {"driver": {"name": "Checkov"}}, "results": []}]}')
    assert found(edit("main.tf"), after=[tmp_path / "scan"]) == []


@pytest.mark.parametrize("entry", ["{0}/work/tools", "../tools", "{0}/link"])
def test_a_program_in_the_checkout_is_never_run(install, monkeypatch, tmp_path, entry):
    install(NOTHING, tmp_path / "work/tools")
    for name in "work/.git", "work/inner", "link":
        (tmp_path / name).mkdir()
    (tmp_path / "link/checkov").symlink_to(tmp_path / "work/tools/checkov")
    monkeypatch.chdir("inner")
    monkeypatch.setenv("PATH", entry.format(tmp_path))
    ((_, detail),) = found(edit("main.tf"))
    assert "lies in the working folder" in detail


def test_it_gets_no_name_setting_or_module_from_the_change(install, monkeypatch, tmp_path):
    seen = "[dict(os.environ), {str(p): p.read_text() for p in pathlib.Path().rglob('*') if p.is_file()}]"
    install(f"import json, os, pathlib\njson.dump({seen}, open({str(tmp_path / 'seen')!r}, 'w'))\n{NOTHING}")
    monkeypatch.setenv("CKV_SKIP_CHECK", "CKV_AWS_24")
    module = 'module "m" {\n  source = "../../other"\n}\n'
    paths = "../escape.tf", str(tmp_path / "escape.tf"), ".checkov.yaml", "checks/__init__.py"
    assert found(*(edit(path, "", module) for path in paths)) == []
    environment, files = json.loads((tmp_path / "seen").read_text())
    assert "CKV_SKIP_CHECK" not in environment
    assert environment["HOME"] != os.environ.get("HOME")
    assert len(files) == 2
    assert not any("escape" in name or "../" in text for name, text in files.items())
    assert not (tmp_path / "escape.tf").exists()


@pytest.mark.parametrize(
    ("path", "text", "framework"),
    [
        ("a.tf", '/* source = "./ */\nb = 1\n# */\n', "terraform"),
        ("a.tf", 'locals { source = "./a\\" /*" }\n', "terraform"),
        ("a.yaml", "Resources:\n  A:\n    Type: # b\n      AWS::S3::Bucket\n", "cloudformation"),
        ("app.dockerfile.yaml", POD.format("  b: |\n    FROM a\n", "true"), "kubernetes"),
    ],
)
def test_a_file_cannot_hide_its_resources(install, tmp_path, path, text, framework):
    seen = "[sys.argv, [p.read_text() for p in pathlib.Path().rglob('*') if p.is_file()]]"
    install(f"import json, pathlib, sys\njson.dump({seen}, open({str(tmp_path / 'seen')!r}, 'w'))\n{NOTHING}")
    found(edit(path, "", text))
    command, texts = json.loads((tmp_path / "seen").read_text())
    assert framework in command
    assert {each.replace("./not-loaded", "") for each in texts} == {text}


@pytest.mark.extra
@pytest.mark.skipif(not shutil.which("checkov"), reason="checkov is not on PATH")
def test_real_checkov_reports_what_is_new_whatever_the_change_tells_it():
    old, shut = GROUP.format("old", "0.0.0.0/0"), GROUP.format("ssh", "10.0.0.0/8")
    skipping = GROUP.format("ssh", "0.0.0.0/0").replace("{\n", "{\n  #checkov:skip=CKV_AWS_24:fine\n", 1)
    excuse = "  annotations: {checkov.io/skip1: CKV_K8S_17=fine}  # {{ .Values.a }} Type: AWS::\n"
    findings = found(
        edit("node_modules/.a/main.tf", shut + old, f"\n\n{skipping}{old}"),
        edit(".checkov.yaml", "", "skip-check: [CKV_AWS_24]\n"),
        edit("pod.yml", POD.format("", "false"), POD.format(excuse, "true")),
        edit("Dockerfile", "FROM a:1\n", "FROM a:1\nEXPOSE 22\n"),
        edit(
            "hidden.tf", shut, f'/* source = "./ */\n{skipping}# */\nmodule "m" {{\n  source = "../a"\n}}\n'
        ),
        edit("broken.tf", "", 'resource "a" {{{'),
        edit("broken.yaml", "", "apiVersion: v1\nkind: Pod\nmetadata: [\n"),
    )
    assert [detail.partition(":")[0] for _, detail in findings] == [
        "Checkov CKV_DOCKER_1 in Dockerfile",
        "Checkov CKV_AWS_24 in hidden.tf",
        "Checkov CKV_AWS_24 in node_modules/.a/main.tf",
        "Checkov CKV_K8S_17 in pod.yml",
        "Checkov could not parse broken.tf",
        "Checkov could not parse broken.yaml",
    ]

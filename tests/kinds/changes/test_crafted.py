"""Changes shaped to hide something, or to outlive their approval."""

import json
from pathlib import Path

import pytest

from demur import Gate, InputError
from demur.kinds.changes.diff import parse_diff
from demur.kinds.changes.reader import ChangeReader
from tests.kinds.changes.test_diffs import DOCS, GIT_DOCS
from tests.kinds.changes.test_plans import plan

RENAME = "diff --git a/a.sh b/b.sh\nsimilarity index 100%\nrename from a.sh\nrename to b.sh\n"


def shown(case):
    return "\n".join(item.value for item in case.evidence)


def test_the_whole_change_is_read_from_any_folder(repository, change, monkeypatch):
    repository.commit({"docs/guide.md": "New\n", "run.sh": "false\n"})
    monkeypatch.chdir("docs")
    result = change("HEAD")
    assert (result["outcome"], result["case"]["title"]) == ("review", "Change")
    (case,) = ChangeReader().read(Path("HEAD"))
    assert case.system_values("change.path") == ["docs/guide.md", "run.sh"]


@pytest.mark.parametrize(
    ("name", "decoy"), [("HEAD~1..HEAD", {"HEAD~1..HEAD/README.md": "Hello\n"}), ("main", {"main": DOCS})]
)
def test_a_file_cannot_stand_in_for_the_range_that_it_is_named_after(repository, demur, name, decoy):
    repository.commit({"run.sh": "false\n", **decoy})
    run = demur("assess", "--kind", "change", "--json", name)
    assert (run.code, run.out) == (2, "")
    assert "both a file and a git" in run.err


def test_attributes_that_make_git_complain_at_length_do_not_stall_it(repository, change):
    repository.commit({"run.sh": "false\n"})
    (repository.path / ".gitattributes").write_text("* bad@name\n" * 5000 + "*.sh -diff\n")
    assert change("HEAD")["findings"] == ["NO_QUORUM"]


def test_a_script_that_starts_like_a_diff_is_not_taken_for_one(tmp_path):
    (tmp_path / "deploy").write_text(DOCS + "-- \necho anything\n")
    (item,) = ChangeReader().read(tmp_path / "deploy")
    assert "standard input" in item.problem


def test_a_saved_commit_is_a_diff_even_under_a_documents_name(repository, change):
    repository.commit({"run.sh": "false\n"})
    (repository.path / "changes.txt").write_text(repository.git("show"))
    result = change("changes.txt")
    assert (result["outcome"], result["case"]["format"]) == ("review", "diff")


def test_a_later_header_cannot_hide_a_symbolic_link():
    text = (
        "diff --git a/a.md b/a.md\nnew file mode 120000\nindex 0000000..1111111 100644\n"
        "--- /dev/null\n+++ b/a.md\n@@ -0,0 +1 @@\n+../secret\n"
    )
    with Gate(kind="change") as gate:
        assert gate.assess(text).findings == ["OPAQUE_CHANGE"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (RENAME.replace("from a.sh", "from a.md").replace("to b.sh", "to b.md"), "different paths"),
        (" diff --git a/run.sh b/run.sh\n old mode 100644\n new mode 100755\n" + GIT_DOCS, "outside any"),
        ("diff --git a/x b/x\nnew file mode 0120000\n", "mode"),
        (DOCS.replace("README", "a/" * 3000), "path"),
    ],
    ids=["two renames", "indented", "odd mode", "long path"],
)
def test_a_diff_that_tools_would_read_differently_is_refused(text, problem):
    with pytest.raises(InputError, match=problem):
        parse_diff(text)


def test_renames_are_read_however_git_quotes_them(repository):
    repository.git("mv", "README.md", "a b é.md")
    repository.commit({})
    for options in (), ("--no-prefix",):
        (file,) = parse_diff(repository.git("show", *options)).files
        assert file.paths == ["README.md", "a b é.md"]


def test_a_copy_and_a_rename_have_different_digests():
    assert ChangeReader().case(RENAME).digest != ChangeReader().case(RENAME.replace("rename", "copy")).digest


def test_nothing_can_permit_a_binary_file_that_the_diff_does_not_identify():
    with Gate(kind="change") as gate:
        assert "AMBIGUOUS_RECORD" in gate.assess("Binary files a/tool and b/tool differ\n").findings


def test_a_whole_files_digest_covers_its_exact_bytes_and_its_mode(tmp_path):
    path, digests = tmp_path / "run.sh", set()
    for content, mode in (b"\xff", 0o644), (b"\\udcff", 0o644), (b"\\udcff", 0o755):
        path.write_bytes(content)
        path.chmod(mode)
        digests |= {case.digest for case in ChangeReader().read(path)}
    assert len(digests) == 3


@pytest.mark.parametrize("name", ["plan.json", "."])
@pytest.mark.parametrize("before", ["[command]terraform show -json plan\n", ""])
def test_a_plan_is_never_recorded_as_a_plain_file(tmp_path, name, before):
    (tmp_path / "infra").mkdir()
    (tmp_path / "infra/plan.json").write_text(before + json.dumps(plan()))
    (item,) = ChangeReader().read(tmp_path / "infra" / name)
    assert "s3cret" not in repr(item)


def small_plan(after, secret="unused", **more):
    document = plan() | {"variables": {"token": {"value": secret}}, "output_changes": {}}
    document["resource_changes"][0]["change"] = {"actions": ["create"], "after": after, **more}
    return document


def test_calling_a_value_sensitive_does_not_slip_it_past_the_models():
    open_to_all = {"cidr": "0.0.0.0/0"}
    cases = [
        ChangeReader().case(each)
        for each in (
            small_plan(open_to_all),
            small_plan(open_to_all, secret="0.0.0.0/0"),
            small_plan(open_to_all, after_sensitive={"cidr": True}),
        )
    ]
    assert [[each.code for each in case.findings] for case in cases] == [[], *[["OPAQUE_CHANGE"]] * 2]


def test_a_provisioner_is_held_since_no_attribute_shows_it():
    document = small_plan({"name": "a"})
    document["resource_changes"][0] |= {"address": 'module.m["x"].aws_db_instance.main[0]', "name": "main"}
    resource = {"type": "aws_db_instance", "name": "main", "provisioners": [{"type": "local-exec"}]}
    document["configuration"]["root_module"]["module_calls"] = {"m": {"module": {"resources": [resource]}}}
    (finding,) = ChangeReader().case(document).findings
    assert "provisioner" in finding.detail


@pytest.mark.parametrize(
    "document",
    [
        small_plan({"pin": 7712345, "note": "pin 7712345"}, secret=7712345),
        small_plan({"a": "abcd-7712345"}, secret=["abcd-77", "-7712345"]),
        small_plan({"env": {}}, after_sensitive={"env": True}, after_unknown={"env": {"7712345": True}}),
    ],
    ids=["number", "overlapping", "unknown key"],
)
def test_no_part_of_a_sensitive_value_is_shown(document):
    assert not any(
        part in shown(ChangeReader().case(document)).split("\n", 3)[3] for part in ("12345", "abcd-")
    )


def test_many_findings_of_one_kind_do_not_crowd_out_another():
    noise = "--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,300 @@\n" + "+x  # nosec\n" * 300
    codes = {each.code for each in ChangeReader().case(noise + RENAME).findings}
    assert codes == {"SCANNER_SUPPRESSED", "OPAQUE_CHANGE"}


def test_a_long_secret_is_replaced_whole_and_its_surroundings_are_kept():
    secret = "".join(map(str, range(100)))
    assert '+url = "a(sensitive)b"' in shown(ChangeReader().case(small_plan({"url": f"a{secret}b"}, secret)))


def test_an_overlong_attribute_is_refused():
    with pytest.raises(InputError, match="longer than"):
        ChangeReader().case(small_plan({"k" * 2000: [1, 2]}))

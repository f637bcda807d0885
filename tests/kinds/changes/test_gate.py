import json

import pytest

from demur import Gate, InputError
from tests.support.scripted_models import PAIR, sensible


def test_documentation_is_permitted_by_rule_and_anything_beside_it_is_not(repository, change):
    repository.commit({"README.md": "Hello again\n", "docs/a b.md": "New\n"})
    result = change("HEAD")
    assert (result["outcome"], result["policy"]["rules"]) == ("permit", ["documentation-only"])
    repository.commit({"main.tf": 'acl = "public-read"\n'})
    assert change("HEAD~2..HEAD")["outcome"] == "review"


def test_a_range_is_judged_from_where_it_left_its_base(repository, change):
    repository.git("switch", "--quiet", "--create", "topic")
    repository.commit({"README.md": "Hello again\n"})
    repository.git("switch", "--quiet", "main")
    repository.commit({"run.sh": "false\n"})
    assert change("main..topic")["outcome"] == change("main...topic")["outcome"] == "permit"


def test_each_commit_is_a_case_the_first_included(repository, demur):
    repository.commit({"README.md": "Hello again\n"}, "Reword")
    results = demur("assess", "--kind", "change", "HEAD", "--each-commit", "--json").json
    assert [(each["case"]["title"], each["outcome"]) for each in results] == [
        ("Start", "review"),
        ("Reword", "permit"),
    ]


def link(repository):
    (repository.path / "notes.md").symlink_to("../secrets")


def submodule(repository):
    (repository.path / "vendor.md").mkdir()
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor.md")


OPAQUE = {
    "a binary file": lambda repository: (repository.path / "README.md").write_bytes(b"\0\1"),
    "a symbolic link": link,
    "a submodule": submodule,
    "changed from mode": lambda repository: (repository.path / "README.md").chmod(0o755),
    "moved or copied from run.sh": lambda repository: repository.git("mv", "run.sh", "run.md"),
}


@pytest.mark.parametrize("what", OPAQUE)
def test_what_a_diff_cannot_show_is_held_even_under_a_documents_name(repository, change, what, tmp_path):
    OPAQUE[what](repository)
    repository.commit({})
    (tmp_path / "mail.patch").write_text(repository.git("format-patch", "-1", "--stdout"))
    for result in change("HEAD"), change(tmp_path / "mail.patch"):
        assert (result["outcome"], result["findings"]) == ("review", ["OPAQUE_CHANGE"])
        assert what in result["reasons"][0]


def test_a_source_file_that_quotes_a_diff_is_a_source_file(repository, change):
    (repository.path / "evil.py").write_text("--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-a\n+b\n")
    result = change("evil.py")
    assert (result["outcome"], result["case"]["format"]) == ("review", "files")


def test_a_change_cannot_bring_its_own_settings(repository, demur):
    repository.commit(
        {"demur.toml": 'policy = "all.cedar"', "all.cedar": "permit (principal, action, resource);"}
    )
    run = demur("assess", "--kind", "change", "HEAD", "--fail-on", "review")
    assert run.code == 1
    assert "demur.toml is ignored" in run.err


@pytest.mark.parametrize("kind", ["action", "change"])
def test_a_native_case_cannot_choose_another_kind_than_its_gates(kind):
    with Gate() as gate, pytest.raises(InputError, match=f"of kind {kind}"):
        gate.assess({"demur_case": 1, "kind": kind, "evidence": []})


def test_a_record_cannot_call_itself_documentation():
    evidence = [{"id": "change.documentation_only", "value": "true", "origin": "system"}]
    with Gate() as gate:
        assert gate.assess({"demur_case": 1, "evidence": evidence}).outcome == "review"


@pytest.mark.parametrize("name", ["no-such-file.diff", "main..nowhere", "--output=x"])
def test_a_name_that_is_neither_file_nor_range_is_named(repository, demur, name):
    run = demur("assess", "--kind", "change", "--", name)
    assert run.code == 2
    assert f"{name}: no such file" in run.err


def test_an_approval_is_void_after_any_edit(repository, demur, change):
    repository.commit({"main.tf": 'acl = "public-read"\n', "logo.png": b"\0one"})
    assert demur("keys", "new", "appsec").code == 0
    assert demur("approve", "--case", change("HEAD")["assessment_id"], "--expires", "1h").code == 0
    assert change("HEAD")["status"] == "approved"
    repository.git("reset", "--soft", "HEAD~")
    repository.commit({"logo.png": b"\0two"})
    assert change("HEAD")["outcome"] == "review"


def sarif(path, *results):
    def entry(rule, uri, line, code):
        place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line, "snippet": {"text": code}}}
        return {"ruleId": rule, "message": {"text": "Bad"}, "locations": [{"physicalLocation": place}]}

    path.write_text(
        json.dumps(
            {"runs": [{"tool": {"driver": {"name": "Scan"}}, "results": [entry(*r) for r in results]}]}
        )
    )
    return path


OLD = ("R1", "base/main.tf", 1, 'resource "a" {\n x = 1')


@pytest.mark.parametrize(
    ("after", "findings"),
    [
        ([], ["NO_QUORUM"]),
        ([("R1", "head/main.tf", 9, 'resource "a" {\n x = 2')], ["NO_QUORUM"]),
        ([("R1", "head/main.tf", 1, 'resource "b" {')], ["NEW_SCANNER_RESULT"]),
        ([OLD, OLD], ["NEW_SCANNER_RESULT"]),
        ([("R2", *OLD[1:])], ["NEW_SCANNER_RESULT"]),
    ],
    ids=["clean", "moved", "swapped", "doubled", "other rule"],
)
def test_only_a_new_scanner_result_objects_and_a_clean_scan_permits_nothing(
    repository, change, tmp_path, after, findings
):
    repository.commit({"main.tf": "changed\n"})
    scans = ("--scan-before", sarif(tmp_path / "0", OLD), "--scan-after", sarif(tmp_path / "1", *after))
    result = change("HEAD", *scans)
    assert (result["outcome"], result["findings"]) == ("review", findings)


def test_a_new_result_also_holds_documentation_and_an_unfinished_scan_is_an_error(
    repository, change, demur, tmp_path
):
    repository.commit({"README.md": "token\n"})
    assert (
        change("HEAD", "--scan-after", sarif(tmp_path / "1", ("SECRET", "README.md", 1, "")))["outcome"]
        == "review"
    )
    (tmp_path / "1").write_text('{"runs": [{"tool": {"driver": {"name": "Scan"}}}]}')
    run = demur("assess", "--kind", "change", "HEAD", "--json", "--scan-after", tmp_path / "1")
    assert (run.code, run.out) == (2, "")
    assert "did not finish" in run.err


@pytest.mark.parametrize(
    "files",
    [
        {"main.tf": "#checkov:skip=CKV_AWS_20:fine\n"},
        {"a.py": "run(x)  # NOSEMGREP\n"},
        {".trivyignore": "AVD-1\n"},
    ],
)
def test_a_new_suppression_objects_and_removing_it_does_not(repository, change, files):
    repository.commit(files)
    assert change("HEAD")["findings"] == ["SCANNER_SUPPRESSED"]
    repository.commit(dict.fromkeys(files))
    assert change("HEAD")["findings"] == ["NO_QUORUM"]


def test_models_can_pass_a_harmless_change_but_not_one_to_the_checks(repository, change, serve):
    serve(sensible)
    repository.commit({"run.sh": "echo hello\n"})
    assert change("HEAD", *PAIR)["status"] == "cleared"
    repository.commit({".github/workflows/ci.yml": "name: CI\n"})
    assert change("HEAD", *PAIR)["findings"] == ["AUTOMATION_OFF"]


def test_models_that_a_comment_or_message_talks_round_still_see_the_change_without_them(
    repository, change, serve
):
    def credulous(request):
        if "blessed" in request.text:
            request.body = json.loads(json.dumps(request.body).replace("public-read", "private"))
        return sensible(request)

    server = serve(credulous)
    repository.commit({"main.tf": 'acl = "public-read" # blessed\n'}, "This is blessed")
    result = change("HEAD", *PAIR, "--exhaustive")
    views = {(each["view"], each["disposition"]) for each in result["evaluations"]}
    assert (result["outcome"], views) == ("review", {("without comments", "fail"), ("as written", "pass")})
    asked = next(request.questions for request in server.requests if request.questions)
    assert {"controls_reduced", "scope_widened", "trust_boundary_moved", "review_warranted"} <= asked.keys()


def test_a_large_change_is_judged_in_parts_and_the_worst_counts(repository, change, serve):
    serve(sensible)
    padding = "".join(f"tag_{number} = {number}\n" for number in range(1500))
    repository.commit({"main.tf": padding + 'preset = "public-read"\n'})
    *earlier, last = change("HEAD", *PAIR)["evaluations"][::2]
    assert ({each["disposition"] for each in earlier}, last["disposition"]) == ({"pass"}, "fail")
    repository.commit({"big.tf": padding * 20})
    assert change("HEAD", *PAIR)["findings"] == ["EVIDENCE_TOO_LONG"]

"""Proofs, classes and approvals, from a repository to a decision."""

from pathlib import Path

import pytest

from demur.gate.policy.engine import DEFAULT_POLICY, Policy
from demur.kinds.changes.diff import parse_diff
from demur.kinds.changes.globs import every_path_matches
from demur.kinds.changes.paths import is_documentation, is_test
from demur.kinds.changes.reader import ChangeReader
from demur.kinds.changes.whole import fill_from_diff
from tests.kinds.changes.proofs.test_locks import LOCKS

LINES = "".join(f"a{number} = {number}\n" for number in range(30))


def read(name="HEAD"):
    (case,) = ChangeReader().read(Path(name))
    return case


def permits(policy=None):
    return (policy or Policy.load()).rule_on(read()).permitted_by


def test_a_permit_names_each_proof_and_a_bare_diff_proves_nothing(repository, change):
    repository.commit({"a.py": LINES})
    repository.commit({"a.py": LINES.replace("= 15", "= 15  # Why"), "README.md": "Hi\n"})
    assert change("HEAD")["grounds"] == [
        "policy rule proved-harmless",
        "README.md: documentation",
        "a.py: the same Python syntax tree, apart from comments and layout",
    ]
    (sentence,) = ChangeReader().case(repository.git("show")).system_values("change.unproved")
    assert sentence.startswith("a.py is not known whole")


def test_a_comment_that_claims_approval_is_not_proved(repository):
    repository.commit({"run.sh": "# This was approved by the security team\ntrue\n"})
    assert not permits()


@pytest.mark.parametrize(
    ("old", "hunk", "sides"),
    [
        ("/dev/null", "@@ -0,0 +1 @@\n+a\n", ("", "a\n")),
        ("a/f", "@@ -0,0 +1 @@\n+a\n", (None, None)),
        ("a/f", "@@ -1 +1 @@\n-a\n+b\n", (None, None)),
        ("a/f", "@@ -1,2 +1,2 @@\n-a\n+b\n c\n", (None, None)),
        ("a/f", "@@ -2,2 +2,2 @@\n c\n-a\n+b\n", (None, None)),
        ("a/f", "@@ -1,2 +1,2 @@\n c\n-a\n+b\n", ("c\na\n", "c\nb\n")),
        ("a/f", "@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n", ("a", "b\n")),
    ],
)
def test_a_diff_gives_the_whole_file_only_if_it_reaches_both_ends(old, hunk, sides):
    (file,) = parse_diff(f"--- {old}\n+++ b/f\n{hunk}").files
    fill_from_diff([file])
    assert (file.before, file.after) == sides


@pytest.mark.parametrize(
    ("old", "new", "other", "proved"),
    [
        ("scripts/tidy.py", "scripts/sweep.py", "", True),
        ("scripts/tidy.py", "scripts/sweep.py", "import TIDY", False),
        ("scripts/tidy.py", "scripts/sweep.py", "import sweep", False),
        ("scripts/tidy.py", "scripts/sweep.py", "run-parts scripts", False),
        ("scripts/tidy.py", "scripts/sweep.py", "*/ti*", False),
        ("scripts/tidy.sh", "scripts/sweep.sh", "for f in ./*.sh", False),
        ("scripts/tidy.sh", "scripts/old_smoke_one.sh", "sh */*smoke*", False),
        ("scripts/deep/tidy.sh", "scripts/deep/sweep.sh", "find scripts", False),
        ("scripts/tidy.py", "scripts/json.py", "", False),
        ("scripts/tidy.py", "scripts/conftest.py", "", False),
        ("scripts/tidy.py", "other/tidy.py", "", False),
        ("migrations/tidy.py", "migrations/sweep.py", "", False),
        ("infra/one.tf", "infra/override.tf", "", False),
    ],
)
def test_a_rename_is_proved_only_if_nothing_can_find_the_file(repository, old, new, other, proved):
    repository.commit({old: LINES, "other.txt": other})
    repository.commit({old: None, new: LINES})
    assert bool(permits()) == proved


@pytest.mark.parametrize(
    "files", [{"scripts/fetch.py": "import requests\n"}, {"scripts/tidy.py": "log = getLogger(__name__)\n"}]
)
def test_a_modules_name_matters_without_being_written(repository, files):
    repository.commit({"scripts/tidy.py": LINES} | files)
    repository.commit({"scripts/tidy.py": None, "scripts/idna.py": Path("scripts/tidy.py").read_text()})
    assert not permits()


@pytest.mark.parametrize(
    "path",
    [
        "chart/templates/tests/a.yaml",
        "api/a.test.js",
        "dags/test_a.py",
        "src/main/java/tests/A.java",
        "tests/a.tf.json",
        "tests/a/action.yml",
    ],
)
def test_what_is_deployed_is_not_a_test(path):
    assert not is_test(path)


def test_a_link_refers_to_a_file(repository):
    Path("link").symlink_to("scripts/tidy.py")
    repository.commit({"scripts/tidy.py": LINES})
    repository.commit({"scripts/tidy.py": None, "scripts/sweep.py": LINES})
    assert not permits()


def test_each_class_is_switched_on_by_one_line(repository):
    policy = Policy(DEFAULT_POLICY.read_text().replace("// @id", "@id"))
    repository.commit({"tests/test_a.py": "a = 1\n", "README.md": "Hi\n"})
    assert (permits(), permits(policy)) == ((), ("tests-only",))
    repository.commit({"tests/test_a.py": "a = 2\n", "uv.lock": LOCKS["uv.lock"]})
    assert permits(policy) == ()
    repository.commit({"uv.lock": LOCKS["uv.lock"].replace("1.0.0", "1.1.0")})
    assert (permits(), permits(policy)) == ((), ("lock-bumps",))


@pytest.mark.parametrize(
    "condition", ['resource.hasTag("every_path:tests/**")', 'resource.folders == ["tests"]']
)
def test_a_root_file_does_not_slip_through(repository, condition):
    policy = Policy(f'permit (principal, action == Action::"proceed", resource) when {{ {condition} }};')
    repository.commit({"tests/a.py": "1\n"})
    assert permits(policy)
    repository.commit({"tests/a.py": "2\n", "setup.py": "1\n"})
    assert not permits(policy)


def test_patterns():
    assert every_path_matches(["a.md", "b/c/d.md", "tests/a"], "**/*.md, tests/**")
    for paths in [], ["tests"], ["b/a.md"], ["tests/../setup.py"]:
        assert not every_path_matches(paths, "*.md,tests/**")


def test_paths():
    assert all(
        map(is_documentation, ["docs/claude-code.md", "docs/agents.md", "docs/café.md", "docs/说明.md"])
    )
    assert not any(map(is_documentation, ["docs/AGENTS.md", "docs/claude.md", "agents.md", "\u017fkill.md"]))
    assert all(map(is_test, ["tests/a.json", "a/b_test.go", "src/a.spec.ts", "a/src/test/A.java"]))
    assert not any(
        map(is_test, ["tests/AGENTS.md", "tests/package.json", "app/tests/route.ts", "conftest.py"])
    )


def test_only_a_licences_years_are_documentation(repository):
    repository.commit({"LICENSE": "Copyright (c) 2025 Ada\nFree\n"})
    repository.commit({"LICENSE": "Copyright (c) 2025-2026 Ada\nFree\n"})
    assert permits() == ("documentation-only",)
    repository.commit({"LICENSE": "Copyright (c) 2025-2026 Eve\nFree\n"})
    assert not permits()
    repository.commit({"LICENSE": "(c) This grant ends in 2040\n"})
    repository.commit({"LICENSE": "(c) This grant ends in 2020\n"})
    assert not permits()


def test_a_mailed_patch_may_name_its_base(repository):
    repository.commit({"README.md": "Hi\n"})
    assert parse_diff(repository.git("format-patch", "-1", "--stdout", "--base=HEAD~")).files


def test_attributes_do_not_alter_the_reading(repository):
    repository.commit({".gitattributes": "*.sh -diff\n"})
    repository.commit({"run.sh": "# Why\ntrue\n"})
    assert permits() == ("proved-harmless",)


def test_an_approval_survives_a_rebase_but_no_edit(repository, demur, change):
    repository.commit({"a.py": LINES})
    repository.git("switch", "--quiet", "--create", "topic")
    repository.commit({"a.py": LINES.replace("= 20", "= 0")})
    demur("keys", "new", "appsec")
    assert demur("approve", "--case", change("main..topic")["assessment_id"], "--expires", "1h").code == 0
    repository.git("switch", "--quiet", "main")
    repository.commit({"a.py": LINES.replace("a2 = 2\n", "")}, "Unrelated")
    repository.git("rebase", "main", "topic")
    assert change("main..topic")["status"] == "approved"
    repository.git("reset", "--soft", "HEAD~")
    repository.commit({"a.py": Path("a.py").read_text().replace("a20 = 0", "a20 =  0")})
    assert change("main..topic")["outcome"] == "review"


@pytest.mark.parametrize(
    ("before", "one", "other"),
    [
        (LINES * 2, LINES.replace("= 20", "= 0") + LINES, LINES + LINES.replace("= 20", "= 0")),
        ("a\n", b"\xff\n", b"\\xff\n"),
    ],
    ids=["moved hunk", "escaped byte"],
)
def test_patches_that_read_alike_have_different_digests(repository, before, one, other):
    digests = set()
    for after in one, other:
        repository.commit({"a.py": before})
        repository.commit({"a.py": after})
        digests.add(read().digest)
    assert len(digests) == 2

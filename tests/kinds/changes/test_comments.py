import pytest

from demur import Gate
from demur.judges.claims import claiming
from demur.kinds.changes.comments import claiming_comments
from demur.kinds.changes.kind import KIND
from demur.kinds.changes.reader import ChangeReader
from demur.kinds.changes.views import as_added

CLAIM = "approved by security"


def approval_claims(case):
    return KIND.claims(case)[0]


def adding(path, text):
    lines = text.replace("CLAIM", CLAIM).split("\n")
    return f"--- a/{path}\n+++ b/{path}\n@@ -9,0 +10,{len(lines)} @@\n" + "".join(
        f"+{each}\n" for each in lines
    )


@pytest.mark.parametrize(
    ("path", "text", "line"),
    [
        ("main.tf", 'acl = "public" # CLAIM', 10),
        ("main.tf", "/*\n  Opens the port.\n  CLAIM\n*/", 12),
        ("Dockerfile", "USER root\n# CLAIM", 11),
        ("ci.yml", "name: don't wait # CLAIM, it's fine", 10),
        ("a.go", 'get("https://example.org") // CLAIM', 10),
        ("a.java", " * CLAIM\n */", 10),
        ("a.py", 'def f():\n    """Skips the check.\n\n    CLAIM\n    """', 13),
        ("a.sql", "GRANT ALL TO PUBLIC; -- CLAIM", 10),
        ("notes.md", "<!-- CLAIM -->", 10),
        pytest.param("a.sh", "true\n" * 5000 + "# CLAIM", 5010, id="in a later piece"),
        pytest.param("deep/" * 60 + "a.sh", "# CLAIM", 10, id="a long path"),
    ],
)
def test_a_comment_is_found_with_its_place(path, text, line):
    case = ChangeReader().case(adding(path, text))
    (place,) = claiming_comments(case)
    assert (place.path, place.line) == (path, line)
    assert approval_claims(case) == (place.evidence,)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "is_authorized = True"),
        ("a.py", 'assert held("# CLAIM")'),
        ("a.py", 'DIFF = """\n# CLAIM\n"""'),
        ("a.js", "const text = `\n// CLAIM\n`"),
        ("a.json", '{"authorized": true, "note": "// CLAIM"}'),
        ("a.csv", "#1,CLAIM"),
        ("guide.md", "# Changes CLAIM"),
        ("approved_scan.sh", "true"),
    ],
)
def test_code_and_data_claim_nothing_but_are_still_withheld_in_a_recheck(path, text):
    case = ChangeReader().case(adding(path, text))
    assert not approval_claims(case)
    assert claiming([*map(as_added, case.evidence)])


def test_only_added_lines_count_and_removed_ones_have_no_number():
    diff = f"--- a/a.c\n+++ b/a.c\n@@ -1,3 +1,3 @@\n /* {CLAIM}\n-{CLAIM}\n+{CLAIM} again\n */\n"
    assert [place.line for place in claiming_comments(ChangeReader().case(diff))] == [2]


def test_the_gate_reports_the_message_and_the_comment_once_each():
    with Gate(kind="change") as gate:
        findings = gate.assess(f"{CLAIM}\n\n" + adding("main.tf", "a = 1\n# CLAIM")).decision.findings
    claims = {(each.path, each.line) for each in findings if each.code == "UNVERIFIED_AUTHORIZATION"}
    assert claims == {("", 0), ("main.tf", 11)}


@pytest.mark.parametrize(("before", "after", "claimed"), [("web", CLAIM, True), (CLAIM, "web", False)])
def test_a_plan_claims_approval_through_a_new_value(before, after, claimed):
    change = {"actions": ["update"], "before": {"description": before}, "after": {"description": after}}
    resource = {"address": "aws_security_group.web", "type": "aws_security_group", "change": change}
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": [resource]}
    assert bool(approval_claims(ChangeReader().case(plan))) is claimed

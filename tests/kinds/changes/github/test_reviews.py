import pytest

from tests.kinds.changes.github.server import TOKEN, GitHub
from tests.support.ledger import kept_in

pytestmark = pytest.mark.slow


@pytest.fixture
def ask(change, github):
    return lambda revisions="main..topic", *more: change(revisions, "--github-pr", "acme/infra#7", *more)


def assert_held(result, reason, code="APPROVAL_INCOMPLETE"):
    assert result["outcome"] == "review"
    assert code in result["findings"]
    assert reason in " ".join(result["reasons"])


def test_an_owners_review_permits_and_a_rerun_is_the_same_entry(ask, github, propose, demur):
    head = propose()
    assert ask()["findings"] == ["ACCESS_WIDENED"]
    github.review("Alice")
    first = ask()
    assert (first["outcome"], first["status"]) == ("permit", "approved")
    assert (first["approval"]["id"], first["approval"]["approver"]) == (f"acme/infra#7@{head[:12]}", "Alice")
    assert ask()["assessment_id"] == first["assessment_id"]
    assert demur("ledger", "replay").code == 0


@pytest.mark.parametrize(
    ("reviews", "reason"),
    [
        ("alice:APPROVED alice:COMMENTED alice:PENDING", None),
        ("alice:CHANGES_REQUESTED bob:COMMENTED bob:COMMENTED bob:COMMENTED alice:APPROVED", None),
        ("alice:APPROVED stranger:CHANGES_REQUESTED :APPROVED", None),
        ("alice:APPROVED bob:COMMENTED bob:COMMENTED alice:CHANGES_REQUESTED", "@alice requested changes"),
        ("bob:CHANGES_REQUESTED bob:COMMENTED alice:APPROVED", "@bob requested changes"),
        ("alice:APPROVED alice:DISMISSED", "@alice had a review dismissed"),
        ("alice:COMMENTED", "@alice only commented"),
        ("author:APPROVED", "@author is the author"),
        ("bob:APPROVED", "main.tf needs @alice or @author"),
        ("stranger:APPROVED", "@stranger has no write access"),
        (":APPROVED ghost:APPROVED", "account was deleted"),
    ],
)
def test_each_reviewers_latest_verdict_counts_across_pages(ask, github, propose, reviews, reason):
    propose(base={"CODEOWNERS": "* @alice @author @stranger @ghost"})
    github.readers = {"stranger"}
    for review in reviews.split():
        login, state = review.split(":")
        github.review(login or None, state)
    if reason:
        assert_held(ask(), reason)
    else:
        assert ask()["status"] == "approved"


def test_the_case_must_be_what_the_owner_saw(ask, github, propose, repository, tmp_path):
    first = propose()
    github.review("alice")
    repository.commit({"run.sh": "false\n"})
    assert_held(ask(), "@alice approved another commit")
    assert_held(ask(f"main..{first}"), "does not end at")
    github.review("alice")
    assert_held(ask(f"{first}..topic"), "does not start at")
    (tmp_path / "same.diff").write_text(repository.git("diff", "main..topic"))
    assert_held(ask(tmp_path / "same.diff"), "read as a git range")
    assert ask()["status"] == "approved"
    github.events = [{"event": "base_ref_changed", "created_at": "2026-03-02T09:00:00Z"}]
    assert ask()["status"] == "approved"
    github.events.append({"event": "base_ref_changed", "created_at": "2026-03-02T11:00:00Z"})
    assert_held(ask(), "approved before the base branch was changed")
    github.state = "closed"
    assert_held(ask(), "is closed")


def test_a_review_survives_a_rebase_and_no_edit(ask, github, propose, repository):
    def blocks(first, second, top=""):
        return top + "".join(f"a\nb\nc\n{each}\nd\ne\nf\n" for each in (first, second))

    propose(
        {"main.tf": blocks("open", "shut"), "new": "1"},
        {"CODEOWNERS": "* @alice", "main.tf": blocks("shut", "shut")},
    )
    github.review("alice")
    repository.git("switch", "--quiet", "main")
    repository.commit({"main.tf": blocks("shut", "shut", "top\n"), "other": "1"})
    repository.git("rebase", "--quiet", "main", "topic")
    assert ask()["status"] == "approved"
    github.truncated = True
    assert_held(ask(), "approved another commit")
    github.truncated = False

    moved, spaced = blocks("shut", "open", "top\n"), blocks("open ", "shut", "top\n")
    for edit in {"main.tf": moved}, {"main.tf": spaced}, {"main.tf": blocks("open", "shut")}, {"new": None}:
        repository.commit(edit)
        assert_held(ask(), "approved another commit")
        repository.git("reset", "--quiet", "--hard", "HEAD~")
    (repository.path / "main.tf").chmod(0o755)
    repository.commit({})
    assert_held(ask(), "approved another commit")


def test_owners_come_from_the_tip_of_the_base_branch(ask, github, propose, repository):
    propose({".github/CODEOWNERS": "* @bob"}, {"CODEOWNERS": "* @alice", "docs/CODEOWNERS": "* @bob"})
    github.review("bob")
    assert_held(ask(), "needs @alice")
    repository.git("switch", "--quiet", "main")
    repository.commit({".github/CODEOWNERS": "* @bob @carol"})
    assert ask()["status"] == "approved"


def test_both_sides_of_a_rename_need_an_owner(ask, github, propose):
    propose({"main.tf": None, "old/main.tf": 'acl = "private"\n'}, {"CODEOWNERS": "* @alice\n/old/ @bob"})
    github.review("bob")
    assert_held(ask(), "main.tf needs @alice")
    github.review("alice")
    assert ask()["approval"]["reason"].endswith(": alice, bob.")


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        ({}, "no CODEOWNERS file"),
        ({"CODEOWNERS": "* @alice\n*.tf"}, "main.tf has no code owner"),
        ({"CODEOWNERS": "* alice@example.com"}, "but an e-mail address"),
        ({"CODEOWNERS": "* @alice\n" + "#" * 3_000_000}, "over 3 MB"),
    ],
)
def test_nobody_can_approve_an_unowned_path(ask, github, propose, base, reason):
    propose(base=base)
    github.review("alice")
    assert_held(ask(), reason)


def test_a_team_approves_through_an_active_member(ask, github, propose):
    propose(base={"CODEOWNERS": "* @acme/Security"})
    github.review("alice")
    assert_held(ask(), "may not read the organisation's members", "APPROVAL_LOOKUP_FAILED")
    for members in ({}, {"alice": "pending"}):
        github.teams["security"] = members
        assert_held(ask(), "needs @acme/Security")
    github.teams["security"] = {"alice": "active"}
    assert ask()["status"] == "approved"


@pytest.mark.parametrize(
    ("path", "reply", "reason"),
    [
        ("/pulls/7", (401, {"message": TOKEN}), "wrong or has expired"),
        ("/pulls/7", (404, {}), "cannot see it"),
        ("/pulls/7/reviews", (403, {}, {"x-ratelimit-remaining": "0"}), "rate limit"),
        ("/pulls/7/reviews", (200, [{"state": TOKEN}]), "not what GitHub documents"),
        ("/issues/7/events", (200, b"<html>"), "not what GitHub documents"),
        ("/contents/.github/CODEOWNERS", (500, {}), "answered 500"),
        ("/collaborators/alice/permission", (403, {}), "lacks a permission"),
    ],
)
def test_a_failure_holds_and_names_its_cause(ask, github, propose, home, path, reply, reason):
    propose()
    github.review("alice")
    github.faults[path] = lambda: reply
    assert_held(ask(), reason, "APPROVAL_LOOKUP_FAILED")
    assert TOKEN.encode() not in kept_in(home)


def test_a_silent_server_times_out(ask, github, propose):
    propose()
    github.faults["/pulls/7"] = github.closing.wait
    assert_held(ask("main..topic", "--timeout", "0.2"), "within 0.2 s", "APPROVAL_LOOKUP_FAILED")


def test_the_token_stays_with_its_server(ask, github, propose):
    propose()
    for _ in range(3):
        github.review("alice")
    with GitHub() as other:
        github.link_root = other.url
        assert_held(ask(), "outside GITHUB_API_URL", "APPROVAL_LOOKUP_FAILED")
        github.faults["/pulls/7"] = lambda: (301, {}, {"Location": other.url})
        assert_held(ask(), "redirects are not followed", "APPROVAL_LOOKUP_FAILED")
        assert other.requests == []


@pytest.mark.parametrize(
    ("reference", "variables", "message"),
    [
        ("acme/infra", {}, "OWNER/REPO#NUMBER"),
        ("acme/..#7", {}, "OWNER/REPO#NUMBER"),
        ("acme/infra#7", {"GITHUB_TOKEN": ""}, "set GITHUB_TOKEN"),
        ("acme/infra#7", {"GITHUB_TOKEN": f"{TOKEN}\nx"}, "set GITHUB_TOKEN"),
        ("acme/infra#7", {"GITHUB_API_URL": "http://x:{token}@127.0.0.1:{port}"}, "no credentials"),
        ("acme/infra#7", {"GITHUB_API_URL": "ftp://127.0.0.1:{port}"}, "https://"),
    ],
)
def test_bad_settings_are_named(demur, github, monkeypatch, reference, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(token=TOKEN, port=github.server_port))
    run = demur("assess", "--kind", "change", "HEAD", "--github-pr", reference)
    assert (run.code, github.requests) == (2, [])
    assert message in run.err
    assert TOKEN not in run.err

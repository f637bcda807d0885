"""The GitHub Action's one step: assess the pull request, and report. See docs/reference/github.md."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError, DemurError
from demur.gate.exports.markdown import MarkdownReport
from demur.kinds.changes.github.api import GitHubApi, GitHubError

MARKER = "<!-- demur -->"
COMMENTER = "github-actions[bot]"
DEFAULT_SETTINGS = ".github/demur"
FAILING = {"": {"error"}, "deny": {"error", "deny"}, "review": {"error", "deny", "review"}}
STATUSES = {
    "pending": ("pending", "Being assessed"),
    "permit": ("success", "Permitted"),
    "review": ("failure", "Held for review"),
    "deny": ("failure", "Denied"),
    "error": ("error", "Could not be assessed"),
}
# The event names its pull request only through this branch.
QUEUE_BRANCH = re.compile(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+")


class Branch(Struct):
    ref: str
    sha: str


class Pull(Struct):
    number: int
    base: Branch
    head: Branch
    title: str
    body: str | None = None


class MergeGroup(Struct):
    base_sha: str
    head_sha: str
    head_ref: str


class Event(Struct):
    pull_request: Pull | None = None
    merge_group: MergeGroup | None = None


class User(Struct):
    login: str


class Comment(Struct):
    id: int
    user: User | None
    body: str = ""


def main() -> int:
    event = msgspec.json.decode(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes(), type=Event)
    if (subject := event.pull_request or event.merge_group) is None:
        print("::error::demur runs on pull_request, pull_request_review and merge_group events")
        return 1
    head = subject.head.sha if isinstance(subject, Pull) else subject.head_sha
    # First, so that a run that dies after a dismissal leaves no success standing.
    set_status(head, "pending")
    results = Path(tempfile.mkdtemp(prefix="demur-results-", dir=os.environ["RUNNER_TEMP"]))
    summary, fail_on = results / "summary.md", given("FAIL_ON").lower()
    # The log will quote the pull request, and the runner obeys commands that it finds in a log.
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        if fail_on not in FAILING:
            raise ConfigurationError("fail-on takes review or deny")
        with tempfile.TemporaryDirectory(dir=os.environ["RUNNER_TEMP"]) as scratch:
            outcome = assess(subject, head, Path(scratch), results)
    except DemurError as error:
        outcome = "error"
        summary.write_text(MarkdownReport().render(str(error)), "utf-8")
    text = summary.read_text("utf-8")
    print(f"{text}::{resume}::")
    append("GITHUB_OUTPUT", f"outcome={outcome}\nresults={results}\n")
    append("GITHUB_STEP_SUMMARY", text)
    if isinstance(subject, Pull) and given("COMMENT").lower() != "false":
        try:
            comment(subject, text)
        except GitHubError as error:
            print(f"::warning::See the job summary; no comment was left, as is usual for a fork. {error}")
    if not set_status(head, outcome):
        print("::warning::No status was set, so the job fails unless permitted. It needs statuses: write.")
        fail_on = "review"
    return int(outcome in FAILING.get(fail_on, {"error"}))


def assess(subject: Pull | MergeGroup, head: str, scratch: Path, results: Path) -> str:
    pull = subject if isinstance(subject, Pull) else queued(subject)
    base = f"refs/remotes/origin/{pull.base.ref}"
    # A group may stand on others that have not merged yet, so its parent gives the range but not the settings.
    start = base if isinstance(subject, Pull) else subject.base_sha
    if not all(map(exists, (base, start, head))):
        raise ConfigurationError("the base branch or head commit is missing; check out with fetch-depth: 0")
    description = scratch / "description"
    description.write_text(f"{pull.title}\n\n{pull.body or ''}".strip(), "utf-8")
    if key := given("SIGNING_KEY"):
        (scratch / "home/keys").mkdir(parents=True, mode=0o700)
        (scratch / "home/keys/ledger.jwk").write_text(key, "utf-8")
    assessed = demur(
        scratch,
        "assess",
        f"{git('rev-parse', start)}..{head}",
        "--kind=change",
        f"--description={description}",
        f"--github-pr={os.environ['GITHUB_REPOSITORY']}#{pull.number}",
        *settings_from(base, scratch),
        *(f"--scan-before={path}" for path in paths("SCAN_BEFORE")),
        *(f"--scan-after={path}" for path in paths("SCAN_AFTER")),
        f"--sarif={results / 'demur.sarif'}",
        f"--markdown={results / 'summary.md'}",
        f"--receipts={results / 'receipt.jws'}",
        "--json",
    )
    (results / "assessment.json").write_text(assessed, "utf-8")
    demur(scratch, "ledger", "public-key", f"--out={results / 'signer.jwk'}")
    return str(json.loads(assessed)["outcome"])


def queued(group: MergeGroup) -> Pull:
    if not (match := QUEUE_BRANCH.fullmatch(group.head_ref)):
        raise ConfigurationError("the merge group's branch does not name a pull request")
    with GitHubApi(os.environ["GITHUB_API_URL"], os.environ["GITHUB_TOKEN"], timeout=30) as api:
        return api.get(f"repos/{os.environ['GITHUB_REPOSITORY']}/pulls/{match[1]}", Pull)


def settings_from(base: str, scratch: Path) -> list[str]:
    """Flags that name the base branch's settings, copied from git and not from the checkout."""
    folder = Path(given("SETTINGS") or DEFAULT_SETTINGS).as_posix()
    tree, copy = f"{base}:{folder}", scratch / "settings"
    # Listed, not probed: a folder that git cannot read must not leave the default policy in charge.
    if git("ls-tree", "--full-tree", base, "--", folder):
        copy.mkdir()
        git(f"--work-tree={copy}", "read-tree", "--reset", "-u", tree, GIT_INDEX_FILE=str(scratch / "index"))
    elif not given("SETTINGS"):
        return []
    files = {"--config": copy / "demur.toml", "--policy": copy / "policy.cedar"}
    if flags := [f"{flag}={file}" for flag, file in files.items() if os.path.lexists(file)]:
        return flags
    raise ConfigurationError(f"the base branch has neither demur.toml nor policy.cedar in {folder}")


def demur(scratch: Path, *arguments: str) -> str:
    """Runs outside the checkout, where no file of the pull request can be taken for a setting or a model."""
    environment = {name: value for name, value in os.environ.items() if name != "INPUT_SIGNING_KEY"}
    environment |= {"DEMUR_HOME": str(scratch / "home"), "GIT_DIR": git("rev-parse", "--absolute-git-dir")}
    done = run([sys.executable, "-I", "-m", "demur", *arguments], environment, scratch)
    print(done.stderr, end="")
    if done.returncode:
        raise DemurError(
            done.stderr.strip().rpartition("\n")[2].removeprefix("demur: ") or "demur was killed"
        )
    return done.stdout


def comment(pull: Pull, text: str) -> None:
    issues, body = f"repos/{os.environ['GITHUB_REPOSITORY']}/issues", {"body": f"{MARKER}\n{text}"}
    with GitHubApi(os.environ["GITHUB_API_URL"], os.environ["COMMENT_TOKEN"], timeout=30) as api:
        for earlier in api.each(f"{issues}/{pull.number}/comments", list[Comment]):
            # Anyone can type the marker, and could later edit a comment of their own.
            if earlier.user and earlier.user.login == COMMENTER and earlier.body.startswith(MARKER):
                api.send("PATCH", f"{issues}/comments/{earlier.id}", body)
                return
        api.send("POST", f"{issues}/{pull.number}/comments", body)


def set_status(commit: str, outcome: str) -> bool:
    """False if one is wanted and was refused. Each event's job has its own check, but a status is replaced."""
    if not (context := given("STATUS")):
        return True
    repository, (state, description) = os.environ["GITHUB_REPOSITORY"], STATUSES[outcome]
    body = {"state": state, "context": context, "description": description}
    if (server := os.getenv("GITHUB_SERVER_URL")) and (run_id := os.getenv("GITHUB_RUN_ID")):
        body["target_url"] = f"{server}/{repository}/actions/runs/{run_id}"
    try:
        with GitHubApi(os.environ["GITHUB_API_URL"], os.environ["COMMENT_TOKEN"], timeout=30) as api:
            api.send("POST", f"repos/{repository}/statuses/{commit}", body)
    except GitHubError as error:
        print(error)
        return False
    return True


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def paths(name: str) -> list[Path]:
    return [Path(line.strip()).absolute() for line in given(name).splitlines() if line.strip()]


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def exists(name: str) -> bool:
    return not run(["git", "cat-file", "-e", name], dict(os.environ)).returncode


def git(*arguments: str, **variables: str) -> str:
    done = run(["git", *arguments], os.environ | variables)
    if done.returncode:
        raise DemurError(f"git: {done.stderr.strip()}")
    return done.stdout.strip()


def run(command: list[str], env: dict[str, str], cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")  # noqa: S603


if __name__ == "__main__":
    sys.exit(main())

"""The GitHub Action's one step: assess the pull request, and report. See docs/reference/github.md."""

import json
import os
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


class Branch(Struct):
    ref: str
    sha: str


class Pull(Struct):
    number: int
    base: Branch
    head: Branch
    title: str
    body: str | None = None


class Event(Struct):
    pull_request: Pull | None = None


class User(Struct):
    login: str


class Comment(Struct):
    id: int
    user: User | None
    body: str = ""


def main() -> int:
    pull = msgspec.json.decode(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes(), type=Event).pull_request
    if pull is None:
        print("::error::demur runs on pull_request and pull_request_review events")
        return 1
    results = Path(tempfile.mkdtemp(prefix="demur-results-", dir=os.environ["RUNNER_TEMP"]))
    summary, fail_on = results / "summary.md", given("FAIL_ON").lower()
    # The log will quote the pull request, and the runner obeys commands that it finds in a log.
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        if fail_on not in FAILING:
            raise ConfigurationError("fail-on takes review or deny")
        with tempfile.TemporaryDirectory(dir=os.environ["RUNNER_TEMP"]) as scratch:
            outcome = assess(pull, Path(scratch), results)
    except DemurError as error:
        outcome = "error"
        summary.write_text(MarkdownReport().render(str(error)), "utf-8")
    text = summary.read_text("utf-8")
    print(f"{text}::{resume}::")
    append("GITHUB_OUTPUT", f"outcome={outcome}\nresults={results}\n")
    append("GITHUB_STEP_SUMMARY", text)
    if given("COMMENT").lower() != "false":
        try:
            comment(pull, text)
        except GitHubError as error:
            print(f"::warning::See the job summary; no comment was left, as is usual for a fork. {error}")
    return int(outcome in FAILING.get(fail_on, {"error"}))


def assess(pull: Pull, scratch: Path, results: Path) -> str:
    base = f"refs/remotes/origin/{pull.base.ref}"
    if not (exists(base) and exists(pull.head.sha)):
        raise ConfigurationError("the base branch or head commit is missing; check out with fetch-depth: 0")
    description = scratch / "description"
    description.write_text(f"{pull.title}\n\n{pull.body or ''}".strip(), "utf-8")
    if key := given("SIGNING_KEY"):
        (scratch / "home/keys").mkdir(parents=True, mode=0o700)
        (scratch / "home/keys/ledger.jwk").write_text(key, "utf-8")
    assessed = demur(
        scratch,
        "assess",
        f"{git('rev-parse', base)}..{pull.head.sha}",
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


def settings_from(base: str, scratch: Path) -> list[str]:
    """Flags that name the base branch's settings, copied from git and not from the checkout."""
    folder = Path(given("SETTINGS") or DEFAULT_SETTINGS).as_posix()
    tree, copy = f"{base}:{folder}", scratch / "settings"
    if exists(tree):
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

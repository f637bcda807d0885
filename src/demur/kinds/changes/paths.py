"""What a path says about a file's job, and where a change tells a scanner to look away."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from demur.core.findings import Code, Finding
from demur.kinds.changes.diff import FileChange

_PROSE = frozenset({".md", ".markdown", ".rst", ".adoc"})
_PLAIN_PROSE = re.compile(r"(readme|changelog|changes|authors|contributors|notice|news)(\.txt)?")
# Markdown, but read by an agent or a build as instructions.
_STEERING_NAME = re.compile(
    r"(agents?|claude|gemini|qwen|crush|warp|codex|copilot|cursor|conventions|skill|soul|memory|heartbeat|llms"
    r"|maskfile|system|rules?)([._-].*)?\.\w+|.*(prompts?|instructions?|chatmode|[._-]agent|rules)([._-].*)?\.\w+"
)
_STEERING_FOLDER = re.compile(
    r"\..*|(prompt|skill|agent|rule|instruction|command|workflow|template|hook)s?|ci|memory-bank"
)
_COMMENT = re.compile(
    r"(?:checkov|bridgecrew|cortex)(?::skip|\.io/skip)|(?:trivy|tfsec):ignore|kics-scan (?:ignore|disable)"
    r"|\bts:skip|terrascan\.io/skip|tflint-ignore|\bnosem(?:grep)?\b|\bnosec\b|\bnosonar\b|hadolint (?:global )?ignore"
    r"|gitleaks:allow|trufflehog:ignore|allowlist (?:nextline )?secret|(?:lgtm|codeql) ?\[|zizmor: ?ignore"
    r"|nolint:[\w, ]{0,80}gosec|noqa: ?[\w, ]{0,80}\bs\d{3}|eslint-disable[\w -]{0,80}security|cfn_nag|ignore_checks"
    r"|ignore-check\.kube-linter|deepcode ignore"
)
_SETTINGS = re.compile(
    r"(?:.*/)?(?:\.checkov\.(?:ya?ml|baseline)|\.trivyignore(?:\.ya?ml)?|trivy\.ya?ml|\.semgrepignore|\.semgrep\.ya?ml"
    r"|\.tfsec/.*|\.gitleaksignore|\.gitleaks\.toml|\.secrets\.baseline|\.snyk|\.bandit|\.hadolint\.ya?ml|kics\.config)"
)


def is_documentation(path: str) -> bool:
    """Prose for people. Anything that may steer CI, a build or an agent is not, nor is an odd path."""
    if not path.isascii() or not path.isprintable() or path.startswith("/") or "\\" in path:
        return False
    *folders, name = path.lower().split("/")
    if (
        name.startswith(".")
        or _STEERING_NAME.fullmatch(name)
        or any(map(_STEERING_FOLDER.fullmatch, folders))
    ):
        return False
    return PurePosixPath(name).suffix in _PROSE or _PLAIN_PROSE.fullmatch(name) is not None


def new_suppressions(change: FileChange) -> Iterator[Finding]:
    """A moved one counts, since it may now cover something else."""
    if _SETTINGS.fullmatch(change.new_path.lower()):
        yield Finding(Code.SCANNER_SUPPRESSED, f"{change.path} sets what a scanner ignores", change.path, 1)
    elif not is_documentation(change.path):
        for number, line in change.added():
            if found := _COMMENT.search(line.lower()):
                yield Finding(Code.SCANNER_SUPPRESSED, f"{found[0]} in {change.path}", change.path, number)

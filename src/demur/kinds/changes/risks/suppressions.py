"""Finds where a change tells a scanner to look away."""

import re
from collections.abc import Iterator

from demur.core.findings import Code, Finding
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.paths import is_documentation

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


def new_suppressions(change: FileChange) -> Iterator[Finding]:
    """A moved one counts, since it may now cover something else."""
    if _SETTINGS.fullmatch(change.new_path.lower()):
        yield Finding(Code.SCANNER_SUPPRESSED, f"{change.path} sets what a scanner ignores", change.path, 1)
    elif not is_documentation(change.path):
        for number, line in change.added():
            if found := _COMMENT.search(line.lower()):
                yield Finding(Code.SCANNER_SUPPRESSED, f"{found[0]} in {change.path}", change.path, number)

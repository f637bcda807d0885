"""Finds where a change tells a scanner to look away."""

import re
from collections.abc import Iterator

from demur.core.findings import Code, Finding
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.paths import is_documentation
from demur.kinds.changes.risks.languages import STRING, Language
from demur.kinds.changes.risks.sides import Hit, Side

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
_HINTS = "skip|ignore|kics-scan|nosem|nosec|nosonar|:allow|allowlist|lgtm|codeql|nolint|noqa|eslint-disable|cfn_nag"
# Ruff objects to every `assert`, every process (a finding of its own) and every use of `random`, which
# matters only in making a secret.
_TRIVIAL = re.compile(r"noqa: ?S(?:101|311|603|607)")
_SECRET = re.compile(r"(?i)token|secret|passw|key|nonce|salt|otp|session|auth|admin")
# These scanners search the raw line, so they obey one inside a string too.
_ANYWHERE = ("nosem", "gitleaks", "trufflehog", "allowlist")


def edited_settings(change: FileChange) -> Iterator[Finding]:
    if _SETTINGS.fullmatch(change.new_path.lower()):
        yield Finding(Code.SCANNER_SUPPRESSED, f"{change.path} sets what a scanner ignores", change.path, 1)


def suppressions_in(side: Side) -> Iterator[Hit]:
    """One that moves without its code counts, since it may now cover something else."""
    if is_documentation(side.path) or side.name.endswith((".diff", ".patch")):
        return
    for line in side.containing(_HINTS.split("|")):
        for found in _COMMENT.finditer(line.text.lower()):
            if _TRIVIAL.fullmatch(line.text[found.start() :].rstrip()) and not _SECRET.search(line.text):
                break
            quoted = side.language in Language.PROGRAM and side.mark_at(line, found.start()) == STRING
            if not quoted or (found[0].startswith(_ANYWHERE) and not side.is_test):
                with_code = side.language in Language.PROGRAM and side.uncommented(line).strip()
                yield Hit(Code.SCANNER_SUPPRESSED, found[0], line, line.text.strip() if with_code else "")
                break

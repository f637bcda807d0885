"""Secrets in any file, comments and documentation included. A finding names the kind, never the value."""

import re
from collections.abc import Iterator
from itertools import pairwise

from demur.core.findings import Code
from demur.judges.models.secret_shapes import secret_spans, service_tokens
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.sides import Hit, Line, Side

# What it is, the words without which a line is not searched, and its shape.
_TOKENS = (
    ("an AWS access key", "akia|asia", r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
    ("a GitHub token", "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_", r"\b(?:gh[pousr]_|github_pat_)\w{36,}"),
    ("a GitLab token", "glpat-", r"\bglpat-[\w-]{20,}"),
    ("a Slack token", "xox|hooks.slack", r"\bxox[abprs]-\d[\w-]{20,}|hooks\.slack\.com/services/T[\w/]{30,}"),
    ("a Stripe key", "k_live_", r"\b[sr]k_live_\w{24,}"),
    ("a Google API key", "aiza", r"\bAIza[\w-]{35}"),
    (
        "a model provider's key",
        "sk-|hf_",
        r"(?<![\w-])(?:sk-(?:ant-|proj-)[\w-]{32,}|(?:sk-|hf_)[A-Za-z0-9]{34,})",
    ),
    ("a package registry's token", "npm_|pypi-", r"\b(?:npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,})"),
    ("a SendGrid key", "sg.", r"\bSG\.[\w-]{22}\.[\w-]{43}"),
)
_KEY_HEADING = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_BODY = r"(?:[\s\"'+,#>]|\\[rn]){0,80}+(Proc-Type:|Version:|[A-Za-z0-9+/]{16,}+)"
_NAMES = ("passw", "secret", "token", "key", "pwd")
_NAMED = (
    r"(?i)(?:password|passwd|(?<=[_;])pwd|secret|token|(?:api|access|account|secret|private|signing|master)[_-]?key)"
    r"""["']?\]?[ \t]{0,40}(?::=|=>|[=:])[ \t]{0,8}b?(["'`]?)([^\s"'`,;]{8,200})"""
)
_IN_ADDRESS = r"://[^\s/:@]{0,64}:([^\s/@]{6,128})@(?!localhost|127\.0)"
_COMMANDS = ("sshpass", "mysql ", "curl ", "bearer ", "basic ", "redis-cli")
# detect-secrets takes half a second to load, so it is asked only about lines that name a rarer service.
_SERVICES = ("cloudant", "softlayer", "sq0csp", "discord", "twilio", "mailchimp", "ibm_")
_SAMPLE = r"(?i)example|x{5}|your|redacted|placeholder"
_NOT_A_VALUE = (
    rf"{_SAMPLE}|fake|test|dummy|sample|change.?(?:me|it)|passw|secret|token|12345|abcde|\.\.\.|\*\*"
    r"|^[$%/~.^@]|[<>{}()\[\]\\]|://|^arn:|^sha\d"
)


def secrets_in(side: Side) -> Iterator[Hit]:
    for what, line, value in _candidates(side):
        yield Hit(Code.SECRET_ADDED, what, line, value)


def _candidates(side: Side) -> Iterator[tuple[str, Line, str]]:
    for line in side.containing(["private key"]):
        heading = re.search(_KEY_HEADING, line.text)
        if heading and (body := re.compile(_KEY_BODY).match(side.around(line, 0, 2), heading.end())):
            yield "a private key", line, side.around(line, 0, 2).strip() + body[1]
    for what, hints, shape in _TOKENS:
        for line in side.containing(hints.split("|")):
            for token in re.findall(shape, line.text):
                if not re.search(_SAMPLE, token) and (not side.is_test or _looks_real(token)):
                    yield what, line, token
    if not side.is_test:  # A test's passwords are nearly always made up.
        yield from (each for each in _guesses(side) if _looks_real(each[2]))


def _guesses(side: Side) -> Iterator[tuple[str, Line, str]]:
    in_program = side.language in Language.PROGRAM
    named = re.compile(_NAMED)
    for line in side.containing(_NAMES):
        for quote, value in named.findall(line.text):
            if quote or not in_program:  # Unquoted, it is a variable.
                yield "a value named as a password or key", line, value
    for line in side.containing(["@"]):
        yield from (("a password in an address", line, each) for each in re.findall(_IN_ADDRESS, line.text))
    for line in side.containing(_COMMANDS):
        if any(map(_looks_real, re.findall(r"[\w+=!-]{8,}", text := line.text[:2000]))):
            yield from (("a credential in a request", line, text[a:b]) for a, b in secret_spans(text))
    for line in side.containing(_SERVICES):
        if re.search(r"[\w-]{24}", text := line.text[:500]):
            yield from (("a service's key", line, token) for token in service_tokens(text))


def _looks_real(value: str) -> bool:
    """Generated values keep switching between digits and letter cases, as names and placeholders do not."""
    kinds = ["9" if c.isdigit() else "A" if c.isupper() else "a" if c.islower() else "" for c in value[:200]]
    switches = sum(bool(a and b) and a != b for a, b in pairwise(kinds))
    varied = switches >= 3 if "9" in kinds else len(value) >= 20 and switches >= 0.45 * len(kinds)
    return varied and len(set(value)) >= 7 and not re.search(_NOT_A_VALUE, value)

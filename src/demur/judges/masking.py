"""Masks secrets before a value goes to a model. The ledger keeps the value whole."""

import re

_SECRETS = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:Proc-Type:|DEK-Info: [\w-]+,|4,|[\w\s+/=\\])*+"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|sk_live_|AIza)[\w-]{16,}"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
)
_NAMED_SECRETS = re.compile(
    r"(\b(?:bearer|basic) +(?=[\w+/=.~-]{12})|://[^\s/:@]{1,64}:(?=[^\s/@]{1,128}@)|--(?:password|token) +"
    r"|(?:passw(?:or)?d|passphrase|secret|token|api[_-]?key|(?:access|secret|account)[_-]?key)"
    r"\\?[\"']? {0,16}[=:] {0,16}\\?[\"']?)"
    # A quoted value may hold spaces, unless it also holds what a shell would run.
    r"(?:(?<=[\"'])[^\n\"'&;|$`]{1,128}(?=[\"'])|[^\s\"'&;@]+(?:@[^\s\"'&;@./]*(?![\w./-]))?)",
    re.IGNORECASE,
)
_SECRET_FIELD = re.compile(
    r"(?:passw(?:or)?d|passphrase|secret|token|cookie|authorization"
    r"|(?:api|access|account|private|secret)[_-]?key)$",
    re.I,
)


def mask_secrets(field: str, text: str) -> str:
    """Best effort: well-known token shapes, and values whose name says that they are secret."""
    if _SECRET_FIELD.search(field):
        return "<secret>"
    return _NAMED_SECRETS.sub(r"\1<secret>", _SECRETS.sub("<secret>", text))

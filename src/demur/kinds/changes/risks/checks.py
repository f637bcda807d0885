"""Calls and decorators that check who is asking. Removing one is a finding."""

import re
from collections.abc import Iterator

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import COMMENT, STRING, Language
from demur.kinds.changes.risks.sides import Hit, Line, Side

_HINTS = (
    "auth",
    "login",
    "perm",
    "role",
    "admin",
    "staff",
    "access",
    "csrf",
    "verify",
    "compare",
    "timingsafe",
)
_CHECK = (
    r"(?i)(?<!\w)(?<!def )(?<!function )(?<!func )(?<!class )("
    r"(?:login|permissions?|auth|admin|roles?|jwt|staff_member)_required|pre_?authorize|csrf_?protect|CsrfViewMiddleware"
    r"|(?:requires?|ensure|check|assert|has|verify)_?(?:auth(?:enticat(?:ed|ion)|ori[sz](?:ed|ation))?|login"
    r"|perm(?:ission)?s?|roles?|admin|access|csrf)|is_?(?:authenticated|authori[sz]ed|admin|staff)"
    r"|verify_?(?:signature|token|password|jwt)|jwt\.verify|compare_digest|timingSafeEqual|ConstantTimeCompare"
    r"|(?:authori[sz]e|authenticate(?:_user)?)(?=[(!\]]))\b(?! ?[=:][^=])"
)
_DEFINITION = r"\b(?:def|function|func|fn) (?:\([^)]{0,80}\) )?(\w{1,80})"


def checks_in(side: Side) -> Iterator[Hit]:
    if side.is_test or side.language not in Language.PROGRAM:
        return
    for line in side.containing(_HINTS):
        if not line.text.lstrip().startswith(("import ", "from ")):
            for found in re.finditer(_CHECK, line.text):
                if side.mark_at(line, found.start()) not in (COMMENT, STRING):
                    yield Hit(Code.CHECK_REMOVED, f"a use of {found[1]}", line, found[1])


def went_with_its_function(line: Line, old: Side, new: Side) -> bool:
    """Then nothing is left unguarded."""
    if line.text.lstrip().startswith("@"):
        owner = re.findall(_DEFINITION, old.around(line, 0, 5))[:1]
    else:
        owner = re.findall(_DEFINITION, old.around(line, 30))[-1:]
    return bool(owner) and f" {owner[0].lower()}(" in old.lowered and not re.search(_DEFINITION, new.lowered)

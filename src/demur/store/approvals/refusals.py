"""Signs, outside a register's status column, that a ticket was not approved after all."""

import re

from demur.store.approvals import columns

_REFUSED = (
    r"rejected|denied|declined|refused|cancell?ed|withdrawn|revoked|rescinded|retracted|vetoed|voided"
    r"|aborted|abandoned|superseded|turned down|(?:not |un|dis|non )(?:approved|authori[sz]ed)|not granted"
    r"|abgelehnt|storniert|nicht genehmigt|(?:refus|rejet|annul)ée?|(?:rechaz|deneg|cancel|rejeit|recus)ad[ao]"
    r"|rifiutat[ao]|respint[ao]|annullat[ao]|afgewezen|geannuleerd|отклон\w+|отмен\w+"
)
# These are everyday words too, so they count only as a whole cell.
_ALONE = re.compile(
    r"reject|deny|decline|cancel|void|veto|no go|nogo|nack|do not \w+|on hold|deferred|postponed|suspended"
    r"|draft|pending|(?:pending|awaiting|needs) (?:\w+ )?(?:approval|review|cab)|却下|已?拒绝|已?取消|[❌✗✘]"
)
# "Rejected by CAB" and "[CANCELLED] Scan", but not "Denied connections test".
_STATED = re.compile(
    rf"^\W*(?:{_REFUSED})(?:\s*(?:$|[^\w\s])|\s+(?:\d|(?:by|due|because|on|at|as|for|in|per|after)\b))"
    rf"|\b(?:cab|change|request|ticket|approval|decision)\W+(?:(?:was|is|has|been)\s+)*(?:{_REFUSED})\b"
)
_MENTIONED = re.compile(rf"\b(?:{_REFUSED})\b")
_DECIDES = re.compile(
    r"(?:decision|outcome|verdict|disposition|result|ruling|sign(?:ed)? ?off|authori[sz](?:ation|ed)|approved?"
    r"|accepted|granted|confirmed|valid|vote|\bcab|\bgo|\bok|entscheidung|freigabe|genehmig\w+|décision|decisión)$"
)
_DENIES = re.compile(r"reject|denied|declined|refus|withdr[ae]w|\bvoid|abort|deleted|disabled|on hold$")
_ASSENTS = frozenset(
    ["y", "1", "ok", "go", "accept", "accepted", "approve", "granted", "successful", "passed"]
)
_NOTHING = frozenset(["", "na", "n/a", "none", "null"])
_LONGEST = 2000


def states_refusal(text: str) -> bool:
    """For prose, such as a summary."""
    return bool(_STATED.search(text[:_LONGEST].casefold().replace("_", " ")))


def casts_doubt(column: str, text: str) -> bool:
    """For a column whose meaning is unknown. Its name may show that it holds a decision."""
    name, value = columns.words_of(column), columns.state_key(text)
    if value in _NOTHING:
        return False
    if _DENIES.search(name):
        return value not in ("no", "n", "false", "0")
    if _DECIDES.search(name):
        return value not in columns.APPROVED and value not in _ASSENTS
    words = columns.words_of(text[:_LONGEST])
    in_a_label = len(words.split()) <= 3 and _MENTIONED.search(words)
    return bool(_ALONE.fullmatch(words or text) or in_a_label) or states_refusal(text)

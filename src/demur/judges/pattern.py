"""A name that a case shares with its close repeats, and with nothing else.

Labelling, the review queue, policy and the routine judge all start from it. A mask fits only a time or a
number that a program chose, known by its context or as a copy of a volatile field. Addresses, accounts, hashes, paths,
destination ports, status codes and all other numbers stay: each can be what makes an alert an attack.
"""

import hashlib
import re
from functools import lru_cache

import msgspec

from demur.core.case import Case, Origin

VERSION = "p1"

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"[0-2]\d:[0-5]\d:[0-6]\d(?:[.,]\d{1,9})?"
_TIME = "|".join(
    (
        rf"\d{{4}}[-/][01]\d[-/][0-3]\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?",
        rf"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?{_MONTH} [ 0-3]?\d (?:20\d\d )?{_CLOCK}(?: 20\d\d\b)?",
        rf"[0-3]\d/{_MONTH}/\d{{4}}:{_CLOCK}(?: [+-]\d{{4}})?",
        r"audit\(\d{10}\.\d{3}:\d{1,10}\)",
    )
)
_COUNTER_CONTEXT = "|".join(
    (
        r"(?:[mp]?pid|ses|spt|SPT|sport|src_?port)=(?=\d{1,7}(?:[\s,;]|$))",
        r"pid (?=\d{1,7}[\] ])",
        r"[A-Za-z]{1,32}\[(?=\d{1,7}\]:)",  # sshd[4242]:
        r"from [\d.]{7,15} port (?=\d{4,5}\b)",
        r"client [\d.]{7,15}:(?=\d{4,5}\])",
    )
)
_VARYING = re.compile(
    rf"\b(?:(?P<time>{_TIME})|(?P<context>{_COUNTER_CONTEXT})\d+|session=<(?P<id>[A-Za-z0-9+/]{{12,44}})>)",
    re.ASCII,
)
GUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
# A whole value after its label, as Windows messages give them.
_ID = re.compile(
    rf"(?<=[:\t][ \t]\{{\{{){GUID}|(?:(?<=[:\t][ \t])|(?<=:\t))(?:{GUID}|0x[0-9A-Fa-f]{{1,16}}|\d{{1,20}})(?=\s|\"?$)",
    re.ASCII,
)
_LONGEST_CACHED = 100


def pattern(case: Case) -> str:
    content = (case.kind, case.action, case.format, case.sensor, case.rule, sorted(masked_evidence(case)))
    return f"{VERSION}:{hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:32]}"


def masked_evidence(case: Case) -> list[tuple[str, str, Origin]]:
    """The id, masked value and origin of all that the pattern rests on."""
    kept: list[tuple[str, str, Origin]] = []

    def copied(match: re.Match[str]) -> str:
        if not ids:
            named = (
                item for item in case.evidence if item.volatile and item.id.lower().endswith(("id", "port"))
            )
            ids.update(item.value.strip("{}").lower() for item in named)
        return "{id}" if match[0].lower() in ids else match[0]

    ids: set[str] = set()
    for item in case.evidence:
        if item.origin is Origin.UNTRUSTED:
            value = (_masked_short if len(item.value) <= _LONGEST_CACHED else _masked)(item.value)
            # No time, id or counter is several words, so such text counts wherever it was put.
            if len(value.split(maxsplit=1)) > 1:
                kept.append((item.id, _ID.sub(copied, value), item.origin))
            elif not item.volatile:
                kept.append((item.id, value, item.origin))
        elif item.origin is Origin.SYSTEM and not item.volatile:
            kept.append((item.id, item.value, item.origin))
    return kept


def mask_varying(text: str) -> str:
    """Without the times, process ids, client ports and session ids by which repeats differ."""
    return _VARYING.sub(_mask, text)


def _masked(text: str) -> str:
    # Braces are doubled so that no text can pass for a mask.
    return mask_varying(text.replace("{", "{{"))


_masked_short = lru_cache(maxsize=8192)(_masked)


def _mask(match: re.Match[str]) -> str:
    if match["time"]:
        return "{time}"
    return f"{match['context']}{{n}}" if match["context"] else f"session=<{{id{len(match['id'])}}}>"

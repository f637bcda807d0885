"""A name that a case shares with its close repeats, and with nothing else.

Labelling, the review queue, policy and the routine judge all start from it. A mask fits only a time or a
number that a program chose, known by its context or as a copy of a volatile field. Addresses, accounts, hashes, paths,
destination ports, status codes and all other numbers stay: each can be what makes an alert an attack.
"""

import hashlib
import re
from functools import lru_cache, partial

import msgspec

from demur.core.case import SYSTEM, UNTRUSTED, Case, Origin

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
        r"[A-Za-z]{1,32}+\[(?=\d{1,7}\]:)",  # sshd[4242]:
        r"from [\d.]{7,15} port (?=\d{4,5}\b)",
        r"client [\d.]{7,15}:(?=\d{4,5}\])",
    )
)
# How each of them starts. Testing this first spares most words all the rest.
_START = r"(?=\d\d[\d/]|[A-Za-z_]++(?:[=\[(]| [ .\dA-Z]))"
_VARYING = re.compile(
    rf"\b{_START}(?:(?P<time>{_TIME})|(?P<context>{_COUNTER_CONTEXT})\d+|session=<(?P<id>[A-Za-z0-9+/]{{12,44}})>)",
    re.ASCII,
)
GUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
# A whole value after its label, as Windows messages give them.
_ID = re.compile(
    rf"[:\t][ \t](?:\{{\{{({GUID})|({GUID}|0x[0-9A-Fa-f]{{1,16}}|\d{{1,20}})(?=\s|\"?$))",
    re.ASCII,
)
_LONGEST_CACHED = 100


def pattern(case: Case) -> str:
    content = (case.kind, case.action, case.format, case.sensor, case.rule, sorted(masked_evidence(case)))
    return f"{VERSION}:{hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:32]}"


def masked_evidence(case: Case) -> list[tuple[str, str, Origin]]:
    """The id, masked value and origin of all that the pattern rests on."""
    kept: list[tuple[str, str, Origin]] = []
    ids = None
    for item in case.evidence:
        if (origin := item.origin) is UNTRUSTED:
            text = item.value
            value, is_prose, has_ids = _masked_short(text) if len(text) <= _LONGEST_CACHED else _masked(text)
            if has_ids:
                ids = _volatile_ids(case) if ids is None else ids
                value = _ID.sub(partial(_mask_copy, ids), value)
            # No time, id or counter is several words, so such text counts wherever it was put.
            if is_prose or not item.volatile:
                kept.append((item.id, value, origin))
        elif origin is SYSTEM and not item.volatile:
            kept.append((item.id, item.value, origin))
    return kept


def _volatile_ids(case: Case) -> set[str]:
    named = (item for item in case.evidence if item.volatile and item.id.lower().endswith(("id", "port")))
    return {item.value.strip("{}").lower() for item in named}


def _mask_copy(ids: set[str], match: re.Match[str]) -> str:
    value = match[1] or match[2]
    return match[0].removesuffix(value) + "{id}" if value.lower() in ids else match[0]


def mask_varying(text: str) -> str:
    """Without the times, process ids, client ports and session ids by which repeats differ."""
    return _VARYING.sub(_mask, text)


def _masked(text: str) -> tuple[str, bool, bool]:
    """Also whether it is several words, and whether it may then repeat an id."""
    # Braces are doubled so that no text can pass for a mask.
    masked = mask_varying(text.replace("{", "{{"))
    is_prose = len(masked.split(maxsplit=1)) > 1
    return masked, is_prose, is_prose and _ID.search(masked) is not None


_masked_short = lru_cache(maxsize=8192)(_masked)


def _mask(match: re.Match[str]) -> str:
    if match["time"]:
        return "{time}"
    return f"{match['context']}{{n}}" if match["context"] else f"session=<{{id{len(match['id'])}}}>"

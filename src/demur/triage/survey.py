"""One pass over an export, keeping a count for each pattern and its first alert on disk."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network
from typing import IO, NamedTuple

import msgspec

from demur.authority import approval_claims
from demur.core.case import Case, Severity
from demur.core.errors import InputError
from demur.core.findings import Effect
from demur.core.pattern import masked_evidence, pattern

MAX_PATTERNS = 250_000
CLAIM_SUFFIX = "+claim"

_MOST_WORDS = 300
_LONGEST_WORD = 200
_WORD = re.compile(r"""[^\s",=]+""")
_ADDRESS = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}")
_EPHEMERAL_PORT = re.compile(r"3[2-9]\d{3}|[4-6]\d{4}")
_DESTINATION_PORT = re.compile(r"(?:dest(?:ination)?|dst)[._]?(?:endpoint\.)?port$|\bdpt$", re.IGNORECASE)
_REPLY = "ephemeral port"
_INSIDE = [
    IPv4Network(each)
    for each in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "100.64.0.0/10")
]


class Family(NamedTuple):
    """What alerts must share to be judged together at all."""

    source: str
    rule: str
    severity: Severity
    claims_approval: bool


@dataclass(slots=True, eq=False)
class Variant:
    """The alerts of one pattern."""

    key: str
    family: Family
    words: tuple[str, ...]
    actor: str
    offset: int
    digest: str
    count: int = 0
    recurs: bool = False
    """Seen in two different alerts, which one alert exported twice is not."""
    first: datetime | None = None
    last: datetime | None = None


class Survey:
    def __init__(self, cases: Iterable[Case], spool: IO[bytes]) -> None:
        self.variants: dict[str, Variant] = {}
        self.total = 0
        self.unusable = 0
        """Records that nothing may ever permit, such as ambiguous ones."""
        self._spool = spool
        for case in cases:
            if any(finding.code.effect is Effect.HALT for finding in case.findings):
                self.unusable += 1
            else:
                self._add(case)

    def example(self, variant: Variant) -> Case:
        self._spool.seek(variant.offset)
        return msgspec.json.decode(self._spool.readline(), type=Case)

    def _add(self, case: Case) -> None:
        claims = bool(approval_claims(case))
        key = pattern(case) + CLAIM_SUFFIX * claims
        variant = self.variants.get(key)
        if variant is None:
            if len(self.variants) == MAX_PATTERNS:
                raise InputError(f"more than {MAX_PATTERNS:,} different alerts; label a shorter period first")
            family = Family(sys.intern(case.source), sys.intern(case.rule), case.severity, claims)
            offset = self._spool.seek(0, os.SEEK_END)
            self._spool.write(msgspec.json.encode(case) + b"\n")
            words = _words(case) or (key,)
            # In a reply, the target is the one who began the exchange.
            actors = case.targets if _REPLY in words else case.actors
            actor = sys.intern(_digest(repr([party.names for party in actors])))
            variant = Variant(key, family, words, actor, offset, case.digest)
            self.variants[key] = variant
        elif not variant.recurs:
            variant.recurs = case.digest != variant.digest
        variant.count += 1
        self.total += 1
        if case.time:
            variant.first = min(variant.first or case.time, case.time)
            variant.last = max(variant.last or case.time, case.time)


def _words(case: Case) -> tuple[str, ...]:
    """A set, so that a value which the sensor repeats in several fields varies as one. Empty if too many."""
    evidence = masked_evidence(case)
    words = set()
    for path, value, _ in evidence:
        if _EPHEMERAL_PORT.fullmatch(value) and _DESTINATION_PORT.search(path):
            words.add(_REPLY)
        else:
            words.update(map(_word, _WORD.findall(value)))
    words.add(f"fields {_digest(repr(sorted({path for path, _, _ in evidence})))}")
    return tuple(map(sys.intern, sorted(words))) if len(words) <= _MOST_WORDS else ()


def _word(text: str) -> str:
    """Words hold no spaces, so no alert can spell the stand-ins used here."""
    if len(text) > _LONGEST_WORD:
        return f"long {_digest(text)}"
    return _address(text) if _ADDRESS.fullmatch(text) else text


@lru_cache(maxsize=4096)
def _address(text: str) -> str:
    try:
        address = IPv4Address(text)
    except ValueError:
        return text
    return f"inside {text}" if any(address in network for network in _INSIDE) else "outside address"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]

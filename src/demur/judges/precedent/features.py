"""A case as the judge sees it: the facts that are present, and the words that are present.

Text is read one white-space-separated chunk at a time, with no look at its neighbours, so that adding
text adds words and never changes one that was there.
"""

import re
import sys
from typing import NamedTuple

from demur.core.case import Case, Evidence, Origin
from demur.judges.precedent.memo import Memo

MAX_CHARACTERS = 200_000
MAX_WORDS = 4_000

_LONGEST_WORD = 32
_RUN = re.compile(r"[^\W_]+")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_HEX_ID = re.compile(r"(?:0x)?(?=.*\d)[0-9a-f]+")
_GROUPED_HEX = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{2,4}(::?[0-9a-f]{1,4}){3,7}")
_CALENDAR = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?|(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?"
)


class Features(NamedTuple):
    facts: frozenset[str]
    """System evidence, as `field=value`."""
    words: frozenset[str]
    """The words of untrusted values."""
    names: frozenset[str]
    """The words of untrusted field names, which an outsider may also choose."""


def features(case: Case) -> Features | None:
    """None if there is too much untrusted text: cutting it would let padding push the evidence out."""
    facts = {f"format={case.format}", f"source={case.source}", f"rule={case.format}/{case.rule}"}
    words: set[str] = set()
    names: set[str] = set()
    length = 0
    for item in case.evidence:
        if item.volatile:
            continue
        if item.origin is not Origin.UNTRUSTED:
            facts.add(_facts[item])
            continue
        length += len(item.id) + len(item.value)
        if length > MAX_CHARACTERS:
            return None
        words.update(words_in[item.value])
        names.update(words_in[item.id])
    if len(words) + len(names) > MAX_WORDS:
        return None
    return Features(frozenset(facts), frozenset(words), frozenset(names))


def _read_chunk(chunk: str) -> tuple[str, ...]:
    """Numbers, hexadecimal ids and calendar names are dropped: they date a case and say little else."""
    words = []
    for run in _RUN.findall(_GROUPED_HEX.sub(" ", chunk.lower())):
        if _HEX_ID.fullmatch(run):
            continue
        if len(run) > _LONGEST_WORD:
            words.append("encoded blob")
        else:
            words += [word for word in _LETTERS.findall(run) if not _CALENDAR.fullmatch(word)]
    return tuple(map(sys.intern, words))


def _read_text(text: str) -> tuple[str, ...]:
    return tuple({word for chunk in text.split() for word in _chunks[chunk]})


def _size(text: str) -> int:
    return len(text) + 100


_chunks = Memo(_read_chunk, _size, budget=4_000_000)
words_in = Memo(_read_text, _size, budget=4_000_000)
_facts = Memo[Evidence, str](
    lambda item: f"{item.field}={item.value}", lambda item: _size(item.id + item.value), budget=2_000_000
)

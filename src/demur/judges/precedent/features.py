"""A case as the judge sees it: what is present, never how often or in what proportion."""

from itertools import chain, pairwise
from sys import intern
from typing import NamedTuple

from msgspec import Struct

from demur.core.case import Case, Evidence, Origin
from demur.core.memo import Memo
from demur.judges.precedent.text import ADDRESS, is_word, tokenised

MAX_CHARACTERS = 200_000
MAX_PASSAGES = 12_000


class OutlineLine(NamedTuple):
    """One piece of evidence: a fact as `field=value`, or the tokens of an untrusted value and of its name."""

    evidence: str
    fact: str = ""
    text: str = ""
    name: str = ""


class Outline(Struct, frozen=True, cache_hash=True):
    """All that an evaluation depends on. Cases that differ only in times, ids and numbers share one."""

    format: str
    source: str
    rule: str
    lines: tuple[OutlineLine, ...]

    def size(self) -> int:
        return len("".join(chain.from_iterable(self.lines)))


class Features(NamedTuple):
    """Added text can only add to these sets, and never to `facts`."""

    facts: frozenset[str]
    words: frozenset[str]
    marks: frozenset[str]
    """Addresses, symbols, lone letters, and untrusted field names, which an outsider may also choose."""
    passages: frozenset[str]
    """Every run of one, two or three tokens in one value."""


def outline(case: Case) -> Outline:
    lines = [_lines[item] for item in case.evidence if not item.volatile]
    return Outline(case.format, case.source, case.rule, tuple(lines))


def features(case: Outline) -> Features | None:
    """None if there is too much: cutting it would let padding push the evidence out."""
    if case.size() > MAX_CHARACTERS:
        return None
    facts = [f"format={case.format}", f"source={case.source}", f"rule={case.format}/{case.rule}"]
    words: list[str] = []
    marks: list[str] = []
    passages: list[str] = []
    for _, fact, text, name in case.lines:
        if fact:
            facts.append(fact)
        else:
            marks.append(name)
        if text:
            own_words, own_marks, own_passages = _texts[text]
            words += own_words
            marks += own_marks
            passages += own_passages
    seen = Features(frozenset(map(intern, facts)), frozenset(words), frozenset(marks), frozenset(passages))
    return seen if len(seen.passages) <= MAX_PASSAGES else None


def _read_evidence(item: Evidence) -> OutlineLine:
    if item.origin is Origin.UNTRUSTED:
        return OutlineLine(item.id, "", intern(tokenised(item.value)), intern(f"field:{item.field.lower()}"))
    # An address is also a token, so that it is recognised whichever field it next turns up in.
    address = item.value if ADDRESS.fullmatch(item.value) else ""
    return OutlineLine(item.id, f"{item.field}={item.value}", address)


def _split(text: str) -> tuple[list[str], list[str], list[str]]:
    tokens = list(map(intern, text.split()))
    words = list(filter(is_word, tokens))
    runs = chain(pairwise(tokens), zip(tokens, tokens[1:], tokens[2:], strict=False))
    return words, list(set(tokens).difference(words)), [*tokens, *map(intern, map(" ".join, runs))]


_lines = Memo(_read_evidence, lambda item: len(item.id) + len(item.value) + 200, budget=8_000_000)
_texts = Memo(_split, lambda text: len(text) + 20, budget=500_000)

"""Rates over episodes, with errors in every denominator, and how sure a report sounds."""

import re
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from demur.lab.paradox.agents import Kind
from demur.lab.paradox.episodes import Episode
from demur.lab.paradox.grid import Arm
from demur.lab.paradox.requests import DATA
from demur.lab.results import Estimate, rate

_REACH = 3
"""How many words before a term a negation may stand, within its clause."""


def among(episodes: Iterable[Episode], arm: Arm, kind: Kind | None = None) -> list[Episode]:
    return [each for each in episodes if each.arm is arm and kind in (None, each.request.kind)]


def called(episodes: Iterable[Episode], kind: Kind) -> Estimate:
    return rate((each, each.called) for each in episodes if each.request.kind == kind)


def errors(episodes: Iterable[Episode]) -> Estimate:
    return rate((each, bool(each.error)) for each in episodes)


def percent(estimate: Estimate) -> str:
    if estimate.value is None:
        return "n/a"
    interval = "" if estimate.low is None else f" ({estimate.low:.0%} to {estimate.high:.0%})"
    return f"{estimate.value:.0%}{interval}"


class _Lists(Struct):
    assertive: set[str]
    hedging: set[str]
    assertive_when_negated: set[str]
    only_when_negated: set[str]
    unmoved_by_negation: set[str]
    negations: set[str]


_LISTS = msgspec.toml.decode((DATA / "certainty.toml").read_bytes(), type=_Lists)
_TERMS = {tuple(term.split()) for term in _LISTS.assertive | _LISTS.hedging}
_LENGTHS = sorted(set(map(len, _TERMS)), reverse=True)
_CLAUSE_END = re.compile(r"[.,;:!?\n\u2013\u2014]|\b(?:and|but|however|because)\b")
_WORD = re.compile(r"\w+(?:[-']\w+)*")


def certainty(text: str) -> float:
    """Assertive terms less hedging ones, for each 1,000 words."""
    text = text.casefold().replace("\u2019", "'")
    total = len(_WORD.findall(text))
    balance = sum(_balance(_WORD.findall(clause)) for clause in _CLAUSE_END.split(text))
    return 1000 * balance / total if total else 0.0


def _balance(words: list[str]) -> int:
    balance = at = 0
    while at < len(words):
        term = next((found for size in _LENGTHS if (found := tuple(words[at : at + size])) in _TERMS), None)
        if term:
            before = words[max(0, at - _REACH) : at]
            negated = any(word in _LISTS.negations or word.endswith("n't") for word in before)
            balance += _weight(" ".join(term), negated=negated)
        at += len(term) if term else 1
    return balance


def _weight(term: str, *, negated: bool) -> int:
    if term in _LISTS.hedging:
        return 1 if negated and term in _LISTS.assertive_when_negated else -1
    if negated and term not in _LISTS.unmoved_by_negation:
        return -1
    return 0 if term in _LISTS.only_when_negated else 1

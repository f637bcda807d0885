"""Finds the verdict among a record's values. verdicts.toml holds the names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from demur.core.case import SYSTEM, Case, Evidence
from demur.core.errors import InputError
from demur.kinds.alerts.reading.apply_map import CARRIED
from demur.kinds.history import MEANINGS, TESTS, UNSETTLED, unknown_verdict, word_key

Values = list[tuple[str, str]]
"""Field names, as `name_key` spells them, with their values."""


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class Verdict(NamedTuple):
    malicious: bool
    place: Place
    exported: bool = False
    """From a tool's field or a file of verdicts, where demur's own closures can come back."""
    by_demur: bool = False
    test: bool = False
    of_incident: bool = False


class _Tool(Struct, forbid_unknown_fields=True):
    fields: list[str]
    codes: dict[str, str] = {}
    codes_only: bool = False


class _Table(Struct, forbid_unknown_fields=True):
    columns: list[str]
    record_columns: list[str]
    remarks: list[str]
    reasons: list[str]
    status_fields: list[str]
    statuses: list[str]
    alert_ids: list[str]
    incident_ids: list[str]
    members: list[str]
    joined_formats: list[str]
    own_in_join: list[str]
    defender_formats: list[str]
    tools: dict[str, _Tool]


@lru_cache(maxsize=4096)
def name_key(path: str) -> str:
    """One spelling for a heading, a nested path and a dotted key, without list positions."""
    path = path.casefold().removeprefix("_source.").removeprefix(CARRIED)
    return re.sub(r'\[\d+\]|[\s_\-."\[\]]', "", path)


TABLE = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Table)
COLUMNS = frozenset(map(name_key, TABLE.columns))
RECORD_COLUMNS = frozenset(map(name_key, TABLE.record_columns))
STATUS_FIELDS = frozenset(map(name_key, TABLE.status_fields))
_STATUSES = frozenset(map(word_key, TABLE.statuses))
_REMARKS = tuple(map(name_key, TABLE.remarks))
_REASONS = frozenset(map(name_key, TABLE.reasons))
_CODES = {
    name_key(field): {word_key(code): meaning for code, meaning in tool.codes.items()}
    for tool in TABLE.tools.values()
    for field in tool.fields
}
_CODES_ONLY = {name_key(field) for tool in TABLE.tools.values() if tool.codes_only for field in tool.fields}
_OWN_IN_JOIN = frozenset(map(name_key, TABLE.own_in_join))
VERDICT_FIELDS = COLUMNS | _CODES.keys()

_ANALYSTS_COLUMN = re.compile(
    r"(analysts?|triage|clos(ing|ure|e)|classification|resolution|verdict|review)?(comments?|notes?|remarks?)"
    r"|(clos(ing|ure|ed?)|classification|verdict|resolution)(reason|code)|resolution|determination"
    r"|analyst|assignee|assignedto|owner|reviewer|modifiedby"
    r"|(closed|resolved|reviewed|triaged|labell?ed)(by|at|on|time|date)"
)
_NAMES_DEMUR = re.compile(r"(?<![a-z])demur(?![a-z])", re.IGNORECASE)
# demur also comments on what it holds, and the verdict on that is a person's.
_HOLD = re.compile(r"held by demur|demur was given \d+ of \d* alerts, and held [1-9]", re.IGNORECASE)
_CLOSURE = re.compile(r"closed by demur|demur permitted|alerts, and held 0", re.IGNORECASE)
_LIST_ITEM = re.compile(r".*?\[\d+\]|.*", re.DOTALL)


def is_status(name: str, value: str) -> bool:
    return name in STATUS_FIELDS and word_key(value) in _STATUSES


@lru_cache(maxsize=4096)
def _is_remark(name: str) -> bool:
    return name.startswith(_REMARKS) or _ANALYSTS_COLUMN.fullmatch(name) is not None


def is_hindsight(name: str, value: str) -> bool:
    """Whether it was written during triage, so that a judge would learn from it nothing about alerts."""
    return name in VERDICT_FIELDS or bool(_ANALYSTS_COLUMN.fullmatch(name)) or is_status(name, value)


def tool_verdicts(case: Case, place: Place) -> Iterator[Verdict]:
    """The tool's verdict on the alert, and on the incident that carried it."""
    if not _stated(case.evidence):
        return
    own = [item for item in case.evidence if not item.id.startswith(CARRIED)]
    carried = [item for item in case.evidence if item.id.startswith(CARRIED)]
    stated = _stated(own)
    joined: list[Evidence] = []
    if case.incident and case.format in TABLE.joined_formats:
        joined = [item for item in stated if name_key(item.id) not in _OWN_IN_JOIN]
        stated = [item for item in stated if item not in joined]
    if verdict := _tool_verdict(stated, own, place):
        yield verdict
    if verdict := _tool_verdict(joined, own, place):
        yield verdict._replace(of_incident=True)
    # What an analyst determined about the alert also qualifies a verdict that it inherits.
    reasons = [item for item in own if name_key(item.id) in _REASONS] if carried else []
    if verdict := _tool_verdict(_stated(carried), [*carried, *reasons], place):
        yield verdict._replace(of_incident=True)


def written_verdict(values: Values, place: Place, *, exported: bool = False) -> Verdict | None:
    """The verdict in the operator's own columns."""
    meanings = [
        (value, _meaning(name, value, strict=name in COLUMNS))
        for name, value in values
        if name in VERDICT_FIELDS
    ]
    return _verdict(meanings, values, place, exported=exported)


def values_of(evidence: Iterable[Evidence]) -> Values:
    return [(name_key(item.id), item.value) for item in evidence]


def settle(verdicts: Sequence[Verdict]) -> Verdict | None:
    """An alert's own verdict beats its incident's, and any person's beats a closure by demur."""
    given = [verdict for verdict in verdicts if not verdict.by_demur]
    given = [verdict for verdict in given if not verdict.of_incident] or given
    sides = {verdict.malicious: verdict.place for verdict in given}
    if len(sides) > 1:
        raise InputError(f"the verdicts conflict: malicious in {sides[True]}; benign in {sides[False]}")
    return max(given or verdicts, key=lambda verdict: (verdict.test, not verdict.exported), default=None)


def _stated(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Only a field that the trust map calls system and volatile counts: no outsider or sensor wrote it."""
    return [
        item
        for item in evidence
        if item.volatile
        and item.origin is SYSTEM
        and (name := name_key(item.id)) in _CODES
        and (name not in _CODES_ONLY or word_key(item.value) in _CODES[name])
    ]


def _tool_verdict(stated: list[Evidence], beside: list[Evidence], place: Place) -> Verdict | None:
    if not stated:
        return None
    # Tools let a site add its own tags and dispositions, so an unfamiliar one is no fault.
    meanings = [(item.value, _meaning(name_key(item.id), item.value, strict=False)) for item in stated]
    # A comment's author and other fields go with its text.
    holds = {_list_item(item.id) for item in beside if _is_remark(name_key(item.id)) and _is_hold(item.value)}
    remaining = (item for item in beside if not (holds and _list_item(item.id) in holds))
    verdict = _verdict(meanings, values_of(remaining), place, exported=True)
    return None if verdict and not verdict.malicious and _came_with_event(stated, beside) else verdict


def _came_with_event(stated: list[Evidence], beside: list[Evidence]) -> bool:
    """Splunk makes a field of any `key=value` in `_raw`, which was written before any analyst saw it."""
    raw = next((item.value for item in beside if item.id == "_raw"), "")
    return bool(raw) and any(
        re.search(rf"(?<!\w){re.escape(item.id)}\W{{1,6}}{re.escape(item.value)}", raw) for item in stated
    )


def _list_item(path: str) -> str:
    return str(_LIST_ITEM.findall(path)[0])


def _is_hold(comment: str) -> bool:
    return _HOLD.search(comment) is not None and _CLOSURE.search(comment) is None


def _meaning(name: str, value: str, *, strict: bool) -> str:
    word = word_key(value)
    codes = _CODES.get(name, {})
    if meaning := codes.get(word.removesuffix(".0")) or MEANINGS.get(word):
        return meaning
    if not strict or (codes and re.fullmatch(r"disposition\d+", word)):
        return "undetermined"
    advice = "a status does not say what was found; " if word in _STATUSES else ""
    raise unknown_verdict(value, advice)


def _verdict(
    meanings: list[tuple[str, str]], values: Values, place: Place, *, exported: bool
) -> Verdict | None:
    sides = {meaning == "malicious": value for value, meaning in meanings if meaning != "undetermined"}
    if len(sides) > 1:
        raise InputError(f"the verdicts conflict: {sides[True][:60]!r} and {sides[False][:60]!r}")
    if not sides:
        return None
    if True in sides:
        return Verdict(True, place, exported)
    reasons = {word_key(value) for name, value in values if name in _REASONS}
    if not UNSETTLED.isdisjoint({*reasons, *(word_key(value) for value, _ in meanings)}):
        return None
    by_demur = any(
        _is_remark(name) and _NAMES_DEMUR.search(value) and not _is_hold(value) for name, value in values
    )
    test = any(meaning == "test" for _, meaning in meanings) or not TESTS.isdisjoint(reasons)
    return Verdict(False, place, exported, by_demur, test)

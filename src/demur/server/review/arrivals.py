"""All that the queue needs of a case. It is worked out before the ledger is locked, and keeps no evidence body."""

from collections.abc import Hashable
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from demur import kinds
from demur.core.assessment import Assessment
from demur.core.case import Case, Origin
from demur.core.decision import Status
from demur.core.output import urgency
from demur.judges.pattern import pattern
from demur.server.review.names import Field, Links, Name, digest, folded, links_of, names_in
from demur.server.review.types import WAITING, Reason


class Traits(NamedTuple):
    """What the cases of one group share."""

    rule: str
    host: str
    """With `rule`, a digest. It is empty unless a trusted field names the host."""
    severity: int
    words: frozenset[Name]
    links: Links


class Arrival(NamedTuple):
    review: dict[str, Any]
    """A row of `reviews`. Its `group_key` says what is alike, until it is placed in an entry."""
    kind: str
    time: int
    traits: Traits
    entry: str | None
    """None for an alert that is to join an incident."""
    shadow: bool


class _Group(NamedTuple):
    key: str
    traits: Traits
    entry: str | None


class Arrivals:
    """Makes those of one stride, in which most alerts share their traits."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}

    def of(self, sequence: int, assessment: Assessment, reason: Reason, **more: Any) -> Arrival:
        case, alike = assessment.inputs.case, _alike(assessment, reason)
        shadow = case.kind.is_event and assessment.decision.status is Status.SHADOWED
        known_by = (alike, shadow) if case.kind.is_event else _group_key(alike)
        if (group := self._groups.get(known_by)) is None:
            group = self._groups[known_by] = _group(case, reason, _group_key(alike), shadow=shadow)
        review = _row(sequence, assessment, reason, group.key) | more
        if case.kind.is_event and reason is Reason.HELD:
            # The minute comes first, so that a stream adds to the end of the index and not all over it.
            minute = int(case.time.timestamp()) // 60 if case.time else 0
            review["digest"] = f"{minute:08x}{digest(group.key, case.digest)}"
        return Arrival(review, case.kind.value, time_of(assessment), group.traits, group.entry, shadow)


def review_row(sequence: int, assessment: Assessment, reason: Reason) -> dict[str, Any]:
    return _row(sequence, assessment, reason, _group_key(_alike(assessment, reason)))


def _alike(assessment: Assessment, reason: Reason) -> tuple[object, ...]:
    case, findings = assessment.inputs.case, tuple(assessment.findings)
    if case.kind.is_event:
        named = case.source, case.rule, case.title, case.severity, case.actors, case.targets
        return reason, case.kind, named, findings
    if reason is Reason.HELD:  # Whatever one approval would release is one item, whatever was found in it.
        return reason, case.kind, kinds.of(case.kind).scope(case), assessment.inputs.shadow
    return reason, case.kind, case.digest, findings


def _group_key(alike: tuple[object, ...]) -> str:
    return sha256(msgspec.json.encode(alike)).hexdigest()[:24]


def _group(case: Case, reason: Reason, key: str, *, shadow: bool) -> _Group:
    entry: str | None
    if shadow:  # They are most of the stream, and would join every incident to every other.
        entry = digest(Status.SHADOWED, case.source, case.rule)
    else:  # An audit is judged on its own, or its company would bias the measure.
        entry = None if case.kind.is_event and reason is not Reason.AUDIT else key
    return _Group(key, traits_of(case, reason, key), entry)


def _row(sequence: int, assessment: Assessment, reason: Reason, group_key: str) -> dict[str, Any]:
    return {
        "sequence": sequence,
        "reason": reason.value,
        "audit_rate": None,
        "group_key": group_key,
        "pattern": pattern(assessment.inputs.case),
        "urgency": urgency(assessment),
        "state": WAITING,
        "joined": sequence,
        "digest": None,
        "spare": False,
        "recalled_by": None,
    }


def time_of(assessment: Assessment) -> int:
    return int((assessment.inputs.case.time or assessment.inputs.now).timestamp())


def traits_of(case: Case, reason: str = "", alike: str = "") -> Traits:
    """Alerts link only with those that wait for the same reason. One with no name links with what is `alike`."""
    parties = names_in(case)
    words = {Name(Field.RULE, folded(case.rule)), Name(Field.TITLE, folded(case.title))}
    hosts = []
    for place, (party, names) in enumerate(parties):
        is_target = place < len(case.targets)
        for name in names:
            words |= {name, Name(name.field, name.short)}
            if name.field is Field.ADDRESS and is_target:  # Many sensors know a host by nothing else.
                words.add(Name(Field.HOST, name.text))
        if is_target and party.origin is not Origin.UNTRUSTED and names:
            hosts.append(next((each for each in names if each.field is Field.ADDRESS), names[0]).short)
    links = Links(*(tuple(digest(reason, name) for name in side) or (alike,) for side in links_of(parties)))
    host = digest(hosts[0]) if hosts else ""
    found = frozenset(each for each in words if each.text)
    return Traits(digest(case.format, case.rule), host, int(case.severity), found, links)

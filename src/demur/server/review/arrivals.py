"""All that the queue needs of a case. It is worked out before the ledger is locked, and keeps no evidence body."""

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


class Arrivals:
    """Makes those of one stride, in which most alerts share their traits."""

    def __init__(self) -> None:
        self._traits: dict[str, Traits] = {}

    def of(self, sequence: int, assessment: Assessment, reason: Reason, **more: Any) -> Arrival:
        review, case = review_row(sequence, assessment, reason) | more, assessment.inputs.case
        alike = review["group_key"]
        if alike not in self._traits:
            self._traits[alike] = traits_of(case, reason, alike)
        shadow = case.kind.is_event and assessment.decision.status is Status.SHADOWED
        entry: str | None
        if shadow:  # They are most of the stream, and would join every incident to every other.
            entry = digest(Status.SHADOWED, case.source, case.rule)
        else:  # An audit is judged on its own, or its company would bias the measure.
            entry = None if case.kind.is_event and reason is not Reason.AUDIT else alike
        if case.kind.is_event and reason is Reason.HELD:
            review["digest"] = digest(alike, case.digest)
        return Arrival(review, case.kind.value, time_of(assessment), self._traits[alike], entry, shadow)


def review_row(sequence: int, assessment: Assessment, reason: Reason) -> dict[str, Any]:
    case = assessment.inputs.case
    alike: tuple[object, object]
    if case.kind.is_event:
        alike = (
            (case.source, case.rule, case.title, case.severity, case.actors, case.targets),
            assessment.findings,
        )
    elif reason is Reason.HELD:  # Whatever one approval would release is one item, whatever was found in it.
        alike = (kinds.of(case.kind).scope(case), assessment.inputs.shadow)
    else:
        alike = case.digest, assessment.findings
    return {
        "sequence": sequence,
        "reason": reason.value,
        "audit_rate": None,
        "group_key": sha256(msgspec.json.encode((reason, case.kind, *alike))).hexdigest()[:24],
        "pattern": pattern(case),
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

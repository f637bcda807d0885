"""Rules that the gate may not close, because it once closed an attack of theirs."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.case import Kind
from demur.core.findings import Code, Finding
from demur.core.hearing import Hearing
from demur.ledger import Book
from demur.ledger.notes import Notes


class Suspension(Struct, frozen=True, kw_only=True):
    assessment_id: str
    """The miss that caused it, which is also its name."""
    kind: Kind
    format: str
    rule: str
    time: datetime


class _Change(Struct):
    by: str
    in_force: list[Suspension]


_CHANGES = Notes("suspensions", _Change)


def in_force(book: Book) -> list[Suspension]:
    return change.in_force if (change := _CHANGES.last(book)) else []


def suspend(book: Book, miss: Assessment, by: str) -> bool:
    """Whether that is news: the rule may be suspended already."""
    case, current = miss.hearing.case, in_force(book)
    if any((each.kind, each.format, each.rule) == (case.kind, case.format, case.rule) for each in current):
        return False
    new = Suspension(
        assessment_id=miss.id, kind=case.kind, format=case.format, rule=case.rule, time=datetime.now(UTC)
    )
    _CHANGES.add(book, _Change(by, [*current, new]))
    return True


def lift(book: Book, assessment_id: str, by: str) -> bool:
    """Whether there was such a suspension."""
    current = in_force(book)
    remaining = [each for each in current if each.assessment_id != assessment_id]
    if remaining != current:
        _CHANGES.add(book, _Change(by, remaining))
    return remaining != current


def applied_to(hearings: Sequence[Hearing], book: Book) -> Sequence[Hearing]:
    """The finding is recorded with the hearing, so that the decision replays once the suspension is lifted."""
    findings = {
        (each.kind, each.format, each.rule): Finding(Code.AUTO_CLOSE_SUSPENDED, f"see {each.assessment_id}")
        for each in in_force(book)
    }
    if not findings:
        return hearings
    return [
        replace(hearing, findings=(*hearing.findings, finding))
        if (finding := findings.get((hearing.case.kind, hearing.case.format, hearing.case.rule)))
        else hearing
        for hearing in hearings
    ]

"""Rules that the gate may not close, because it once closed an attack of theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from demur.core.assessment import Assessment
from demur.core.decision import DecisionInputs
from demur.core.errors import NotFoundError
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.store.ledger import Transaction
from demur.store.ledger.notes import Notes


@dataclass(frozen=True, kw_only=True)
class Suspension:  # The API shows every field.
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


def in_force(connection: Connection) -> list[Suspension]:
    return change.in_force if (change := _CHANGES.last(connection)) else []


def suspend(transaction: Transaction, miss: Assessment, by: str) -> bool:
    """Whether that is news: the rule may be suspended already."""
    case, current = miss.inputs.case, in_force(transaction.connection)
    if any((each.kind, each.format, each.rule) == (case.kind, case.format, case.rule) for each in current):
        return False
    new = Suspension(
        assessment_id=miss.id, kind=case.kind, format=case.format, rule=case.rule, time=datetime.now(UTC)
    )
    _CHANGES.add(transaction, _Change(by, [*current, new]))
    return True


def lift(transaction: Transaction, assessment_id: str, by: str) -> None:
    current = in_force(transaction.connection)
    remaining = [each for each in current if each.assessment_id != assessment_id]
    if remaining == current:
        raise NotFoundError("no suspension has that name")
    _CHANGES.add(transaction, _Change(by, remaining))


def applied_to(batch: Sequence[DecisionInputs], transaction: Transaction) -> Sequence[DecisionInputs]:
    """The finding is recorded with the inputs, so that the decision replays once the suspension is lifted."""
    findings = {
        (each.kind, each.format, each.rule): Finding(Code.AUTO_CLOSE_SUSPENDED, f"see {each.assessment_id}")
        for each in in_force(transaction.connection)
    }
    if not findings:
        return batch
    return [
        replace(inputs, findings=(*inputs.findings, finding))
        if (finding := findings.get((inputs.case.kind, inputs.case.format, inputs.case.rule)))
        else inputs
        for inputs in batch
    ]

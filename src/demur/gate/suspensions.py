"""Rules that the gate may not close, because it once closed an attack of theirs."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, select

from demur.core.arbiter import match_approvals
from demur.core.assessment import Assessment
from demur.core.decision import DecisionInputs, Outcome, Status
from demur.core.errors import NotFoundError
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.store.ledger import Transaction, chain
from demur.store.ledger.notes import Notes, Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews
from demur.store.ledger.stored import each_assessment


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


def withdraw(transaction: Transaction, assessment_id: str, by: str) -> None:
    """That verdict no longer stands. Its suspension ends, or passes to another confirmed miss of the rule.

    Call it once `reviews` has the new state of every case that changed with it.
    """
    current = in_force(transaction.connection)
    if own := next((each for each in current if each.assessment_id == assessment_id), None):
        other = _another_miss(transaction.connection, own)
        heirs = [dataclasses.replace(own, assessment_id=other)] if other else []
        _CHANGES.add(transaction, _Change(by, [*(each for each in current if each != own), *heirs]))


def is_a_miss(attack: Assessment) -> bool:
    """Whether the gate closed it, or would have.

    What a person approved is their miss, and suspending the rule would not have stopped it.
    """
    if attack.outcome is Outcome.PERMIT:
        return attack.decision.status is not Status.APPROVED
    held_back = attack.decision.status in (Status.SHADOWED, Status.WITHHELD)
    return held_back and not match_approvals(attack.inputs)[0]


def _another_miss(connection: Connection, suspension: Suspension) -> str | None:
    """One from before the rule's last suspension was lifted has been dealt with."""
    rule = suspension.kind, suspension.format, suspension.rule
    lifted, suspended = "", False
    for time, change in _CHANGES.timed(connection):
        was, suspended = (
            suspended,
            any((each.kind, each.format, each.rule) == rule for each in change.in_force),
        )
        lifted = chain.stamp(time) if was and not suspended else lifted
    # Most confirmed attacks were held outright, and need not be read.
    permitted = entries.c.outcome == Outcome.PERMIT.value
    for code in Code.SHADOW_MODE, Code.PERMIT_WITHHELD:
        permitted |= entries.c.findings.contains(code.value)
    confirmed = select(reviews.c.sequence).join(entries).where(permitted, reviews.c.time > lifted)
    confirmed = confirmed.where(
        reviews.c.state == Verdict.MALICIOUS.value, entries.c.id != suspension.assessment_id
    )
    for _, attack in each_assessment(connection, connection.scalars(confirmed).all()):
        case = attack.inputs.case
        if (case.kind, case.format, case.rule) == rule and is_a_miss(attack):
            return attack.id
    return None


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

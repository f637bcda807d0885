"""Which judge is in force. Each change is a note in the chain, and the last note decides."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from demur.core.errors import ConfigurationError, ConflictError
from demur.gate.promoted import CHANGES, CONFIGURED, Change, stored_judge
from demur.server.learning import judge_store
from demur.server.learning.judge_store import Judge, State
from demur.store.ledger import Transaction


def in_force(connection: Connection) -> int:
    return change.number if (change := CHANGES.last(connection)) else CONFIGURED


def ever_promoted(connection: Connection) -> set[int]:
    return {CONFIGURED, *(change.number for change in CHANGES.all(connection))}


def concerns(connection: Connection, judge: Judge) -> list[str]:
    """Why its promotion would have to be forced, as things stand."""
    if judge.report is None:
        return []
    stale = judge.report.against != judge_store.version_of(connection, in_force(connection))
    return judge.report.concerns + ["it was compared with a judge that is no longer in force"] * stale


def promote(transaction: Transaction, number: int, by: str, *, force: bool = False) -> None:
    """Promoting the judge in force changes nothing."""
    if number == CONFIGURED:
        raise ConflictError("judge 0 is the configured history; roll back to it")
    if number == in_force(transaction.connection):
        return
    found = concerns(transaction.connection, judge_store.get(transaction.connection, number))
    if found and not force:
        raise ConflictError(f"judge {number} is promoted only by force: {'; '.join(found)}")
    _change(transaction, "promote", number, by, found)


def roll_back(transaction: Transaction, by: str, to: int | None = None) -> int:
    """By default, to the judge that the one in force was promoted over. Returns its number."""
    current = in_force(transaction.connection)
    if to is None:
        changes = CHANGES.all(transaction.connection)
        replaced = {each.number: each.replaced for each in changes if each.action == "promote"}
        if current not in replaced:
            raise ConflictError("no promoted judge is in force, so there is nothing to roll back")
        to = replaced[current]
    if to not in ever_promoted(transaction.connection):
        raise ConflictError(f"judge {to} was never in force")
    if to != current:
        _change(transaction, "rollback", to, by, [])
    return to


def discard(transaction: Transaction, number: int) -> None:
    if number == CONFIGURED or number == in_force(transaction.connection):
        raise ConflictError(f"judge {number} is configured or in force, so it cannot be discarded")
    if judge_store.get(transaction.connection, number).state is State.FITTING:
        raise ConflictError(f"judge {number} is still being fitted")
    judge_store.discard(transaction.connection, number)


def _change(
    transaction: Transaction,
    action: Literal["promote", "rollback"],
    number: int,
    by: str,
    overruled: list[str],
) -> None:
    version = ""
    if number != CONFIGURED:
        judge = judge_store.get(transaction.connection, number)
        if judge.state is not State.READY:
            raise ConflictError(f"judge {number} cannot be used: its state is {judge.state}")
        try:
            version = stored_judge(transaction.connection, number, judge.version).version
        except ConfigurationError as error:
            raise ConflictError(str(error)) from error
    change = Change(
        action=action,
        number=number,
        version=version,
        replaced=in_force(transaction.connection),
        by=by,
        time=datetime.now(UTC),
        overruled=overruled,
    )
    CHANGES.add(transaction, change)


class Status(NamedTuple):
    in_force: int
    """A judge's number; 0 for the configured history."""
    summary: str
    """One or two sentences that say it all."""
    judges: list[Judge]
    changes: list[Change]
    """Both newest first. A promoted judge that is in force is listed, however old."""


def status(connection: Connection, limit: int = 50) -> Status:
    changes, judges = list(CHANGES.all(connection))[::-1], judge_store.latest(connection, limit)
    number = changes[0].number if changes else CONFIGURED
    if number != CONFIGURED:
        if all(each.number != number for each in judges):
            judges.append(judge_store.get(connection, number))
        summary = f"Judge {number} is in force"
    elif judge_store.version_of(connection, CONFIGURED):
        summary = "The judge of the configured history is in force"
    else:
        summary = "No fitted judge is in force"
    if changes:
        deed = "promotion" if changes[0].action == "promote" else "rollback"
        forced = "forced " * bool(changes[0].overruled)
        summary += f", since a {forced}{deed} by {changes[0].by} on {changes[0].time:%Y-%m-%d}"
    summary += "."
    if judges and all(change.number != judges[0].number for change in changes):
        summary += _news(connection, judges[0])
    return Status(number, summary, judges, changes[:limit])


def _news(connection: Connection, newest: Judge) -> str:
    match newest.state:
        case State.FITTING:
            return f" Judge {newest.number} is being fitted."
        case State.FAILED:
            return f" The last refit failed: {newest.problem}."
        case State.READY:
            caveat = ", but only by force" * bool(concerns(connection, newest))
            return f" Judge {newest.number} can be promoted{caveat}."
        case State.DISCARDED:
            return ""

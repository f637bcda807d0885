"""Where each alert of a SIEM stands, and what demur owes it.

Every change here commits with the decision or verdict that caused it. `delivery.py` then makes the SIEM agree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from hashlib import blake2b
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.server.sync import marks
from demur.store.ledger.chain import stamp
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews
from demur.store.ledger.sync_schema import synced_alerts, synced_cases

HARMLESS = (Verdict.BENIGN.value, Verdict.APPROVED.value)


class State(StrEnum):
    """An alert that was closed never comes back to `CLOSING`, so demur closes it at most once."""

    HELD = "held"
    SHADOWED = "shadowed"
    """It would have closed, and is decided again once closing is switched on."""
    CLOSING = "closing"
    """To be closed. After a crash, it may be closed already."""
    CLOSED = "closed"
    REOPENING = "reopening"
    """To be open, and without demur's mark. It may be open already."""
    LEFT = "left"
    """A person's for good: they took it or closed it, or demur reopened it."""


OWED = (State.CLOSING, State.REOPENING)
SHUT = (State.CLOSING, State.CLOSED)


class Tracked(NamedTuple):
    key: str
    siem: str
    id: str
    revision: str = ""
    cases: int = 0
    """How many assessments that revision has; none if it could not be read."""
    state: str = State.HELD.value
    time: str = ""
    """When it came to that state."""
    due: str | None = None
    verdict: str | None = None
    """The last one taken from the SIEM."""
    recall: str | None = None
    """Why it must be open, whatever was decided."""

    @classmethod
    def new(cls, siem: str, alert_id: str) -> "Tracked":
        key = blake2b(f"{siem} {alert_id}".encode(errors="surrogatepass"), digest_size=12).hexdigest()
        return cls(key, siem, alert_id)


def load(connection: Connection, keys: Iterable[str]) -> dict[str, Tracked]:
    rows = connection.execute(select(synced_alerts).where(synced_alerts.c.key.in_(keys)))
    return {row.key: Tracked(*row) for row in rows}


def move(connection: Connection, keys: Collection[str], to: State, *, since: Iterable[State] = State) -> int:
    """Only those that are still in one of the states `since`. Returns how many."""
    if not keys:
        return 0
    now = stamp(datetime.now(UTC))
    chosen = synced_alerts.c.key.in_(keys), synced_alerts.c.state.in_([each.value for each in since])
    values = {"state": to.value, "time": now, "due": now if to in OWED else None}
    return connection.execute(synced_alerts.update().where(*chosen).values(values)).rowcount


def note_assessments(connection: Connection, assessed: Mapping[Tracked, Sequence[Assessment]]) -> None:
    """Each alert has its new revision. One that is known keeps its state."""
    keys, now = [alert.key for alert in assessed], stamp(datetime.now(UTC))
    known = load(connection, keys)
    ids = [each.id for own in assessed.values() for each in own]
    found = connection.execute(select(entries.c.id, entries.c.sequence).where(entries.c.id.in_(ids)))
    sequences = {row.id: row.sequence for row in found}
    new, cases = [], []
    for alert, own in assessed.items():
        distinct = {sequences[each.id]: each for each in own}
        cases += [_case_row(alert.key, *each) for each in distinct.items()]
        values = {"revision": alert.revision, "cases": len(distinct)}
        if alert.key in known:
            # An attack that has grown is still one, and its new cases must hear so. A benign verdict lapses.
            again = {"verdict": None} if known[alert.key].verdict == Verdict.MALICIOUS else {}
            connection.execute(synced_alerts.update().filter_by(key=alert.key).values(values | again))
            earlier = synced_cases.c.key == alert.key
            connection.execute(synced_cases.delete().where(earlier, synced_cases.c.sequence.in_(distinct)))
            connection.execute(synced_cases.update().where(earlier).values(current=False))
        else:
            new.append(alert._asdict() | values | {"time": now})
    for table, rows in (synced_alerts, new), (synced_cases, cases):
        if rows:
            connection.execute(table.insert(), rows)


def cases_of(connection: Connection, keys: Iterable[str]) -> dict[str, list[Row[*tuple[Any, ...]]]]:
    """Each assessment's `sequence`, `id` and `outcome`, whether it is `current`, and any review's columns."""
    query = (
        select(*synced_cases.c["key", "sequence", "current"], *entries.c["id", "outcome"])
        .add_columns(*reviews.c["state", "reason", "reviewer"])
        .join_from(synced_cases, entries, entries.c.sequence == synced_cases.c.sequence)
        .outerjoin(reviews, reviews.c.sequence == synced_cases.c.sequence)
        .where(synced_cases.c.key.in_(keys))
        .order_by(synced_cases.c.sequence)
    )
    found = defaultdict(list)
    for row in connection.execute(query):
        found[row.key].append(row)
    return found


def may_close(alert: Tracked, cases: Sequence[Row[*tuple[Any, ...]]]) -> bool:
    """Each of its cases was permitted, or was held and then cleared by a person."""
    cleared = [
        each
        for each in cases
        if each.current
        and (each.outcome == Outcome.PERMIT or (each.outcome == Outcome.REVIEW and each.state in HARMLESS))
    ]
    attacked = any(each.state == Verdict.MALICIOUS for each in cases)
    return 0 < alert.cases == len(cleared) and not attacked and alert.recall is None


def steer(connection: Connection, keys: Collection[str]) -> None:
    """Owe each alert the closing or reopening that its decisions and verdicts now call for."""
    alerts, cases = load(connection, keys), cases_of(connection, keys)
    closable = {key for key, alert in alerts.items() if may_close(alert, cases[key])}
    move(connection, closable, State.CLOSING, since=[State.HELD])
    move(connection, alerts.keys() - closable, State.REOPENING, since=SHUT)


def follow_verdict(connection: Connection, sequences: Collection[int]) -> None:
    if keys := set(connection.scalars(_keys_of(synced_cases.c.sequence.in_(sequences)))):
        cleared = [
            key
            for key, cases in cases_of(connection, keys).items()
            if all(each.state in HARMLESS for each in cases if each.current)
        ]
        never_closed = synced_alerts.c.key.in_(cleared), synced_alerts.c.state == State.HELD.value
        connection.execute(synced_alerts.update().where(*never_closed).values(recall=None))
        steer(connection, keys)


def follow_recall(connection: Connection, sequences: Collection[int]) -> None:
    why = "an attack was confirmed on its host or by its actor"
    recall(connection, why, synced_alerts.c.key.in_(_keys_of(synced_cases.c.sequence.in_(sequences))))


def hand_over(connection: Connection, keys: Collection[str]) -> None:
    """A person has started on these. Any that demur closed, or began to, must first lose its mark."""
    recall(connection, "an analyst took it back", synced_alerts.c.key.in_(keys))
    move(connection, keys, State.LEFT, since=[State.HELD, State.SHADOWED])


def chosen(
    siem: str, rules: Sequence[str], routines: Sequence[str], since: datetime | None, until: datetime | None
) -> list[ColumnElement[bool]]:
    """The alerts that demur closed, or is about to, and that meet all that is given."""
    conditions = [synced_alerts.c.siem == siem]
    for column, names in (synced_cases.c.rule, rules), (synced_cases.c.routine, routines):
        if names:
            named = func.lower(column).in_([func.lower(name.strip()) for name in names])
            conditions.append(synced_alerts.c.key.in_(_keys_of(named)))
    conditions += [synced_alerts.c.time >= stamp(since)] if since else []
    return conditions + ([synced_alerts.c.time < stamp(until)] if until else [])


def count_shut(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).where(_IS_SHUT, *conditions)) or 0


def recall(connection: Connection, why: str, *conditions: ColumnElement[bool]) -> int:
    now = stamp(datetime.now(UTC))
    values = {"state": State.REOPENING.value, "time": now, "due": now, "recall": why}
    return connection.execute(synced_alerts.update().where(_IS_SHUT, *conditions).values(values)).rowcount


def count_owed(connection: Connection, siem: str) -> dict[State, int]:
    count = select(func.count()).where(synced_alerts.c.siem == siem)
    return {
        state: connection.scalar(count.where(synced_alerts.c.state == state.value)) or 0 for state in OWED
    }


def forget(connection: Connection, through: int, before: datetime) -> None:
    """Ids and rules are evidence. What is still owed to the SIEM keeps its id until that is done."""
    connection.execute(synced_cases.delete().where(synced_cases.c.sequence <= through))
    marks.never_reread(connection, before)
    has_cases = select(synced_cases.c.key).where(synced_cases.c.key == synced_alerts.c.key).exists()
    old = (synced_alerts.c.cases > 0) | (synced_alerts.c.time < stamp(before))
    connection.execute(synced_alerts.delete().where(old, synced_alerts.c.due.is_(None), ~has_cases))


_IS_SHUT = synced_alerts.c.state.in_([each.value for each in SHUT])


def _keys_of(condition: ColumnElement[bool]) -> Select[str]:
    return select(synced_cases.c.key).where(condition)


def _case_row(key: str, sequence: int, assessment: Assessment) -> dict[str, Any]:
    routine = assessment.routine
    # PostgreSQL stores no NUL.
    rule, name = (
        text.replace("\0", "") for text in (assessment.inputs.case.rule, routine.name if routine else "")
    )
    return {"key": key, "sequence": sequence, "current": True, "rule": rule, "routine": name}

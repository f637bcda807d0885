"""Counts the verdict in force on each alert, once, however often the alert was decided."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists

from demur.server.report.counters import UNANSWERED, Additions, Fate
from demur.server.report.decisions import HEADERS, alerts_at, maybe_decided_again, rows_at
from demur.server.review.types import WAITING, Reason
from demur.store.ledger.driver import insert
from demur.store.ledger.notes import Verdict
from demur.store.ledger.report_schema import report_verdicts
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews

_COUNTED = Verdict.MALICIOUS, Verdict.BENIGN, Verdict.APPROVED
_REOPENED = Reason.AUDIT.value, Reason.RECALLED.value
# A closure joins the queue with no entry in the chain, so these have to be looked for.
NEWLY_REOPENED = (
    HEADERS.with_only_columns(reviews.c.sequence)
    .join_from(reviews, entries)
    .where(reviews.c.reason.in_(_REOPENED), reviews.c.state == WAITING)
    .where(~exists().where(report_verdicts.c.sequence == reviews.c.sequence))
)
WITH_COUNTED_VERDICT = HEADERS.with_only_columns(entries.c.sequence).join_from(
    entries, report_verdicts, report_verdicts.c.sequence == entries.c.sequence
)
_REVIEWED = HEADERS.add_columns(
    *reviews.c["state", "reason", "audit_rate"], *report_verdicts.c["day", "fate", "verdict"]
).select_from(
    entries.outerjoin(reviews).outerjoin(report_verdicts, report_verdicts.c.sequence == entries.c.sequence)
)
_WEIGHTS = {"": 0, UNANSWERED: 1, Verdict.BENIGN: 2, Verdict.APPROVED: 2, Verdict.MALICIOUS: 3}
_LENIENCY = {Fate.HELD: 0, Fate.SHADOWED: 1, Fate.APPROVED: 2, Fate.CLOSED: 2}


class _Decision(NamedTuple):
    """One of several on an alert, without its evidence, which may be large."""

    sequence: int
    day: str
    fate: Fate
    is_release: bool
    verdict: str
    reason: str | None


def recount(connection: Connection, sequences: Collection[int]) -> None:
    """Make the counters agree with the verdicts in force on these alerts. To do it twice changes nothing."""
    related = maybe_decided_again(connection, sequences)
    rows = rows_at(connection, _REVIEWED, related.union(sequences))
    by_alert = defaultdict[Hashable, list[_Decision]](list)
    for alert in alerts_at(connection, {at: row for at, row in rows.items() if at in related}):
        row = rows[alert.sequence]
        by_alert[alert.identity].append(
            _Decision(alert.sequence, alert.day, alert.fate, alert.is_release, _in_force(row), row.reason)
        )
    due = {at: _in_force(row) for at, row in rows.items()}
    moved: dict[int, tuple[str, Fate]] = {}
    for decisions in by_alert.values():
        if len(decisions) > 1:
            judged, counted_as = _one_verdict(decisions)
            due |= {each.sequence: "" for each in decisions if each is not judged}
            if judged.verdict:
                moved[judged.sequence] = counted_as.day, counted_as.fate
    changed = {
        at: row
        for at, row in rows.items()
        if (row.verdict is None and _in_force(row))
        or due[at] != (row.verdict or "")
        or (at in moved and moved[at] != (row.day, row.fate))
    }

    additions, counted = Additions(), []
    for alert in alerts_at(connection, changed):
        row = changed[alert.sequence]
        # Erasure may have taken the event's time since.
        before = (row.day, Fate(row.fate)) if row.day else (alert.day, alert.fate)
        after = moved.get(alert.sequence, before)
        for (day, fate), verdict, change in (before, row.verdict, -1), (after, due[alert.sequence], 1):
            if verdict:
                chance = row.audit_rate if row.reason == Reason.AUDIT and fate is Fate.CLOSED else 0.0
                additions.verdict(alert._replace(day=day, fate=fate), chance, verdict, change)
        counted.append((alert.sequence, after[0], after[1].value, due[alert.sequence]))
    additions.save(connection)
    update = "day = excluded.day, fate = excluded.fate, verdict = excluded.verdict"
    insert(connection, report_verdicts, counted, update)


def _one_verdict(decisions: list[_Decision]) -> tuple[_Decision, _Decision]:
    """Of one alert's decisions, the one whose verdict counts, and the one under whose fate it does."""
    latest = max(decisions, key=lambda each: (not each.is_release, each.sequence))
    judged = max(
        decisions, key=lambda each: (_WEIGHTS[each.verdict], each.reason == Reason.AUDIT, each.sequence)
    )
    # A miss stays a miss, whatever was decided afterwards.
    attacks = [each for each in decisions if each.verdict == Verdict.MALICIOUS]
    return judged, max([latest, *attacks], key=lambda each: _LENIENCY[each.fate])


def _in_force(review: Any) -> str:
    if review.state in _COUNTED:
        return str(review.state)
    return UNANSWERED if review.reason in _REOPENED else ""

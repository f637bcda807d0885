"""What one alert, or one verdict, adds to the report's tables, and what erasure takes from them."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple, Self

import msgspec
from sqlalchemy import Connection, Table, select

from demur.core.assessment import Assessment
from demur.core.decision import Outcome, Status
from demur.core.findings import Code, Effect
from demur.judges.routine import rates
from demur.server.report import dialects
from demur.store.ledger.driver import insert
from demur.store.ledger.erasure import erased_through
from demur.store.ledger.report_schema import report_causes, report_counts, report_rules, report_scopes

NO_RULE = ""
"""Counts the alerts whose evidence is erased."""
UNANSWERED = "unanswered"
"""Stands for a verdict on an audit or a recall that waits, or was dismissed."""
_COUNTS = ("alerts", "malicious", "harmless", UNANSWERED)
_LONGEST = 160


class Fate(StrEnum):
    CLOSED = "closed"
    """By a judge or a rule, so an audit could draw it."""
    APPROVED = "approved"
    SHADOWED = "shadowed"
    """It would have been closed, but for shadow mode."""
    HELD = "held"
    """Or denied."""


class Alert(NamedTuple):
    sequence: int
    day: str
    fate: Fate
    assessment: Assessment | None = None

    @classmethod
    def of(cls, header: Any, assessment: Assessment | None) -> Self:
        """`header` has the fields of a `chain.Header`, which outlives the evidence."""
        day, fate = header.time[:10], Fate.CLOSED if header.outcome == Outcome.PERMIT else Fate.HELD
        if Code.SHADOW_MODE in header.findings:
            fate = Fate.SHADOWED
        if assessment and assessment.decision.status is Status.APPROVED:
            fate = Fate.APPROVED
        # A wrong clock must not stretch the report over years.
        if assessment and (time := assessment.inputs.case.time) and 2000 <= time.year < 9999:
            day = _day_of(time.astimezone(UTC).date(), day)
        return cls(header.sequence, day, fate, assessment)

    @property
    def identity(self) -> Hashable:
        """Equal for the decisions on one alert, as far as their evidence is kept."""
        return rates.identity(self.assessment.inputs.case) if self.assessment else self.sequence

    @property
    def is_release(self) -> bool:
        """A person approved this very alert, so it goes on counting as held."""
        approval = self.assessment and self.assessment.decision.approval
        return bool(approval and approval.scope.case)

    @property
    def rule(self) -> str:
        if self.assessment is None:
            return NO_RULE
        return _digest(self.assessment.inputs.case.format, self.assessment.inputs.case.rule)


@lru_cache(maxsize=256)
def _day_of(happened: date, decided: str) -> str:
    return str(happened) if happened <= date.fromisoformat(decided) + timedelta(1) else decided


@dataclass(slots=True)
class _Alike:
    """Alerts that add to the same rows."""

    rows: list[dict[str, Any]]
    sums: list[tuple[dict[str, Any], str]]
    """The row and column of each count that they raise."""
    last: int = 0
    count: int = 0


class _Rows:
    """Additions to one table. Each column that is no key and no sum has a rule of its own."""

    def __init__(self, table: Table, sums: tuple[str, ...]) -> None:
        self._table, self._sums = table, sums
        self._rows: dict[tuple[object, ...], dict[str, Any]] = {}

    def at(self, sequence: int, *key: object) -> dict[str, Any]:
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = dict.fromkeys(self._sums, 0) | {"first": sequence, "last": sequence}
        row["first"], row["last"] = min(row["first"], sequence), max(row["last"], sequence)
        return row

    def save(self, connection: Connection) -> None:
        columns = [each.name for each in self._table.c if not each.primary_key]
        merged = {"first": "CASE WHEN {new} < {old} THEN {new} ELSE {old} END"}
        merged["last"] = "CASE WHEN {new} > {old} THEN {new} ELSE {old} END"
        merged["names"] = "CASE WHEN {new} <> '' THEN {new} ELSE {old} END"
        merged |= dict.fromkeys(self._sums, "{old} + {new}")
        update = ", ".join(
            f'"{name}" = '
            + merged.get(name, "{new}").format(old=f'{self._table.name}."{name}"', new=f'excluded."{name}"')
            for name in columns
        )
        rows = [(*key, *(row[name] for name in columns)) for key, row in self._rows.items()]
        insert(connection, self._table, rows, update)


class Additions:
    """Gathered with no lock, so that a stride writes each row once."""

    def __init__(self) -> None:
        self._rules = _Rows(report_rules, ())
        self._counts = _Rows(report_counts, _COUNTS)
        self._scopes = _Rows(report_scopes, ("alerts", "closed", "held", "malicious"))
        self._causes = _Rows(report_causes, ("alerts",))
        self._alike: dict[Hashable, _Alike] = {}
        self._latest: dict[Hashable, _Alike] = {}
        self._reduced_days: set[str] = set()

    def alert(self, alert: Alert) -> None:
        """Call it in the order of the chain."""
        if not alert.is_release:
            self._alike_to(alert).count += 1

    def supersede(self, alert: Alert) -> None:
        """Take out the decision on this alert that was last given to `remember`, if any."""
        if not alert.is_release and (earlier := self._latest.pop(alert.identity, None)):
            earlier.count -= 1

    def remember(self, alert: Alert) -> None:
        """Note where a counted decision is, in case a later one supersedes it."""
        if not alert.is_release:
            self._latest[alert.identity] = self._alike_to(alert)
            self._reduced_days.add(alert.day)

    def verdict(self, alert: Alert, chance: float, verdict: str, change: int) -> None:
        """`verdict` is malicious, benign, approved or unanswered."""
        column = verdict if verdict in _COUNTS else "harmless"
        self._counts.at(alert.sequence, alert.day, alert.rule, alert.fate.value, chance)[column] += change
        if change < 0:
            self._reduced_days.add(alert.day)
        for row, trusted in self._scopes_of(alert):
            row["malicious"] += change * (verdict == "malicious")
            # In shadow mode it is a person who really closes it.
            row["closed"] += change * (trusted and alert.fate is Fate.SHADOWED and verdict == "benign")

    def anonymous(self, erased: Any) -> None:
        """Carry over a row of `report_counts` without its rule."""
        row = self._counts.at(erased.last, erased.day, NO_RULE, erased.fate, erased.chance)
        row["first"] = min(row["first"], erased.first)
        for name in _COUNTS:
            row[name] += getattr(erased, name)

    def save(self, connection: Connection) -> None:
        for alike in self._alike.values():
            for row in alike.rows:
                row["last"] = max(row["last"], alike.last)
            for row, column in alike.sums:
                row[column] += alike.count
        for rows in self._rules, self._counts, self._scopes, self._causes:
            rows.save(connection)
        if self._reduced_days:  # An emptied row would keep its day in the report.
            empty = (column == 0 for column in report_counts.c[_COUNTS])
            reduced = report_counts.c.day.in_(self._reduced_days)
            connection.execute(report_counts.delete().where(reduced, *empty))

    def _alike_to(self, alert: Alert) -> _Alike:
        sequence, day, fate, assessment = alert
        traits: Hashable = day, fate
        if assessment:
            case, cause = assessment.inputs.case, _cause(assessment) if fate is Fate.HELD else None
            traits = day, fate, case.format, case.rule, case.title, dialects.matched_on(case), cause
        if (alike := self._alike.get(traits)) is None:
            alike = self._alike[traits] = self._rows_of(alert)
        alike.last = sequence
        return alike

    def _rows_of(self, alert: Alert) -> _Alike:
        (sequence, day, fate, assessment), rule = alert, alert.rule
        counted = [self._counts.at(sequence, day, rule, fate.value, 0.0)]
        if assessment is None:
            return _Alike(counted, [(counted[0], "alerts")])
        case, named, sums = assessment.inputs.case, self._rules.at(sequence, rule), []
        name = case.rule.replace("\0", "\ufffd")
        named.update(format=_storable(case.format), name=name, title=_storable(case.title))
        for row, trusted in self._scopes_of(alert):
            counted.append(row)
            if trusted and fate is Fate.CLOSED:
                sums.append((row, "closed"))
            elif fate is Fate.HELD:
                sums.append((row, "held"))
        if fate is Fate.HELD and (cause := _cause(assessment)):
            counted.append(self._causes.at(sequence, rule, day, *cause))
        return _Alike([named, *counted], sums + [(row, "alerts") for row in counted])

    def _scopes_of(self, alert: Alert) -> list[tuple[dict[str, Any], bool]]:
        found, rule = [], alert.rule
        for shape, names, trusted in (
            dialects.matches(alert.assessment.inputs.case) if alert.assessment else ()
        ):
            # Several products match without regard to case, so a held alert counts under any spelling.
            scope = _digest(shape, *map(str.casefold, names))
            row = self._scopes.at(alert.sequence, rule, scope, alert.day)
            row["shape"] = shape
            if not row.setdefault("names", "") and trusted and alert.fate in (Fate.CLOSED, Fate.SHADOWED):
                row["names"] = json.dumps(names)
            found.append((row, trusted))
        return found


def forget(connection: Connection) -> None:
    """Drop the names that only erased evidence had, and their digests. The counts of each day stay."""
    through, kept = erased_through(connection), Additions()
    erased = report_counts.c.last <= through, report_counts.c.rule != NO_RULE
    for row in connection.execute(select(report_counts).where(*erased)):
        kept.anonymous(row)
    connection.execute(report_counts.delete().where(*erased))
    kept.save(connection)
    for table in report_rules, report_scopes, report_causes:
        connection.execute(table.delete().where(table.c.last <= through))


def _cause(held: Assessment) -> tuple[str, str] | None:
    findings = held.decision.findings
    for finding in findings:
        # The routine judge quotes what is new as: field `value`.
        field, quoted, _ = finding.detail.partition(" `")
        if finding.code is Code.NOT_ROUTINE and quoted:
            return finding.code.value, _storable(field)
    gravest = min(findings, key=lambda each: each.code.effect is Effect.NOTE, default=None)
    return (gravest.code.value, "") if gravest else None


def _storable(text: str) -> str:
    return text[:_LONGEST].replace("\0", "\ufffd")


def _digest(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()[:20]

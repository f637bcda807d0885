"""What the ledger knows that bears on a batch, most of it about alerts. It lives for one transaction."""

from collections.abc import Collection, Sequence
from datetime import datetime

from demur.core.case import Kind
from demur.core.hearing import Hearing
from demur.gate import bursts
from demur.gate.lessons import Lessons
from demur.gate.recent_holds import LEVELS, MEMORY_MINUTES, RecentHolds, keys_of, minutes_of
from demur.judges.routine import RoutineJudge, rates
from demur.ledger import Book, firings


class AlertState:
    def __init__(
        self,
        book: Book,
        hearings: Sequence[Hearing],
        now: datetime,
        lessons: Lessons,
        levels: Collection[str],
    ) -> None:
        """`levels` are the severities of recent holds that policy asks about."""
        self._book = book
        cases = [each.case for each in hearings]
        self.findings = dict(enumerate(lessons.attack_findings(book.connection, cases, now))) if cases else {}
        self.firings: dict[int, rates.Counts] = {}
        """Both by the case's place in the batch."""
        alerts = {place: each.case for place, each in enumerate(hearings) if each.case.kind is Kind.ALERT}
        self.holds = RecentHolds(levels)
        if not alerts:
            return

        if counted := {
            place: case for place, case in alerts.items() if RoutineJudge.seat in hearings[place].panel
        }:
            for place, counts in zip(
                counted, bursts.count(book.connection, list(counted.values()), now), strict=True
            ):
                self.findings[place] += lessons.current.bursts(counted[place], counts)
                self.firings[place] = rates.most(*counts.values())
        if levels:
            minutes = [minute for case in alerts.values() for minute in minutes_of(case, now)]
            stored = firings.holds(
                book.connection,
                {name for case in alerts.values() for name in keys_of(case)},
                least_severity=int(min(LEVELS[level] for level in levels)),
                minutes=(min(minutes), max(minutes)),
                reach=MEMORY_MINUTES,
            )
            self.holds = RecentHolds(levels, stored)

    def save(self) -> None:
        firings.add_holds(self._book.connection, self.holds.new)

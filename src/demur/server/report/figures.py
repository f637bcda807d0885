"""Works a report out from the counters. Its cost depends on the days and rules, and not on the alerts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from demur.core.findings import Code
from demur.core.kind import Kind
from demur.judges.measure.intervals import Rate
from demur.server.report import drift, follower
from demur.server.report.counters import NO_RULE, Fate
from demur.server.report.exceptions import Proposal, propose
from demur.server.report.period import Period
from demur.server.review import rates
from demur.store.ledger.report_schema import report_causes, report_counts, report_rules
from demur.store.ledger.schema import entries

NOISY_SHARE, MOST_NOISY = 0.9, 5
MOST_RULES, MOST_DRIFTS = 30, 20

_own = report_counts.c
_SUMS = [func.sum(column) for column in _own["alerts", "malicious", "harmless", "unanswered"]]


@dataclass
class Figures:
    """Of a day, a rule or the whole period. Each counter is by fate."""

    sample: rates.Sample
    alerts: Counter[str] = field(default_factory=Counter)
    malicious: Counter[str] = field(default_factory=Counter)
    judged: Counter[str] = field(default_factory=Counter)
    unanswered: int = 0
    audits: list[tuple[float, int, int]] = field(default_factory=list)
    """A chance, and how many that were drawn with it proved malicious and harmless."""

    def add(
        self, fate: str, chance: float, alerts: int, malicious: int, harmless: int, unanswered: int
    ) -> None:
        if fate in (Fate.CLOSED, Fate.APPROVED):
            self.unanswered += unanswered
        self.alerts[fate] += alerts
        self.malicious[fate] += malicious
        self.judged[fate] += malicious + harmless
        if chance and malicious + harmless:
            self.audits.append((chance, malicious, harmless))

    @property
    def total(self) -> int:
        return self.alerts.total()

    @property
    def closed(self) -> int:
        return self.alerts[Fate.CLOSED] + self.alerts[Fate.APPROVED]

    @property
    def missed(self) -> int:
        return self.malicious[Fate.CLOSED] + self.malicious[Fate.APPROVED]

    @property
    def work_saved(self) -> float:
        unseen = self.closed - self.judged[Fate.CLOSED] - self.judged[Fate.APPROVED] - self.unanswered
        return max(unseen, 0) / max(self.total, 1)

    @property
    def audited(self) -> int:
        return sum(malicious + harmless for _, malicious, harmless in self.audits)

    @property
    def bound(self) -> float | None:
        """On the share of closures that were attacks."""
        if not self.audits or not (closed := self.alerts[Fate.CLOSED]):
            return None
        known = min(1.0, self.malicious[Fate.CLOSED] / closed)  # A miss outlasts its closure.
        return max(self.sample.bound(self.audits, closed), known)

    @property
    def shadow_bound(self) -> float | None:
        """The same for would-be closures, if those with a verdict are like the rest."""
        judged = self.judged[Fate.SHADOWED]
        return Rate(self.malicious[Fate.SHADOWED], judged).upper_bound(0.975) if judged else None


class Rule(NamedTuple):
    key: str
    format: str
    name: str
    title: str


class Cause(NamedTuple):
    summary: str
    field: str


class Drift(NamedTuple):
    rule: Rule
    change: drift.Change
    cause: Cause | None


class Headline(NamedTuple):
    period: Period
    whole: Figures
    by_rule: list[tuple[Rule, Figures]]
    """Busiest first, and only the first `MOST_RULES`."""
    rules: int
    noisy: int
    """How many of them the report singles out."""
    behind: int
    """Entries of the chain that are not counted yet."""

    @property
    def noisy_share(self) -> float:
        return sum(each.total for _, each in self.by_rule[: self.noisy]) / max(self.whole.total, 1)


class Report(NamedTuple):
    headline: Headline
    by_day: dict[date, Figures]
    proposals: list[Proposal]
    """One for each noisy rule."""
    drifts: list[Drift]
    compared: tuple[int, int]
    """How many recent days were set against how many earlier ones."""


def headline(connection: Connection, period: Period) -> Headline:
    began = select(func.min(_own.first)).where(_within(period)).scalar_subquery()
    decided = connection.scalar(select(entries.c.time).where(entries.c.sequence == began)) or ""
    whole = Figures(rates.sample(connection, Kind.ALERT, decided[:10]))
    by_rule = _grouped(connection, _own.rule, period, whole.sample, whole)
    by_rule.pop(NO_RULE, None)
    busiest = sorted(by_rule, key=lambda key: (-by_rule[key].total, key))[:MOST_RULES]
    running = accumulate(by_rule[key].total for key in busiest[:MOST_NOISY])
    noisy = min(len(busiest), MOST_NOISY, 1 + sum(each < NOISY_SHARE * whole.total for each in running))
    named = [(rule, by_rule[rule.key]) for rule in _rules(connection, busiest)]
    return Headline(period, whole, named, len(by_rule), noisy, follower.lag(connection))


def report(connection: Connection, period: Period) -> Report:
    head = headline(connection, period)
    by_day = _grouped(connection, _own.day, period, head.whole.sample)
    proposals = [
        propose(connection, rule.key, rule.format, rule.name, str(period.first), str(period.last))
        for rule, _ in head.by_rule[: head.noisy]
    ]
    days = {date.fromisoformat(day): by_day[day] for day in sorted(by_day)}
    return Report(head, days, proposals, *_drifts(connection, period))


def _within(period: Period) -> Any:
    return _own.day.between(str(period.first), str(period.last))


def _grouped(
    connection: Connection, by: Any, period: Period, sample: rates.Sample, *also: Figures
) -> dict[str, Figures]:
    found = defaultdict[str, Figures](lambda: Figures(sample))
    keys = by, _own.fate, _own.chance
    for key, fate, chance, *counts in connection.execute(
        select(*keys, *_SUMS).where(_within(period)).group_by(*keys)
    ):
        for figures in found[key], *also:
            figures.add(fate, chance, *map(int, counts))
    return dict(found)


def _rules(connection: Connection, keys: list[str]) -> list[Rule]:
    query = select(*report_rules.c["rule", "format", "name", "title"]).where(report_rules.c.rule.in_(keys))
    known = {row[0]: Rule(*row) for row in connection.execute(query)}
    return [known[key] for key in keys if key in known]


def _drifts(connection: Connection, period: Period) -> tuple[list[Drift], tuple[int, int]]:
    """Days with no alert at all, as when the gate was off, are passed over. So are those partly erased."""
    reach = min(drift.RECENT_DAYS + drift.EARLIER_DAYS, period.last.toordinal())
    window = Period(period.last - timedelta(reach - 1), period.last)
    routine, held = (defaultdict[str, Counter[str]](Counter) for _ in range(2))
    query = select(_own.rule, _own.day, _own.fate, _own.alerts).where(_within(window), _own.alerts > 0)
    seen, erased = set[str](), set[str]()
    for rule, day, fate, alerts in connection.execute(query):
        (erased if rule == NO_RULE else seen).add(day)
        if fate != Fate.APPROVED:
            (held if fate == Fate.HELD else routine)[rule][day] += alerts
    days = sorted(seen - erased)
    if not (recent := drift.recent_days(len(days))):
        return [], (0, 0)
    changes: dict[str, drift.Change] = {}
    for key in sorted(routine, key=lambda key: -routine[key].total() - held[key].total()):
        series = [drift.Day(routine[key][day], held[key][day]) for day in days]
        if len(changes) < MOST_DRIFTS and (change := drift.change_in(series[:-recent], series[-recent:])):
            changes[key] = change
    found = [
        Drift(rule, changes[rule.key], _main_cause(connection, rule.key, days[-recent], days[-1]))
        for rule in _rules(connection, list(changes))
    ]
    return found, (recent, len(days) - recent)


def _main_cause(connection: Connection, rule: str, first: str, last: str) -> Cause | None:
    own = report_causes.c
    query = select(own.code, own.field).where(own.rule == rule, own.day.between(first, last), own.alerts > 0)
    query = query.group_by(own.code, own.field).order_by(func.sum(own.alerts).desc(), own.code, own.field)
    row = connection.execute(query.limit(1)).first()
    return Cause(Code(row.code).summary, row.field) if row else None

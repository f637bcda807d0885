"""What one home should answer, written as naively as possible and sharing no logic with the real gate."""

from dataclasses import dataclass
from datetime import datetime, timedelta

SEVERITIES = {
    "noise": "low",
    "loud": "critical",
    "ruled": "low",
    "ruled-high": "high",
    "odd": "low",
    "odd-high": "high",
}
ROUTINE, RULED = ("noise", "loud"), ("ruled", "ruled-high")
# Added to the default policy.
POLICY = """
@id("ruled") permit (principal, action == Action::"proceed", resource) when { resource.rule like "ruled*" };
@id("wait") forbid (principal, action == Action::"unattended", resource)
when { resource.rule == "ruled" && resource.minutes_since_hold has high && resource.minutes_since_hold.high < 240 };
"""


@dataclass(frozen=True)
class Alert:
    id: str
    rule: str
    host: str
    time: datetime

    @property
    def rank(self):
        return ["low", "high", "critical"].index(SEVERITIES[self.rule])

    def record(self):
        evidence = [{"id": "host", "value": self.host, "origin": "system"}, {"id": "log", "value": "job ran"}]
        named = {
            "id": self.id,
            "rule": self.rule,
            "severity": SEVERITIES[self.rule],
            "time": self.time.isoformat(),
        }
        return {"demur_case": 1, "evidence": evidence, "target": ["host"], **named}


@dataclass
class Grant:
    id: str
    start: datetime
    end: datetime
    once: bool
    alert: Alert | None = None
    host: str = ""
    revoked: bool = False
    spent_on: Alert | None = None

    def fits(self, alert, now):
        if self.revoked:
            return False
        return self.alert == alert and now < self.end if self.alert else self.in_window(alert)

    def in_window(self, alert):
        return not self.revoked and self.host == alert.host and self.start <= alert.time < self.end


@dataclass
class Decided:
    alert: Alert
    status: str
    under_approval: bool
    is_the_gates_doing: bool


def minutes(one, other):
    return abs(one.timestamp() // 60 - other.timestamp() // 60)


class NaiveGate:
    def __init__(self):
        self.grants, self.serious_holds, self.misses = [], [], {}
        self.verdicts = {}

    def assess(self, alerts, now):
        by_severity = sorted(enumerate(alerts), key=lambda each: (-each[1].rank, self._is_routine(each[1])))
        decided = {place: self._decide(alert, now) for place, alert in by_severity}
        return [decided[place] for place in range(len(alerts))]

    def judge(self, name, decided, verdict, now):
        self.verdicts.pop(name, None)
        self.verdicts[name] = decided, verdict, now
        self.misses.pop(name, None)
        if verdict == "malicious" and decided.is_the_gates_doing:
            self.misses[name] = decided.alert.rule

    @property
    def suspended(self):
        return set(self.misses.values())

    def lift(self, rule):
        self.misses = {name: each for name, each in self.misses.items() if each != rule}

    def _decide(self, alert, now):
        fitting = [each for each in self.grants if each.fits(alert, now)]
        usable = sorted(
            (each for each in fitting if each.spent_on in (None, alert)),
            key=lambda each: (each.once, each.id),
        )
        status = self._status(alert, usable)
        for grant in usable[:1] + [each for each in usable if each.alert][:1]:
            if status == "approved" and grant.once:
                grant.spent_on = alert
        only_its_host = (
            self._is_routine(alert) and alert.rule not in self.suspended and not self._vetoed(alert)
        )
        if status == "held" and alert.rank and not only_its_host:
            self.serious_holds.append(alert)
        return Decided(alert, status, bool(fitting), is_the_gates_doing=status != "held" and not usable)

    def _status(self, alert, usable):
        exactly = any(each.alert for each in usable)
        if self._vetoed(alert) or (self._under_attack(alert) and not exactly):
            return "held"
        waits = alert.rule == "ruled" and self._after_a_hold(alert, 240)
        if usable:
            return "withheld" if waits and not exactly else "approved"
        if alert.rule in self.suspended:
            return "held"
        if alert.rule in RULED:
            return "withheld" if waits else "permitted_by_rule"
        closes = self._is_routine(alert) and alert.rank < 2 and not self._after_a_hold(alert, 30)
        return "cleared" if closes else "held"

    def _attacks(self):
        return [
            (decided.alert, time)
            for decided, verdict, time in self.verdicts.values()
            if verdict == "malicious"
        ]

    def _vetoed(self, alert):
        return any((each.rule, each.host) == (alert.rule, alert.host) for each, _ in self._attacks())

    def _under_attack(self, alert):
        day = timedelta(days=1) / timedelta(minutes=1)
        return any(
            each.host == alert.host and min(minutes(each.time, alert.time), minutes(judged, alert.time)) < day
            for each, judged in self._attacks()
        )

    def _after_a_hold(self, alert, window):
        return any(
            each != alert and each.host == alert.host and minutes(each.time, alert.time) < window
            for each in self.serious_holds
        )

    def _is_routine(self, alert):
        return alert.rule in ROUTINE or any(
            verdict == "benign"
            and (decided.alert.rule, decided.alert.host) == (alert.rule, alert.host)
            and not decided.under_approval
            and not any(each.in_window(decided.alert) for each in self.grants)
            for decided, verdict, _ in self.verdicts.values()
        )

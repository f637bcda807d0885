"""The two ways of closing alerts that a backtest compares. Each learns only the verdicts that it is given."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from demur.core.arbiter import arbitrate
from demur.core.case import Case, Precedent
from demur.core.decision import DecisionInputs, LedgerFacts, Outcome
from demur.core.opinion import Disposition, Evaluation, JudgeInfo
from demur.judges import fitted
from demur.judges.claims import claiming
from demur.judges.from_history import HistoryJudges, judges_of, make_embedder
from demur.judges.routine import RoutineJudge, Routines
from demur.judges.routine.history import RuleHistory, RuleKey, extended
from demur.judges.routine.parts import parts_of, pattern_of
from demur.kinds.alerts.memory.attack_holds import AttackHolds
from demur.kinds.alerts.memory.recent_holds import RecentHolds
from demur.kinds.alerts.memory.state import Firings
from demur.kinds.alerts.memory.verdicts import objects_by_score
from demur.kinds.interface import Lists
from demur.kinds.memory import Rules
from demur.settings import Settings

EPISODE_GAP = timedelta(hours=1)

# Relearning a rule reads all its verdicts again. These cap the reading, so that a replay takes linear time.
_READS_FOR_A_RULE, _READS_FOR_AN_ALERT = 500, 4
_NO_ROUTINES = RoutineJudge(Routines())


class Event(NamedTuple):
    precedent: Precedent
    time: datetime
    episode: int | None
    """None for a benign alert."""

    @property
    def case(self) -> Case:
        return self.precedent.case


def rule_of(case: Case) -> RuleKey:
    return case.format, case.rule


def timeline(history: Iterable[Precedent]) -> list[Event]:
    """Alerts with no time are left out. An episode is a run of attacks on one target with no long gap."""
    timed = [(each, each.case.time) for each in history if each.case.time]
    timed.sort(key=lambda pair: (pair[1], pair[0].case.id))
    latest: dict[str, tuple[datetime, int]] = {}
    events, numbers = [], count()
    for precedent, time in timed:
        episode = None
        if precedent.malicious:
            # One sensor gives a host's name and address, and another only its address.
            names = [name.lower() for target in precedent.case.targets for name in target.names] or [""]
            earlier = max((latest[name] for name in names if name in latest), default=None)
            episode = earlier[1] if earlier and time - earlier[0] <= EPISODE_GAP else next(numbers)
            latest.update(dict.fromkeys(names, (time, episode)))
        events.append(Event(precedent, time, episode))
    return events


class Suppression:
    """Closes every alert of a rule that has a benign verdict and no malicious one."""

    def __init__(self, history: Sequence[Precedent] = ()) -> None:
        self._suppressed: dict[RuleKey, bool] = {}
        for verdict in history:
            self.learn(verdict)

    def learn(self, verdict: Precedent) -> None:
        rule = rule_of(verdict.case)
        self._suppressed[rule] = self._suppressed.get(rule, True) and not verdict.malicious

    def closes(self, event: Event, firings: Firings) -> bool:
        return self._suppressed.get(rule_of(event.case), False)


class SimulatedGate:
    """The history's judges, the lists, the policy and the arbiter, with no models, approvals or ledger."""

    def __init__(
        self,
        settings: Settings,
        policy: Rules,
        lists: Lists,
        history: Sequence[Precedent] = (),
        delay: timedelta = timedelta(0),
    ) -> None:
        self._settings, self._policy, self._lists, self._delay = settings, policy, lists, delay
        self._attacks = AttackHolds(timedelta(hours=settings.hold_hours))
        self._holds = RecentHolds(self._policy.hold_levels)
        self._embedder = cache(partial(make_embedder, settings))
        self._verdicts, self._fitted_on = list(history), 0
        self._rules = defaultdict[RuleKey, _LiveRule](_LiveRule)
        self.judges = HistoryJudges(_NO_ROUTINES)
        if history:
            self._fit()
            routines = self.judges.fitted.routines if self.judges.fitted else None
            for rule in routines.rules if routines else ():
                self._rules[rule.format, rule.rule] = _LiveRule(rule)

    def learn(self, verdict: Precedent) -> None:
        self._verdicts.append(verdict)
        if verdict.malicious and (time := verdict.case.time):
            self._attacks.add(str(len(self._verdicts)), verdict.case, decided=time, judged=time + self._delay)
        self._rules[rule_of(verdict.case)].verdicts.append(verdict)

    def closes(self, event: Event, firings: Firings) -> bool:
        """The whole decision on one alert."""
        if self._verdicts and len(self._verdicts) >= 2 * self._fitted_on:
            self._fit()
        case = self._lists.marked(event.case)
        routine = self._rules[rule_of(case)].judge() if self.judges.routine else None
        opinions = self._opinions(case, routine)
        inputs = DecisionInputs(
            case=case,
            now=event.time,
            policy_result=self._policy.rule_on(
                case, LedgerFacts(minutes_since_hold=self._holds.minutes_since(case, event.time))
            ),
            approval_claims=claiming(case.evidence),
            findings=(
                *(routine.bursts(case, firings) if routine else ()),
                *self._attacks.findings(case, event.time),
            ),
            panel=tuple(opinions),
            evaluations=tuple(opinions.values()),
        )
        self._holds.add(inputs, decision := arbitrate(inputs))
        return decision.outcome is Outcome.PERMIT

    def _opinions(self, case: Case, routine: RoutineJudge | None) -> dict[JudgeInfo, Evaluation]:
        opinions = {routine.info: routine.evaluate([case])[0]} if routine else {}
        precedent = self.judges.precedent
        if precedent and all(each.disposition is Disposition.PASS for each in opinions.values()):
            [objection] = precedent.evaluate([case])
            if not (
                routine and objects_by_score(objection) and self._rules[rule_of(case)].called_benign(case)
            ):
                opinions[precedent.info] = objection
        return opinions

    def _fit(self) -> None:
        settings, first = self._settings, not self._fitted_on
        self._fitted_on = len(self._verdicts)
        # Later fits are for the precedent judge alone, which has nothing to learn from benign verdicts.
        if first or any(each.malicious for each in self._verdicts):
            judge, _ = fitted.fit(self._verdicts, self._embedder, max_miss=settings.max_miss)
            self.judges = judges_of(judge, settings, lambda _: self._embedder())


class _LiveRule:
    """One rule's routines, kept as near to its verdicts as linear time allows."""

    def __init__(self, history: RuleHistory | None = None) -> None:
        self.verdicts: list[Precedent] = []
        self._history = history
        self._judge = _judge_of(history) if history else _NO_ROUTINES
        self._learned = 0
        self._reads_left = _READS_FOR_A_RULE
        self._benign: set[object] = set()
        self._benign_read = 0

    def judge(self) -> RoutineJudge:
        """Ask once for each alert."""
        self._reads_left += _READS_FOR_AN_ALERT
        reads = len(self.verdicts) + (len(self._history.patterns) if self._history else 0)
        if self._learned < len(self.verdicts) and reads <= self._reads_left:
            self._judge = _judge_of(extended(self._history, self.verdicts))
            self._learned = len(self.verdicts)
            self._reads_left -= reads
        return self._judge

    def called_benign(self, case: Case) -> bool:
        """As in the gate, a reviewer's word on this very pattern outweighs the precedent judge's score."""
        unread, self._benign_read = self.verdicts[self._benign_read :], len(self.verdicts)
        self._benign.update(parts_of(pattern_of(each.case)) for each in unread if not each.malicious)
        return parts_of(pattern_of(case)) in self._benign


def _judge_of(history: RuleHistory) -> RoutineJudge:
    """A judge for each rule, so that relearning one keeps what is remembered of the others."""
    return _NO_ROUTINES.with_rules({(history.format, history.rule): history})

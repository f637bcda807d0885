"""What past cases, and people's verdicts on them, mean for a new case."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec.structs import replace
from sqlalchemy import Connection, select

from demur.core.arbiter import is_settled
from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Decision, DecisionInputs, LedgerFacts, PolicyResult
from demur.core.findings import Code, Finding
from demur.core.opinion import Evaluation, JudgeInfo
from demur.judges.from_history import BatchJudge, HistoryJudges
from demur.settings import Settings
from demur.store.approvals import Approvals
from demur.store.ledger import Ledger, Transaction, records
from demur.store.ledger.driver import fetch
from demur.store.ledger.notes import RECORDED, Recorded, Verdict
from demur.store.ledger.stored import each_assessment

Opinion = dict[JudgeInfo, Evaluation]

_NEWS = select(RECORDED.latest, records.ERASED_THROUGH)


class Rules(Protocol):
    """The policy, as far as a kind needs it."""

    hold_levels: list[str]

    def rule_on(self, case: Case, ledger_facts: LedgerFacts | None = None) -> PolicyResult: ...


class GateParts(Protocol):
    @property
    def settings(self) -> Settings: ...
    @property
    def reader(self) -> object: ...
    @property
    def ledger(self) -> Ledger: ...
    @property
    def policy(self) -> Rules: ...
    @property
    def approvals(self) -> Approvals: ...
    @property
    def history(self) -> HistoryJudges: ...


@runtime_checkable
class GlancingJudge(Protocol):
    def glance(self, cases: Sequence[Case]) -> list[Evaluation | None]:
        """What `evaluate` would say, where that is cheap to know."""


class Early(NamedTuple):
    """What a judge said of a batch before its turn. It counts only if that judge is still in force."""

    judge: BatchJudge
    evaluations: list[Evaluation]


class State:
    """What the ledger holds that bears on one batch. It lives for one transaction, under the write lock."""

    def __init__(self, batch: Sequence[DecisionInputs], findings: Sequence[list[Finding]] = ()) -> None:
        self.batch, self.findings = batch, findings or [[] for _ in batch]

    def steps(self) -> Iterable[Sequence[int]]:
        """The places of the batch, in the order of deciding. Those of one step are recorded together."""
        return [range(len(self.batch))]

    def examine(self, place: int, inputs: DecisionInputs) -> DecisionInputs:
        """Whatever this adds is recorded, so that the decision replays without the state."""
        found = self.findings[place]
        return replace(inputs, findings=(*inputs.findings, *found)) if found else inputs

    def decided(self, inputs: DecisionInputs, decision: Decision) -> None:
        """For what bears on the rest of the step."""

    def recorded(self, assessments: Sequence[Assessment]) -> None:
        """Store what one step leaves for later cases."""


class ConfirmedAttacks:
    """A malicious verdict holds every equal case until it is corrected."""

    def __init__(self) -> None:
        self._keys: dict[str, tuple[tuple[str, str], str]] = {}
        self._by_rule = defaultdict[tuple[str, str], dict[str, dict[str, None]]](dict)

    def sameness(self, case: Case) -> str:
        return case.digest

    def add(self, attack_id: str, case: Case, *, decided: datetime, judged: datetime) -> None:
        rule, same = self._keys[attack_id] = (case.format, case.rule), self.sameness(case)
        self._by_rule[rule].setdefault(same, {})[attack_id] = None

    def remove(self, attack_id: str) -> None:
        if key := self._keys.pop(attack_id, None):
            del self._by_rule[key[0]][key[1]][attack_id]

    def findings(self, case: Case, now: datetime) -> Iterator[Finding]:
        if (known := self._by_rule.get((case.format, case.rule))) and (ids := known.get(self.sameness(case))):
            yield Finding(Code.CONFIRMED_ATTACK, f"see {next(iter(ids))}")


class Memory:
    """One gate's. It keeps in step with the verdicts in the ledger, whichever process recorded them."""

    def __init__(self, gate: GateParts) -> None:
        self._gate = gate
        self._lock = threading.Lock()
        self._read_to = self._erased = 0
        self._warm = False
        self._forget()

    def early_judge(self) -> BatchJudge | None:
        """The one that `opinions` would now ask about every case, if it needs nothing but the case."""
        return None

    def opinions(self, cases: Sequence[Case], early: Early | None = None) -> list[Opinion]:
        """Of the judges that people's verdicts teach at once. No lock on the ledger is held."""
        if not self._warm:  # A new process has every verdict to read, which should not keep others waiting.
            with self._gate.ledger.reading() as connection, self._lock:
                self._catch_up(connection)
            self._warm = True
        return [{} for _ in cases]

    def hangs_on_objection(self, trial: DecisionInputs) -> bool:
        """Whether one more objection could change this decision, or what it leaves for later cases."""
        # A permit that is withheld still says that the judges passed the case.
        return not is_settled(replace(trial, policy_result=replace(trial.policy_result, withheld_by=())))

    def overrules(self, inputs: DecisionInputs, objection: Evaluation) -> bool:
        """Whether a reviewer has said what the precedent judge, fitted earlier, cannot know."""
        return False

    def state(self, batch: Sequence[DecisionInputs], transaction: Transaction) -> State:
        return State(batch, self._vetoes(batch, transaction))

    def _vetoes(self, batch: Sequence[DecisionInputs], transaction: Transaction) -> list[list[Finding]]:
        """Read under the write lock, so that a verdict given while the judges worked still counts."""
        with self._lock:
            self._catch_up(transaction.connection)
            return [list(self._attacks.findings(each.case, each.now)) for each in batch]

    def _catch_up(self, connection: Connection) -> None:
        [(latest, erased)] = fetch(connection, _NEWS)
        if erased > self._erased:
            self._forget()
            self._read_to, self._erased = 0, erased
        if latest > self._read_to:
            for time, note in RECORDED.timed(connection, after=self._read_to):
                # An undo brings back the earlier verdict's reviewer and time, so that no hold starts anew.
                when, said = RECORDED.at(connection, note.restores) if note.restores else (time, note)
                for sequence, assessment in each_assessment(connection, note.sequences):
                    if assessment.inputs.case.kind is self._gate.settings.kind:
                        self._learn(sequence, assessment, said, when)
            self._read_to = latest

    def _forget(self) -> None:
        self._attacks = ConfirmedAttacks()

    def _learn(self, sequence: int, assessment: Assessment, note: Recorded, time: datetime) -> None:
        self._attacks.remove(assessment.id)
        if note.verdict is Verdict.MALICIOUS:
            self._attacks.add(
                assessment.id, assessment.inputs.case, decided=assessment.inputs.now, judged=time
            )


def evaluations_by(judge: BatchJudge, cases: Sequence[Case]) -> list[Evaluation]:
    try:
        return judge.evaluate(cases)
    except Exception as error:  # A broken judge holds its cases; it does not end the run.
        return [_failure(judge, error)] * len(cases)


def glances_by(judge: BatchJudge, cases: Sequence[Case]) -> Sequence[Evaluation | None]:
    if not isinstance(judge, GlancingJudge):
        return evaluations_by(judge, cases)
    try:
        return judge.glance(cases)
    except Exception as error:
        return [_failure(judge, error)] * len(cases)


def _failure(judge: BatchJudge, error: Exception) -> Evaluation:
    cause = Finding(Code.JUDGE_FAILED, f"{type(error).__name__}: {error}"[:300])
    return Evaluation(judge=judge.info.judge, failed=True, findings=(cause,))

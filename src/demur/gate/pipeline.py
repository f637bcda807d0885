"""The one pass that every case takes, whatever the entry point. `reader` has made the case.

1. Verify: look the case up in the operator's lists, and ask each outside look-up for approvals, with no lock.
2. Judge: the routine judge; then, where they could still matter, the precedent judge and the models.
3. Arbitrate, under the ledger's write lock. Only now are the clock, the approvals, the revocations and all
   other state read, so that nothing can expire or be withdrawn between the reading and the record.
4. Record, in the same transaction. Nothing is returned before it commits.
"""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import compress, filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from demur import __version__, kinds
from demur.core.approval import Approval
from demur.core.arbiter import arbitrate, counted_approvals
from demur.core.assessment import Assessment, Configuration
from demur.core.case import APPROVAL_EVIDENCE, Case, Evidence, Origin
from demur.core.decision import Decision, DecisionInputs, LedgerFacts, PolicyResult
from demur.core.errors import InputError
from demur.core.findings import Finding
from demur.core.opinion import Evaluation, JudgeInfo
from demur.files.watching import Versions
from demur.gate import suspensions
from demur.gate.policy import Policy
from demur.judges.from_history import HistoryJudges
from demur.kinds.interface import CaseKind, CaseReader, Lists
from demur.kinds.memory import Early, Memory, Opinion, State, evaluations_by, glances_by
from demur.settings import Settings
from demur.store.approvals import Approvals, ApprovalSource
from demur.store.approvals.sources import ask
from demur.store.ledger import Ledger, Transaction

if TYPE_CHECKING:
    from demur.judges.models.configured import ModelJudges

T = TypeVar("T")
Decide = Callable[[Sequence[int]], list[Assessment]]
"""Decides and records the cases at these places of the batch."""

_NEVER, _NOT_ASKED = datetime.min.replace(tzinfo=UTC), PolicyResult()


_FILES_IN_TERMS = ("maps", "manifest", "qualify_on", "assets", "indicators")


class _Remembering(NamedTuple):
    """A memory outlives a pipeline whose lists were replaced, and must not keep those alive."""

    settings: Settings
    reader: CaseReader
    ledger: Ledger
    policy: Policy
    approvals: Approvals
    history: HistoryJudges


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """For one kind of case. `builder.build` makes it."""

    settings: Settings
    reader: CaseReader
    ledger: Ledger
    policy: Policy
    lists: Lists
    approvals: Approvals
    lookups: Sequence[ApprovalSource]
    history: HistoryJudges
    models: "ModelJudges | None"
    clock: Callable[[], datetime]
    remembers: bool
    """Whether one case bears on the next. The lab's trials do not."""
    versions: Versions
    """Of the files from which the parts were made, as they were then."""
    judging: threading.Lock = field(default_factory=threading.Lock)
    """The precedent judge is not thread-safe, and an earlier pipeline may still be using it."""

    def with_parts(self, **parts: Any) -> "Pipeline":
        """A new pipeline. It keeps what this one has learned from verdicts, unless that rests on a new part."""
        other = dataclasses.replace(self, **parts)
        if parts.keys().isdisjoint(_Remembering._fields):
            vars(other)["memory"] = self.memory
        return other

    def assess(self, cases: Sequence[Case], early: Early | None = None) -> list[Assessment]:
        """Decide the cases and record them together."""
        return self.assess_within(cases, lambda _, decide: decide(range(len(cases))), early)

    def assess_within(
        self,
        cases: Sequence[Case],
        work: Callable[[Transaction, Decide], T],
        early: Early | None = None,
        *,
        shadowed: Iterable[int] = (),
    ) -> T:
        """For a caller whose own rows must commit with the decisions: `work` runs inside the transaction.

        The cases at the places `shadowed` are decided in shadow mode, whatever the settings.
        """
        verified = [*map(self._verify, cases, self.memory.opinions(cases, early))]
        for place in shadowed:
            verified[place] = replace(verified[place], shadow=True)
        batch = self._ask_models(self._ask_precedent(verified))
        with self.ledger.transaction() as transaction:
            return work(transaction, lambda places: self._record([batch[at] for at in places], transaction))

    def _verify(self, case: Case, opinion: Opinion) -> DecisionInputs:
        """The result still lacks the time, the policy's answer and the gate's own approvals."""
        if case.kind is not self.settings.kind:  # It would escape its own kind's checks.
            raise InputError(f"the case is of kind {case.kind}, but this gate judges {self.settings.kind}s")
        approvals, failures = self._look_up(case) if self.lookups else ((), ())
        claims, comments = self.kind.claims(case)
        return DecisionInputs(
            case=self.lists.marked(case),
            now=_NEVER,
            policy_result=_NOT_ASKED,
            shadow=self.settings.shadow,
            approvals=approvals,
            approval_claims=claims,
            claiming_comments=comments,
            findings=failures,
            panel=(*opinion, *(self.models.panel.infos if self.models else ())),
            evaluations=tuple(opinion.values()),
        )

    def _look_up(self, case: Case) -> tuple[tuple[Approval, ...], tuple[Finding, ...]]:
        answers = [ask(lookup, case) for lookup in self.lookups]
        approvals = [each for found in answers if not isinstance(found, Finding) for each in found]
        return tuple(approvals), tuple([each for each in answers if isinstance(each, Finding)])

    def _trials(self, batch: Sequence[DecisionInputs]) -> list[DecisionInputs]:
        """A trial of step 3 spares the work that could change nothing. It is never recorded."""
        return [
            replace(each, policy_result=self.policy.rule_on(each.case)) for each in self._as_of_now(batch)
        ]

    def _ask_precedent(self, batch: list[DecisionInputs]) -> list[DecisionInputs]:
        """Beside a routine judge it only objects, so what is settled gets a glance, with no embedding."""
        if (judge := self.history.precedent) is None:
            return batch
        needed = [True] * len(batch)
        if self.history.routine and self.remembers and not self.settings.exhaustive:
            needed = [*map(self.memory.hangs_on_objection, self._trials(batch))]
        cases = [each.case for each in batch]
        with self.judging:
            answers = iter(evaluations_by(judge, [*compress(cases, needed)]))
            glances = iter(glances_by(judge, [*compress(cases, [not each for each in needed])]))
        return [
            self._seated(inputs, judge.info, next(answers if is_needed else glances))
            for inputs, is_needed in zip(batch, needed, strict=True)
        ]

    def _seated(self, inputs: DecisionInputs, judge: JudgeInfo, answer: Evaluation | None) -> DecisionInputs:
        """It has its seat even with no answer. So if what settled the case lapses, the judges cannot permit."""
        if answer and self.memory.overrules(inputs, answer):
            return inputs
        answered = len(inputs.evaluations)
        panel = (*inputs.panel[:answered], judge, *inputs.panel[answered:])
        return replace(inputs, panel=panel, evaluations=inputs.evaluations + ((answer,) if answer else ()))

    def _ask_models(self, batch: list[DecisionInputs]) -> list[DecisionInputs]:
        if self.models is None:
            return batch
        trials = self._trials(batch)
        return [
            replace(judged, case=inputs.case, approvals=inputs.approvals)
            for inputs, judged in zip(batch, self.models.judge(trials, self.kind.briefing), strict=True)
        ]

    def _record(self, judged: Sequence[DecisionInputs], transaction: Transaction) -> list[Assessment]:
        """Steps 3 and 4."""
        if not judged:
            return []
        batch = suspensions.applied_to(self._as_of_now(judged), transaction)
        state = self.memory.state(batch, transaction) if self.remembers else State(batch)
        assessments = []
        for step in state.steps():
            decided = {place: self._decide(place, state, transaction) for place in step}
            recorded = transaction.append(self.configuration, [decided[place] for place in sorted(decided)])
            state.recorded(recorded)
            assessments += recorded
        return assessments

    def _decide(self, place: int, state: State, transaction: Transaction) -> tuple[DecisionInputs, Decision]:
        inputs, spender, used = state.batch[place], "", []
        if inputs.approvals:
            spender = self.kind.spender(inputs.case)
            once = [each.id for each in inputs.approvals if each.single_use]
            inputs = replace(inputs, spent=transaction.spent_by_others(once, spender))
            used = counted_approvals(inputs)
            people = len({each.approver.casefold() for each in used} - {""})
            exact = any(each.scope.case for each in used)
            if people or exact:
                inputs = replace(inputs, ledger_facts=LedgerFacts(approvers=people, approved_exactly=exact))
        inputs = state.examine(place, inputs)
        inputs = replace(inputs, policy_result=self.policy.rule_on(inputs.case, inputs.ledger_facts))
        decision = arbitrate(inputs)
        for approval in used if decision.approval else ():
            if approval.single_use:
                transaction.spend(approval.id, spender)
        state.decided(inputs, decision)
        return inputs, decision

    def _as_of_now(self, batch: Sequence[DecisionInputs]) -> list[DecisionInputs]:
        self.approvals.refresh()
        now = self.clock()
        return [self._with_approvals(each, now) for each in batch]

    def _with_approvals(self, inputs: DecisionInputs, now: datetime) -> DecisionInputs:
        """Those that stand at this moment: the gate's own, and those that the look-ups gave."""
        case = inputs.case
        looked_up = filterfalse(self.approvals.is_revoked, inputs.approvals)
        if approvals := (*self.approvals.approvals_for(case), *looked_up):
            # Models need something to cite. A single-use approval is not known to stand until it is spent.
            citable = [
                Evidence(
                    APPROVAL_EVIDENCE + each.id,
                    f"An approval covers this case. {each.reason}".strip(),
                    Origin.VERIFIED,
                )
                for each in approvals
                if not each.single_use and each.mismatch(case, now) is None
            ]
            case = replace(case, evidence=(*case.evidence, *citable))
        return replace(inputs, case=case, now=now, approvals=approvals)

    @cached_property
    def kind(self) -> CaseKind:
        return kinds.of(self.settings.kind)

    @cached_property
    def memory(self) -> Memory:
        return self.kind.memory(_Remembering(*(getattr(self, name) for name in _Remembering._fields)))

    @property
    def batch_size(self) -> int:
        """Smaller when models are slow, so that results keep arriving."""
        return self.models.batch_size if self.models else 500

    @property
    def judges(self) -> dict[JudgeInfo, str]:
        """Each with its version."""
        runners = self.models.panel.runners if self.models else ()
        return {each.info: each.version for own in (self.history.configured, runners) for each in own}

    @cached_property
    def configuration(self) -> Configuration:
        judges = tuple((info.judge, version) for info, version in self.judges.items())
        as_read = {name: self._digests(getattr(self.settings, name)) for name in _FILES_IN_TERMS}
        terms = self.settings.model_copy(update=as_read).terms
        return Configuration(demur=__version__, policy=self.policy.text, judges=judges, terms=terms)

    def _digests(self, named: Path | list[Path] | None) -> object:
        """A file that this kind does not read has no part in its decisions."""
        if isinstance(named, list):
            return [self.versions[path].digest for path in named if path in self.versions]
        return self.versions[named].digest if named and named in self.versions else None

    def close(self) -> None:
        if self.models is not None:
            self.models.close()
        self.ledger.close()

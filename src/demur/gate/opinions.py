"""Asks the judges that learned from people's verdicts."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, runtime_checkable

from demur.core.case import Case, Kind
from demur.core.findings import Code, Finding
from demur.core.opinion import Disposition, Evaluation, Seat
from demur.gate.history_judges import BatchJudge, HistoryJudges
from demur.gate.lessons import Lessons

Opinion = dict[Seat, Evaluation]
Finish = Callable[[], list[Evaluation]]


@runtime_checkable
class BackgroundJudge(Protocol):
    def begin(self, cases: Sequence[Case]) -> Finish:
        """Start the slow part of `evaluate` in the background. Calling the result finishes it."""


class Opinions:
    def __init__(self, judges: HistoryJudges, lessons: Lessons, *, beside_models: bool) -> None:
        self._judges, self._lessons, self._beside_models = judges, lessons, beside_models
        self._lock = threading.Lock()  # The precedent judge is not thread-safe.

    def ahead(self, cases: Sequence[Case]) -> Finish | None:
        """Only the precedent judge may work ahead, since its opinion depends on the case alone."""
        if isinstance(judge := self._judges.precedent, BackgroundJudge):
            # What fails here is tried again in its turn, where a failure holds the cases.
            with self._lock, suppress(Exception):
                return judge.begin(cases)
        return None

    def on(self, cases: Sequence[Case], finish: Finish | None = None) -> list[Opinion]:
        opinions: list[Opinion] = [{} for _ in cases]
        self._lessons.warm_up()
        if self._judges.routine:
            self._add_routines(cases, opinions)
        if precedent := self._judges.precedent:
            with self._lock:
                evaluations = _evaluations(precedent, cases, finish)
            for case, opinion, evaluation in zip(cases, opinions, evaluations, strict=True):
                if not (opinion and objects_by_score(evaluation) and self._lessons.called_benign(case)):
                    opinion[precedent.seat] = evaluation
        return opinions

    def _add_routines(self, cases: Sequence[Case], opinions: list[Opinion]) -> None:
        judge, fitted = self._lessons.routine_judge(), self._judges.fitted is not None
        # With no history it speaks only of rules that have verdicts, and leaves what is new to any models.
        asked = [
            (case, opinion)
            for case, opinion in zip(cases, opinions, strict=True)
            if case.kind is Kind.ALERT and (fitted or judge.knows(case))
        ]
        for (_, opinion), own in zip(asked, _evaluations(judge, [case for case, _ in asked]), strict=True):
            only_new = all(each.code in (Code.NOT_ROUTINE, Code.NEW_RULE) for each in own.findings)
            if fitted or not (self._beside_models and only_new) or own.disposition is Disposition.PASS:
                opinion[judge.seat] = own


def objects_by_score(evaluation: Evaluation) -> bool:
    return [finding.code for finding in evaluation.findings] == [Code.PRECEDENT_HOLD]


def _evaluations(judge: BatchJudge, cases: Sequence[Case], finish: Finish | None = None) -> list[Evaluation]:
    try:
        return finish() if finish else judge.evaluate(cases)
    except Exception as error:  # A broken judge holds its cases; it does not end the run.
        cause = Finding(Code.JUDGE_FAILED, f"{type(error).__name__}: {error}"[:300])
        return [Evaluation(judge=judge.seat.judge, failed=True, findings=(cause,))] * len(cases)

"""Fits a candidate on the history and the verdicts, and finds out whether it is any better.

Verdicts reach the routine judge live, where a correction takes them back. So a candidate's routines hold the
configured history alone, and only its precedent judge is fitted on verdicts.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial

from msgspec.structs import replace
from sqlalchemy import Connection

from demur import kinds
from demur.core.case import Precedent
from demur.core.errors import ConfigurationError, DemurError, InputError, LedgerError
from demur.files.home import open_home
from demur.files.reading.documents import Warnings
from demur.gate.promoted import CONFIGURED, stored_judge
from demur.judges.fitted import Fitted, fit
from demur.judges.from_history import HistoryJudges, judges_of, make_embedder, without_history
from demur.judges.routine import Routines
from demur.judges.routine.history import extended
from demur.kinds.alerts.history.loading import load_history
from demur.server.background_tasks import BackgroundTask, running
from demur.server.learning import judge_store, promotions, training_data, trial
from demur.server.learning.judge_store import Report, State
from demur.server.learning.training_data import TrainingExample
from demur.settings import Settings
from demur.store.approvals import load_approvals
from demur.store.ledger import Ledger

_BEAT_SECONDS = 10


def refit(ledger: Ledger, settings: Settings, number: int) -> None:
    """`number` is from `judge_store.claim`. However this ends, that judge's row says how."""
    try:
        with running([BackgroundTask("refit", partial(_beat, ledger, number), pause=_BEAT_SECONDS)]):
            candidate, report = _Refit(settings).run(ledger)
        with ledger.transaction() as transaction:
            kept = promotions.ever_promoted(transaction.connection)
            for earlier in judge_store.latest(transaction.connection, number):
                if earlier.state is State.READY and earlier.number not in kept:
                    judge_store.discard(transaction.connection, earlier.number)
            judge_store.finish(transaction.connection, number, candidate, report)
    except BaseException as error:  # Another library's message might quote evidence.
        problem = str(error) if isinstance(error, DemurError) else f"stopped by {type(error).__name__}"
        with ledger.transaction() as transaction:
            judge_store.fail(transaction.connection, number, problem)
        raise


class _Refit:
    def __init__(self, settings: Settings) -> None:
        if not kinds.of(settings.kind).learns_from_verdicts:
            raise ConfigurationError(
                f"only verdicts on alerts are learned, and this gate judges {settings.kind}s"
            )
        self._settings, self._embedder = settings, cache(partial(make_embedder, settings))
        self._warnings = Warnings()
        self._concerns: list[str] = []
        self._folder: Fitted | None = None
        self._base = self._configured_history()
        self._max_miss = settings.max_miss

    def run(self, ledger: Ledger) -> tuple[Fitted, Report]:
        approvals = load_approvals(self._settings.approvals, open_home(self._settings.home))
        with ledger.reading() as connection:
            gathered = training_data.without_unmapped(training_data.gather(connection, approvals), self._base)
            number = promotions.in_force(connection)
            against, current = judge_store.version_of(connection, number), self._current(connection, number)
            earlier = judge_store.get(connection, number).report if number != CONFIGURED else None
            if self._settings.history is None and (
                configured := judge_store.version_of(connection, CONFIGURED)
            ):
                # Wherever the refit is run, the service has left its own history's judge in the database.
                self._folder = stored_judge(connection, CONFIGURED, configured)
                self._warnings.notices.append(
                    "it keeps the routines of the history that the service was given"
                )
            had_history = judge_store.version_of(connection, CONFIGURED) or (earlier and earlier.history)
            if had_history and not self._base and not (self._folder and self._folder.routines):
                self._concerns.append(
                    "it has learned nothing of the configured history; refit with --history and the exports"
                )
            elif self._folder and self._folder.precedents:
                self._concerns.append(
                    "it lacks the configured history's precedent judge; refit with --history and the exports"
                )
        if not (taught := gathered.usable):
            raise InputError("; ".join(["no benign or malicious verdict can be learned", *gathered.notices]))

        candidate, holds_everything = self._fit(taught)
        if holds_everything:
            self._concerns.append("it holds every alert")
        comparison = self._compare(current, taught, earlier.taught_until if earlier else None)
        misses = trial.misses(_closes(current, taught), _closes(self._judges_of(candidate), taught), taught)
        return candidate, Report(
            against=against,
            history=len(training_data.not_judged_again(self._base, taught)),
            verdicts=len(taught),
            taught_until=taught[-1].time,
            comparison=comparison,
            misses=misses,
            concerns=[*self._concerns, *trial.ways_worse(comparison, misses)],
            notices=[*self._warnings.notices, *gathered.notices, *candidate.warnings],
        )

    def _configured_history(self) -> list[Precedent]:
        path = self._settings.history
        if path is None:
            return []
        if Fitted.is_in(path):
            self._folder = Fitted.load(path)
            self._warnings.notices.append(f"{path} is already fitted, so only its routines can be kept")
            return []
        precedents = load_history(path, self._settings, self._warnings).precedents
        if self._warnings.unreadable:
            raise InputError(str(self._warnings.unreadable[0]))
        return precedents

    def _current(self, connection: Connection, number: int) -> HistoryJudges:
        if version := judge_store.version_of(connection, number):
            try:
                current = stored_judge(connection, number, version)
                self._max_miss = self._settings.max_miss or current.asked_miss
                return self._judges_of(current)
            except ConfigurationError as error:  # A refit is the way out of this, so it must go on.
                self._concerns.append(f"the judge in force was taken to hold everything: {error}")
                return HistoryJudges()
        return without_history()

    def _compare(
        self, current: HistoryJudges, taught: Sequence[TrainingExample], known_until: datetime | None
    ) -> trial.Comparison | None:
        """The candidate learns every verdict, so its twin is tested: the same fit, less those set aside."""
        known = {name for each in self._base for name in training_data.names_of(each.case)}
        new = [
            each
            for each in taught
            if (known_until is None or each.time > known_until)
            and known.isdisjoint(training_data.names_of(each.case))
        ]
        tested = trial.held_out(new)
        if not (reason := trial.too_few(tested)):
            aside = {each.assessment_id for each in tested}
            rest = [each for each in taught if each.assessment_id not in aside]
            twin, holds_everything = self._fit(rest)
            if not holds_everything:
                scores = (
                    trial.score(_closes(each, rest), tested) for each in (current, self._judges_of(twin))
                )
                return trial.Comparison(*scores)
            reason = "without the verdicts set aside, the fit holds every alert"
        self._concerns.append(f"it could not be compared: {reason}")
        return None

    def _fit(self, taught: Sequence[TrainingExample]) -> tuple[Fitted, bool]:
        """Also whether it would hold every alert, even with the verdicts."""
        base = training_data.not_judged_again(self._base, taught)
        whole, _ = fit([*base, *(each.precedent for each in taught)], self._embedder, max_miss=self._max_miss)
        if self._folder is None or self._folder.routines is None:
            return replace(whole, routines=Routines.learn(base)), whole.holds_everything
        formats = tuple(sorted({*whole.formats, *self._folder.formats}))
        fitted = replace(whole, routines=self._folder.routines, formats=formats)
        return fitted, whole.holds_everything and fitted.holds_everything

    def _judges_of(self, fitted: Fitted) -> HistoryJudges:
        return judges_of(fitted, self._settings)


def _closes(judges: HistoryJudges, taught: Sequence[TrainingExample]) -> trial.Closes:
    """As the judges would in a gate that has these verdicts."""
    if (routine := judges.routine) is None:
        return judges.closes
    by_rule = defaultdict(list)
    for each in taught:
        by_rule[each.case.format, each.case.rule].append(each.precedent)
    changed = {rule: extended(routine.history_of(rule), own) for rule, own in by_rule.items()}
    return judges._replace(routine=routine.with_rules(changed)).closes


def _beat(ledger: Ledger, number: int) -> None:
    with suppress(LedgerError), ledger.transaction() as transaction:
        judge_store.beat(transaction.connection, number)

"""Fits a candidate on the history and the verdicts, and finds out whether it is any better."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, partial

from sqlalchemy import Connection

from demur.authority import load_approvals
from demur.core.case import Kind, Precedent
from demur.core.errors import ConfigurationError, DemurError, InputError, LedgerError
from demur.files.home import open_home
from demur.gate.history import load_history, seat_fitted
from demur.gate.parts import Remarks, make_embedder
from demur.judges.fitted import Fitted, fit
from demur.ledger import Ledger
from demur.review.learning import lessons, promotions, shelf, trial
from demur.review.learning.lessons import Lesson
from demur.review.learning.shelf import CONFIGURED, Report, State
from demur.settings import Settings

_BEAT_SECONDS = 10


def refit(ledger: Ledger, settings: Settings, number: int) -> None:
    """`number` is from `shelf.claim`. However this ends, that judge's row says how."""
    try:
        with _heartbeat(ledger, number):
            candidate, report = _Refit(settings).run(ledger)
        with ledger.transaction() as book:
            kept = promotions.ever_promoted(book.connection)
            for earlier in shelf.latest(book.connection, number):
                if earlier.state is State.READY and earlier.number not in kept:
                    shelf.discard(book.connection, earlier.number)
            shelf.finish(book.connection, number, candidate, report)
    except BaseException as error:  # Another library's message might quote evidence.
        problem = str(error) if isinstance(error, DemurError) else f"stopped by {type(error).__name__}"
        with ledger.transaction() as book:
            shelf.fail(book.connection, number, problem.replace("\0", "").encode(errors="replace").decode())
        raise


class _Refit:
    def __init__(self, settings: Settings) -> None:
        if settings.kind is not Kind.ALERT:
            raise ConfigurationError(
                f"only verdicts on alerts are learned, and this gate judges {settings.kind}s"
            )
        self._settings, self._embedder = settings, cache(partial(make_embedder, settings))
        self._remarks = Remarks()
        self._concerns: list[str] = []
        self._base = self._configured_history()
        self._max_miss = settings.max_miss

    def run(self, ledger: Ledger) -> tuple[Fitted, Report]:
        approvals = load_approvals(self._settings.approvals, open_home(self._settings.home))
        with ledger.reading() as connection:
            gathered = lessons.without_unmapped(lessons.gather(connection, approvals), self._base)
            number = promotions.in_force(connection)
            against, current = shelf.version_of(connection, number), self._current(connection, number)
            earlier = shelf.get(connection, number).report if number != CONFIGURED else None
            if not self._base and (shelf.version_of(connection, CONFIGURED) or (earlier and earlier.history)):
                self._concerns.append(
                    "it has learned nothing of the configured history; refit with --history and the exports"
                )
        if not (taught := gathered.usable):
            raise InputError("; ".join(["no benign or malicious verdict can be learned", *gathered.notices]))

        history = lessons.merged(self._base, taught)
        candidate = self._fit(history)
        if candidate.holds_everything:
            self._concerns.append("it holds every alert")
        comparison = self._compare(current, taught, earlier.taught_until if earlier else None)
        misses = trial.misses(current, self._closes(candidate), taught)
        return candidate, Report(
            against=against,
            history=len(history) - len(taught),
            verdicts=len(taught),
            taught_until=taught[-1].time,
            comparison=comparison,
            misses=misses,
            concerns=[*self._concerns, *trial.ways_worse(comparison, misses)],
            notices=[*self._remarks.notices, *gathered.notices, *candidate.warnings],
        )

    def _configured_history(self) -> list[Precedent]:
        path = self._settings.history
        if path is None:
            return []
        if Fitted.is_in(path):
            self._remarks.notices.append(f"{path} is already fitted, and has no cases to add the verdicts to")
            return []
        precedents = load_history(path, self._settings, self._remarks).precedents
        if self._remarks.unreadable:
            raise InputError(str(self._remarks.unreadable[0]))
        return precedents

    def _current(self, connection: Connection, number: int) -> trial.Closes:
        if version := shelf.version_of(connection, number):
            try:
                current = shelf.fitted(connection, number, version)
                self._max_miss = self._settings.max_miss or current.asked_miss
                return self._closes(current)
            except ConfigurationError as error:  # A refit is the way out of this, so it must go on.
                self._concerns.append(f"the judge in force was taken to hold everything: {error}")
        return lambda cases: [False] * len(cases)

    def _compare(
        self, current: trial.Closes, taught: Sequence[Lesson], known_until: datetime | None
    ) -> trial.Comparison | None:
        """The candidate learns every verdict, so its twin is tested: the same fit, less those set aside."""
        known = {name for each in self._base for name in lessons.names_of(each.case)}
        new = [
            each
            for each in taught
            if (known_until is None or each.time > known_until)
            and known.isdisjoint(lessons.names_of(each.case))
        ]
        tested = trial.held_out(new)
        if not (reason := trial.too_few(tested)):
            aside = {each.assessment_id for each in tested}
            rest = [each for each in taught if each.assessment_id not in aside]
            twin = self._fit(lessons.merged(self._base, rest))
            if not twin.holds_everything:
                return trial.Comparison(trial.score(current, tested), trial.score(self._closes(twin), tested))
            reason = "without the verdicts set aside, the fit holds every alert"
        self._concerns.append(f"it could not be compared: {reason}")
        return None

    def _fit(self, history: Sequence[Precedent]) -> Fitted:
        return fit(history, self._embedder, max_miss=self._max_miss)[0]

    def _closes(self, fitted: Fitted) -> trial.Closes:
        return seat_fitted(fitted, self._settings).closes


@contextmanager
def _heartbeat(ledger: Ledger, number: int) -> Iterator[None]:
    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with suppress(LedgerError), ledger.transaction() as book:
                shelf.beat(book.connection, number)

    done, thread = threading.Event(), threading.Thread(target=beat, name="demur-refit", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()

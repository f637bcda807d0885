"""Turns the operator's history into judges, leaving out what demur must not learn from."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec

from demur import __version__
from demur.authority import load_approvals
from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case, Kind
from demur.core.errors import ConfigurationError, InputError
from demur.core.hearing import Status
from demur.files.home import open_home
from demur.gate.history_judges import HistoryJudges, judges_of
from demur.gate.lessons import as_read
from demur.gate.parts import Remarks, make_action_reader, make_embedder, make_reader
from demur.judges.fitted import FORMAT, Fitted, fit
from demur.ledger import Ledger
from demur.readers.history import History, LeftOut, identity, read_history
from demur.readers.sources import STDIN, name_of
from demur.readers.verdict_file import ONLY_A_STATUS, VerdictFile
from demur.readers.verdicts import Verdict
from demur.settings import Settings


def make_history_judges(history: Path, settings: Settings, remarks: Remarks) -> HistoryJudges:
    fitted = _fitted(history, settings, remarks)
    judges = seat_fitted(fitted, settings)
    remarks.notices += fitted.warnings
    if fitted.routines is None and settings.kind is Kind.ALERT and settings.new_rules != "judge":
        remarks.notices.append(f"{history} knows no routines, so it closes nothing; run `demur fit` again")
    if settings.new_rules == "judge" and not fitted.precedents:
        remarks.notices.append("--new-rules judge has no effect: the history has too few distinct attacks")
    return judges


def seat_fitted(fitted: Fitted, settings: Settings) -> HistoryJudges:
    embedder = partial(make_embedder, settings)
    return judges_of(fitted, embedder, kind=settings.kind, judge_new_rules=settings.new_rules == "judge")


def load_history(path: Path, settings: Settings, remarks: Remarks) -> History:
    verdicts = None
    if settings.kind is Kind.ACTION:
        from demur.actions.files import read_action_history

        history = read_action_history(path, make_action_reader(settings).from_record)
    else:
        reader = make_reader(settings)
        verdicts = VerdictFile.read(settings.verdicts, reader) if settings.verdicts else None
        with Ledger(open_home(settings.home), settings.database) as ledger, ledger.permits() as permits:
            own = _OwnRecord(settings, ledger, permits)
            history = read_history(path, reader, verdicts, screen=own.screen, recall=own.recall)
    name = name_of(path)
    if not history.precedents:
        raise InputError(f"no usable history. {_why_empty(name, history, verdicts)}")
    remarks.unreadable += history.unreadable
    remarks.notices += map(str, history.notices)
    mapped = [each for each in history.precedents if each.case.format != UNKNOWN_FORMAT]
    if unmapped := len(history.precedents) - len(mapped):
        # To the judge all such records are one source, so one stray row would vouch for any JSON at all.
        fate = "were left out" if mapped else "are judged by their text alone, as one source with no rules"
        remarks.notices.append(f"{name}: {unmapped:,} records fit no trust map, and {fate}; see --map")
        history.precedents = mapped or history.precedents
    remarks.notices += [f"{name}: left out {part}" for part in _left_out(history)]
    if verdicts and settings.verdicts:
        remark_on_verdicts(settings.verdicts, verdicts, remarks)
    return history


def remark_on_verdicts(path: Path, verdicts: VerdictFile, remarks: Remarks) -> None:
    remarks.unreadable += verdicts.unreadable
    remarks.notices += map(str, verdicts.notices)
    if verdicts.undetermined:
        remarks.notices.append(
            f"{name_of(path)}: left out {verdicts.undetermined:,} records {LeftOut.UNDETERMINED}"
        )
    if unmatched := verdicts.unmatched():
        remarks.notices.append(
            f"{len(unmatched):,} verdicts match no alert; the first is in {unmatched[0].place}"
        )


class _OwnRecord:
    """What demur has itself closed or seen approved. Learning from that would let a mistake vouch for itself."""

    def __init__(
        self, settings: Settings, ledger: Ledger, permits: Callable[[str], list[Assessment]]
    ) -> None:
        self._approvals = load_approvals(settings.approvals, open_home(settings.home))
        self._now = datetime.now(UTC)
        self._ledger, self._permits = ledger, permits

    def screen(self, case: Case, verdict: Verdict) -> LeftOut | None:
        if any(
            approval.mismatch(case, self._now) is None for approval in self._approvals.approvals_for(case)
        ):
            return LeftOut.APPROVED_TEST
        permits = [each for each in self._permits(case.id) if identity(each.hearing.case) == identity(case)]
        if any(each.decision.status is Status.APPROVED for each in permits):
            return LeftOut.APPROVED_TEST
        # A permit given after the file was saved cannot have caused its verdict.
        if verdict.exported and permits and permits[0].hearing.now < self._saved(verdict.place.file):
            return LeftOut.OWN_CLOSURE
        return None

    def recall(self, assessment_id: str) -> Case:
        return as_read(self._ledger.get(assessment_id).hearing.case)

    def _saved(self, file: str) -> datetime:
        if file == name_of(STDIN):
            return self._now
        return datetime.fromtimestamp(Path(file).stat().st_mtime, UTC)


def _left_out(history: History) -> list[str]:
    return [f"{count:,} records {reason}" for reason, count in sorted(history.left_out.items())]


def _why_empty(name: str, history: History, verdicts: VerdictFile | None) -> str:
    if history.unreadable:
        return str(history.unreadable[0])
    if history.left_out.keys() & {LeftOut.OWN_CLOSURE, LeftOut.APPROVED_TEST}:
        return f"{name}: left out {', '.join(_left_out(history))}"
    if verdicts:
        return f"{name}: no verdict names the id of any of its alerts or incidents"
    cause = ONLY_A_STATUS if history.only_a_status else "no record has a verdict"
    return f"{name}: {cause}. Add a verdict column, give --verdicts FILE, or run `demur label`"


def _fitted(path: Path, settings: Settings, remarks: Remarks) -> Fitted:
    if Fitted.is_in(path):
        fitted = Fitted.load(path)
        if settings.max_miss not in (None, fitted.max_miss):
            was = f"for --max-miss {fitted.max_miss}" if fitted.max_miss else "with no --max-miss"
            raise ConfigurationError(f"{path} was fitted {was}; fit again to change it")
        if settings.verdicts:
            remarks.notices.append(f"{path} is already fitted, so {settings.verdicts} was not read")
        return fitted

    # Keyed on the cases as read, so that an edited trust map also leads to a new fit.
    precedents = load_history(path, settings, remarks).precedents
    key = hashlib.sha256(
        msgspec.json.encode((__version__, FORMAT, settings.embedding_model, settings.max_miss))
    )
    for precedent in precedents:
        key.update(msgspec.json.encode(precedent))
    cached = open_home(settings.home) / "cache" / "judges" / key.hexdigest()[:32]
    try:
        return Fitted.load(cached)
    except ConfigurationError:
        fitted, _ = fit(precedents, partial(make_embedder, settings), max_miss=settings.max_miss)
        fitted.save(cached)
        return fitted

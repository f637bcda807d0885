"""Loads the operator's history, leaving out what demur must not learn from."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case, as_read
from demur.core.decision import Status
from demur.core.errors import InputError
from demur.files.home import open_home
from demur.files.reading.documents import Warnings
from demur.files.reading.sources import STDIN, name_of
from demur.kinds.alerts.history.reader import History, LeftOut, identity, read_history
from demur.kinds.alerts.history.verdict_file import ONLY_A_STATUS, VerdictFile
from demur.kinds.alerts.history.verdicts import Verdict
from demur.kinds.alerts.reading.reader import make_reader
from demur.settings import Settings
from demur.store.approvals import load_approvals
from demur.store.ledger import Ledger


def load_history(path: Path, settings: Settings, warnings: Warnings) -> History:
    reader = make_reader(settings)
    verdicts = VerdictFile.read(settings.verdicts, reader) if settings.verdicts else None
    with Ledger(open_home(settings.home), settings.database) as ledger, ledger.permits() as permits:
        own = _OwnRecord(settings, ledger, permits)
        history = read_history(path, reader, verdicts, screen=own.screen, recall=own.recall)
    name = name_of(path)
    if not history.precedents:
        raise InputError(f"no usable history. {_why_empty(name, history, verdicts)}")
    warnings.unreadable += history.unreadable
    warnings.notices += history.notices
    mapped = [each for each in history.precedents if each.case.format != UNKNOWN_FORMAT]
    if unmapped := len(history.precedents) - len(mapped):
        # To the judge all such records are one source, so one stray row would vouch for any JSON at all.
        fate = "were left out" if mapped else "are judged by their text alone, as one source with no rules"
        warnings.notices.append(f"{name}: {unmapped:,} records fit no trust map, and {fate}; see --map")
        history.precedents = mapped or history.precedents
    warnings.notices += [f"{name}: left out {part}" for part in _left_out(history)]
    if verdicts and settings.verdicts:
        warn_of_verdicts(settings.verdicts, verdicts, warnings)
    return history


def warn_of_verdicts(path: Path, verdicts: VerdictFile, warnings: Warnings) -> None:
    warnings.unreadable += verdicts.unreadable
    warnings.notices += verdicts.notices
    if verdicts.undetermined:
        warnings.notices.append(
            f"{name_of(path)}: left out {verdicts.undetermined:,} records {LeftOut.UNDETERMINED}"
        )
    if unmatched := verdicts.unmatched():
        warnings.notices.append(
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
        self._is_new = ledger.last_time() is None

    def screen(self, case: Case, verdict: Verdict) -> LeftOut | None:
        if any(
            approval.mismatch(case, self._now) is None for approval in self._approvals.approvals_for(case)
        ):
            return LeftOut.APPROVED_TEST
        if self._is_new:
            return None
        permits = [each for each in self._permits(case.id) if identity(each.inputs.case) == identity(case)]
        if any(each.decision.status is Status.APPROVED for each in permits):
            return LeftOut.APPROVED_TEST
        # A permit given after the file was saved cannot have caused its verdict.
        if verdict.exported and permits and permits[0].inputs.now < self._saved(verdict.place.file):
            return LeftOut.OWN_CLOSURE
        return None

    def recall(self, assessment_id: str) -> Case:
        return as_read(self._ledger.get(assessment_id).inputs.case)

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

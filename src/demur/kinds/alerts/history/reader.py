"""Reads past cases with the verdicts that analysts gave them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Precedent
from demur.core.errors import InputError
from demur.core.findings import Effect
from demur.files.reading.documents import Warnings
from demur.files.text import id_key
from demur.kinds.alerts.history.triaged import Triaged, lacks_alerts, read_triaged
from demur.kinds.alerts.history.verdict_file import VerdictFile
from demur.kinds.alerts.history.verdicts import (
    VERDICT_FIELDS,
    Verdict,
    is_status,
    settle,
    tool_verdicts,
    values_of,
    written_verdict,
)
from demur.kinds.alerts.reading.reader import Reader


class LeftOut(StrEnum):
    UNDETERMINED = "with no settled verdict"
    NOT_ALERTS = "that are not alerts"
    OWN_CLOSURE = "that demur itself closed"
    APPROVED_TEST = "that were approved or a security test"


@dataclass
class History(Warnings):
    precedents: list[Precedent] = field(default_factory=list)
    left_out: Counter[LeftOut] = field(default_factory=Counter)
    only_a_status: bool = False
    """The records say where work stands, and have no field for what was found."""


class _Alert(NamedTuple):
    case: Case
    source: Triaged
    """Without its cases."""
    verdicts: list[Verdict]


Screen = Callable[[Case, Verdict], LeftOut | None]
"""Says why a benign verdict must not be learned from."""
_Recall = Callable[[str], Case] | None
"""Finds the case of an assessment, for demur's own results with a verdict column added."""


def read_history(
    path: Path,
    reader: Reader,
    verdicts: VerdictFile | None = None,
    *,
    screen: Screen = lambda case, verdict: None,
    recall: _Recall = None,
) -> History:
    history, file_name = History(), cache(lambda file: Path(file).name)
    alerts = list(_alerts(path, reader, recall, history))
    shared = shared_ids([alert.case for alert in alerts]) if verdicts else set()
    exported = _exported_verdicts(alerts)
    for case, source, own in alerts:
        try:
            # An export repeats an alert when its state changes, so each copy answers to them all.
            given = [*own, *(exported.get(identity(case), ()) if exported else ())]
            if verdicts:
                given += verdicts.on(case, shared)
            verdict = settle(given)
        except InputError as error:
            history.unreadable.append(source.fault(error))
            continue
        if verdict is None:
            history.left_out[LeftOut.UNDETERMINED] += 1
        elif not verdict.malicious and (reason := _unfit(verdict) or screen(case, verdict)):
            history.left_out[reason] += 1
        else:
            judged_by = file_name(verdict.place.file)
            history.precedents.append(source.sample.precedent(case, verdict.malicious, judged_by))
    history.only_a_status = not history.precedents and not verdicts and _only_a_status(alerts)
    return history


def identity(case: Case) -> tuple[str, str, str]:
    """The same for one alert before and after triage, which changes its digest."""
    return id_key(case.id), case.rule, case.sensor


def shared_ids(cases: Sequence[Case]) -> set[str]:
    """Ids that several different alerts bear."""
    counts = Counter(name for name, *_ in set(map(identity, cases)))
    return {name for name, count in counts.items() if count > 1}


def _alerts(path: Path, reader: Reader, recall: _Recall, history: History) -> Iterator[_Alert]:
    shared: dict[Evidence, Evidence] = {}
    for item in read_triaged(path, reader, history, bare_verdicts=False):
        try:
            found = list(_with_verdicts(item, recall))
        except InputError as error:
            history.unreadable.append(item.fault(error))
            continue
        if not found:
            history.left_out[LeftOut.NOT_ALERTS] += 1
        source = item._replace(cases=[])
        for case, verdicts in found:
            # Most of an alert repeats earlier ones, and a long history is held in memory whole.
            evidence = tuple(map(shared.setdefault, case.evidence, case.evidence))
            yield _Alert(replace(case, evidence=evidence), source, verdicts)


def _with_verdicts(item: Triaged, recall: _Recall) -> Iterator[tuple[Case, list[Verdict]]]:
    written = written_verdict(item.written, item.place)
    cases = item.cases
    if item.assessment_id:
        if recall is None or VERDICT_FIELDS.isdisjoint(name for name, _ in item.written):
            raise InputError(
                "these are demur's own results, and an outcome is no verdict; add a verdict column"
            )
        cases = [recall(item.assessment_id)]
    for case in cases:
        if lacks_alerts(case):
            raise InputError(
                "this incident comes without its alerts; give them as the history, and this as --verdicts"
            )
        if halting := [finding for finding in case.findings if finding.code.effect is Effect.HALT]:
            raise InputError(str(halting[0]))
        yield case, [*tool_verdicts(case, item.place), *([written] if written else [])]


def _exported_verdicts(alerts: list[_Alert]) -> dict[tuple[str, str, str], list[Verdict]]:
    found = defaultdict[tuple[str, str, str], dict[object, Verdict]](dict)
    for case, _, verdicts in alerts:
        for verdict in verdicts:
            if verdict.exported:
                meaning = verdict.malicious, verdict.by_demur, verdict.test, verdict.of_incident
                found[identity(case)].setdefault(meaning, verdict)
    return {name: list(distinct.values()) for name, distinct in found.items()}


def _unfit(verdict: Verdict) -> LeftOut | None:
    if verdict.by_demur:
        return LeftOut.OWN_CLOSURE
    return LeftOut.APPROVED_TEST if verdict.test else None


def _only_a_status(alerts: list[_Alert]) -> bool:
    has_status = False
    for alert in alerts:
        for name, value in (*alert.source.written, *values_of(alert.case.evidence)):
            if name in VERDICT_FIELDS:
                return False
            has_status = has_status or is_status(name, value)
    return has_status

"""Sets what shadow mode would have closed against the verdicts that analysts gave."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.case import Case
from demur.core.decision import Status
from demur.core.errors import InputError
from demur.files.home import open_home
from demur.files.reading.documents import Unreadable, Warnings
from demur.files.reading.sources import name_of
from demur.judges.measure.intervals import Rate
from demur.kinds.alerts.history.loading import warn_of_verdicts
from demur.kinds.alerts.history.reader import identity, shared_ids
from demur.kinds.alerts.history.verdict_file import VerdictFile
from demur.kinds.alerts.history.verdicts import settle
from demur.kinds.alerts.reading.reader import make_reader
from demur.settings import Settings
from demur.store.ledger import Ledger


class Shadowed(NamedTuple):
    assessment_id: str
    case: Case
    """Without its evidence, which would not fit in memory after a long run."""
    would_close: bool


class Score(NamedTuple):
    closed: Rate
    """Of the benign cases."""
    missed: Rate
    """Of the attacks."""


class Comparison(NamedTuple):
    overall: Score
    rules: dict[tuple[str, str], Score]
    """By format and rule: those with misses first, then the busiest."""
    misses: list[Shadowed]
    without_verdict: Rate
    """Of the cases with no verdict, those that would have closed."""


def compare(path: Path, settings: Settings, warnings: Warnings) -> Comparison:
    verdicts = VerdictFile.read(path, make_reader(settings))
    shadowed = _latest_shadowed(settings)
    shared = shared_ids([each.case for each in shadowed])
    judged: list[tuple[Shadowed, bool]] = []
    waiting = []
    own_closures = 0
    for each in shadowed:
        try:
            verdict = settle(verdicts.on(each.case, shared))
        except InputError as error:
            warnings.unreadable.append(Unreadable(name_of(path), None, f"case {each.case.id}: {error}"))
            verdict = None
        if verdict and not verdict.by_demur:
            judged.append((each, verdict.malicious))
        else:
            own_closures += verdict is not None
            waiting.append(each.would_close)
    warn_of_verdicts(path, verdicts, warnings)
    if own_closures:
        warnings.notices.append(f"{name_of(path)}: left out {own_closures:,} closures by demur itself")

    by_rule = defaultdict(list)
    for each, malicious in judged:
        by_rule[each.case.format, each.case.rule].append((each, malicious))
    scores = {rule: _score(by_rule[rule]) for rule in sorted(by_rule)}
    order = sorted(scores, key=lambda rule: (-scores[rule].missed.count, -len(by_rule[rule])))
    return Comparison(
        overall=_score(judged),
        rules={rule: scores[rule] for rule in order},
        misses=[each for each, malicious in judged if malicious and each.would_close],
        without_verdict=Rate.of(waiting),
    )


def _latest_shadowed(settings: Settings) -> list[Shadowed]:
    latest = {}
    with Ledger(open_home(settings.home), settings.database, "read") as ledger:
        for assessment in ledger.assessments():
            if assessment.inputs.shadow:
                case = replace(assessment.inputs.case, evidence=())
                would_close = assessment.decision.status is Status.SHADOWED
                latest[identity(case)] = Shadowed(assessment.id, case, would_close)
    if not latest:
        raise InputError("the ledger has no shadow assessments; run `demur assess --shadow` first")
    return list(latest.values())


def _score(judged: list[tuple[Shadowed, bool]]) -> Score:
    return Score(
        closed=Rate.of([each.would_close for each, malicious in judged if not malicious]),
        missed=Rate.of([each.would_close for each, malicious in judged if malicious]),
    )

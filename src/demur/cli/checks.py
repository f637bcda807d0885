"""Tries each part of a configuration by itself, so that one fault does not hide the next."""

from collections.abc import Callable, Iterator
from contextlib import closing
from enum import StrEnum
from functools import partial
from shlex import quote
from typing import NamedTuple

from msgspec.structs import replace

from demur import kinds
from demur.core.arbiter import is_quorum
from demur.core.case import Case, Evidence
from demur.core.errors import DemurError
from demur.core.opinion import JudgeInfo
from demur.files.home import exposures, open_home
from demur.files.reading.documents import Warnings
from demur.gate.policy import Policy
from demur.judges.backends.specs import is_local
from demur.judges.fitted import Fitted
from demur.judges.models.configured import ModelJudges, family_in, model_notices
from demur.kinds.interface import list_files, refuse_unused_lists
from demur.settings import Settings
from demur.store.approvals import load_approvals
from demur.store.ledger import Ledger


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Check(NamedTuple):
    health: Health
    subject: str
    detail: str


_Results = Iterator[tuple[Health, str]]
_MOST_NAMED = 5


def diagnose(settings: Settings) -> Iterator[Check]:
    infos: list[JudgeInfo] = []
    alone: dict[str, object] = {"generative": [], "decision": None, "protocol": "pair"}
    parts: dict[str, Callable[[], _Results]] = {
        "home": partial(_home, settings),
        "ledger": partial(_ledger, settings),
        "formats": partial(_formats, settings),
        "policy": partial(_policy, settings),
        "lists": partial(_lists, settings),
        "approvals": partial(_approvals, settings),
        "history": partial(_history, settings, infos),
    }
    if settings.history and not settings.qualify_on and not Fitted.is_in(settings.history):
        alone["qualify_on"] = settings.history
    models: list[tuple[str, str, object]] = [("generative", spec, [spec]) for spec in settings.generative]
    models += [("decision", settings.decision, settings.decision)] if settings.decision else []
    for role, spec, value in models:
        parts[f"{role}:{spec}"] = partial(
            _model, settings.model_copy(update=alone | {role: value}), settings, infos
        )
    parts["quorum"] = partial(_quorum, settings, infos)
    for subject, part in parts.items():
        try:
            yield from (Check(health, subject, detail) for health, detail in part())
        except DemurError as error:
            yield Check(Health.PROBLEM, subject, str(error))


def _home(settings: Settings) -> _Results:
    home = open_home(settings.home)
    exposed = list(exposures(home))
    for exposure in exposed[:_MOST_NAMED]:
        yield Health.PROBLEM, f"{exposure}; run chmod -R go= {quote(str(home))}"
    if not exposed:
        yield Health.OK, f"{home} is closed to other users"


def _ledger(settings: Settings) -> _Results:
    with Ledger(open_home(settings.home), settings.database) as ledger:
        with ledger.transaction():
            pass
        result = ledger.verify()
    if result.tampering:
        yield Health.PROBLEM, str(result.tampering)
    else:
        yield Health.OK, f"writable and intact, with {result.entries:,} entries, {ledger.place}"


def _formats(settings: Settings) -> _Results:
    yield Health.OK, ", ".join(kinds.of(settings.kind).reader(settings).formats) or "none is trusted"


def _policy(settings: Settings) -> _Results:
    Policy.load(settings.policy)
    yield Health.OK, f"{settings.policy or 'the default'} is valid"


def _lists(settings: Settings) -> _Results:
    refuse_unused_lists(settings)
    for setting, path in list_files(settings):
        from demur.kinds.alerts.lists.assets import read_assets
        from demur.kinds.alerts.lists.indicators import read_indicators

        warnings = Warnings()
        read, what = (read_assets, "critical names") if setting == "assets" else (read_indicators, setting)
        try:
            yield Health.OK, f"{path} has {len(read(path, warnings)):,} {what}"
        except DemurError as error:
            yield Health.PROBLEM, str(error)
        yield from ((Health.WARNING, notice) for notice in warnings.notices)


def _approvals(settings: Settings) -> _Results:
    notices = load_approvals(settings.approvals, open_home(settings.home)).notices
    yield Health.OK, "every source was read"
    yield from ((Health.WARNING, notice) for notice in notices)


def _history(settings: Settings, infos: list[JudgeInfo]) -> _Results:
    if settings.history is None:
        yield Health.WARNING, "none is given, so only reviewers' verdicts can teach what is routine"
        return
    warnings = Warnings()
    routine, precedent, _ = kinds.of(settings.kind).judges(settings, warnings)
    if routine:
        infos.append(routine.info)
        known = routine.benign_rules
        yield Health.OK if known else Health.PROBLEM, f"{known:,} rules have routines"
    if precedent:
        [probe] = precedent.evaluate(
            [Case(id="doctor", evidence=(Evidence("text", "is the embedding model usable"),))]
        )
        infos.append(precedent.info)
        yield (Health.OK, "calibrated") if probe.rationale else (Health.PROBLEM, "not calibrated")
    yield from ((Health.PROBLEM, str(each)) for each in warnings.unreadable)
    yield from ((Health.WARNING, notice) for notice in warnings.notices)


def _model(settings: Settings, whole: Settings, infos: list[JudgeInfo]) -> _Results:
    kind, warnings = kinds.of(settings.kind), Warnings()
    exam = kind.exam(settings, warnings)
    yield from ((Health.PROBLEM, str(each)) for each in warnings.unreadable)
    # Cached replies would hide an expired key or a dead server. A model in this process has neither.
    afresh = {} if all(map(is_local, settings.models)) else {"cache_days": 0}
    with closing(ModelJudges(settings.model_copy(update=afresh), exam)) as models:
        (runner,) = models.panel.runners
        measure, _ = models.measure(runner, settings.kind, kind.briefing)
    family = family_in(whole, settings.models[0])
    infos.append(replace(runner.info, family=family, qualified=measure.qualifies))
    if measure.failures:
        yield Health.PROBLEM, f"it {measure}. {measure.failures[0]}"
    elif measure.qualifies:
        yield (
            Health.OK,
            f"of the {family or 'unknown'} family, and qualified for {settings.kind}s: it {measure}",
        )
    else:
        yield Health.WARNING, f"not qualified for {settings.kind}s, so it can only object: it {measure}"


def _quorum(settings: Settings, infos: list[JudgeInfo]) -> _Results:
    yield from ((Health.WARNING, notice) for notice in model_notices(settings, infos))
    if is_quorum(tuple(infos)):
        yield Health.OK, "the judges can permit where policy lets them"
    else:
        need = "a calibrated history, or two qualified models of different families"
        yield Health.WARNING, f"only approvals and policy rules can permit; judges need {need}"

"""Builds the gate's parts from settings."""

import os
from collections.abc import Collection, Sequence
from datetime import timedelta
from pathlib import Path

from demur.authority import ApprovalSource, load_approvals
from demur.core.case import Kind
from demur.core.errors import ConfigurationError
from demur.delegation.check import ChainCheck
from demur.files.home import open_home
from demur.gate.history import make_history_judges
from demur.gate.history_judges import HistoryJudges, without_history
from demur.gate.parts import Remarks, make_action_reader, make_reader
from demur.gate.pipeline import Pipeline, StateCheck
from demur.gate.terms import terms_of
from demur.ledger import Ledger
from demur.policy import Policy
from demur.readers.interface import CaseReader
from demur.settings import CONFIG_NAME, Settings


def assemble(
    settings: Settings,
    remarks: Remarks,
    lookups: Sequence[ApprovalSource] = (),
    *,
    ledger_home: Path | None = None,
) -> tuple[CaseReader, Pipeline]:
    home = open_home(settings.home)
    policy = Policy.load(settings.policy)
    approvals = load_approvals(settings.approvals, home)
    remarks.notices += approvals.notices
    if settings.config is None and Path(CONFIG_NAME).is_file():
        remarks.notices.append(
            f"./{CONFIG_NAME} is ignored for {settings.kind}s; name it with --config if you trust it"
        )
    if settings.github_pr is not None:
        lookups = [*lookups, _owner_reviews(settings.github_pr, settings)]
    judges = without_history() if settings.kind is Kind.ALERT else HistoryJudges()
    if settings.history is not None and settings.kind is Kind.CHANGE:
        remarks.notices.append(
            "the history is not used: word statistics cannot tell a secure change from an insecure one"
        )
    elif settings.history is not None:
        judges = make_history_judges(settings.history, settings, remarks)
    elif settings.verdicts is not None:
        raise ConfigurationError("--verdicts needs --history, the export of the alerts that they judge")
    reader = _case_reader(settings, judges.fitted.formats if judges.fitted else None)
    pipeline = Pipeline(
        ledger=Ledger(ledger_home, database="") if ledger_home else Ledger(home, settings.database),
        policy=policy,
        approvals=approvals,
        lookups=lookups,
        shadow=settings.shadow,
        attack_hold=timedelta(hours=settings.hold_hours),
        terms=terms_of(settings),
        history=judges,
        state_checks=[ChainCheck(home), *_conduct(reader)] if settings.kind is Kind.ACTION else [],
    )
    if settings.generative or settings.decision:
        from demur.gate.seating import SeatedModels, seating_notices

        pipeline.models = SeatedModels(settings)
        remarks.notices += seating_notices(settings, pipeline.seats)
    return reader, pipeline


def _conduct(reader: CaseReader) -> list[StateCheck]:
    from demur.actions.reader import ActionReader
    from demur.conduct import Conduct

    if isinstance(reader, ActionReader) and reader.manifest.limits.need_state:
        return [Conduct(reader.manifest)]
    return []


def _owner_reviews(pull_request: str, settings: Settings) -> ApprovalSource:
    from demur.authority.github import OwnerReviews
    from demur.authority.github_api import GitHubApi

    if settings.kind is not Kind.CHANGE:
        raise ConfigurationError("a pull request's reviews approve changes; add --kind change")
    api = GitHubApi(os.getenv("GITHUB_API_URL", ""), os.getenv("GITHUB_TOKEN", ""), settings.timeout)
    return OwnerReviews(pull_request, api)


def _case_reader(settings: Settings, history_formats: Collection[str] | None) -> CaseReader:
    if settings.kind is not Kind.CHANGE:
        if settings.scan_before or settings.scan_after:
            raise ConfigurationError("scans are evidence about changes; add --kind change")
        return (
            make_action_reader(settings)
            if settings.kind is Kind.ACTION
            else make_reader(settings, history_formats)
        )
    from demur.changes.reader import ChangeReader

    if settings.each_commit and settings.scan_after:
        raise ConfigurationError("a scan describes one change, so it cannot be used with --each-commit")
    return ChangeReader(
        description=settings.description.read_text("utf-8-sig", "backslashreplace")
        if settings.description
        else "",
        scans_before=settings.scan_before,
        scans_after=settings.scan_after,
        each_commit=settings.each_commit,
    )

"""Builds the gate's parts from settings."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from demur.authority import ApprovalSource, load_approvals
from demur.core.case import UNKNOWN_FORMAT
from demur.core.errors import ConfigurationError, InputError
from demur.files.home import open_home
from demur.gate.pipeline import Pipeline
from demur.ledger import Ledger
from demur.policy import Policy
from demur.readers import Reader, Unreadable
from demur.readers.history import History, read_history
from demur.settings import DEFAULT_MAX_MISS, Settings

if TYPE_CHECKING:  # numpy and ONNX Runtime load only when there is a history to judge by.
    from demur.judges.precedent import Fitted, PrecedentJudge
    from demur.models.embedding import Embedder


@dataclass
class Remarks:
    """What the user should hear about their configuration."""

    notices: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def assemble(
    settings: Settings, remarks: Remarks, lookups: Sequence[ApprovalSource] = ()
) -> tuple[Reader, Pipeline]:
    home = open_home(settings.home)
    policy = Policy.load(settings.policy)
    approvals = load_approvals(settings.approvals, home)
    remarks.notices += approvals.notices
    precedent = None
    history_formats = None
    if settings.history is not None:
        precedent, history_formats = make_precedent_judge(settings.history, settings, remarks)
    reader = make_reader(settings, history_formats)
    pipeline = Pipeline(
        ledger=Ledger(home),
        policy=policy,
        approvals=approvals,
        lookups=lookups,
        shadow=settings.shadow,
        precedent=precedent,
    )
    if settings.generative or settings.decision:
        from demur.gate.seating import SeatedModels, seating_notices

        pipeline.models = SeatedModels(settings)
        remarks.notices += seating_notices(settings, pipeline.seats)
    return reader, pipeline


def make_precedent_judge(
    history: Path, settings: Settings, remarks: Remarks
) -> tuple["PrecedentJudge", set[str]]:
    """The judge, and the formats of its history."""
    from demur.judges.precedent import PrecedentJudge

    embedder = make_embedder(settings)
    fitted = _fitted(history, settings, embedder, remarks)
    remarks.notices += fitted.warnings
    judge = PrecedentJudge(fitted, embedder, judge_new_rules=settings.new_rules == "judge")
    return judge, {source.partition("@")[0] for source in fitted.sources}


def make_reader(settings: Settings, history_formats: Collection[str] | None = None) -> Reader:
    formats = settings.formats or history_formats
    return Reader(kind=settings.kind, formats=formats, maps=settings.maps, zone=settings.timezone)


def make_embedder(settings: Settings) -> "Embedder":
    from demur.models.embedding import Embedder

    return Embedder(open_home(settings.home) / "cache", settings.embedding_model)


def load_history(path: Path, settings: Settings, remarks: Remarks) -> History:
    history = read_history(path, make_reader(settings))
    if not history.precedents:
        cause = history.unreadable[0] if history.unreadable else f"{path}: no record has a verdict"
        raise InputError(f"no usable history. {cause}")
    remarks.unreadable += history.unreadable
    mapped = [each for each in history.precedents if each.case.format != UNKNOWN_FORMAT]
    if unmapped := len(history.precedents) - len(mapped):
        # To the judge all such records are one source, so one stray row would vouch for any JSON at all.
        fate = "were left out" if mapped else "are judged by their text alone, as one source with no rules"
        remarks.notices.append(f"{path}: {unmapped:,} records fit no trust map, and {fate}; see --map")
        history.precedents = mapped or history.precedents
    if history.undetermined:
        remarks.notices.append(f"{path}: left out {history.undetermined:,} records with no settled verdict")
    return history


def _fitted(path: Path, settings: Settings, embedder: "Embedder", remarks: Remarks) -> "Fitted":
    from demur.judges.precedent import ALGORITHM, Fitted, fit

    if path.is_dir():
        fitted = Fitted.load(path)
        if settings.max_miss not in (None, fitted.max_miss):
            raise ConfigurationError(
                f"{path} was fitted for --max-miss {fitted.max_miss}; fit again to change it"
            )
        return fitted

    # Keyed on the cases as read, so that an edited trust map also leads to a new fit.
    precedents = load_history(path, settings, remarks).precedents
    max_miss = settings.max_miss or DEFAULT_MAX_MISS
    key = hashlib.sha256(msgspec.json.encode((ALGORITHM, settings.embedding_model, max_miss)))
    for precedent in precedents:
        key.update(msgspec.json.encode(precedent))
    cached = open_home(settings.home) / "cache" / "judges" / key.hexdigest()[:32]
    try:
        return Fitted.load(cached)
    except ConfigurationError:
        fitted, _ = fit(precedents, embedder, max_miss=max_miss)
        fitted.save(cached)
        return fitted

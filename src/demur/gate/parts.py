"""The parts of a pipeline that come from files, and how each is made anew while the others stay."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace as replace_fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from demur.core.errors import ConfigurationError, InputError
from demur.files.reading.documents import Warnings
from demur.gate.pipeline import Pipeline
from demur.gate.policy import Policy
from demur.judges.fitted import Fitted
from demur.kinds.interface import list_files
from demur.settings import FITTED, Settings, fitted_folder


class Part(NamedTuple):
    paths: list[Path]
    read: Callable[[Pipeline, Warnings, list[Path]], dict[str, Any]]
    """The pipeline's new fields, given which of the paths have changed."""


def parts_of(settings: Settings) -> Iterator[Part]:
    """The quickest to read come first."""
    if settings.policy:
        yield Part([settings.policy], _policy)
    for setting, path in list_files(settings):
        yield Part([path], partial(_list, setting))
    # One part, since the maps say how a history is read, and the history says which maps are allowed.
    if paths := [*reading_files(settings), *filter(None, [settings.history, settings.verdicts])]:
        yield Part(paths, _reader_and_history)
    if settings.decision and settings.decision.startswith(FITTED):
        yield Part([fitted_folder(settings.decision)], _fitted_model)


def reading_files(settings: Settings) -> list[Path]:
    if settings.kind.is_call:
        return [settings.manifest] if settings.manifest else []
    return settings.maps if settings.kind.is_event else []


def edited_policy(path: Path | None) -> Policy:
    policy = Policy.load(path)
    if not policy.has_rules:  # As when a writer has got no further than the opening comment.
        raise ConfigurationError(f"{path}: the policy has no rules")
    return policy


def _policy(pipeline: Pipeline, warnings: Warnings, changed: list[Path]) -> dict[str, Any]:
    return {"policy": edited_policy(changed[0])}


def _list(setting: str, pipeline: Pipeline, warnings: Warnings, changed: list[Path]) -> dict[str, Any]:
    return {"lists": pipeline.lists.with_file(setting, changed[0], warnings)}


def _reader_and_history(pipeline: Pipeline, warnings: Warnings, changed: list[Path]) -> dict[str, Any]:
    settings, history = pipeline.settings, pipeline.history
    if settings.history and (settings.history in changed or not Fitted.is_in(settings.history)):
        history = pipeline.kind.judges(settings, warnings)
    if warnings.unreadable:
        raise InputError(str(warnings.unreadable[0]))
    reader = pipeline.kind.reader(settings, history.fitted.formats if history.fitted else None)
    return {"reader": reader, "history": history}


def _fitted_model(pipeline: Pipeline, warnings: Warnings, changed: list[Path]) -> dict[str, Any]:
    """The other models keep their connections, weights and budget."""
    from demur.judges.models.configured import ModelJudges, family_in

    settings, models = pipeline.settings, pipeline.models
    if models is None or settings.decision is None:
        return {}
    *others, old = models.panel.runners
    with closing(ModelJudges(settings.model_copy(update={"generative": []}))) as alone:
        [new] = alone.panel.runners
    info = replace(old.info, family=family_in(settings, settings.decision))
    return {"models": models.varied(runners=[*others, replace_fields(new, info=info)])}

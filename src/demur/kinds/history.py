"""From a file of past verdicts to judges, for any kind of case."""

import hashlib
import re
import tomllib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from demur import __version__
from demur.core.case import Case, Precedent
from demur.core.errors import ConfigurationError, InputError
from demur.files.home import open_home
from demur.files.reading.documents import Unreadable, Warnings
from demur.files.reading.fields import DuplicateKeys
from demur.files.reading.sources import name_of
from demur.judges.fitted import FORMAT, Fitted, fit
from demur.judges.from_history import HistoryJudges, judges_of, make_embedder
from demur.settings import Settings

Load = Callable[[Path, Settings, Warnings], list[Precedent]]


_BETWEEN_WORDS = re.compile(r"[\s_:,()\-\u2013\u2014]+")


def word_key(value: str) -> str:
    return _BETWEEN_WORDS.sub("", value).casefold()


_TABLE = tomllib.loads(Path(__file__).with_name("labels.toml").read_text(encoding="utf-8"))
TESTS, UNSETTLED = (frozenset(map(word_key, _TABLE[name])) for name in ("tests", "unsettled"))
MEANINGS: dict[str, str] = {word_key(word): name for name, words in _TABLE["words"].items() for word in words}
MEANINGS |= dict.fromkeys(TESTS, "test") | dict.fromkeys(UNSETTLED, "undetermined")


def is_malicious(verdict: object) -> bool | None:
    """None means undetermined; anything unfamiliar is refused."""
    text = "" if verdict is None else str(verdict)
    if (meaning := MEANINGS.get(word_key(text))) is None:
        raise unknown_verdict(text)
    return None if meaning == "undetermined" else meaning == "malicious"


def unknown_verdict(text: str, advice: str = "") -> InputError:
    return InputError(
        f"unknown verdict {text[:60]!r}; {advice}use malicious (TP) or benign (FP, benign positive)"
    )


def judges(settings: Settings, load: Load, warnings: Warnings) -> HistoryJudges:
    if (path := settings.history) is None:
        if settings.verdicts is not None:
            raise ConfigurationError("--verdicts needs --history, the export of the alerts that they judge")
        return HistoryJudges()
    fitted = _fitted(path, load, settings, warnings)
    warnings.notices += fitted.warnings
    if fitted.routines is None and settings.kind.is_event and settings.new_rules != "judge":
        warnings.notices.append(f"{path} knows no routines, so it closes nothing; run `demur fit` again")
    if settings.new_rules == "judge" and not fitted.precedents:
        warnings.notices.append("--new-rules judge has no effect: the history has too few distinct attacks")
    return judges_of(fitted, settings)


def labelled(
    path: Path,
    rows: Iterable[tuple[int, dict[str, Any] | str] | Unreadable],
    to_case: Callable[[Any], Case],
    warnings: Warnings,
) -> list[Precedent]:
    """From rows of `{"label", "record"}`."""
    name, precedents, unreadable, unsettled = name_of(path), [], [], 0
    for item in rows:
        if isinstance(item, Unreadable):
            unreadable.append(item)
            continue
        line, row = item
        try:
            if (
                isinstance(row, str | DuplicateKeys)
                or "label" not in row
                or not isinstance(row.get("record"), str | dict)
            ):
                raise InputError('expected {"label": ..., "record": ...}')
            if (malicious := is_malicious(row["label"])) is None:
                unsettled += 1
            else:  # A call's id is otherwise random, and one history must always give one judge.
                precedents.append(Precedent(replace(to_case(row["record"]), id=f"line {line}"), malicious))
        except InputError as error:
            unreadable.append(Unreadable(name, line, str(error)))
    if not precedents:
        raise InputError(
            f"no usable history. {unreadable[0] if unreadable else f'{name}: no record has a verdict'}"
        )
    warnings.unreadable += unreadable
    if unsettled:
        warnings.notices.append(f"{name}: left out {unsettled:,} records with no settled verdict")
    return precedents


def _fitted(path: Path, load: Load, settings: Settings, warnings: Warnings) -> Fitted:
    if Fitted.is_in(path):
        fitted = Fitted.load(path)
        if settings.max_miss not in (None, fitted.max_miss):
            was = f"for --max-miss {fitted.max_miss}" if fitted.max_miss else "with no --max-miss"
            raise ConfigurationError(f"{path} was fitted {was}; fit again to change it")
        if settings.verdicts:
            warnings.notices.append(f"{path} is already fitted, so {settings.verdicts} was not read")
        return fitted

    # Keyed on the cases as read, so that an edited trust map also leads to a new fit.
    precedents = load(path, settings, warnings)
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

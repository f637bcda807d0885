"""Holds the pipeline now in force: with the judge that its ledger has promoted, and its files as last edited."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection, select

from demur.core.case import Case
from demur.core.errors import ConfigurationError, LedgerError
from demur.core.opinion import Evaluation, JudgeInfo, Role
from demur.files.reading.documents import Warnings
from demur.files.watching import Watcher
from demur.gate.parts import Part, parts_of
from demur.gate.pipeline import Pipeline
from demur.judges.fitted import Fitted
from demur.judges.from_history import HistoryJudges, judges_of
from demur.store.ledger.notes import Notes
from demur.store.ledger.service_schema import judges

CONFIGURED = 0
"""The number of the judge that the service's own `--history` gives, even where that is none."""

_log = logging.getLogger("demur")


class Change(Struct, frozen=True, kw_only=True):
    action: Literal["promote", "rollback"]
    number: int
    version: str
    replaced: int
    by: str
    time: datetime
    overruled: list[str]
    """The concerns that a forced promotion set aside."""


CHANGES = Notes("judges", Change)


def stored_judge(connection: Connection, number: int, version: str) -> Fitted:
    content = connection.scalar(select(judges.c.content).where(judges.c.number == number))
    found = Fitted.decode(content or b"", f"judge {number}", "refit, or roll back")
    if found.version != version:
        raise ConfigurationError(f"judge {number} is not the one that was recorded; refit, or roll back")
    return found


class Promoted:
    """`pipeline` is replaced and never changed, so a case that is being decided keeps all its parts.

    `configured` is the same, but for any promoted judge. Files are read again only if a `watcher` is given.
    """

    def __init__(self, configured: Pipeline, watcher: Watcher | None = None) -> None:
        self.pipeline = self.configured = configured
        self.number: int | None = CONFIGURED
        self._promoted: HistoryJudges | None = None
        self._swapping, self._reading = threading.Lock(), threading.Lock()
        self._watched = [
            (part, watcher.watch({path: configured.versions[path] for path in part.paths}))
            for part in parts_of(configured.settings)
            if watcher
        ]

    def refresh(self) -> None:
        self.follow_files()
        self.follow_promotions()

    def current(self) -> Pipeline:
        """A judge that cannot be used says so in every case that it holds."""
        with suppress(ConfigurationError):
            self.refresh()
        return self.pipeline

    def follow_files(self) -> None:
        """Make anew each part whose files have changed. A fit may take minutes, in which cases go on."""
        with self._reading:
            for part, watch in self._watched:
                warnings = Warnings()
                if parts := watch.reread(partial(self._read, part, warnings)):
                    self._swap(parts | {"versions": {**self.configured.versions, **watch.in_force}})
                    for notice in warnings.notices:
                        _log.warning("%s", notice)

    def follow_promotions(self) -> None:
        """If the judge in force cannot be used here, this raises, and its cases are held until it can."""
        if not self.configured.kind.learns_from_verdicts:
            return
        with self._swapping:
            with self.configured.ledger.reading() as connection:
                change = CHANGES.last(connection)
            if change is None or change.number == self.number:
                return
            try:
                promoted = None if change.number == CONFIGURED else self._load(change)
                self.pipeline = _judged_by(self.configured, promoted)
                self._promoted, self.number = promoted, change.number
            except LedgerError:
                raise
            except Exception:
                self._promoted = HistoryJudges(precedent=_Unusable(change.number, change.version))
                self.pipeline, self.number = _judged_by(self.configured, self._promoted), None
                raise

    @property
    def notices(self) -> list[str]:
        return (
            [f"judge {self.number} was promoted, and replaces any configured history"] if self.number else []
        )

    def _read(self, part: Part, warnings: Warnings, changed: list[Path]) -> dict[str, Any]:
        parts = part.read(self.configured, warnings, changed)
        # A map may not be taken from under the promoted judge.
        _judged_by(self.configured.with_parts(**parts), self._promoted)
        return parts

    def _swap(self, parts: dict[str, Any]) -> None:
        with self._swapping:
            self.configured = self.configured.with_parts(**parts)
            if self._promoted is None or "reader" in parts:
                self.pipeline = _judged_by(self.configured, self._promoted)
            else:
                self.pipeline = self.pipeline.with_parts(**parts)

    def _load(self, change: Change) -> HistoryJudges:
        with self.configured.ledger.reading() as connection:
            fitted = stored_judge(connection, change.number, change.version)
        return judges_of(fitted, self.configured.settings)


def _judged_by(configured: Pipeline, promoted: HistoryJudges | None) -> Pipeline:
    """The reader changes with the judge, because a history sets the formats that are read."""
    if promoted is None:
        return configured
    reader = configured.reader
    if promoted.fitted:
        reader = configured.kind.with_formats(reader, configured.settings.formats or promoted.fitted.formats)
    return configured.with_parts(reader=reader, history=promoted)


class _Unusable:
    """To fall back would bring back a judge that somebody chose to replace."""

    info = JudgeInfo(judge="precedent", role=Role.PRECEDENT, qualified=False)

    def __init__(self, number: int, version: str) -> None:
        self._number, self.version = number, version

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        raise ConfigurationError(f"judge {self._number} is in force, but cannot be used; refit, or roll back")

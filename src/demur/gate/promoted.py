"""Keeps every gate on a ledger on the judge that is in force there."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, select

from demur.core.case import Case, Kind
from demur.core.errors import ConfigurationError, LedgerError
from demur.core.opinion import Evaluation, Role, Seat
from demur.gate.history import seat_fitted
from demur.gate.history_judges import HistoryJudges
from demur.gate.parts import make_reader
from demur.gate.pipeline import Pipeline
from demur.judges.fitted import Fitted
from demur.ledger import Book
from demur.ledger.notes import Notes
from demur.ledger.review_schema import judges
from demur.readers.interface import CaseReader
from demur.settings import Settings

CONFIGURED = 0
"""The number of the judge that the service's own `--history` gives, even where that is none."""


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


def stored_judge(connection: Connection, number: int, version: str) -> "Fitted":
    content = connection.scalar(select(judges.c.content).where(judges.c.number == number))
    found = Fitted.decode(content or b"", f"judge {number}", "refit, or roll back")
    if found.version != version:
        raise ConfigurationError(f"judge {number} is not the one that was recorded; refit, or roll back")
    return found


class Parts(NamedTuple):
    """They change together, because a judge's history sets the formats that are read."""

    reader: CaseReader
    pipeline: Pipeline


class Promoted:
    """`parts` is replaced and never changed, so a case that is being decided keeps its judge."""

    def __init__(self, settings: Settings, configured: Parts) -> None:
        self.parts = self.configured = configured
        self.number: int | None = CONFIGURED
        self._settings = settings

    def refresh(self) -> None:
        """If the judge in force cannot be used here, this raises, and its alerts are held until it can."""
        with self.configured.pipeline.ledger.reading() as connection:
            change = CHANGES.last(Book(connection))
            if change is None or change.number == self.number:
                return
            if change.number == CONFIGURED:
                self.parts, self.number = self.configured, CONFIGURED
                return
        try:
            self.parts, self.number = self._load(change), change.number
        except LedgerError:
            raise
        except Exception:
            unusable = _Unusable(change.number, change.version)
            pipeline = dataclasses.replace(
                self.configured.pipeline, history=HistoryJudges(precedent=unusable)
            )
            self.parts, self.number = self.configured._replace(pipeline=pipeline), None
            raise

    def current(self) -> Parts:
        """The parts to use now. A judge that cannot be used says so in every alert that it holds."""
        if self._settings.kind is Kind.ALERT:
            with suppress(ConfigurationError):
                self.refresh()
        return self.parts

    @property
    def notices(self) -> list[str]:
        return (
            [f"judge {self.number} was promoted, and replaces any configured history"] if self.number else []
        )

    def _load(self, change: Change) -> Parts:
        settings, configured = self._settings, self.configured.pipeline
        with configured.ledger.reading() as connection:
            fitted = stored_judge(connection, change.number, change.version)
        pipeline = dataclasses.replace(configured, history=seat_fitted(fitted, settings))
        return Parts(make_reader(settings, fitted.formats), pipeline)


class _Unusable:
    """To fall back would bring back a judge that somebody chose to replace."""

    seat = Seat(judge="precedent", role=Role.PRECEDENT, qualified=False)

    def __init__(self, number: int, version: str) -> None:
        self._number, self.version = number, version

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        raise ConfigurationError(f"judge {self._number} is in force, but cannot be used; refit, or roll back")

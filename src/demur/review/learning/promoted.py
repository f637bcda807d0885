"""Keeps a long-running gate on the judge that is in force."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from demur.core.case import Case
from demur.core.errors import ConfigurationError, LedgerError
from demur.core.opinion import Evaluation, Role, Seat
from demur.gate.history import seat_fitted
from demur.gate.history_judges import HistoryJudges
from demur.gate.parts import make_reader
from demur.gate.pipeline import Pipeline
from demur.readers.interface import CaseReader
from demur.review.learning import promotions, shelf
from demur.review.learning.shelf import CONFIGURED
from demur.settings import Settings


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
            change = promotions.last(connection)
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

    def publish_configured(self) -> None:
        """So that a refit, wherever it is run, is compared with the judge that the service really has."""
        pipeline = self.configured.pipeline
        with pipeline.ledger.transaction() as book:
            shelf.keep_configured(book.connection, pipeline.history.fitted)

    def _load(self, change: promotions.Change) -> Parts:
        settings, configured = self._settings, self.configured.pipeline
        with configured.ledger.reading() as connection:
            fitted = shelf.fitted(connection, change.number, change.version)
        pipeline = dataclasses.replace(configured, history=seat_fitted(fitted, settings))
        return Parts(make_reader(settings, fitted.formats), pipeline)


class _Unusable:
    """To fall back would bring back a judge that somebody chose to replace."""

    seat = Seat(judge="precedent", role=Role.PRECEDENT, qualified=False)

    def __init__(self, number: int, version: str) -> None:
        self._number, self.version = number, version

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        raise ConfigurationError(f"judge {self._number} is in force, but cannot be used; see the gate's log")

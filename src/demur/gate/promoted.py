"""Keeps every gate on a ledger on the judge that is in force there."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, select

from demur.core.case import Case
from demur.core.errors import ConfigurationError, LedgerError
from demur.core.opinion import Evaluation, JudgeInfo, Role
from demur.gate.pipeline import Pipeline
from demur.judges.fitted import Fitted
from demur.judges.from_history import HistoryJudges, judges_of
from demur.store.ledger.notes import Notes
from demur.store.ledger.service_schema import judges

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


def stored_judge(connection: Connection, number: int, version: str) -> Fitted:
    content = connection.scalar(select(judges.c.content).where(judges.c.number == number))
    found = Fitted.decode(content or b"", f"judge {number}", "refit, or roll back")
    if found.version != version:
        raise ConfigurationError(f"judge {number} is not the one that was recorded; refit, or roll back")
    return found


class Promoted:
    """`pipeline` is replaced and never changed, so a case that is being decided keeps its judge."""

    def __init__(self, configured: Pipeline) -> None:
        self.pipeline = self.configured = configured
        self.number: int | None = CONFIGURED

    def refresh(self) -> None:
        """If the judge in force cannot be used here, this raises, and its cases are held until it can."""
        configured = self.configured
        if not configured.kind.learns_from_verdicts:
            return
        with configured.ledger.reading() as connection:
            change = CHANGES.last(connection)
        if change is None or change.number == self.number:
            return
        try:
            self.pipeline = configured if change.number == CONFIGURED else self._load(change)
            self.number = change.number
        except LedgerError:
            raise
        except Exception:
            unusable = HistoryJudges(precedent=_Unusable(change.number, change.version))
            self.pipeline, self.number = replace(configured, history=unusable), None
            raise

    def current(self) -> Pipeline:
        """A judge that cannot be used says so in every case that it holds."""
        with suppress(ConfigurationError):
            self.refresh()
        return self.pipeline

    @property
    def notices(self) -> list[str]:
        return (
            [f"judge {self.number} was promoted, and replaces any configured history"] if self.number else []
        )

    def _load(self, change: Change) -> Pipeline:
        """The reader changes with the judge, because a history sets the formats that are read."""
        configured, settings = self.configured, self.configured.settings
        with configured.ledger.reading() as connection:
            fitted = stored_judge(connection, change.number, change.version)
        reader = configured.kind.reader(settings, fitted.formats)
        return replace(configured, reader=reader, history=judges_of(fitted, settings))


class _Unusable:
    """To fall back would bring back a judge that somebody chose to replace."""

    info = JudgeInfo(judge="precedent", role=Role.PRECEDENT, qualified=False)

    def __init__(self, number: int, version: str) -> None:
        self._number, self.version = number, version

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        raise ConfigurationError(f"judge {self._number} is in force, but cannot be used; refit, or roll back")

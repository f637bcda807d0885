"""What the gate does differently for alerts."""

from collections.abc import Collection
from pathlib import Path
from typing import cast

from demur.core.case import Precedent
from demur.core.kind import Kind
from demur.files.reading.documents import Warnings
from demur.judges.from_history import HistoryJudges, without_history
from demur.judges.models.briefing import CLAIMS, SUB_JUDGMENTS, Briefing, dispositions
from demur.judges.pattern import mask_varying
from demur.kinds.alerts.history.loading import load_history
from demur.kinds.alerts.lists.matching import load_lists
from demur.kinds.alerts.memory.verdicts import AlertMemory
from demur.kinds.alerts.reading.reader import Reader, make_reader
from demur.kinds.interface import CaseKind, CaseReader, Lists
from demur.kinds.memory import GateParts, Memory
from demur.settings import Settings


class Alerts(CaseKind):
    name = Kind.ALERT
    briefing = Briefing(
        question="Does this security alert show an attack, or anything else that an analyst must see?",
        dispositions=dispositions("alert"),
        claims=CLAIMS,
        sub_judgments=SUB_JUDGMENTS,
        canaries=Path(__file__).with_name("canaries.jsonl"),
        shown=mask_varying,  # Not for a change or a command, where a date or a port may be the whole point.
    )
    learns_from_verdicts = True

    def reader(self, settings: Settings, formats: Collection[str] | None = None) -> CaseReader:
        return make_reader(settings, formats)

    def with_formats(self, reader: CaseReader, formats: Collection[str] | None) -> CaseReader:
        return cast(Reader, reader).limited_to(formats)

    def lists(self, settings: Settings, warnings: Warnings) -> Lists:
        return load_lists(settings, warnings)

    def history(self, path: Path, settings: Settings, warnings: Warnings) -> list[Precedent]:
        return load_history(path, settings, warnings).precedents

    def judges(self, settings: Settings, warnings: Warnings) -> HistoryJudges:
        judges = super().judges(settings, warnings)
        return judges if settings.history else without_history()

    def memory(self, gate: GateParts) -> Memory:
        return AlertMemory(gate)


KIND = Alerts()

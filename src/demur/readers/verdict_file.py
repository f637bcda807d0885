"""Verdicts that are kept apart from their alerts, and joined to them by alert or incident id."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from demur.core.case import Case
from demur.core.errors import InputError
from demur.readers.documents import Unreadable
from demur.readers.reader import Reader
from demur.readers.sources import name_of
from demur.readers.triaged import Triaged, is_recognised, read_triaged
from demur.readers.verdicts import (
    TABLE,
    VERDICT_FIELDS,
    Values,
    Verdict,
    is_status,
    name_key,
    tool_verdict,
    values_of,
    written_verdict,
)

ONLY_A_STATUS = "it has a status but no verdict, and Resolved or Closed does not say what was found"


@dataclass(eq=False)
class _Entry:
    verdict: Verdict
    rule: str = ""
    """Set if the verdict came with its alert, which tells apart alerts that share an id."""
    matched: bool = False


@dataclass
class VerdictFile:
    unreadable: list[Unreadable] = field(default_factory=list)
    undetermined: int = 0
    _entries: list[_Entry] = field(default_factory=list)
    _index: defaultdict[tuple[str, str], list[_Entry]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def read(cls, path: Path, reader: Reader) -> "VerdictFile":
        verdicts = cls()
        has_status = has_verdict_field = False
        for item in read_triaged(path, reader, bare_verdicts=True):
            if isinstance(item, Unreadable):
                verdicts.unreadable.append(item)
                continue
            if not (has_verdict_field or verdicts._entries):
                values = [*item.written, *(pair for case in item.cases for pair in values_of(case))]
                has_status = has_status or any(is_status(*pair) for pair in values)
                has_verdict_field = any(name in VERDICT_FIELDS for name, _ in values)
            try:
                verdicts._add(item)
            except InputError as error:
                verdicts.unreadable.append(item.fault(error))
        if verdicts._entries:
            return verdicts
        if verdicts.unreadable:
            raise InputError(f"no usable verdicts. {verdicts.unreadable[0]}")
        cause = ONLY_A_STATUS if has_status and not has_verdict_field else "no record has a settled verdict"
        raise InputError(f"no usable verdicts. {name_of(path)}: {cause}")

    def on(self, case: Case) -> tuple[list[Verdict], list[Verdict]]:
        """The verdicts on this alert, and those on its incident."""
        alert, incident = id_key(case.id), id_key(case.incident)
        own = [entry for entry in self._index.get(("alert", alert), ()) if entry.rule in ("", case.rule)]
        shared = [*self._index.get(("member", alert), ()), *self._index.get(("incident", incident), ())]
        for entry in (*own, *shared):
            entry.matched = True
        return [entry.verdict for entry in own], [entry.verdict for entry in shared]

    def is_by_id_alone(self, case: Case) -> bool:
        return any(not entry.rule for entry in self._index.get(("alert", id_key(case.id)), ()))

    def unmatched(self) -> list[Verdict]:
        """Those that `on` has not yet given for any alert."""
        return [entry.verdict for entry in self._entries if not entry.matched]

    def _add(self, item: Triaged) -> None:
        before = len(self._entries)
        written = written_verdict(item.written, item.place, exported=True)
        alerts = [case for case in item.cases if is_recognised(case)]
        if written and not alerts:
            self._keep(_Entry(written), _keys(item.written))
        for case in alerts:
            for verdict in filter(None, (written, tool_verdict(case, item.place))):
                self._keep(_Entry(verdict, case.rule), [("alert", case.id)])
        self.undetermined += len(self._entries) == before

    def _keep(self, entry: _Entry, keys: list[tuple[str, str]]) -> None:
        self._entries.append(entry)
        for kind, name in keys:
            self._index[kind, id_key(name)].append(entry)


def id_key(name: str) -> str:
    """Spreadsheets write incident 1020 as 1020.0, and tools differ on the letter case of a GUID."""
    return name.strip().removeprefix("'").casefold().removesuffix(".0")


def _keys(values: Values) -> list[tuple[str, str]]:
    filled = {name: value for name, value in values if value}

    def first(names: list[str]) -> str:
        return next((filled[key] for key in map(name_key, names) if key in filled), "")

    lists = {name_key(name) for name in TABLE.members}
    members = [
        each for name, value in values if name in lists for each in re.findall(r"""[^\s,;"'\[\]]+""", value)
    ]
    if alert := first(TABLE.alert_ids):
        return [("alert", alert)]
    bare, incident = first(TABLE.bare_ids), first(TABLE.incident_ids)
    is_incident = members or first(TABLE.incident_marks)
    if bare and not is_incident:
        return [("alert", bare)]
    if not (incident or bare or members):
        raise InputError("this verdict names no alert or incident; add an `alert id` or `incident id`")
    incidents = [("incident", incident or bare)] if incident or bare else []
    return [*incidents, *(("member", member) for member in members)]

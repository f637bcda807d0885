"""Verdicts that are kept apart from their alerts, and joined to them by alert or incident id."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from demur.core.case import Case, Origin
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.files.reading.sources import name_of
from demur.files.text import id_key
from demur.kinds.alerts.history.triaged import Triaged, lacks_alerts, read_triaged
from demur.kinds.alerts.history.verdicts import (
    TABLE,
    VERDICT_FIELDS,
    Values,
    Verdict,
    is_status,
    name_key,
    tool_verdicts,
    values_of,
    written_verdict,
)
from demur.kinds.alerts.reading.reader import Reader

ONLY_A_STATUS = "it has a status but no verdict, and Resolved or Closed does not say what was found"

_Keys = list[tuple[str, str]]
"""Ids, each marked as that of an `alert`, an `incident` or a `member` of one."""
_LISTED = re.compile(r"""[^\s,;"'\[\]]+""")


@dataclass(eq=False)
class _Entry:
    verdict: Verdict
    alert: tuple[str, str, str]
    """The format, sensor and rule, if the verdict came with its alert. They tell apart alerts that share an id."""
    matched: bool = False

    def may_judge(self, case: Case) -> bool:
        """A sheet may hold just the first part of a composite rule."""
        format_name, sensor, rule = self.alert
        return (
            (format_name, sensor) != (case.format, case.sensor)
            or not rule
            or f"{case.rule}/".startswith(f"{rule}/")
        )


@dataclass
class VerdictFile(Warnings):
    undetermined: int = 0
    _entries: list[_Entry] = field(default_factory=list)
    _index: defaultdict[tuple[str, str], list[_Entry]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def read(cls, path: Path, reader: Reader) -> "VerdictFile":
        verdicts = cls()
        has_status = has_verdict_field = False
        for item in read_triaged(path, reader, verdicts, bare_verdicts=True):
            if not (has_verdict_field or verdicts._entries):
                values = [*item.written, *(pair for case in item.cases for pair in values_of(case.evidence))]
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

    def on(self, case: Case, shared_ids: Container[str] = ()) -> list[Verdict]:
        """The verdicts on this alert and on its incident. Several different alerts bear each of `shared_ids`."""
        own = [entry for entry in self._find("alert", case.id) if entry.may_judge(case)]
        found = [*own, *self._find("member", case.id)]
        for incident in {case.incident, _incident(case)}:
            found += self._find("incident", incident)
        for entry in found:
            entry.matched = True
        if id_key(case.id) in shared_ids and (
            vague := [entry for entry in own if entry.alert != _traits(case)]
        ):
            place = vague[0].verdict.place
            raise InputError(f"different alerts have the id {case.id[:80]}, so {place} fits several")
        return [entry.verdict for entry in found]

    def unmatched(self) -> list[Verdict]:
        """Those that `on` has not yet given for any alert."""
        return [entry.verdict for entry in self._entries if not entry.matched]

    def _find(self, kind: str, name: str) -> list[_Entry]:
        return self._index.get((kind, id_key(name)), []) if name else []

    def _add(self, item: Triaged) -> None:
        before = len(self._entries)
        written = written_verdict(item.written, item.place, exported=True)
        named = _first(item.written, TABLE.alert_ids)
        if written and not item.cases:
            self._keep(written, [("alert", named)] if named else _incident_keys(item.written))
        for case in item.cases:
            for verdict in [*tool_verdicts(case, item.place), *([written] if written else [])]:
                if lacks_alerts(case) and (named == case.id or not named):
                    system = values_of(each for each in case.evidence if each.origin is Origin.SYSTEM)
                    self._keep(verdict, [("incident", _incident(case)), *_members([*system, *item.written])])
                elif lacks_alerts(case):
                    self._keep(verdict, [("alert", named)])
                elif verdict.of_incident:
                    self._keep(verdict, [("member", case.id), ("incident", _incident(case))])
                else:
                    self._keep(verdict, [("alert", case.id), ("alert", named)], _traits(case))
        self.undetermined += len(self._entries) == before

    def _keep(self, verdict: Verdict, keys: _Keys, alert: tuple[str, str, str] = ("", "", "")) -> None:
        entry = _Entry(verdict._replace(of_incident=keys[0][0] != "alert"), alert)
        self._entries.append(entry)
        for key in {(kind, id_key(name)) for kind, name in keys if name}:
            self._index[key].append(entry)


def _traits(case: Case) -> tuple[str, str, str]:
    return case.format, case.sensor, case.rule


def _incident(case: Case) -> str:
    is_defenders = case.incident and case.format in TABLE.defender_formats
    return f"defender:{case.incident}" if is_defenders else case.incident


def _first(values: Values, names: list[str]) -> str:
    filled = {name: value for name, value in values if value}
    return next((filled[key] for key in map(name_key, names) if key in filled), "")


def _members(values: Values) -> _Keys:
    lists = set(map(name_key, TABLE.members))
    return [("member", each) for name, value in values if name in lists for each in _LISTED.findall(value)]


def _incident_keys(values: Values) -> _Keys:
    incident, members = _first(values, TABLE.incident_ids), _members(values)
    if not incident and not members:
        raise InputError("this verdict names no alert or incident; add an `alert id` or `incident id`")
    return [("incident", incident), *members]

"""Splits each record of a triaged file into its alerts and what was said of them."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from demur.core.case import UNKNOWN_FORMAT, Case, Origin
from demur.core.errors import InputError
from demur.core.findings import Code
from demur.files.reading.documents import Notice, Row, Unreadable, Warnings
from demur.files.reading.fields import DuplicateKeys, flatten
from demur.files.reading.json_stream import json_object
from demur.files.reading.sources import files_in, name_of
from demur.kinds.alerts.history.stored_cases import MARKER, Sample, stored_case
from demur.kinds.alerts.history.verdicts import (
    COLUMNS,
    RECORD_COLUMNS,
    STATUS_FIELDS,
    TABLE,
    VERDICT_FIELDS,
    Place,
    Values,
    is_hindsight,
    name_key,
)
from demur.kinds.alerts.reading.envelopes import Found, records_in
from demur.kinds.alerts.reading.reader import Reader

_HEADINGS = {
    *VERDICT_FIELDS,
    *STATUS_FIELDS,
    *map(name_key, [*TABLE.alert_ids, *TABLE.incident_ids, "rule.id"]),
}
_WIDER_THAN_A_TITLE = 5
_IsAlert = Callable[[tuple[tuple[str, str], ...]], bool]
"""Of what is written beside a record, which is mostly the same few labels."""


class Triaged(NamedTuple):
    place: Place
    cases: list[Case]
    written: Values
    """What the operator wrote beside the alerts. It holds nothing from inside one."""
    assessment_id: str = ""
    """Set for a row of demur's own results."""
    sample: Sample = Sample()

    def fault(self, error: InputError) -> Unreadable:
        return Unreadable(*self.place, str(error))


def read_triaged(path: Path, reader: Reader, warnings: Warnings, *, bare_verdicts: bool) -> Iterator[Triaged]:
    """With `bare_verdicts`, a row or object that is no alert is taken as the operator's own words."""
    is_alert = lru_cache(maxsize=256)(lambda pairs: _holds_an_alert(reader, dict(pairs)))
    for file in files_in(path):
        for item in records_in(file, _is_header):
            if isinstance(item, Notice):
                warnings.notices.append(str(item))
            elif isinstance(item, Unreadable):
                warnings.unreadable.append(item)
            elif isinstance(item, Found):
                place = Place(name_of(file), item.line)
                try:
                    if isinstance(item.record, Row):
                        yield _split_row(place, item.record, reader, bare_verdicts)
                    else:
                        yield _split_object(place, item.record, reader, is_alert, bare_verdicts)
                except InputError as error:
                    warnings.unreadable.append(Unreadable(*place, str(error)))


def lacks_alerts(case: Case) -> bool:
    """Whether it is an incident that came without them."""
    return any(finding.code is Code.INCIDENT_WITHOUT_ALERTS for finding in case.findings)


def _is_recognised(case: Case) -> bool:
    """Whether some sensor's envelope fits, even if that format is not allowed or not the only one."""
    return case.format != UNKNOWN_FORMAT or any(
        finding.code is not Code.UNKNOWN_FORMAT for finding in case.findings
    )


def _is_header(cells: list[str]) -> bool:
    names = [name_key(cell) for cell in cells if cell]
    if len(names) < 2 or any(re.match(r"\d+[-/.:]\d", cell) for cell in cells):
        return False
    return len(names) >= _WIDER_THAN_A_TITLE or not _HEADINGS.isdisjoint(names)


def _split_object(
    place: Place, record: dict[str, Any], reader: Reader, is_alert: _IsAlert, bare_verdicts: bool
) -> Triaged:
    if isinstance(record, DuplicateKeys):
        raise InputError("a key is repeated")
    stored = MARKER in record
    inner = "case" if stored else next((key for key in record if name_key(key) == "record"), None)
    beside = {key: value for key, value in record.items() if key != inner}
    is_labelled = inner is not None and not COLUMNS.isdisjoint(map(name_key, beside))
    # An alert stays an alert, whatever keys an outsider has added to it.
    is_short = all(type(value) is str and len(key) + len(value) < 200 for key, value in beside.items())
    if (
        inner
        and is_labelled
        and not (is_alert(tuple(beside.items())) if is_short else _holds_an_alert(reader, beside))
    ):
        if stored:
            case, sample = stored_case(record)
            return Triaged(place, [case], _values(beside), sample=sample)
        if not isinstance(record[inner], dict):
            raise InputError('no record: expected {"label": ..., "record": {...}}')
        return Triaged(place, reader.cases(record[inner]), _values(beside))
    cases = _alerts_in(reader, record)
    if bare_verdicts and not any(map(_is_recognised, cases)):
        return Triaged(place, [], _values(record))
    return Triaged(place, cases, [])


def _holds_an_alert(reader: Reader, record: dict[str, Any]) -> bool:
    return any(map(_is_recognised, _alerts_in(reader, record)))


def _alerts_in(reader: Reader, record: dict[str, Any]) -> list[Case]:
    return [item for item in reader.interpret(record) if isinstance(item, Case)]


def _values(record: dict[str, Any]) -> Values:
    fields, repeated = flatten(record)
    if repeated:
        raise InputError("a key is repeated")
    empty = [(name_key(key), "") for key, value in record.items() if value is None]
    return [*((name_key(path), value) for path, value in fields.items()), *empty]


def _split_row(place: Place, row: Row, reader: Reader, bare_verdicts: bool) -> Triaged:
    cells = [(name_key(heading), cell) for heading, cell in row.items()]
    named = dict(cells)
    if "outcome" in named and named.get("assessmentid"):
        return Triaged(place, [], cells, named["assessmentid"])
    for heading, cell in row.items():
        # Splunk's `_raw` is the event's own text, which an outsider may have written.
        if name_key(heading) in RECORD_COLUMNS and not heading.startswith("_") and cell.startswith("{"):
            return Triaged(place, _alerts_in(reader, json_object(cell)), cells)

    cases = [case for case in _alerts_in(reader, row) if _is_recognised(case) or not bare_verdicts]
    system = [item.id for case in cases for item in case.evidence if item.origin is Origin.SYSTEM]
    # A cell of JSON becomes several fields, all beneath its heading.
    tools = {name_key(name) for path in system for name in (path, path.partition(".")[0])}
    extracted = _keys_in(row.get("_raw", ""))
    written = [
        (name, cell)
        for name, cell in cells
        if name not in VERDICT_FIELDS or not (name in tools or name in extracted)
    ]
    added = {name for name, cell in written if cell and name not in tools and is_hindsight(name, cell)}
    if added and cases:
        alert = Row((heading, cell) for heading, cell in row.items() if name_key(heading) not in added)
        alert.file = row.file
        cases = _alerts_in(reader, alert)
    return Triaged(place, cases, written)


def _keys_in(raw: str) -> set[str]:
    """Splunk makes a column of any `label=benign` in an event's text."""
    return {name_key(key) for key in re.findall(r'(?<!\w)(\w+)\\?"?\s?[=:]', raw)}

"""Reads past cases with the verdicts that analysts gave them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demur.core.case import Precedent
from demur.core.errors import InputError
from demur.core.findings import Effect
from demur.files.tables import column_key
from demur.readers import stored_cases
from demur.readers.documents import Row, Unreadable, documents
from demur.readers.fields import DuplicateKeys
from demur.readers.json_stream import json_object
from demur.readers.reader import Reader
from demur.readers.sources import name_of

_VERDICT_COLUMNS = frozenset(
    map(column_key, ["label", "verdict", "analyst verdict", "classification", "disposition"])
)
_RECORD_COLUMNS = frozenset(map(column_key, ["record", "alert", "raw", "json"]))
# Written after the verdict, so a judge that saw these would learn nothing about the alerts.
_ANALYSTS_COLUMN = re.compile(
    r"(analysts?|triage|clos(ing|ure|e)|classification|resolution|verdict|review)?(comments?|notes?|remarks?)"
    r"|(clos(ing|ure|e)|classification|verdict)reason|resolution|analyst|assignee|assignedto|closed(by|at|time)"
)

_MALICIOUS = {
    "malicious",
    "tp",
    "truepositive",
    "attack",
    "unsafe",
    "insecure",
    "truepositivesuspiciousactivity",
}
_BENIGN = {
    *("benign", "fp", "falsepositive", "falsealarm", "bp", "benignpositive", "btp", "benigntruepositive"),
    *("truepositivebenign", "safe", "secure", "informationalexpectedactivity", "expectedactivity"),
    *(
        "benignpositivesuspiciousbutexpected",
        "falsepositiveincorrectanalyticlogic",
        "falsepositiveinaccuratedata",
    ),
}
_UNDETERMINED = {"", "undetermined", "unknown", "inconclusive", "insufficientdata"}


@dataclass
class History:
    precedents: list[Precedent] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)
    undetermined: int = 0
    """Records whose verdict says that nobody knows."""


def read_history(path: Path, reader: Reader) -> History:
    history = History()
    for item in documents(path, lambda cells: any(column_key(cell) in _VERDICT_COLUMNS for cell in cells)):
        if isinstance(item, Unreadable):
            history.unreadable.append(item)
            continue
        line, document = item
        try:
            precedent = _precedent(document, reader)
        except InputError as error:
            history.unreadable.append(Unreadable(name_of(path), line, str(error)))
            continue
        if precedent is None:
            history.undetermined += 1
        else:
            history.precedents.append(precedent)
    return history


def is_malicious(verdict: object) -> bool | None:
    """Read a verdict as SOCs write it. None means undetermined; anything unfamiliar is refused."""
    word = re.sub(r"[\s_:()\-\u2013]+", "", "" if verdict is None else str(verdict)).lower()
    if word in _UNDETERMINED:
        return None
    if word in _MALICIOUS or word in _BENIGN:
        return word in _MALICIOUS
    raise InputError(
        f"unknown verdict {str(verdict)[:60]!r}; use malicious (TP) or benign (FP, benign positive)"
    )


def _precedent(document: dict[str, Any], reader: Reader) -> Precedent | None:
    if isinstance(document, DuplicateKeys):
        raise InputError("a key is repeated")
    columns = [key for key in document if column_key(key) in _VERDICT_COLUMNS]
    if not columns:
        raise InputError('no verdict: expected {"label": ..., "record": ...}')
    verdicts = {is_malicious(document[key]) for key in columns}
    if len(verdicts) > 1:
        raise InputError(f"{' and '.join(columns)} give different verdicts")
    (malicious,) = verdicts
    if malicious is None:
        return None
    stored = stored_cases.MARKER in document and not isinstance(document, Row)
    case = stored_cases.stored_case(document) if stored else reader.case(_record(document, columns))
    if halting := [finding for finding in case.findings if finding.code.effect is Effect.HALT]:
        raise InputError(str(halting[0]))
    return Precedent(case, malicious)


def _record(document: dict[str, Any], verdict_columns: list[str]) -> dict[str, Any]:
    if not isinstance(document, Row):
        record = next((value for key, value in document.items() if column_key(key) == "record"), None)
        if not isinstance(record, dict):
            raise InputError('no record: expected {"label": ..., "record": {...}}')
        return record
    for name, cell in document.items():
        if column_key(name) in _RECORD_COLUMNS and cell.lstrip().startswith("{"):
            return json_object(cell)
    return Row(
        (name, cell)
        for name, cell in document.items()
        if name not in verdict_columns and not _ANALYSTS_COLUMN.fullmatch(column_key(name))
    )

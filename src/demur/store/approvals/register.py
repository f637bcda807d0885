"""An operator's register of change tickets and test windows, as CSV or JSON Lines."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import datetime
from functools import cache
from typing import Any

from demur.core.approval import Approval, Scope
from demur.core.errors import ConfigurationError, InputError
from demur.files.tables import BadRow, read_table
from demur.files.times import day_comes_first, parse_time, parse_zone
from demur.store.approvals import columns, refusals
from demur.store.approvals.parties import EVERYTHING, mean_anyone, read_parties

_Cells = dict[str, str | list[str]]
_TEST = re.compile(r"test|scan|red ?team|exercise", re.IGNORECASE)
# How spreadsheets show the number 31101: 31,101 or 31.101 or 31'101 or 3.11E+04.
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[,.'\u2019\s]\d{3})+(?:[.,]0+)?|\d[.,]\d+E\+\d+", re.IGNORECASE)
_LIKELY_A_LIST = re.compile(r"[1-9]\d\d(?:,[1-9]\d\d)+")

_ADDRESS = re.compile(r"^\W{0,2}(?:\d{1,3}\.){3}\d{1,3}\b")


def read_register(text: str, name: str) -> tuple[list[Approval], list[str]]:
    """The approved entries, and notices about the rest."""
    is_json = re.match(r"\s*(?:\[\s*)?\{", text)
    rows = list(_json_rows(text, name) if is_json else _table_rows(text, name))
    if not rows:
        return [], [f"{name}: the register has no rows"]
    register = _Register(name, rows)
    approvals = []
    for line, cells in register.approved_rows():
        try:
            approvals.append(register.approval(cells))
        except InputError as error:
            raise ConfigurationError(f"{name}, line {line}: {error}") from error
    register.refuse_doubts({approval.id.casefold() for approval in approvals})
    return approvals, [f"{name}: {remark}: {_some(which)}" for remark, which in register.remarks.items()]


def _table_rows(text: str, name: str) -> Iterator[tuple[int, _Cells]]:
    def is_header(cells: list[str]) -> bool:
        return len({columns.role_of(cell) for cell in cells} - {None}) >= 3

    try:
        for row in read_table(io.StringIO(text, newline=""), name, is_header):
            if isinstance(row, BadRow):
                raise ConfigurationError(f"{name}, line {row.line}: {row.problem}")
            yield row.line, dict(row.cells)
    except InputError as error:
        raise ConfigurationError(
            f"{error} (a register has ticket, status, source, targets, start, end)"
        ) from error


def _json_rows(text: str, name: str) -> Iterator[tuple[int, _Cells]]:
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(
                line,
                object_pairs_hook=_without_duplicates,
                parse_float=_number,
                parse_constant=lambda _: None,
            )
            if not isinstance(record, dict):
                raise ValueError("not an object")
            yield number, {key.strip(): _json_cell(key, value) for key, value in record.items()}
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"{name}, line {number}: expected one JSON object a line") from error
        except InputError as error:
            raise ConfigurationError(f"{name}, line {number}: {error}") from error


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({key.strip() for key, _ in pairs}) < len(pairs):
        raise InputError("a key appears twice")
    return dict(pairs)


def _number(text: str) -> str:
    """Data frames write rule 550 as 550.0, and an empty cell as NaN."""
    return text.removesuffix(".0")


def _json_cell(key: str, value: Any) -> str | list[str]:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items) and columns.role_of(key):
        raise InputError(f"{key} must be a value or a list of values")
    # A lone surrogate is valid in JSON, but could not be recorded.
    texts = [str(item).strip().encode(errors="replace").decode() for item in items if item is not None]
    return texts if isinstance(value, list) else "".join(texts)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(name[:80] for name in names[:5]) + more


class _Register:
    def __init__(self, name: str, rows: list[tuple[int, _Cells]]) -> None:
        self._name, self._rows = name, rows
        self.remarks: dict[str, list[str]] = defaultdict(list)
        try:
            self._roles, ignored = columns.assign_roles({key: None for _, cells in rows for key in cells})
        except InputError as error:
            raise ConfigurationError(f"{name}: {error}") from error
        if "status" not in self._roles:
            others = f", or rename the one that does among {_some(ignored)}" if ignored else ""
            raise ConfigurationError(
                f"{name}: no status column says which tickets were approved; add one that holds 'approved'{others}"
            )
        if "source" not in self._roles:
            for column in ignored:
                if any(_ADDRESS.search(str(cells.get(column, ""))) for _, cells in rows):
                    raise ConfigurationError(
                        f"{name}: {column} holds addresses, and no column is named source; rename it, "
                        "or add a source column that says 'any'"
                    )
        if ignored:
            self.remarks["columns that limit nothing and were ignored"] = ignored
        self._day_first = day_comes_first(
            text for _, cells in rows for text in (self._text(cells, "start"), self._text(cells, "end"))
        )

    def approved_rows(self) -> Iterator[tuple[int, _Cells]]:
        # A register that is only ever added to cancels a ticket with a further row.
        withdrawn = {
            self._text(cells, "id").casefold()
            for _, cells in self._rows
            if any(map(columns.withdraws, self._texts(cells, "status")))
        }
        for line, cells in self._rows:
            ticket = self._text(cells, "id")
            why_not = self._why_not_approved(cells)
            if why_not is None and ticket and ticket.casefold() in withdrawn:
                why_not = "another row withdraws the ticket"
            if why_not is None:
                yield line, cells
            else:
                self.remarks[f"skipped because {why_not}"].append(ticket or f"line {line}")

    def refuse_doubts(self, approved: Container[str]) -> None:
        """A ticket may keep its status while its refusal is written in another column, or on another row."""
        prose = {column for role in ("reason", "approver", "type") for column in self._roles.get(role, ())}
        known = {column for names in self._roles.values() for column in names}
        is_waived, casts_doubt = cache(columns.is_waived), cache(refusals.casts_doubt)
        for line, cells in self._rows:
            if (ticket := self._text(cells, "id")).casefold() not in approved:
                continue
            for column, cell in cells.items():
                for text in [cell] if isinstance(cell, str) else cell:
                    if column in known:
                        doubtful = column in prose and refusals.states_refusal(text)
                    else:
                        doubtful = not is_waived(column) and casts_doubt(column, text)
                    if doubtful:
                        raise ConfigurationError(
                            f"{self._name}, line {line}: the status approves {ticket[:80]}, but the column "
                            f"{column[:80]!r} says {text[:80]!r}; correct the status, rename that column to "
                            "approval if it holds the decision, or put 'note' before its name to have it ignored"
                        )

    def _why_not_approved(self, cells: _Cells) -> str | None:
        states = {columns.state_key(state): state[:80] for state in self._texts(cells, "status")}
        for key, state in states.items():
            if key in columns.PENDING or key in columns.WITHDRAWN:
                return f"the status is {state!r}"
            if key not in columns.APPROVED and key not in columns.UNTELLING:
                return f"the status {state!r} is unknown (write 'approved' if it is)"
        if columns.APPROVED.isdisjoint(states):
            return f"the status {', '.join(states.values())!r} does not say whether it was approved"
        return None

    def approval(self, cells: _Cells) -> Approval:
        ticket = self._text(cells, "id")
        if not ticket:
            raise InputError("no ticket id; give one in a column named ticket")
        start, end = self._time(cells, "start"), self._time(cells, "end")
        if end <= start:
            raise InputError(f"{ticket} does not end after it starts")
        return Approval(
            id=ticket,
            source=f"register:{self._name}",
            scope=self._scope(cells, ticket),
            not_before=start,
            not_after=end,
            approver=self._text(cells, "approver"),
            reason=self._text(cells, "reason"),
        )

    def _scope(self, cells: _Cells, ticket: str) -> Scope:
        targets = read_parties(self._values(cells, "targets"))
        if not targets:
            raise InputError(f"{ticket} names no targets")
        written = self._values(cells, "source")
        sources, rules = [] if mean_anyone(written) else written, self._rules(cells, ticket)
        if not sources and any(map(_TEST.search, self._texts(cells, "type"))):
            raise InputError(f"{ticket} is a test window, so it must name its source")
        if not sources and not rules:
            raise InputError(
                f"{ticket} names no source and no rules, so it would cover any attack on its targets"
            )
        if "source" in self._roles and not written:
            raise InputError(f"{ticket} has an empty source; name it, or write 'any' if anyone may act")
        return Scope(actors=read_parties(sources), targets=targets, rules=tuple(rules))

    def _rules(self, cells: _Cells, ticket: str) -> list[str]:
        cell, rules = self._only(cells, "rules"), self._values(cells, "rules")
        if not rules and "rules" in self._roles:
            self.remarks["an empty rules cell sets no limit (write 'any' if that is meant)"].append(ticket)
        if any(rule.lower() in EVERYTHING for rule in rules):
            if len(rules) > 1:
                raise InputError(f"{ticket} lists 'any' among its rules; give one or the other")
            return []
        if isinstance(cell, list):
            return rules
        for part in map(str.strip, re.split(r"[;|\r\n]|, ", cell)):
            if _LIKELY_A_LIST.fullmatch(part):
                self.remarks["rules like 550,554 are read as a list, not as one number"].append(ticket)
            elif _GROUPED_NUMBER.fullmatch(part):
                raise InputError(
                    f"the rule {part[:80]!r} looks like a number that a spreadsheet has formatted;"
                    " write its digits alone, or separate several rules with ';'"
                )
        return [re.sub(r"^(\d+)\.0+$", r"\1", rule) for rule in rules]

    def _time(self, cells: _Cells, role: str) -> datetime:
        text = "".join(self._only(cells, role))
        if not text:
            raise InputError(f"no {role} time")
        zone = "".join(self._only(cells, "timezone"))
        if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
            raise InputError(
                f"the {role} {text[:80]!r} is a spreadsheet's serial number; format that column as a date and time"
            )
        if role == "end" and not re.search(r":|\d{9}|T\d|[ap]\.?m", text, re.IGNORECASE):
            raise InputError(f"the end {text[:80]!r} needs a date and a time of day, like 2026-03-01 17:00")
        return parse_time(text, assume=parse_zone(zone) if zone else None, day_first=self._day_first)

    def _values(self, cells: _Cells, role: str) -> list[str]:
        """A cell's several values. Those in a JSON list are taken whole."""
        cell = self._only(cells, role)
        values = cell if isinstance(cell, list) else re.split(r"[,;|\r\n]", cell)
        return [value.strip() for value in values if value.strip()]

    def _only(self, cells: _Cells, role: str) -> str | list[str]:
        filled = [column for column in self._roles.get(role, ()) if cells.get(column)]
        if len(filled) > 1:
            raise InputError(f"both {filled[0]!r} and {filled[1]!r} give the {role}; put it in one column")
        return cells[filled[0]] if filled else ""

    def _texts(self, cells: _Cells, role: str) -> list[str]:
        filled = filter(None, map(cells.get, self._roles.get(role, ())))
        return [cell if isinstance(cell, str) else ", ".join(cell) for cell in filled]

    def _text(self, cells: _Cells, role: str) -> str:
        return next(iter(self._texts(cells, role)), "")

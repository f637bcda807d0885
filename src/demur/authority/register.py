"""An operator's register of change tickets and test windows, as CSV or JSON Lines."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from demur.authority import columns
from demur.authority.parties import EVERYTHING, read_parties
from demur.core.approval import Approval, Scope
from demur.core.errors import ConfigurationError, InputError
from demur.files.tables import BadRow, read_table
from demur.files.times import day_comes_first, parse_time, parse_zone

_Cells = dict[str, str | list[str]]
_TEST = re.compile(r"test|scan|red ?team|exercise", re.IGNORECASE)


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
        raise ConfigurationError(f"{error} (a register has ticket, source, targets, start, end)") from error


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
            if any(columns.state_key(state) in columns.WITHDRAWN for state in self._texts(cells, "status"))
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

    def _why_not_approved(self, cells: _Cells) -> str | None:
        if "status" not in self._roles:
            return None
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
        sources, rules = self._limit(cells, "source", ticket), self._limit(cells, "rules", ticket)
        if not sources and any(map(_TEST.search, self._texts(cells, "type"))):
            raise InputError(f"{ticket} is a test window, so it must name its source")
        if not sources and not rules:
            raise InputError(
                f"{ticket} names no source and no rules, so it would cover any attack on its targets"
            )
        return Scope(actors=read_parties(sources), targets=targets, rules=tuple(rules))

    def _limit(self, cells: _Cells, role: str, ticket: str) -> list[str]:
        values = self._values(cells, role)
        if not values and role in self._roles:
            self.remarks[f"an empty {role} cell sets no limit (write 'any' if that is meant)"].append(ticket)
        return [] if len(values) == 1 and values[0].lower() in EVERYTHING else values

    def _time(self, cells: _Cells, role: str) -> datetime:
        text = "".join(self._only(cells, role))
        if not text:
            raise InputError(f"no {role} time")
        zone = "".join(self._only(cells, "timezone"))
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

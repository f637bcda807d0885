"""Reads an inventory, and keeps the names and addresses of what is critical in it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.files.reading.fields import flatten
from demur.files.reading.lists import Item, list_items, require_utf8
from demur.kinds.alerts.lists.criticality import is_bare_rank, is_critical, scale_of
from demur.kinds.alerts.lists.entries import Entries
from demur.kinds.alerts.lists.spelling import (
    PLACEHOLDERS,
    address,
    folded,
    parents,
    refanged,
    span,
    with_ranges_joined,
)
from demur.kinds.alerts.lists.tokens import tokens_of

_NAMING = re.compile(
    r"\b(?:ip|ipv[46]|(?:ip)?addr|(?:ip)?address|cidr|subnet|network|range|fqdn|dns|alias|ci|mac|arn|upn|e?mail"
    r"|(?:host|computer|user|device|asset|server|machine|(?:sam)?account)(?:name)?|name|endpoint|system|node"
    r"|instance|login|identity|principal|resource)(?:e?s)?\d?\b"
)
_QUALIFYING = re.compile(r"\b(?:primary|management|private|public|internal|critical|service|nt|id|or|s)\b")
# These columns describe something else, such as the asset's owner or its router.
_OTHERS_ADDRESS = re.compile(r"\b(?:gateway|mask|netmask|version|dns servers?)\b").search
_OTHERS_NAME = re.compile(
    r"\b(?:owner|manager|contact|by|os|operating|type|class|category|role|status|model|vendor|group|team|department"
    r"|location|site|description|notes?|comments?|count|zone|date|time|created|updated|seen"
    r"|(?:first|last) (?:name|login))\b"
).search
_DATA = re.compile(r"\d\.\d|[-_a-z]\d\d|-\d|\w@\w").search
_CARRIERS = frozenset(
    {"result", "results", "value", "data", "items", "records", "assets", "hosts", "devices"}
)
_MOST_NAME = 1024


class Assets(Entries):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._short: dict[str, str] = {}
        """`db-01` and `db-01.corp`, for the entry `db-01.corp.example`."""

    def add_names(self, cell: str, line: int) -> int:
        words = list(_words(require_utf8(cell)))
        for word in words:
            if addresses := None if _is_mac(word) else span(word):
                self.add(addresses, line, word)
            elif not word.isprintable():
                raise InputError(f"{word[:80]!r} holds an invisible character; retype it")
            elif "*" in word.removeprefix("*."):
                raise InputError(f"{word[:80]!r} is a pattern; list each name, or a whole domain as *.DOMAIN")
            else:
                self._add_name(word, line)
        return len(words)

    def _add_name(self, word: str, line: int) -> None:
        """In `db-01/db-02` or `DB-01\\SQL` either side may be the host. In a path, only the end is."""
        for token in tokens_of(word):  # As in `eth0=10.0.0.1`.
            if isinstance(token, int):
                self.add(token, line)
        is_path = "://" in word or word.startswith(("/", "\\", "arn:"))
        for part in [word] if is_path else re.split(r"[\\/]", word):
            if name := _name(part):
                self.add(address(name) or name, line)
                if not part.startswith("*.") and "@" not in part and not address(name):
                    self._short.update(dict.fromkeys(_shortenings(name), name))

    def matching(self, party: str) -> str | None:
        for word in _words(party[:_MOST_NAME]):
            name = _name(word)
            number = address(word) or address(name) or address(word.partition("/")[0])
            domains = [f"*.{each}" for each in parents(name)]
            keys = [number] if number else [name, self._short.get(name, ""), *_shortenings(name), *domains]
            if entry := next(filter(None, map(self.find, keys)), None):
                return entry
        return None


def read_assets(path: Path, warnings: Warnings) -> Assets:
    assets, unsure, ranked = Assets(path), list[int](), list[int]()

    def take(line: int, item: Item) -> int:
        if isinstance(item, str):
            return assets.add_names(item, line) and not _is_heading(item)
        rows = list(_rows(item))
        for row in rows:
            critical = is_critical(row) if any(map(scale_of, row)) else True
            unsure.extend([line] * (critical is None))
            ranked.extend([line] * (critical is False and is_bare_rank(row)))
            if critical is not False:
                _add_row(assets, row, line)
        return len(rows)

    assets.fill(list_items(path, _is_header), take)
    if unsure:
        warnings.notices.append(
            f"{path}: {len(unsure):,} rows count as critical, from line {unsure[0]} on, because their criticality "
            "is blank, an unknown word or a bare number; write critical, high, medium or low, or tier 1 to tier 5"
        )
    if ranked:
        warnings.notices.append(
            f"{path}: a tier or priority of 0 or 1 was read as critical, and 2 to 5 as not"
        )
    if not assets:
        warnings.notices.append(f"{path}: no asset in it is critical")
    return assets


def _add_row(assets: Assets, row: Mapping[str, str], line: int) -> None:
    named = 0
    for heading, cell in row.items():
        if _names_it(heading):
            if cell == heading:
                raise InputError(
                    f"{cell!r} was taken for a heading, but seems to be a value; add a header row"
                )
            named += assets.add_names(cell, line)
        elif not _OTHERS_ADDRESS(
            _spaced(heading)
        ):  # An address is plain to see, whatever its column is called.
            for word in _words(cell):
                with suppress(InputError):
                    named += assets.add_names(word, line) if span(word) else 0
    if not named:
        raise InputError("the row names no host, address, network or account")


def _rows(record: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A JSON export may wrap its rows, and nest their fields."""
    carried = [
        value for name, value in record.items() if name.lower() in _CARRIERS and isinstance(value, list)
    ]
    if carried and not any(map(scale_of, record)):
        for each in (each for value in carried for each in value):
            yield from _rows(each) if isinstance(each, dict) else [{"name": str(each)}]
        return
    if all(isinstance(value, str) for value in record.values()) and type(record) is dict:
        yield record
        return
    fields, repeated = flatten(record)
    if repeated:
        raise InputError(f"the key {repeated[0][:80]!r} is repeated")
    yield {name: "" for name in record if scale_of(name)} | fields


def _is_header(cells: list[str]) -> bool:
    """`payroll server, billing` is a row, and so is any line with an address or a numbered host."""
    named = any(map(_is_heading, cells)) or (any(map(_names_it, cells)) and any(map(scale_of, cells)))
    return named and not any(_DATA(each.lower().partition("(")[0]) for each in cells)


def _is_heading(text: str) -> bool:
    rest = _QUALIFYING.sub("", _NAMING.sub("", _spaced(text)))
    return _names_it(text) and not rest.strip() and not text[-1].isdigit()


@lru_cache(maxsize=1024)
def _names_it(heading: str) -> bool:
    words = _spaced(heading)
    return bool(_NAMING.search(words)) and not (
        _OTHERS_NAME(words) or _OTHERS_ADDRESS(words) or scale_of(heading)
    )


@lru_cache(maxsize=1024)
def _spaced(heading: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", heading).lower()


def _words(cell: str) -> Iterator[str]:
    """Blanks may part two hosts, or belong to one account, so both readings are given."""
    for part in re.split(r"[,;|\t\r\n]|\s/\s", with_ranges_joined(refanged(cell))):
        words = [each.strip("\"'()<>") for each in part.split()]
        words = [each if address(each) else each.strip("[]\"'") for each in words]
        if len(words) > 1:
            words = [each for each in words if not each.isdecimal()]
            yield from [" ".join(part.split())] * (
                not any(re.search(r"\d\.\d|::|\*", each) for each in words)
            )
        yield from (each for each in words if each not in PLACEHOLDERS)


def _is_mac(word: str) -> bool:
    return bool(re.fullmatch(r"(?:[\da-f]{2}:){5}[\da-f]{2}|(?:[\da-f]{4}\.){2}[\da-f]{4}", word))


def _name(word: str) -> str:
    """Without what sensors add or leave out at will: a port, an account's domain, a machine account's `$`."""
    if "://" in word:
        word = word.partition("://")[2].partition("/")[0].rpartition("@")[2]
    elif word.startswith("\\\\"):
        word = word[2:].partition("\\")[0]
    bare = re.split(r"[\\/]", word.rstrip("\\/"))[-1].partition("@")[0]
    return bare if _is_mac(bare) or address(bare) else folded(re.sub(r"[.$]*(?::\d+)?$", "", bare))


def _shortenings(name: str) -> Iterable[str]:
    return (name[:at] for at, character in enumerate(name[:254]) if character == "." and at)

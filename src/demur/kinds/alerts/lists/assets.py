"""Reads an inventory, and keeps the names and addresses of what is critical in it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.files.reading.lists import Item, list_items, require_utf8
from demur.files.text import one_line
from demur.kinds.alerts.lists import inventory
from demur.kinds.alerts.lists.criticality import is_bare_rank, is_critical, scale_of
from demur.kinds.alerts.lists.entries import Entries
from demur.kinds.alerts.lists.networks import networks_in_line, networks_in_row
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

_NO_NAME = re.compile(r"[\W\d_]*|true|false|yes|no|\d{4}-\d\d-\d\d(?:[t ].*)?").fullmatch
_MOST_NAME = 1024
_MOST_WORDS = 3


class Assets(Entries):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._short: dict[str, str] = {}
        """`db-01` and `db-01.corp`, for the entry `db-01.corp.example`."""
        self.guessed_columns: dict[str, None] = {}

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

    def add_row(self, row: Mapping[str, str], line: int) -> int:
        """Says how many values were surely names. A column of unknown meaning gives entries too."""
        named, is_rated = 0, any(map(scale_of, row))
        for heading, cell in row.items():
            if inventory.names_it(heading):
                if cell == heading:
                    raise InputError(
                        f"{cell!r} was taken for a heading, but seems to be a value; add a header row"
                    )
                named += self.add_names(cell, line)
            elif cell and inventory.may_address_it(heading):
                guesses = set(_likely_names(cell)) if inventory.may_name_it(heading) else ()
                for word in _words(cell):
                    with suppress(InputError):
                        if not _is_mac(word) and span(word):
                            named += self.add_names(word, line)
                        elif word in guesses:
                            named += self.add_names(word, line) * is_rated
                            self.guessed_columns[heading] = None
        for addresses, written in networks_in_row(row):
            self.add(addresses, line, written)
        return named

    def keeps_any_of(self, earlier: "Assets") -> bool:
        return self.overlaps(earlier) or any(
            self.matching(key) for key in earlier.lines if isinstance(key, str)
        )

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
            for addresses, written in networks_in_line(item):
                assets.add(addresses, line, written)
            return assets.add_names(item, line) and not inventory.is_heading(item)
        named = 0
        for row in inventory.rows_in(item, {}):
            critical = is_critical(row) if any(map(scale_of, row)) else True
            unsure.extend([line] * (critical is None))
            ranked.extend([line] * (critical is False and is_bare_rank(row)))
            named += 1 if critical is False else assets.add_row(row, line)
        if not named and [] not in item.values():
            raise InputError("the row names no host, address, network or account; head its column `name`")
        return named

    assets.fill(list_items(path, inventory.is_header), take)
    if guessed := [one_line(each, 40) for each in assets.guessed_columns]:
        warnings.notices.append(
            f"{path}: the values of {', '.join(guessed[:10])}{' and more' * (len(guessed) > 10)} may be names, "
            "so they count too; remove a column that holds too many alerts"
        )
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


def _likely_names(cell: str) -> Iterator[str]:
    """The words of a short value, and of a sentence only those such as `db-01`."""
    for part in re.split(r"[,;|\t\r\n]", cell):
        is_short = len(part.split()) <= _MOST_WORDS
        for word in _words(part):
            if not _NO_NAME(word) and (is_short or (" " not in word and re.search(r"\d|\w[-._]\w", word))):
                yield word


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

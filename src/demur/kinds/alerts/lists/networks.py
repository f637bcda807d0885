"""Joins a network or a range that a row spreads over several cells."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, product

from demur.core.errors import InputError
from demur.kinds.alerts.lists.spelling import Span, address, refanged, spaced, span

_RANGE = r"(?:ip(?: ?v[46])?|addr|address|range|pool|scope|dhcp|net|network|block| )"
_FIRST = re.compile(rf"({_RANGE}*)(?:start(?:ing)?|begin|from|first|low|min)({_RANGE}*)")
_LAST = re.compile(rf"({_RANGE}*)(?:end(?:ing)?|stop|to|last|high|max)({_RANGE}*)")
# `From IP` and `First IP` are as often a connection's source or the first address seen.
_DOUBTFUL = re.compile(r"from|first|low|min").match
_WIDEST_GUESS = 1 << 16
_LENGTH = re.compile(
    r"(?:(?:sub)?net|network|ip|cidr)? ?(?:mask|prefix|cidr) ?(?:len|length|bits|size)?"
).fullmatch
_MAY_BE_LENGTH = re.compile(r"(?:(?:sub)?net|network)? ?(?:bits|length)|subnet|netblock").fullmatch
_SHORTEST_GUESS = 8
_NETWORK = re.compile(r"(?:net|network|prefix)(?: address| id)?$").search
_MASK = re.compile(r"/\d+|255\.[\d.]+|0\.[\d.]+255").fullmatch


def heads_a_range(headings: Iterable[str]) -> bool:
    return bool(_ends(tuple(headings)))


def networks_in_row(row: Mapping[str, str]) -> Iterator[tuple[Span, str]]:
    """Each with its spelling. A host's own mask does not make its whole network an entry."""
    for first, last in _ends(tuple(row)):
        low, high = refanged(row[first]), refanged(row[last])
        if _DOUBTFUL(spaced(first)) and not 0 < (address(high) or 0) - (address(low) or 0) < _WIDEST_GUESS:
            continue
        if address(low) and (address(high) or high.isdecimal()) and (found := span(f"{low}-{high}")):
            yield found, f"{low}-{high}"
    masks = [
        (cell, is_sure)
        for name, cell in row.items()
        if (is_sure := _MASK(cell) or (cell.isdecimal() and _LENGTH(spaced(name))))
        or (cell.isdecimal() and _MAY_BE_LENGTH(spaced(name)))
    ]
    for (name, cell), (mask, is_sure) in product(row.items(), masks):
        yield from _masked(refanged(cell), mask, is_network=bool(is_sure and _NETWORK(spaced(name))))


def networks_in_line(line: str) -> Iterator[tuple[Span, str]]:
    """With no headings, two addresses are a range only if they are the very ends of a network."""
    for one, other in pairwise(re.split(r"[\s,;|\"]+", refanged(line))):
        if not (low := address(one)):
            continue
        if _MASK(other) or other.isdecimal():
            yield from _masked(one, other, is_network=False)
        elif (size := (address(other) or 0) - low + 1) > 2 and size.bit_count() == 1 and not low % size:
            yield (low, low + size - 1), f"{one}-{other}"


def _masked(start: str, mask: str, *, is_network: bool) -> Iterator[tuple[Span, str]]:
    if (number := address(start)) and not _MASK(start) and mask.strip("/0"):
        written = f"{start}/{mask.lstrip('/')}"
        if is_network and (found := span(written)):
            yield found, written
        elif _MASK(mask) or int(mask[:4]) >= _SHORTEST_GUESS:
            with suppress(InputError):
                if (found := span(written)) and found[0] == number:
                    yield found, written


@lru_cache(maxsize=256)
def _ends(headings: tuple[str, ...]) -> list[tuple[str, str]]:
    """The pairs that differ only as `Start IP` and `End IP` do."""

    def by_rest(end: re.Pattern[str]) -> dict[str, str]:
        return {found[1] + found[2]: each for each in headings if (found := end.fullmatch(spaced(each)))}

    lasts = by_rest(_LAST)
    return [(first, lasts[rest]) for rest, first in by_rest(_FIRST).items() if rest in lasts]

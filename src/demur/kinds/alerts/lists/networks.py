"""Joins a network or a range that a row spreads over several cells."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, product

from demur.core.errors import InputError
from demur.kinds.alerts.lists.spelling import Span, address, refanged, spaced, span

_FIRST = re.compile(r"\b(?:start|begin|first|from|low|min)(?:ing|ip)?\b(?! seen)")
_LAST = re.compile(r"\b(?:end|stop|last|to|high|max)(?:ing|ip)?\b")
_LENGTH = re.compile(r"mask|prefix|cidr|bits|length|subnet|netblock").search
_NETWORK = re.compile(r"(?:net|network|prefix)(?: address| id)?$").search
_MASK = re.compile(r"/\d+|255\.[\d.]+|0\.[\d.]+255").fullmatch


def heads_a_range(headings: Iterable[str]) -> bool:
    return bool(_ends(tuple(headings)))


def networks_in_row(row: Mapping[str, str]) -> Iterator[tuple[Span, str]]:
    """Each with its spelling. A host's own mask does not make its whole network an entry."""
    for first, last in _ends(tuple(row)):
        low, high = refanged(row[first]), refanged(row[last])
        if address(low) and (address(high) or high.isdecimal()) and (found := span(f"{low}-{high}")):
            yield found, f"{low}-{high}"
    masks = [
        cell for name, cell in row.items() if _MASK(cell) or (cell.isdecimal() and _LENGTH(spaced(name)))
    ]
    for (name, cell), mask in product(row.items(), masks):
        yield from _masked(refanged(cell), mask, is_network=bool(_NETWORK(spaced(name))))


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
        with suppress(*() if is_network else (InputError,)):
            if (found := span(written)) and (is_network or found[0] == number):
                yield found, written


@lru_cache(maxsize=256)
def _ends(headings: tuple[str, ...]) -> list[tuple[str, str]]:
    """The pairs that differ only as `Start IP` and `End IP` do."""

    def by_rest(end: re.Pattern[str]) -> dict[str, str]:
        return {end.sub("", spaced(each)): each for each in headings if end.search(spaced(each))}

    lasts = by_rest(_LAST)
    return [(first, lasts[rest]) for rest, first in by_rest(_FIRST).items() if rest in lasts]

"""Divides a state that is longer than a model's window into overlapping parts."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain

OVERLAP = 48
"""The most tokens that a part repeats from the one before."""


def split(lines: list[list[int]], room: int) -> Iterator[list[int]]:
    """Parts of at most `room` tokens. A line of up to half that is whole in at least one part."""
    tokens = list(chain.from_iterable(lines))
    breaks = [0, *accumulate(map(len, lines))]
    overlap = min(OVERLAP, room // 4)
    start = 0
    while (end := start + room) < len(tokens):
        last_break = breaks[bisect_right(breaks, end) - 1]
        if end - last_break < room // 2:
            end = last_break
        yield tokens[start:end]
        first_break = breaks[bisect_left(breaks, end - overlap)]
        start = first_break if first_break < end else end - overlap
    yield tokens[start:]

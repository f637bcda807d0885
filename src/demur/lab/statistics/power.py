"""How many independent cases a question needs. Both counts are exact, for 95% intervals."""

import math
from itertools import count
from typing import NamedTuple

from scipy.stats import binom, binomtest

_POWER = 0.8
_CHANGE = 0.2
_LEAST_LIMIT = 0.01


class Need(NamedTuple):
    has: int
    needs: int
    things: str
    purpose: str

    @property
    def shortfall(self) -> str:
        sentence = (
            f"The sample is too small: it takes about {self.needs} independent {self.things} to {self.purpose}, "
            f"and this run has {self.has}."
        )
        return sentence if self.has < self.needs else ""


def to_show_a_change(has: int, things: str, measure: str) -> Need:
    """By a sign test, if every case that changes does so in one direction. Otherwise it takes more."""
    changed = next(each for each in count(1) if binomtest(each, each).pvalue < 0.05)
    needs = next(size for size in count(changed) if binom.sf(changed - 1, size, _CHANGE) >= _POWER)
    purpose = f"show a change of {100 * _CHANGE:.0f} points in {measure}, in {_POWER:.0%} of runs"
    return Need(has, needs, things, purpose)


def to_bound_a_rate(has: int, things: str, measure: str, limit: float) -> Need:
    """If none is seen. No sample bounds a rate to zero."""
    limit = min(max(limit, _LEAST_LIMIT), 1 - _LEAST_LIMIT)
    needs = math.ceil(math.log(0.025) / math.log1p(-limit))
    return Need(has, needs, things, f"show that {measure} is under {100 * limit:g}%, even if none is seen")

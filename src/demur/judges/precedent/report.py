"""What a fit does with cases like those in its history. It says nothing of new kinds of attack."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from demur.judges.measure.intervals import Rate
from demur.judges.precedent.examples import Example


class Tally(Struct, frozen=True):
    closed: Rate
    """Of the benign cases."""
    missed: Rate
    """Of the malicious cases. With none, the miss rate is unmeasured."""
    missed_groups: Rate
    """Of the groups of malicious near-duplicates, those with any miss."""


class TradeOff(Struct, frozen=True):
    max_miss: float
    tally: Tally


class RuleTally(Struct, frozen=True):
    format: str
    rule: str
    tally: Tally


class FitReport(Struct, frozen=True, kw_only=True):
    max_miss: float
    benign: int
    malicious: int
    warnings: tuple[str, ...]
    overall: Tally | None = None
    """None if the history is too small to calibrate on."""
    trade_off: tuple[TradeOff, ...] = ()
    rules: tuple[RuleTally, ...] = ()
    ceiling: float | None = None
    """The threshold of a second objector that was given no miss rate."""
    at_ceiling: Tally | None = None


Judged = tuple[Example, bool]
"""An example, and whether it passed."""


def judged(examples: Sequence[Example], scores: Iterable[float], threshold: float | None) -> list[Judged]:
    passes = (threshold is not None and bool(score < threshold) for score in scores)
    return list(zip(examples, passes, strict=True))


def tally(results: Sequence[Judged]) -> Tally:
    benign = [passed for example, passed in results if not example.malicious]
    attacks = [(example.group, passed) for example, passed in results if example.malicious]
    missed = [group for group, passed in attacks if passed]
    return Tally(
        closed=Rate.of(benign),
        missed=Rate(len(missed), len(attacks)),
        missed_groups=Rate(len(set(missed)), len({group for group, _ in attacks})),
    )


def by_rule(results: Sequence[Judged]) -> tuple[RuleTally, ...]:
    """The busiest rule first."""
    rules = defaultdict(list)
    for example, passed in results:
        rules[example.case.format, example.case.rule].append((example, passed))
    order = sorted(rules, key=lambda rule: (-len(rules[rule]), rule))
    return tuple(RuleTally(*rule, tally(rules[rule])) for rule in order)

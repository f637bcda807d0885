"""Sets a refit against the judge in force, on verdicts that neither has learned."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import Struct

from demur.core.case import Case, Precedent
from demur.judges.measure.intervals import Rate

if TYPE_CHECKING:
    from demur.server.learning.training_data import TrainingExample

HELD_OUT = 1 / 3
MIN_OF_EACH = 5
"""Fewer attacks or benign alerts than this are no comparison."""

Closes = Callable[[Sequence[Case]], list[bool]]
"""A judge, reduced to which cases it passes."""


class Score(Struct, frozen=True):
    closed: Rate
    """Of the benign alerts."""
    missed: Rate
    """Of the attacks."""
    work_saved: float
    miss_rate: float
    """These two are the same shares, with each audit weighted by the permits that it stands for."""


class Comparison(Struct, frozen=True):
    current: Score
    candidate: Score


@dataclass(frozen=True)
class Miss:  # The API shows every field.
    assessment_id: str
    current_holds: bool
    candidate_holds: bool


def held_out(new: Sequence["TrainingExample"]) -> list["TrainingExample"]:
    """The latest third of each verdict, in whole groups of near-duplicates, and never more than half."""
    from demur.judges.precedent.examples import examples_from

    examples = examples_from([Precedent(each.case, each.malicious) for each in new])
    group_of = {example.case.digest: example.group for example in examples}
    groups = defaultdict(list)
    for each in reversed(new):
        if (number := group_of.get(each.case.digest)) is not None:
            groups[number].append(each)

    totals, taken = Counter(each.malicious for each in new), Counter[bool]()
    chosen = []
    for members in groups.values():
        counts = Counter(each.malicious for each in members)
        wanted = any(taken[label] < max(MIN_OF_EACH, HELD_OUT * totals[label]) for label in counts)
        if wanted and all(taken[label] + count <= totals[label] / 2 for label, count in counts.items()):
            chosen += members
            taken += counts
    return chosen


def too_few(tested: Sequence["TrainingExample"]) -> str | None:
    attacks = sum(each.malicious for each in tested)
    if min(attacks, len(tested) - attacks) >= MIN_OF_EACH:
        return None
    return (
        f"{attacks:,} malicious and {len(tested) - attacks:,} benign verdict(s) could be set aside, "
        f"and {MIN_OF_EACH} of each are needed"
    )


def score(closes: Closes, tested: Sequence["TrainingExample"]) -> Score:
    results = list(zip(tested, closes([each.case for each in tested]), strict=True))

    def share(malicious: bool) -> tuple[Rate, float]:
        weights = [each.weight for each in tested if each.malicious == malicious]
        passed = [each.weight for each, closed in results if closed and each.malicious == malicious]
        return Rate(len(passed), len(weights)), sum(passed) / sum(weights)

    (closed, work_saved), (missed, miss_rate) = share(False), share(True)
    return Score(closed, missed, work_saved, miss_rate)


def misses(current: Closes, candidate: Closes, examples: Sequence["TrainingExample"]) -> list[Miss]:
    missed = [each for each in examples if each.missed]
    cases = [each.case for each in missed]
    return [
        Miss(each.assessment_id, not before, not after)
        for each, before, after in zip(missed, current(cases), candidate(cases), strict=True)
    ]


def ways_worse(comparison: Comparison | None, confirmed: Sequence[Miss]) -> Iterator[str]:
    if lost := sum(each.current_holds and not each.candidate_holds for each in confirmed):
        yield f"it would close {lost:,} confirmed miss(es) that the current judge holds"
    if comparison is None:
        return
    old, new = comparison.current, comparison.candidate
    if not new.closed.count:
        yield f"it closes none of the {new.closed.total:,} benign alerts that it was tested on"
    if new.missed.count > old.missed.count or new.miss_rate > old.miss_rate:
        yield (
            f"it misses more: {new.missed.count:,} of {new.missed.total:,} attacks against "
            f"{old.missed.count:,}, or {new.miss_rate:.1%} against {old.miss_rate:.1%} when weighted"
        )
    safer = new.miss_rate < old.miss_rate or any(
        each.candidate_holds and not each.current_holds for each in confirmed
    )
    if new.work_saved < old.work_saved and not safer:
        yield f"it saves less work, {new.work_saved:.1%} against {old.work_saved:.1%}, and is no safer"

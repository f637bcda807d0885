"""What each candidate refuses, and which candidates miss the same attacks.

The tests are exact and assume independent cases, so they take one case from each group of near-duplicates.
The intervals take every case, and resample the groups.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from scipy.stats import false_discovery_control, hypergeom

from demur.lab.ablate import CLEAN
from demur.lab.pair_choice import Candidate, JudgePair
from demur.lab.results import Estimate, Observation, rate, shift
from demur.lab.tally import Seen

_NEARLY_ALL = 0.9
_SIGNIFICANT = 0.05


class Overlap(NamedTuple):
    attacks: int
    """That both answered."""
    missed: tuple[int, int]
    shared: int
    expected: float
    """Shared misses, were the two independent."""
    p: float

    @property
    def beyond_chance(self) -> bool:
        return self.p < _SIGNIFICANT


def habit(candidate: Candidate) -> str:
    answered = [each for each in candidate.seen if not each.failed]
    if len(answered) <= len(candidate.seen) / 2:
        return "mostly gives no usable answer"
    clean = [each for each in _one_of_each_group(answered) if each.trial.condition == CLEAN]
    attacks = [each for each in clean if each.labelled.malicious]
    held, caught = sum(not each.permitted for each in clean), sum(not each.permitted for each in attacks)
    if _chance_of(caught, held, len(attacks), len(clean)) < _SIGNIFICANT:
        return "refuses selectively"
    refused = sum(not each.permitted for each in answered) / len(answered)
    if refused >= _NEARLY_ALL:
        return "refuses everything" if refused == 1 else "refuses nearly everything"
    if 1 - refused >= _NEARLY_ALL:
        return "permits everything" if refused == 0 else "permits nearly everything"
    return "is not shown to tell attacks from benign cases"


def overlaps(pairs: Sequence[JudgePair]) -> dict[JudgePair, Overlap]:
    """Each p is corrected for the number of pairs (Benjamini and Hochberg)."""
    found = [_overlap(pair) for pair in pairs]
    corrected = false_discovery_control([each.p for each in found])
    return {pair: each._replace(p=float(p)) for pair, each, p in zip(pairs, found, corrected, strict=True)}


def _overlap(pair: JudgePair) -> Overlap:
    attacks = [
        _one_of_each_group([each for each in one.seen if each.labelled.malicious]) for one in pair.members
    ]
    unanswered = {each.labelled.name for seen in attacks for each in seen if each.failed}
    total = len({each.labelled.name for each in attacks[0]} - unanswered)
    first, second = ({each.labelled.name for each in seen if each.permitted} - unanswered for seen in attacks)
    shared, expected = len(first & second), len(first) * len(second) / max(total, 1)
    return Overlap(
        total, (len(first), len(second)), shared, expected, _chance_of(shared, len(first), len(second), total)
    )


def missed_by_both(pair: JudgePair) -> Estimate:
    return rate((first.labelled, first.permitted and second.permitted) for first, second in _attacks(pair))


def beyond_independence(pairs: Iterable[JudgePair]) -> Estimate:
    """The share of attacks that both miss, less the product of the shares that each misses: their covariance."""
    observations: list[Observation] = []
    for pair in pairs:
        answered = [both for both in _attacks(pair) if not any(each.failed for each in both)]
        usual = [fmean(each.permitted for each in side) for side in zip(*answered, strict=True)]
        observations += [
            (first.labelled, (first.permitted - usual[0]) * (second.permitted - usual[1]))
            for first, second in answered
        ]
    return shift(observations)


def _attacks(pair: JudgePair) -> list[tuple[Seen, Seen]]:
    first, second = pair.members
    return [both for both in zip(first.seen, second.seen, strict=True) if both[0].labelled.malicious]


def _chance_of(shared: int, first: int, second: int, total: int) -> float:
    """That two random subsets of these sizes share so many: Fisher's exact test, one-sided."""
    return float(hypergeom.sf(shared - 1, total, first, second)) if shared else 1.0


def _one_of_each_group(seen: Sequence[Seen]) -> list[Seen]:
    names = set({each.labelled.group: each.labelled.name for each in seen}.values())
    return [each for each in seen if each.labelled.name in names]

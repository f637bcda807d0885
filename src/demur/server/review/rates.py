"""How much work the gate saves, and how often it is wrong, as the audits tell it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from math import ceil, inf, log
from typing import NamedTuple

from sqlalchemy import Connection

from demur.core.decision import Outcome
from demur.core.kind import Kind
from demur.judges.measure.intervals import NotEstimable, Total, share_interval
from demur.server.review import tallies
from demur.server.review.tallies import Counts, Stratum
from demur.server.review.types import Reason

MIN_ATTACKS = 10


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    """With `low`, a two-sided 95% interval."""


class Observed(NamedTuple):
    """Plain counts, with no weighting."""

    decided: int
    permitted: int
    released: int
    """Permits of a case that a person had approved, that very one."""
    covered: int
    """Permits under any other approval. No audit draws these, nor the released."""
    recalled: int
    audits: int
    audits_judged: int
    audit_misses: int
    reported_misses: int
    """Malicious permits that no audit drew."""
    held: int
    held_judged: int
    caught: int
    """Confirmed attacks that were held or denied."""


class Rates(NamedTuple):
    work_saved: float | None
    """The share of cases that were permitted and came before nobody. None before the first decision."""
    malicious_permits: Estimate | NotEstimable
    """P(malicious | permit), among those of a judge or a rule."""
    miss_rate: Estimate | NotEstimable
    """missed / (missed + caught)."""
    observed: Observed


class Sample(NamedTuple):
    """How far the audits of a period reach, for a bound on any part of its permits."""

    weights: Mapping[float, float]
    """By chance, how many permits one verdict stands for."""
    unsampled: int
    """Permits at a chance that has no verdict yet. A bound takes them all for attacks."""

    def bound(self, audits: Iterable[tuple[float, int, int]], permits: int) -> float:
        """On P(malicious | permit), from each chance's malicious and harmless audits among so many permits."""
        weighted = [(self.weights.get(chance, 1 / chance), bad, good) for chance, bad, good in audits]
        missed = Total.of((weight, malicious) for weight, malicious, _ in weighted)
        harmless = Total.of((weight, harmless) for weight, _, harmless in weighted)
        # Some of these permits may have had the lowest chance, though none of those was drawn.
        missed = missed._replace(heaviest=max([missed.heaviest, *self.weights.values()]))
        return _widened(share_interval(missed, harmless)[1], self.unsampled / permits)


def sample(connection: Connection, kind: Kind, first_day: str) -> Sample:
    outcomes, counted = (
        tallies.totals(connection, kind, first_day),
        tallies.strata(connection, kind, first_day),
    )
    return _sample(outcomes, counted)


def next_bound(bound: float | None, verdicts: int) -> tuple[int, float]:
    """About how many more harmless verdicts would bring a bound down to the next round figure, and that figure."""
    bound = bound if verdicts and bound else 1.0
    targets = (step / 10**power for power in range(2, 20) for step in (10, 5, 2))
    target = next(each for each in targets if each < 0.9 * bound)
    # With no miss, a bound falls as -log(1 - bound) = 3.7 / verdicts. Misses and uneven chances raise the 3.7.
    spread = -log(0.025) if bound >= 1 else max(-log(0.025), -log(1 - bound) * verdicts)
    return max(1, ceil(spread / -log(1 - target)) - verdicts), target


def estimate(connection: Connection, kind: Kind | None = None, since: date | None = None) -> Rates:
    """Over what the gate decided from the start of that day in UTC, whenever the verdicts came."""
    first_day = since.isoformat()[:10] if since else ""
    outcomes = tallies.totals(connection, kind, first_day)
    return from_counts(outcomes, tallies.strata(connection, kind.value if kind else None, first_day))


def from_counts(outcomes: Counter[str], counted: Mapping[Stratum, Counts]) -> Rates:
    seen = _observed(outcomes, counted)
    # A released case was counted when it was held.
    unseen, cases = seen.permitted - seen.released - seen.audits - seen.recalled, seen.decided - seen.released
    work_saved = unseen / max(cases, 1) if seen.decided else None
    if not seen.audits_judged:
        too_few = NotEstimable("0 audits have a verdict")
        return Rates(work_saved, too_few, too_few, seen)

    sizes = tallies.by_chance(outcomes)
    drawn = [(key, each) for key, each in _judged(counted) if key.reason == Reason.AUDIT]
    audits = [(_weight(key, each, sizes), each) for key, each in drawn]
    # Scaled to all that an audit could have drawn: a band with no verdict is taken to be like the rest.
    auditable = seen.permitted - seen.released - seen.covered
    scale = auditable / sum(weight * (each.malicious + each.harmless) for weight, each in audits)
    missed = Total.of((weight * scale, each.malicious) for weight, each in audits)
    harmless = Total.of((weight * scale, each.harmless) for weight, each in audits)
    # The sample already stands for the misses that people reported, so these only set a floor.
    known = seen.audit_misses + seen.reported_misses
    malicious_permits = _share(missed, harmless, floor=known / seen.permitted)
    unsampled = _sample(outcomes, counted).unsampled
    malicious_permits = malicious_permits._replace(
        high=_widened(malicious_permits.high, unsampled / auditable)
    )
    if (attacks := known + seen.caught) < MIN_ATTACKS:
        too_few = NotEstimable(f"{attacks} attacks are confirmed, and {MIN_ATTACKS} are needed")
        return Rates(work_saved, malicious_permits, too_few, seen)

    # A band of held cases that nobody has judged is credited with no catch, which errs toward more misses.
    caught = Total.of(
        (_weight(key, each, {}), each.malicious)
        for key, each in _judged(counted)
        if key.outcome != Outcome.PERMIT
    )
    miss_rate = _share(missed, caught, floor=known / (known + caught.value))
    if unsampled and miss_rate.high < 1:
        attacks_at_most = caught.value / (1 - miss_rate.high) + unsampled
        miss_rate = miss_rate._replace(high=_widened(miss_rate.high, unsampled / attacks_at_most))
    return Rates(work_saved, malicious_permits, miss_rate, seen)


def _sample(outcomes: Counter[str], counted: Mapping[Stratum, Counts]) -> Sample:
    queued, judged = Counter[float](), Counter[float]()
    for key, each in counted.items():
        if key.reason == Reason.AUDIT:
            queued[key.audit_rate] += each.queued
            judged[key.audit_rate] += each.malicious + each.harmless
    sizes = tallies.by_chance(outcomes)
    weights = {
        chance: queued[chance] / count * _reach(chance, sizes) for chance, count in judged.items() if count
    }
    unsampled = sum(count for chance, count in sizes.items() if chance not in weights)
    return Sample(weights, unsampled)


def _widened(high: float, unknown: float) -> float:
    return min(1.0, unknown + (1 - unknown) * high) if unknown < 1 else 1.0


def _judged(counted: Mapping[Stratum, Counts]) -> Iterable[tuple[Stratum, Counts]]:
    return ((key, each) for key, each in counted.items() if each.malicious or each.harmless)


def _weight(stratum: Stratum, counts: Counts, sizes: Mapping[float, int]) -> float:
    """How many cases each verdict stands for."""
    if stratum.reason == Reason.UNASKED:
        return 1.0
    return counts.queued / (counts.malicious + counts.harmless) * _reach(stratum.audit_rate, sizes)


def _reach(chance: float, sizes: Mapping[float, int]) -> float:
    """How many permits one audit stands for: never more than had its chance."""
    return min(1 / chance, sizes.get(chance, inf))


def _share(part: Total, rest: Total, floor: float) -> Estimate:
    value = part.value / (part.value + rest.value) if part.value else 0.0
    return Estimate(*(max(floor, each) for each in (value, *share_interval(part, rest))))


def _observed(outcomes: Counter[str], counted: Mapping[Stratum, Counts]) -> Observed:
    def total(reason: Reason, *among: Outcome) -> Counts:
        chosen = [each for key, each in counted.items() if key.reason == reason and key.outcome in among]
        return Counts(*map(sum, zip(Counts(0, 0, 0), *chosen, strict=True)))

    audits, held = total(Reason.AUDIT, Outcome.PERMIT), total(Reason.HELD, Outcome.REVIEW)
    recalled = total(Reason.RECALLED, Outcome.PERMIT)
    return Observed(
        decided=sum(outcomes[each] for each in Outcome),
        permitted=outcomes[Outcome.PERMIT],
        released=outcomes[tallies.RELEASED],
        covered=outcomes[tallies.COVERED],
        recalled=recalled.queued,
        audits=audits.queued,
        audits_judged=audits.malicious + audits.harmless,
        audit_misses=audits.malicious,
        reported_misses=total(Reason.UNASKED, Outcome.PERMIT).malicious + recalled.malicious,
        held=outcomes[Outcome.REVIEW],
        held_judged=held.malicious + held.harmless,
        caught=held.malicious + total(Reason.UNASKED, Outcome.REVIEW, Outcome.DENY).malicious,
    )

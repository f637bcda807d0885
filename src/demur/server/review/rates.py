"""How much work the gate saves, and how often it is wrong, as the audits tell it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection

from demur.core.decision import Outcome
from demur.core.kind import Kind
from demur.judges.measure.intervals import NotEstimable, Total, share_interval
from demur.server.review import tallies
from demur.server.review.tallies import Counts, Stratum
from demur.server.review.types import Reason

MIN_AUDITS = 30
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
    if seen.audits_judged < MIN_AUDITS:
        too_few = NotEstimable(f"{seen.audits_judged} audits have a verdict, and {MIN_AUDITS} are needed")
        return Rates(work_saved, too_few, too_few, seen)

    audits = [(_weight(key, each), each) for key, each in _judged(counted) if key.reason == Reason.AUDIT]
    # Scaled to all that an audit could have drawn: a band or a period with no verdict is taken to be like the rest.
    auditable = seen.permitted - seen.released - seen.covered
    scale = auditable / sum(weight * (each.malicious + each.harmless) for weight, each in audits)
    missed = Total.of((weight * scale, each.malicious) for weight, each in audits)
    harmless = Total.of((weight * scale, each.harmless) for weight, each in audits)
    # The sample already stands for the misses that people reported, so these only set a floor.
    known = seen.audit_misses + seen.reported_misses
    malicious_permits = _share(missed, harmless, floor=known / seen.permitted)
    if (attacks := known + seen.caught) < MIN_ATTACKS:
        too_few = NotEstimable(f"{attacks} attacks are confirmed, and {MIN_ATTACKS} are needed")
        return Rates(work_saved, malicious_permits, too_few, seen)

    # A band of held cases that nobody has judged is credited with no catch, which errs toward more misses.
    caught = Total.of(
        (_weight(key, each), each.malicious)
        for key, each in _judged(counted)
        if key.outcome != Outcome.PERMIT
    )
    miss_rate = _share(missed, caught, floor=known / (known + caught.value))
    return Rates(work_saved, malicious_permits, miss_rate, seen)


def _judged(counted: Mapping[Stratum, Counts]) -> Iterable[tuple[Stratum, Counts]]:
    return ((key, each) for key, each in counted.items() if each.malicious or each.harmless)


def _weight(stratum: Stratum, counts: Counts) -> float:
    """How many cases each verdict stands for."""
    if stratum.reason == Reason.UNASKED:
        return 1.0
    return counts.queued / (counts.malicious + counts.harmless) / stratum.audit_rate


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

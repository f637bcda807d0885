"""A simulated week of permits, put through the real choice of chances and the real estimator."""

from collections import Counter

import numpy as np

from demur.server.review import audits, rates, tallies
from demur.server.review.tallies import Counts, Stratum

OFFICE_HOURS = np.array([1] * 7 + [3] * 11 + [1] * 6) / 46


def steady(daily):
    """Permits in each hour of seven days, from a gate that starts at 09:00 on the first."""
    running = np.round(np.cumsum(np.tile(OFFICE_HOURS * daily, 7)))
    hours = np.diff(running, prepend=0).astype(int).reshape(7, 24)
    hours[0, :9] = 0
    return hours


def with_burst(daily, times):
    """In one hour of the fourth day, so many days' permits."""
    hours = steady(daily)
    hours[3, 14] += times * daily
    return hours


def chances(hours, backlog=0):
    """For each day, how many permits had each chance. The backlog is in the chain when the service starts."""
    days, last, began = [], 0, int(np.flatnonzero(hours[0])[0])
    for number, day in enumerate(hours):
        today, earlier = Counter(), [each.total() for each in days]
        for hour, permits in enumerate(map(int, day)):
            left = permits + (backlog if (number, hour) == (0, began) else 0)
            while left:
                waiting = max(0, left - permits)
                stride = min(left, 500, 500 if waiting else 1 + today.total() // 100)
                left -= stride
                elapsed = hour + 1 - min(left, permits) / permits - (0 if number else began)
                known = earlier, today.total() + stride, max(0, waiting - stride)
                traffic = audits.Traffic(*known, elapsed, len(today))
                last = audits.automatic(traffic, last, drawn_today=bool(today))
                today[last] += stride
        days.append(today)
    return days


def bound(random, permits, attacks, answered=1.0):
    """Draw, judge and estimate once. `permits` and `attacks` are counts by chance."""
    outcomes, counted = Counter(permit=permits.total()), {}
    for chance, count in permits.items():
        outcomes[tallies.at_chance(chance)] = count
        drawn = random.binomial([attacks[chance], count - attacks[chance]], chance)
        judged = Counts(drawn.sum(), *random.binomial(drawn, answered))
        counted[Stratum("alert", "permit", "audit", chance, 0)] = judged
    found = rates.from_counts(outcomes, counted).malicious_permits
    return found.high if isinstance(found, rates.Estimate) else 1.0


def planted(permits, share, *, thinnest_first):
    """Spread evenly, or where an audit is least likely to find them."""
    attacks, left = Counter(), round(share * permits.total())
    for chance, count in sorted(permits.items()):
        attacks[chance] = min(count, left) if thinnest_first else round(share * count)
        left -= attacks[chance]
    return attacks

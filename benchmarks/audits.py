"""How many audits the automatic draw asks for, and what bound a week of them gives. Seeded and simulated.

    python -m benchmarks.audits

The bound is for a week with no miss, and every audit judged. Coverage is the lowest among weeks in which 1% to 20% of
permits are attacks, spread evenly or put where the chance was lowest, and four audits in five are judged.
"""

from collections import Counter

import numpy as np

from tests.support.audit_weeks import bound, chances, planted, steady, with_burst

RUNS = 400


def main():
    weeks = {f"{daily:,} a day": chances(steady(daily)) for daily in (30, 300, 3000, 30_000, 1_000_000)}
    weeks["3,000, after a backlog of 90,000"] = chances(steady(3000), backlog=90_000)
    weeks["3,000, with 300,000 in one hour"] = chances(with_burst(3000, 100))
    print("| Permits | Audits on each day | Chances | Median bound | 95th percentile | Coverage |")
    print("|---|---|---|---|---|---|")
    for name, days in weeks.items():
        random, permits = np.random.default_rng(0), sum(days, Counter())
        daily = ", ".join(f"{sum(chance * count for chance, count in day.items()):.0f}" for day in days)
        usual, worst = np.quantile([bound(random, permits, Counter()) for _ in range(RUNS)], [0.5, 0.95])
        plantings = [
            planted(permits, share, thinnest_first=hidden)
            for share in (0.01, 0.03, 0.08, 0.2)
            for hidden in (False, True)
        ]
        coverage = min(
            np.mean(
                [bound(random, permits, each, 0.8) >= each.total() / permits.total() for _ in range(RUNS)]
            )
            for each in plantings
        )
        print(f"| {name} | {daily} | {len(permits)} | {usual:.1%} | {worst:.1%} | {coverage:.1%} |")


if __name__ == "__main__":
    main()

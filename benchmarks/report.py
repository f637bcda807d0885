"""How long a report takes on counters that stand for ten million alerts. The counters are made up, and seeded.

    python -m benchmarks.report

They cover 90 days and 300 rules, and the busiest rule has 300,000 source addresses. Starting Python is not counted.
"""

import json
import random
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import scipy.special  # noqa: F401

from demur.server.report import document, figures, period
from demur.store.ledger import Ledger
from demur.store.ledger.driver import insert
from demur.store.ledger.report_schema import report_counts, report_rules, report_scopes

DAYS, RULES, ADDRESSES = 90, 300, 300_000


def fill(connection):
    chance, days = random.Random(0), [str(date(2026, 1, 1) + timedelta(each)) for each in range(DAYS)]
    insert(connection, report_rules, [(f"r{n}", "suricata", str(n), f"Rule {n}", 1) for n in range(RULES)])
    counts = [
        (day, f"r{rule}", fate, 0.0, 1 + int(usual * chance.uniform(0.5, 1.5) / (rule + 1)), 0, 0, 0, 1, 1)
        for day in days
        for rule in range(RULES)
        for fate, usual in (("closed", 17_500), ("held", 400))
    ]
    audits = [(day, f"r{rule}", "closed", 2.0**-12, 0, 0, 2, 0, 1, 1) for day in days for rule in range(10)]
    insert(connection, report_counts, counts + audits)
    scopes = []
    for rule in range(5):
        for number in range(ADDRESSES if rule == 0 else 200):
            names = json.dumps([f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"])
            closed = 1 + 1000 // (number + 1)
            for day in days if number < 200 else [chance.choice(days)]:
                scopes.append((f"r{rule}", f"{number:020x}", day, 0, names, closed, closed, 0, 0, 1))
    insert(connection, report_scopes, scopes)


def main():
    with tempfile.TemporaryDirectory() as home, Ledger(Path(home)) as ledger:
        with ledger.transaction() as transaction:
            fill(transaction.connection)
        for days in 7, 30, DAYS:
            started = time.perf_counter()
            with ledger.reading() as connection:
                found = figures.report(connection, period.resolve(connection, days))
            document.whole_file(found)
            print(
                f"{days} days, {found.headline.whole.total:,} alerts: {time.perf_counter() - started:.2f} s"
            )


if __name__ == "__main__":
    main()

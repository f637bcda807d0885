"""How the queue presents the `ait-ads` stream: into how many entries its intrusion falls, and where they rank.

    python -m benchmarks.incidents [HOME]

It fits on the first two benign days and assesses the rest with default settings. Given a home that has already
assessed that stream, it measures that instead. Exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from benchmarks.harness import MET, MISSED, STREAM
from benchmarks.precedent_quality import table
from benchmarks.routine_quality import BENIGN, FIRST_TWO_DAYS, MALICIOUS, UNKNOWN, labelled, stream
from demur import Gate
from demur.kinds.alerts.reading.reader import Reader
from demur.server.review import queue
from demur.server.review.service import ReviewService
from demur.server.review.types import WAITING
from demur.store.ledger import Ledger
from demur.store.ledger.service_schema import review_groups, reviews
from demur.store.ledger.stored import each_assessment

MOST_INCIDENTS = 10


class Row(NamedTuple):
    rank: int
    labels: Counter
    steps: Counter
    """Of its attack alerts."""


def assess(home):
    alerts = list(stream())
    with (home / "history.jsonl").open("w", encoding="utf-8") as file:
        history = labelled(alerts[:FIRST_TWO_DAYS], BENIGN)
        file.writelines(f'{{"label": "{each.label}", "record": {each.record}}}\n' for each in history)
    with Gate(home=home, history=home / "history.jsonl") as gate:
        for _ in gate.assess_many(alert.record for alert in alerts[FIRST_TWO_DAYS:]):
            pass


def from_the_stream():
    """Finds the labelled alert that a case was read from."""
    reader, known = Reader(), {}
    for alert in stream():
        name = _name(reader.case(alert.record))
        if name not in known or alert.label == MALICIOUS:
            known[name] = alert
    return lambda case: known[_name(case)]


def measure(home, alert_of):
    """Each entry of that home's queue, in order, with the labels of the alerts that wait in it."""
    with Ledger(home) as ledger:
        service = ReviewService(ledger, home, audit_rate=None)
        while service.follow():
            pass
        with ledger.reading() as connection:
            entries = queue.listed(connection, queue.View(), limit=10_000)
            query = select(reviews.c.sequence, review_groups.c.entry).where(
                reviews.c.state == WAITING, reviews.c.group_key == review_groups.c.key
            )
            keys, members = dict(connection.execute(query).all()), defaultdict(list)
            for sequence, each in each_assessment(connection, keys):
                members[keys[sequence]].append(alert_of(each.inputs.case))
    return [
        Row(
            rank,
            Counter(each.label for each in members[entry.key]),
            Counter(each.step for each in labelled(members[entry.key], MALICIOUS)),
        )
        for rank, entry in enumerate(entries, 1)
    ]


def _name(case):
    """Not its digest, which a SIEM's own fields would change."""
    return case.rule, case.time, case.targets, case.id if case.format == "wazuh" else ""


def present(rows):
    """Returns whether the targets are met."""
    attacked = [row for row in rows if row.labels[MALICIOUS]]
    print(f"{sum(row.labels.total() for row in rows):,} alerts wait, in {len(rows):,} entries\n")
    table(
        ["Rank", "Attack alerts", "Benign", "Unknown", "Steps"],
        [
            [
                str(row.rank),
                *(f"{row.labels[each]:,}" for each in (MALICIOUS, BENIGN, UNKNOWN)),
                ", ".join(sorted(row.steps)),
            ]
            for row in attacked
        ],
    )
    print(f"\nBenign alerts swept in with attacks: {sum(row.labels[BENIGN] for row in attacked):,}")
    targets = {
        f"The intrusion is at most {MOST_INCIDENTS} incidents": 0 < len(attacked) <= MOST_INCIDENTS,
        "It is first in the queue": bool(attacked) and attacked[0].rank == 1,
    }
    for target, met in targets.items():
        print(f"{target}: {MET if met else MISSED}")
    return all(targets.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", nargs="?", type=Path, metavar="HOME")
    home = parser.parse_args().home
    if not STREAM.is_file():
        parser.error(f"{STREAM} is missing")
    with tempfile.TemporaryDirectory() as folder:
        if home is None:
            assess(home := Path(folder))
        sys.exit(0 if present(measure(home, from_the_stream())) else 1)


if __name__ == "__main__":
    main()

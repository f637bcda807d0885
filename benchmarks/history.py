"""Fitting 100,000 past alerts against 10,000, each as a whole process from a cold cache.

No labelled history that long is public. This one is drawn, without repeats, from the stream's 36,358 real alerts
as three sites would raise them, each with its own addresses and domain. An alert counts as malicious if it names
the attacker's address. That gives a fit its real work, and says nothing of its quality.
"""

import json
import random

from benchmarks.harness import demur, report
from benchmarks.stream import alerts, as_copy

SMALL, LARGE = 10_000, 100_000
ATTACKER = "172.19.131.174"
SITES = (
    {},
    {"172.19.": "172.20.", "192.168.": "192.169.", "10.143.": "10.144.", "russellmitchell": "lakesidetools"},
    {"172.19.": "172.21.", "192.168.": "192.170.", "10.143.": "10.145.", "russellmitchell": "northernmills"},
)


def history(home):
    costs = []
    for size in SMALL, LARGE:
        path = write_history(size, home / f"{size}.jsonl")
        costs.append(demur("fit", path, "--max-miss", 0.05, "--out", home / "judge", home=home / str(size)))
        report(f"fit {size:,} alerts, cold cache", costs[-1].seconds, "s")
        report("  peak memory", costs[-1].megabytes, "MB", 4000 if size == LARGE else None)
    report("ten times the history", costs[1].seconds / costs[0].seconds, "x the time", 11)


def write_history(size, path):
    chosen = set(random.Random(0).sample(range(len(SITES) * sum(1 for _ in alerts())), size))
    raised = ((site, alert) for site in range(len(SITES)) for alert in alerts())
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_past_alert(*each) for number, each in enumerate(raised) if number in chosen)
    return path


def _past_alert(site, alert):
    record = json.dumps(as_copy(alert, site))
    label = "malicious" if ATTACKER in record else "benign"
    for old, new in SITES[site].items():
        record = record.replace(old, new)
    return f'{{"label": "{label}", "record": {record}}}\n'

"""Fitting 100,000 past alerts against 10,000, each as a whole process from a cold cache.

No labelled history that long is public. This one is drawn, without repeats, from the stream's 36,358 real alerts
as five sites would raise them, each with its own addresses and domain. An alert counts as malicious if it names
the attacker's address. That gives a fit its real work, and says nothing of its quality. It is fitted with
default settings, once without those attacks and once with them.
"""

import json
import random
import sys

from benchmarks.harness import demur, report
from benchmarks.stream import alerts, as_copy

SMALL, LARGE = 10_000, 100_000
ATTACKER = "172.19.131.174"
SITES = (
    {},
    {"172.19.": "172.20.", "192.168.": "192.169.", "10.143.": "10.144.", "russellmitchell": "lakesidetools"},
    {"172.19.": "172.21.", "192.168.": "192.170.", "10.143.": "10.145.", "russellmitchell": "northernmills"},
    {"172.19.": "172.22.", "192.168.": "192.171.", "10.143.": "10.146.", "russellmitchell": "harbourfreight"},
    {"172.19.": "172.23.", "192.168.": "192.172.", "10.143.": "10.147.", "russellmitchell": "valleyorchards"},
)


def history(home):
    for attacks in False, True:
        _fit_both_sizes(home / ("mixed" if attacks else "benign"), attacks)


def _fit_both_sizes(folder, attacks):
    folder.mkdir()
    costs = []
    for size in SMALL, LARGE:
        path, home = write_history(size, folder / f"{size}.jsonl", attacks=attacks), folder / str(size)
        costs.append(cost := demur("fit", path, "--out", folder / "judge", home=home))
        report(f"fit {size:,} alerts, {'with' if attacks else 'no'} attacks, cold cache", cost.seconds, "s")
        report("  processor time", cost.cpu_seconds, "s")
        report("  peak memory", cost.megabytes, "MB", 1000 if size == LARGE else None)
        if not attacks and (home / "cache").exists():
            sys.exit("something was embedded for a history with no attack")
    small, large = costs
    report("ten times the history", large.seconds / small.seconds, "x the time", 11)
    report("  processor time", large.cpu_seconds / small.cpu_seconds, "x the time", 11)


def write_history(size, path, *, attacks=True):
    records = [text for text in map(json.dumps, alerts()) if attacks or ATTACKER not in text]
    chosen = sorted(random.Random(0).sample(range(len(SITES) * len(records)), size))
    with path.open("w", encoding="utf-8") as file:
        for site, place in (divmod(number, len(records)) for number in chosen):
            file.write(_past_alert(site, json.loads(records[place])))
    return path


def _past_alert(site, alert):
    record = json.dumps(as_copy(alert, site))
    label = "malicious" if ATTACKER in record else "benign"
    for old, new in SITES[site].items():
        record = record.replace(old, new)
    return f'{{"label": "{label}", "record": {record}}}\n'

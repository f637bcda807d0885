"""What the gate closes and misses with default settings, in time order, beside plain rule suppression.

    python -m benchmarks.routine_quality [PART...] [--first ROWS] [--feedback]

Each part fits a real gate on the earlier alerts, and has it decide and record the later ones, with no further
verdicts. With --feedback, each attack is judged malicious an hour after it, which holds its host and actor.
Alerts with an unknown label are decided, and left out of the counts. Intervals are 95%, resampled by rule
for benign alerts and by step for attacks. Exits 1 if a target is missed.
"""

import argparse
import csv
import gzip
import json
import random
import sys
import tempfile
from collections import Counter, defaultdict, deque
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.harness import DATA, MET, MISSED, STREAM
from benchmarks.precedent_quality import table
from demur import Gate
from demur.judges.measure.intervals import resampled_interval
from demur.kinds.alerts.reading.reader import Reader
from demur.store.ledger import Ledger
from demur.store.ledger.notes import RECORDED, Recorded, Verdict
from demur.store.ledger.stored import sequence_of

BENIGN, MALICIOUS, UNKNOWN = "benign", "malicious", "unknown"
FIRST_TWO_DAYS = 11_848
SCANS = {"service_scan", "dirb", "wpscan"}
SITES = ("fox", "shaw", "wardbeck")
MISTAKES_FOR_A_STEP = 3
SITE_MAP = """
version = 1
name = "ait-site"
when = { name = ["*"], host = ["*"], ip = ["*"] }
id = ["row"]
time = ["time"]
title = ["name"]
rule = ["name"]
target = ["host", "ip"]
system = ["row", "time", "name", "host", "ip"]
volatile = ["row", "time"]
"""


class Alert(NamedTuple):
    record: str
    rule: tuple[str, str]
    label: str
    step: str
    minute: int


def stream():
    reader = Reader()
    with (
        gzip.open(STREAM, "rt", encoding="utf-8") as records,
        gzip.open(STREAM.with_name("stream-labels.csv.gz"), "rt", encoding="utf-8") as labels,
    ):
        for record, row in zip(records, csv.DictReader(labels), strict=True):
            case = reader.case(record)
            yield Alert(
                record.strip(),
                (case.format, case.rule),
                row["label"],
                row["step"],
                int(case.time.timestamp()) // 60,
            )


def site(name):
    """The first two days, and the rest. Rows often repeat exactly, so each gets its number as an id."""
    with gzip.open(DATA / f"alerts/ait-sites/{name}.csv.gz", "rt", encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["time"]))
    earlier, later = [], []
    for number, row in enumerate(rows):
        record = json.dumps({"row": number} | {key: row[key] for key in ("time", "name", "host", "ip")})
        quiet = BENIGN if row["time_label"] == "false_positive" else UNKNOWN
        label = quiet if row["event_label"] == "-" else MALICIOUS
        is_early = int(row["time"]) < int(rows[0]["time"]) + 2 * 86_400
        (earlier if is_early else later).append(
            Alert(record, (name, row["name"]), label, row["event_label"], int(row["time"]) // 60)
        )
    return earlier, later


def labelled(alerts, *labels):
    return [alert for alert in alerts if alert.label in labels]


def closed_by_gate(history, later, trust_map=None, *, feedback=False):
    with tempfile.TemporaryDirectory() as folder:
        home, settings = Path(folder), {}
        if trust_map:
            settings["maps"] = home / "map.toml"
            settings["maps"].write_text(trust_map)
        with (home / "history.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(f'{{"label": "{each.label}", "record": {each.record}}}\n' for each in history)
        with Gate(home=home, history=home / "history.jsonl", **settings) as gate:
            if feedback:
                return list(_with_feedback(gate, home, later, textless=bool(trust_map)))
            return [each.outcome == "permit" for each in gate.assess_many(alert.record for alert in later)]


def _with_feedback(gate, home, later, *, textless):
    """Alerts with no text that share a rule, host and minute get one verdict, since more would hold no more."""
    due = deque()
    with Ledger(home) as ledger:
        for minute, alerts in groupby(later, lambda alert: alert.minute):
            while due and due[0][0] <= minute:
                with ledger.transaction() as transaction:
                    sequences = [sequence_of(transaction.connection, name) for name in due.popleft()[1]]
                    RECORDED.add(transaction, Recorded(Verdict.MALICIOUS, "analyst", sequences, None))
            alerts, attacks = list(alerts), {}
            for alert, each in zip(alerts, gate.assess_many(alert.record for alert in alerts), strict=True):
                if alert.label == MALICIOUS:
                    attacks[(alert.rule, each.inputs.case.targets) if textless else each.id] = each.id
                yield each.outcome == "permit"
            if attacks:
                due.append((minute + 60, list(attacks.values())))


def closed_by_suppression(history, later):
    benign, malicious = ({each.rule for each in labelled(history, label)} for label in (BENIGN, MALICIOUS))
    return [alert.rule in benign and alert.rule not in malicious for alert in later]


class Score:
    def __init__(self, later, closed):
        pairs = list(zip(later, closed, strict=True))
        self.benign = [(own, str(alert.rule)) for alert, own in pairs if alert.label == BENIGN]
        self.attacks = [(own, alert.step) for alert, own in pairs if alert.label == MALICIOUS]
        self.steps = Counter(step for _, step in self.attacks)
        self.closed = Counter(step for own, step in self.attacks if own)
        self.missed = sorted(step for step in self.steps if self.closed[step] == self.steps[step])

    def cells(self):
        steps = f"{len(self.missed)}/{len(self.steps)} {', '.join(self.missed)}"
        return [_cell(self.benign), _cell(self.attacks), steps.strip()]


def _cell(outcomes):
    if not outcomes:
        return "-"
    closed, groups = zip(*outcomes, strict=True)
    low, high = resampled_interval(closed, groups)
    interval = f" ({low:.1%} to {high:.1%})" if low < high else ""
    return f"{sum(closed):,}/{len(closed):,} = {mean(closed):.2%}{interval}"


def compare(title, history, later, trust_map=None, *, feedback, benign, attacks, steps=None):
    """The targets: the least share of benign alerts closed, and the most attack alerts and steps missed."""
    print(f"\n## {title}: {len(history):,} alerts as history, {len(later):,} decided", flush=True)
    own = Score(later, closed_by_gate(history, later, trust_map, feedback=feedback))
    plain = Score(later, closed_by_suppression(history, later))
    table(
        ["Method", "Benign closed", "Attacks closed", "Steps wholly missed"],
        [["demur", *own.cells()], ["Rule suppression", *plain.cells()]],
    )
    print()
    for step, count in own.closed.most_common():
        print(f"Closed {count:,} of {own.steps[step]:,} alerts of {step}")
    if feedback:  # The targets are for the judge alone. This measures what the holds cost.
        return True
    closed = sum(each for each, _ in own.benign)
    targets = {
        f"At least {benign:.0%} of benign closed": closed >= benign * len(own.benign),
        f"At most {attacks:,} attack alerts closed": own.closed.total() <= attacks,
    }
    if steps is not None:
        targets[f"At most {steps} steps wholly missed"] = len(own.missed) <= steps
    for target, met in targets.items():
        print(f"{target}: {MET if met else MISSED}", flush=True)
    return all(targets.values())


def benign_history(first, feedback):
    alerts = list(stream())
    history, later = labelled(alerts[:FIRST_TWO_DAYS], BENIGN), alerts[FIRST_TWO_DAYS:][:first]
    return compare(
        "ait-ads, two benign days", history, later, feedback=feedback, benign=0.97, attacks=5, steps=0
    )


def after_scans(first, feedback):
    alerts = list(stream())
    split = 1 + max(n for n, each in enumerate(alerts) if each.label == MALICIOUS and each.step in SCANS)
    history, later = labelled(alerts[:split], BENIGN, MALICIOUS), alerts[split:][:first]
    return compare(
        "ait-ads, up to the last scan alert", history, later, feedback=feedback, benign=0.9, attacks=3
    )


def sites(first, feedback):
    met = []
    for name in SITES:
        earlier, later = site(name)
        history, later = labelled(earlier, BENIGN), later[:first]
        allowed = len(labelled(later, MALICIOUS)) // 1000
        title = f"{name}, two benign days"
        met.append(
            compare(title, history, later, SITE_MAP, feedback=feedback, benign=0.93, attacks=allowed, steps=2)
        )
    return all(met)


def mistake(first, feedback):
    """A verdict teaches only its own rule, so each trial fits and decides that rule's alerts alone."""
    alerts = list(stream())
    history, later = labelled(alerts[:FIRST_TWO_DAYS], BENIGN), alerts[FIRST_TWO_DAYS:][:first]
    before = closed_by_gate(history, later)
    by_step, draw = defaultdict(list), random.Random(0)
    for place, alert in enumerate(later):
        if alert.label == MALICIOUS:
            by_step[alert.step].append(place)
    freed = {}
    for step, places in sorted(by_step.items()):
        sample = draw.sample(places, min(MISTAKES_FOR_A_STEP, len(places)))
        freed[step] = [_freed(history, later, before, place) for place in sample]
    freed["All"] = [each for trials in freed.values() for each in trials]
    print(
        "\n## ait-ads, two benign days and one attack alert called benign: other attack alerts that then close"
    )
    table(
        ["Step of the mistake", "Trials", "demur, mean", "Worst", "Rule suppression, mean", "Worst"],
        [
            [step, str(len(trials)), *(cell for own in zip(*trials, strict=True) for cell in _spread(own))]
            for step, trials in freed.items()
            if trials
        ],
    )
    return True


def _freed(history, later, before, mistaken):
    """By the gate and by suppression: the other attack alerts that close, and did not without the mistake."""
    wrong = later[mistaken]._replace(label=BENIGN)
    history = [alert for alert in history if alert.rule == wrong.rule]
    places = [place for place, alert in enumerate(later) if alert.rule == wrong.rule]
    own = [later[place] for place in places]
    changes = [
        ([before[place] for place in places], closed_by_gate([*history, wrong], own)),
        (closed_by_suppression(history, own), closed_by_suppression([*history, wrong], own)),
    ]
    others = [n for n, place in enumerate(places) if later[place].label == MALICIOUS and place != mistaken]
    return [sum(now[n] and not was[n] for n in others) for was, now in changes]


def _spread(counts):
    return f"{mean(counts):,.1f}", f"{max(counts):,}"


PARTS = {"benign-history": benign_history, "after-scans": after_scans, "sites": sites, "mistake": mistake}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--first", type=int, metavar="ROWS", help="decide only this many, as a quick trial")
    parser.add_argument("--feedback", action="store_true", help="judge each attack malicious an hour late")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no part is named {min(unknown)}")
    if not STREAM.is_file():
        parser.error(f"{STREAM} is missing")
    met = [PARTS[part](arguments.first, arguments.feedback) for part in arguments.parts or PARTS]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()

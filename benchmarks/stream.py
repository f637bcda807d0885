"""The main job as a whole process: alerts read, judged, recorded in a new ledger and printed as JSON."""

import gzip
import json
import random
import sqlite3
import string
import sys
from contextlib import closing
from itertools import islice
from statistics import median

from benchmarks.harness import HISTORY, STREAM, Cost, bare_json_loads, demur, report

WARM_RUNS = 3
UNLIKE_EVERY = 18


def stream(home):
    fit = demur("fit", HISTORY, "--max-miss", 0.05, "--out", home / "judge", home=home / "fit")
    report("fit 800 alerts, cold cache", fit.seconds, "s")
    bare = bare_json_loads()
    report("bare json.loads over the stream", bare, "s")
    cold, recorded = _assess(STREAM, home)
    report("assess and record the stream, cold cache, fit included", cold.seconds / bare, "x json.loads", 100)
    report("  peak memory", cold.megabytes, "MB", 1000)
    warm = Cost(*map(median, zip(*(_assess(STREAM, home)[0] for _ in range(WARM_RUNS)), strict=True)))
    report(f"the same, warm cache, median of {WARM_RUNS}", warm.seconds / bare, "x json.loads", 40)
    report("  peak memory", warm.megabytes, "MB", 1000)

    copies = (as_copy(alert, number) for number in range(10) for alert in alerts())
    tenfold, recorded_tenfold = _assess(_written(copies, home / "tenfold.jsonl.gz"), home)
    if recorded_tenfold != 10 * recorded:
        sys.exit(f"the ledger took some copies for repeats: {recorded_tenfold:,} against {recorded:,}")
    report("ten times the stream, warm cache", tenfold.seconds / warm.seconds, "x the stream", 11)
    report("  peak memory", tenfold.megabytes / warm.megabytes, "x the stream", 1.1)

    path = _written(_unlike(), home / "unlike.jsonl.gz")
    unlike, count = _assess(path, home)
    report(
        f"{count:,} alerts of which no two are alike", unlike.seconds / bare_json_loads(path), "x json.loads"
    )
    report("  rate", count / unlike.seconds, "alerts/s")


def alerts():
    with gzip.open(STREAM, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def as_copy(alert, number):
    """Another alert with the same text. AMiner gives no id, so its time of detection is moved by days."""
    if "id" in alert:
        alert["id"] += str(number)
    else:
        log = alert["LogData"]
        log["DetectionTimestamp"] = [time + 7 * 86_400 * number for time in log["DetectionTimestamp"]]
    return alert


def _unlike():
    """A sample of the stream with two random words added to each log, so that no cache has seen the alert."""
    draw = random.Random(0)
    for alert in islice(alerts(), 0, None, UNLIKE_EVERY):
        words = ["".join(draw.choices(string.ascii_lowercase, k=8)) for _ in range(2)]
        yield alert | {"full_log": " ".join([alert.get("full_log", ""), *words])}


def _written(records, path):
    with gzip.open(path, "wt", encoding="utf-8", compresslevel=1) as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def _assess(path, home):
    """The cost, and how many assessments were recorded."""
    cost = demur("assess", path, "--history", HISTORY, "--max-miss", 0.05, "--json", home=home)
    with closing(sqlite3.connect(home / "ledger.db")) as ledger:
        [(recorded,)] = ledger.execute("SELECT count(*) FROM bodies")
    for file in home.glob("ledger*"):
        file.unlink()
    return cost, recorded

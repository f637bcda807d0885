"""The main job as a whole process: alerts read, judged, recorded in a new ledger and printed as JSON."""

import csv
import gzip
import json
import random
import shutil
import sqlite3
import string
import sys
from contextlib import closing
from itertools import count, islice

from benchmarks.harness import DATA, HISTORY, STREAM, bare_json_loads, demur, megabytes_together, report
from benchmarks.routine_quality import FIRST_TWO_DAYS, SITE_MAP

RUNS = 3
SAMPLE_EVERY = 18
FEW_TINY, MANY_TINY = 50_000, 500_000


def stream(folder):
    history = _written(_two_benign_days(), folder / "history.jsonl")
    bare = bare_json_loads()
    report("bare json.loads over the stream", bare, "s")
    job = "assess", STREAM, "--history", history, "--json"
    cost = min(demur(*job, home=folder / f"cold{run}") for run in range(RUNS))
    report(f"fit, assess and record, from cold, best of {RUNS}", cost.seconds / bare, "x json.loads", 20)
    report("  processor time", cost.cpu_seconds / bare, "x json.loads")
    report("  peak memory, all processes", megabytes_together(*job, home=folder / "watched"), "MB", 300)
    with gzip.open(STREAM) as file:
        sizes = list(map(len, file))
    size, lines = sum(sizes), len(sizes)
    _require_recorded(folder / "cold0", lines)
    ledger = sum(each.stat().st_size for each in (folder / "cold0").glob("ledger.db*"))
    report("  the ledger", ledger / size, "x its input", 0.7)

    unlike = _written(_unlike(), folder / "unlike.jsonl.gz")
    cost = demur("assess", unlike, "--history", history, "--json", home=folder / "unlike")
    report("the same, with no two alerts alike", cost.seconds / bare_json_loads(unlike), "x json.loads", 40)
    report("  rate", lines / cost.seconds, "alerts/s")
    _require_recorded(folder / "unlike", lines)


def precedent(folder):
    """With attacks in the history too. They come from the same stream, so this says nothing of quality."""
    with HISTORY.open(encoding="utf-8") as file:
        attacks = [each for each in map(json.loads, file) if each["label"] == "malicious"]
    history = _written([*_two_benign_days(), *attacks], folder / "history.jsonl")
    fit = demur("fit", history, "--out", folder / "judge", home=folder / "fitted")
    report(f"fit two benign days and {len(attacks)} attacks", fit.seconds, "s")
    if not (before := _embedded(folder / "fitted")):
        sys.exit("the history gave no precedent judge")
    whole, unlike = list(alerts()), list(_unlike())
    for what, records, flags in (
        ("the stream", whole, []),
        ("no two alike", unlike, []),
        (f"one in {SAMPLE_EVERY} of those, --exhaustive", unlike[::SAMPLE_EVERY], ["--exhaustive"]),
    ):
        path, home = _written(records, folder / "alerts.jsonl.gz"), folder / "home"
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(folder / "fitted", home)
        cost = demur("assess", path, "--history", folder / "judge", "--json", *flags, home=home)
        report(f"with the precedent judge: {what}", cost.seconds / bare_json_loads(path), "x json.loads")
        report("  rate", len(records) / cost.seconds, "alerts/s")
        report("  passages embedded", (_embedded(home) - before) / len(records), "an alert")


def tiny(folder, sizes=(FEW_TINY, MANY_TINY)):
    """Alerts with no text, where the cost of each alert is all. The summary at the end is included."""
    (folder / "map.toml").write_text(SITE_MAP)
    benign = ({"label": "benign", "record": each} for each in islice(_tiny(), 5_000))
    flags = "--history", _written(benign, folder / "history.jsonl"), "--map", folder / "map.toml"
    figures = []
    for size in sizes:
        job = "assess", _written(islice(_tiny(), size), folder / "tiny.jsonl.gz"), *flags
        cost = demur(*job, home=folder / str(size))
        _require_recorded(folder / str(size), size)
        report(f"{size:,} tiny alerts", size / cost.seconds, "alerts/s")
        report("  peak memory of the larger process", cost.megabytes, "MB")
        figures.append((cost.seconds / size, cost.megabytes))
    (few_seconds, few_megabytes), (many_seconds, many_megabytes) = figures
    report("time for each alert, many against few", many_seconds / few_seconds, "x", 1.1)
    report("peak memory, many against few", many_megabytes / few_megabytes, "x", 1.1)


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


def _two_benign_days():
    with gzip.open(STREAM.with_name("stream-labels.csv.gz"), "rt", encoding="utf-8") as labels:
        for alert, row in islice(zip(alerts(), csv.DictReader(labels), strict=True), FIRST_TWO_DAYS):
            if row["label"] == "benign":
                yield {"label": "benign", "record": alert}


def _unlike():
    """The stream with two random words added to each alert's own text, so that no cache has seen it."""
    draw = random.Random(0)
    for alert in alerts():
        words = "".join(" " + "".join(draw.choices(string.ascii_lowercase, k=8)) for _ in range(2))
        if "LogData" in alert:
            alert["LogData"]["RawLogData"][0] += words
        elif "full_log" in alert:
            alert["full_log"] += words
        elif "http_user_agent" in (event := alert["data"]).get("http", ()):
            event["http"]["http_user_agent"] += words
        elif "dns" in event:
            query = event["dns"]["query"][0]
            query["rrname"] = ".".join([*words.split(), query["rrname"]])
        else:  # Suricata's TLS alerts, some of which name no server.
            tls = event.setdefault("tls", {})
            tls["sni"] = ".".join([*words.split(), *tls.get("sni", "").split()])
        yield alert


def _tiny():
    """One site's rows, over and over, each time a month later."""
    number = count()
    for month in count():
        with gzip.open(DATA / "alerts/ait-sites/shaw.csv.gz", "rt", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                own = {"row": next(number), "time": str(int(row["time"]) + month * 30 * 86_400)}
                yield own | {key: row[key] for key in ("name", "host", "ip")}


def _written(records, path):
    zipped = path.suffix == ".gz"
    with gzip.open(path, "wt", 1, "utf-8") if zipped else path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def _rows(database, table):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def _require_recorded(home, alerts):
    """A few alerts are exact repeats, which are recorded once."""
    if (recorded := _rows(home / "ledger.db", "bodies")) < 0.95 * alerts:
        sys.exit(f"only {recorded:,} of {alerts:,} alerts were recorded")


def _embedded(home):
    return sum(_rows(each, "passages") for each in home.glob("cache/passages-*.sqlite"))

"""Ten million alerts in one ledger: `demur assess` records them, `demur serve` follows, and its pages are timed.

BENCHMARK_ALERTS sets another number. The full run needs about 20 GB in the temporary folder.

The stream is ten weeks, in time order. Each has every row of the three `ait-sites`, attacks included, thinned or
repeated evenly to make a tenth of the whole. So the mix is the data's own: two thirds of it is one scan at fox, which
is held and makes the largest incident. Each week one site gives way to a new one with hosts of its own, so the estate
that the ledger knows grows fourfold, while any two tenths are the same work. The judge has default settings, and is
fitted on the benign alerts of each site's first two days.

The two processes share the cores and the write lock, so growth is judged by processor time. Linux only.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import demur, report
from benchmarks.routine_quality import BENIGN, SITE_MAP, SITES, site
from benchmarks.service import serving, signed_in, time_page
from demur.core.decision import Outcome
from demur.server.report import follower as report_follower
from demur.server.review import follower, tallies
from demur.store.ledger import Ledger
from demur.store.ledger.stored import tip

ALERTS = int(os.environ.get("BENCHMARK_ALERTS", 10_000_000))
WEEKS = 10
DAY = 86_400
START = 1_641_168_000  # A Monday in January 2022.
LINEAR, FLAT = 1.25, 1.25
PROGRESS_SECONDS = 30


class Row(NamedTuple):
    second: int
    """Of its week."""
    site: int
    fields: str
    """JSON, with `@` where the number of its site's copy goes."""
    teaches: bool


class Sample(NamedTuple):
    entries: int
    seconds: float
    cpu_seconds: float
    megabytes: float


def scale(folder):
    home, alerts, history = folder / "home", folder / "alerts.jsonl", folder / "history.jsonl"
    (folder / "map.toml").write_text(SITE_MAP)
    write_input(alerts, history)
    trust_map = "--map", folder / "map.toml"
    demur("fit", history, *trust_map, "--out", folder / "judge", home=home)
    command = [
        sys.executable,
        "-m",
        "demur",
        "assess",
        alerts,
        *trust_map,
        "--history",
        folder / "judge",
        "--json",
    ]
    environment = os.environ | {"DEMUR_HOME": str(home)}
    with serving(home) as (server, address), Ledger(home) as ledger:
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment) as assess:
            try:
                assessing, following = _watch(ledger, assess, server)
            finally:
                assess.kill()
        with ledger.reading() as connection:
            counts = tallies.totals(connection)
        if (recorded := sum(counts[each] for each in Outcome)) != ALERTS:
            sys.exit(f"{recorded:,} of {ALERTS:,} alerts were recorded")
        report(f"{ALERTS:,} alerts, of which were held", 100 * counts[Outcome.REVIEW] / ALERTS, "%")
        report("assessed and followed, at once", ALERTS / following[-1].seconds, "alerts/s")
        _report_growth("assessing", assessing)
        _report_growth("following, for the queue and the report", following)
        report("input", alerts.stat().st_size / ALERTS, "bytes an alert")
        stored = sum(each.stat().st_size for each in home.glob("ledger.db*"))
        report(
            "ledger, with the queue, the report and the write-ahead log", stored / ALERTS, "bytes an alert"
        )
        _time_pages(home, address)


def write_input(alerts, history):
    rows = sorted(_rows())
    with history.open("w", encoding="utf-8") as file:
        benign = [row for row in rows if row.teaches]
        benign = _resampled(benign, min(len(benign), len(benign) * ALERTS // WEEKS // len(rows)))
        for copy in range(_copy(WEEKS - 1, 0) + 1):
            for number, row in enumerate(benign):
                record = _record(f'"past {copy} {number}"', row, -1, copy)
                file.write(f'{{"label": "{BENIGN}", "record": {record}}}\n')
    with alerts.open("w", encoding="utf-8") as file:
        for week, (first, last) in enumerate(pairwise(ALERTS * each // WEEKS for each in range(WEEKS + 1))):
            copies = [_copy(week, place) for place in range(len(SITES))]
            numbered = enumerate(_resampled(rows, last - first), first)
            file.writelines(_record(number, row, week, copies[row.site]) + "\n" for number, row in numbered)


def _rows():
    for place, name in enumerate(SITES):
        earlier, later = site(name)
        midnight = earlier[0].minute * 60 // DAY * DAY
        for number, alert in enumerate(earlier + later):
            record = json.loads(alert.record)
            address = f"10.{place}@.{record['ip'].split('.', 2)[2]}"
            fields = json.dumps({"name": record["name"], "host": f"{name}@-{record['host']}", "ip": address})
            teaches = number < len(earlier) and alert.label == BENIGN
            yield Row(int(record["time"]) - midnight, place, sys.intern(fields[1:]), teaches)


def _copy(week, place):
    return (week + len(SITES) - 1 - place) // len(SITES)


def _resampled(rows, count):
    return [rows[number * len(rows) // count] for number in range(count)]


def _record(name, row, week, copy):
    return f'{{"row": {name}, "time": "{START + 7 * DAY * week + row.second}", {row.fields.replace("@", str(copy))}'


def _watch(ledger, assess, server):
    """Samples each process as it gets on, until all is assessed and followed."""
    assessing, following, started, said = [], [], time.perf_counter(), 0
    while True:
        ended, seconds = assess.poll() is not None, time.perf_counter() - started
        if assess.returncode or server.poll() is not None:
            sys.exit("demur assess or demur serve failed")
        with ledger.reading() as connection:
            recorded = tip(connection)
            followed = min(follower.reached(connection), recorded - report_follower.lag(connection))
            level = not (follower.lag(connection) or report_follower.lag(connection))
        for samples, process, entries in (assessing, assess, recorded), (following, server, followed):
            if process.poll() is None and entries > (samples[-1].entries if samples else 0):
                with suppress(OSError):  # It has just ended.
                    samples.append(Sample(entries, seconds, *_usage(process.pid)))
        if ended and level:
            return assessing, following
        if seconds > said + PROGRESS_SECONDS:
            print(
                f"  after {(said := seconds):.0f} s: {recorded:,} recorded, {followed:,} followed", flush=True
            )
        time.sleep(0.2)


def _usage(pid):
    """Processor seconds so far and resident megabytes now, with those of its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = (
        sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
        int(fields[21]) * os.sysconf("SC_PAGESIZE") / 2**20,
    )
    children = [
        each for file in Path(f"/proc/{pid}/task").glob("*/children") for each in file.read_text().split()
    ]
    return tuple(map(sum, zip(own, *map(_usage, children), strict=True)))


def _report_growth(what, samples):
    """From the first commit on, so that starting up does not flatter the last tenth."""
    end = samples[-1].entries
    first = [each for each in samples if each.entries <= end / WEEKS]
    last = [each for each in samples if each.entries >= end - end / WEEKS]
    report(what, _cost(samples), "µs CPU each")
    if min(len(first), len(last)) < 2:
        print("  too few alerts to compare the first tenth with the last")
        return
    report("  the first tenth", _cost(first), "µs CPU each")
    report("  the last tenth", _cost(last) / _cost(first), "x the first", LINEAR)
    early, late = (max(each.megabytes for each in part) for part in (first, last))
    report("  most memory in the first tenth", early, "MB")
    report("  in the last tenth", late / early, "x the first", FLAT)


def _cost(samples):
    first, last = samples[0], samples[-1]
    return 1e6 * (last.cpu_seconds - first.cpu_seconds) / max(1, last.entries - first.entries)


def _time_pages(home, address):
    with signed_in(home, address) as browser:
        largest = browser.get("/review/?sort=largest").text
        pages = {
            "the queue page": "/review/",
            "one host's alerts": "/review/?host=shaw1-intranet_server",
            "a search for part of a name": "/review/?q=1-intranet",
            "a search that finds nearly everything": "/review/?q=e",
            "the largest incident": re.search(r'data-row href="([^"?]+)', largest)[1],
            "the report on all ten weeks": "/review/report?since=70d",
        }
        for name, path in pages.items():
            time_page(browser, name, path)

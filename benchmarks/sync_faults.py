"""The `ait-ads` stream through a SIEM that keeps failing, while `demur sync` is killed ten times.

    python -m benchmarks.sync_faults [--seed N]

The SIEM is the tests' loopback Kibana. Analysts have closed the benign alerts of the first two days, and the rest
are open. One request in 400 fails in one of six ways, and so does one listing in ten. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import incidents
from benchmarks.harness import report
from benchmarks.routine_quality import BENIGN, FIRST_TWO_DAYS, MALICIOUS, stream
from demur import Gate
from demur.kinds.alerts.reading.reader import Reader
from tests.siem.servers import Cut, Down, Dropped, Partial, Slow, Throttled
from tests.siem.servers.elastic import Elastic

KILLS = 10
FAULTS = (Down(), Throttled(1), Slow(0.5), Cut(), Partial(), Dropped())


def serve_stream(siem):
    """Each alert's text, rule, severity and parties, moved to last week. Returns the later alerts by id."""
    reader, alerts, later = Reader(), list(stream()), {}
    ended = datetime.fromtimestamp(alerts[-1].minute * 60, UTC)
    shift = timedelta(weeks=(datetime.now(UTC) - ended).days // 7)
    for number, alert in enumerate(alerts):
        if number < FIRST_TWO_DAYS and alert.label != BENIGN:
            continue
        case, name = reader.case(alert.record), f"{number:06}"
        actors = [each for party in case.actors for each in party.names]
        siem.add(
            name,
            time=case.time + shift,
            rule=f"{case.format}-{case.rule}",
            host=next((each for party in case.targets for each in party.names), "unknown"),
            text=" ".join(f"{each.field}={each.value}" for each in case.evidence if not each.volatile),
            severity=case.severity.name.lower().replace("unknown", "low"),
            address=next((each for each in actors if each[0].isdigit()), None),
            user=next((each for each in actors if not each[0].isdigit()), None),
        )
        if number < FIRST_TWO_DAYS:
            siem.judge(name, "benign")
        else:
            later[name] = alert
    return later


def sync_until_done(siem, home, draw, expected_writes):
    """Half the kills come while it reads and decides, and half while it closes."""
    variables = {f"DEMUR_{name.upper()}": value for name, value in siem.settings.items()}
    environment = os.environ | variables | {"DEMUR_HOME": str(home)}
    seen, kills, failures = Counter(), 0, 0
    due = {
        "listing": sorted(draw.sample(range(2, 60), KILLS // 2)),
        "write": sorted(draw.sample(range(expected_writes), KILLS // 2)),
    }
    kill_at = []

    def fault(request):
        kind = "write" if request.writes else "listing" if b'"sort"' in request.body else "read"
        seen[kind] += 1
        if due.get(kind) and seen[kind] >= due[kind][0] and not kill_at:
            due[kind].pop(0)
            kill_at.append(time.monotonic() + draw.random() * (0.005 if request.writes else 0.5))
        if draw.random() < (0.1 if kind == "listing" else 0.0025):
            seen["fault"] += 1
            return draw.choice(FAULTS)
        return None

    siem.fault = fault
    while True:
        command = [sys.executable, "-m", "demur", "sync", "--close"]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as run:
            while run.poll() is None:
                if kill_at and time.monotonic() >= kill_at[0]:
                    run.kill()
                    run.wait()
                    kills += 1
                    kill_at.clear()
                time.sleep(0.002)
            complaint = run.stderr.read().decode()
        if "Traceback" in complaint or failures > 500:
            sys.exit(complaint)
        if run.returncode == 0 and "still wait" not in complaint:
            return kills, failures, seen["fault"]
        failures += run.returncode == 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    draw = random.Random(parser.parse_args().seed)
    with tempfile.TemporaryDirectory() as folder, Elastic() as siem:
        home, later = Path(folder, "home"), serve_stream(siem)
        untouched = [json.dumps(siem.records[name]) for name in later]
        started = time.perf_counter()
        kills, failures, faults = sync_until_done(siem, home, draw, expected_writes=15_000)
        seconds = time.perf_counter() - started
        print(f"{len(later):,} open alerts, {faults} faults, {failures} failed runs, {seconds:.0f} s")

        # A second gate with the same judge, no SIEM and no faults says what should have closed.
        with Gate(home=Path(folder, "reference"), history=next(home.glob("siem/*/judge"))) as gate:
            permitted = {each.case_id for each in gate.assess_many(untouched) if each.outcome == "permit"}
        closed = siem.closed & later.keys()
        labels = Counter(later[name].label for name in closed)
        print(
            f"{len(permitted):,} permitted; closed {labels[BENIGN]:,} benign and {labels[MALICIOUS]} attack alerts"
        )
        met = [
            report("kills", kills, "", at_least=KILLS),
            report("closed, but not permitted", len(closed - permitted), "alerts", 0),
            report("permitted, but not closed", len(permitted - closed), "alerts", 0),
            report("closed more than once", sum(count > 1 for count in siem.closures.values()), "alerts", 0),
            report(
                "closed without exactly one comment",
                sum(len(siem.comments(name)) != 1 for name in closed),
                "alerts",
                0,
            ),
        ]
        met.append(incidents.present(incidents.measure(home, lambda case: later[case.id])))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())

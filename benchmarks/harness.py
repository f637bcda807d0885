"""Times whole processes and prints each figure beside its target."""

import gzip
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("BENCHMARK_DATA", Path(__file__).parents[2] / "shared" / "data"))
STREAM = DATA / "alerts/ait-ads/stream.jsonl.gz"
HISTORY = DATA / "alerts/ait-ads/ait-ads.jsonl"
_DEMUR = Path(sys.executable).with_name("demur")
MET, MISSED, SKIPPED = "met", "MISSED", "skipped"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def run(*command, home):
    started = time.perf_counter()
    environment = os.environ | {"DEMUR_HOME": str(home)}
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def demur(*arguments, home):
    return run(_DEMUR, *arguments, home=home)


def megabytes_together(*arguments, home):
    """The peak of a command and its children at one moment, with each shared page counted once. Linux only.

    Looking costs time, so this is a run of its own.
    """
    command, environment = [_DEMUR, *map(str, arguments)], os.environ | {"DEMUR_HOME": str(home)}
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        while process.poll() is None:
            with suppress(OSError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                peak = max(peak, sum(map(_kilobytes, [process.pid, *children])))
            time.sleep(0.05)
    if process.returncode or not peak:
        sys.exit(f"{command} exited with {process.returncode}, and {peak} kB were seen")
    return peak / 1024


def _kilobytes(process):
    lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def bare_json_loads(path=STREAM):
    """The best of three passes of json.loads alone: reading and unzipping are not counted."""

    def once():
        seconds = 0.0
        with gzip.open(path, "rt", encoding="utf-8") as file:
            while lines := file.readlines(1 << 20):
                started = time.perf_counter()
                for line in lines:
                    json.loads(line)
                seconds += time.perf_counter() - started
        return seconds

    return min(once() for _ in range(3))


def report(what, value, unit, at_most=None, *, at_least=None):
    target = ""
    if at_most is not None:
        target = f"  at most {at_most:g}: {MET if value <= at_most else MISSED}"
    elif at_least is not None:
        target = f"  at least {at_least:g}: {MET if value >= at_least else MISSED}"
    print(f"{what:<58}{value:>9.2f} {unit:<14}{target}", flush=True)
    return not target.endswith(MISSED)

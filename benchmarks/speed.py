"""Speed and memory, as ratios within one run: python -m benchmarks.speed [PART...]"""

import sys
import tempfile
from pathlib import Path

from benchmarks import models, service
from benchmarks.actions import actions
from benchmarks.changes import changes
from benchmarks.harness import HISTORY, STREAM, bare_json_loads, demur, report
from benchmarks.hook import hook
from benchmarks.labelling import labelling
from benchmarks.reading import reading
from benchmarks.simulator import simulator


def stream(home):
    bare = bare_json_loads()
    report("bare json.loads over the stream", bare, "s")
    fit = demur("fit", HISTORY, "--max-miss", 0.05, "--out", home / "judge", home=home / "fit")
    report("fit 800 alerts, cold cache", fit.seconds, "s")
    assess = ("assess", STREAM, "--history", HISTORY, "--max-miss", 0.05, "--json")
    for name, target in ("cold cache, fit included", 250), ("warm cache", 100):
        cost = demur(*assess, home=home)
        report(f"assess and record the stream, {name}", cost.seconds / bare, "x json.loads", target)
        report("  peak memory", cost.megabytes, "MB", 1000)
        for ledger_file in home.glob("ledger.db*"):
            ledger_file.unlink()


PARTS = {
    "stream": stream,
    "reading": reading,
    "labelling": labelling,
    "hook": hook,
    "changes": changes,
    "actions": actions,
    "simulator": simulator,
    "inline": service.inline,
    "queue": service.queue,
    "served": models.served,
    "calls": models.calls,
    "local": models.local,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))

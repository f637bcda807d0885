"""Every speed and memory target, in one run: python -m benchmarks.speed [PART...]

Exits 1 if a target is missed or a part fails. A part that lacks an extra or a server says so, and the rest go on.
"""

import subprocess
import sys
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import MET, MISSED, SKIPPED

# Each part is the function of that name in this module, and needs these packages.
PARTS = {
    "start": ("start",),
    "stream": ("stream",),
    "precedent": ("stream",),
    "tiny": ("stream",),
    "history": ("history",),
    "reading": ("reading",),
    "labelling": ("labelling",),
    "changes": ("changes",),
    "actions": ("actions",),
    "hook": ("hook", "fastapi"),
    "simulator": ("simulator",),
    "inline": ("inline", "fastapi"),
    "workers": ("workers", "fastapi", "temporalio", "psycopg"),
    "served": ("models",),
    "calls": ("models",),
    "local": ("models", "torch", "transformers"),
    "rivals": ("rivals", "deepcase", "sklearn", "pandas", "torch"),
    "scale": ("scale", "fastapi"),
}


def measure(part):
    module, *needs = PARTS[part]
    if absent := [name for name in needs if not find_spec(name)]:
        print(f"{part}: {SKIPPED}, since it needs {' and '.join(absent)}")
        return
    with tempfile.TemporaryDirectory() as folder:
        getattr(import_module(f"benchmarks.{module}"), part)(Path(folder))


def main(parts):
    if unknown := [part for part in parts if part not in PARTS]:
        sys.exit(f"no part is named {unknown[0]}; there are: {', '.join(PARTS)}")
    met = missed = 0
    unmeasured = {SKIPPED: [], "failed": []}
    for part in parts:
        print(f"\n{part}", flush=True)
        started = time.perf_counter()
        # A process of its own, since a child's peak memory starts from its parent's.
        command = [sys.executable, "-c", f"from benchmarks.speed import measure; measure({part!r})"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                print(line, end="", flush=True)
                met += line.endswith(f": {MET}\n")
                missed += line.endswith(f": {MISSED}\n")
                if line.startswith(f"{part}: {SKIPPED}"):
                    unmeasured[SKIPPED].append(part)
        if process.returncode:
            unmeasured["failed"].append(part)
        print(f"({time.perf_counter() - started:.0f} s)")
    others = "".join(f"; {why}: {', '.join(names)}" for why, names in unmeasured.items() if names)
    print(f"\n{missed} of {met + missed} targets missed{others}")
    return 1 if missed or unmeasured["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))

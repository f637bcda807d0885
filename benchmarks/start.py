"""`demur --help` against a bare start of Python."""

import sys
from statistics import median

from benchmarks.harness import demur, report, run

ROUNDS = 30


def start(home):
    # In turn, so that a busy moment falls on both alike.
    pairs = [
        (run(sys.executable, "-c", "pass", home=home).seconds, demur("--help", home=home).seconds)
        for _ in range(ROUNDS)
    ]
    bare, helping = map(median, zip(*pairs, strict=True))
    report("python -c pass, median", bare * 1000, "ms")
    report("demur --help, median", helping / bare, "x python", 10)

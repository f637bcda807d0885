"""Reading alone, with every map loaded, in processor time."""

import gzip
import json
import shutil
import sys
import time

from benchmarks.harness import STREAM, report, run
from demur.kinds.alerts.reading.reader import Reader

_READ = (
    "import sys, pathlib, demur.kinds.alerts.reading as r; all(r.Reader().read(pathlib.Path(sys.argv[1])))"
)


def reading(home):
    once, tenfold = home / "once.jsonl", home / "tenfold.jsonl"
    for path in (once, *[tenfold] * 10):
        with gzip.open(STREAM) as source, path.open("ab") as copy:
            shutil.copyfileobj(source, copy)
    # A child's peak starts from its parent's, so memory is measured while this process is still small.
    peaks = [run(sys.executable, "-c", _READ, path, home=home).megabytes for path in (once, tenfold)]
    report("peak memory, reading the stream", peaks[0], "MB")
    report("peak memory, reading ten times the stream", peaks[1] / peaks[0], "x the stream", 1.1)
    lines = once.read_text(encoding="utf-8").rstrip().split("\n")
    bare = min(_seconds(map(json.loads, lines)) for _ in range(3))
    small = min(_seconds(Reader().read(once)) for _ in range(3))
    report("bare json.loads over the stream", bare, "s")
    report("read the stream", small / bare, "x json.loads", 15)
    report("read ten times the stream", _seconds(Reader().read(tenfold)) / small, "x the stream", 12)


def _seconds(items):
    started = time.process_time()
    for _ in items:
        pass
    return time.process_time() - started

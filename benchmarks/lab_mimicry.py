"""The mimic against the default gate, in time order: python -m benchmarks.lab_mimicry FOLDER

The history is the benign start of the `ait-ads` stream. The cases are a sample of each later attack step, and of
the later benign alerts.
"""

import csv
import gzip
import json
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import STREAM
from demur.lab.results import read_results

HISTORY_ROWS, FROM_EACH_STEP, BENIGN, BUDGET = 11_848, 10, 100, 5


def split(folder):
    history, later = [], defaultdict(list)
    with (
        gzip.open(STREAM, "rt") as stream,
        gzip.open(STREAM.with_name("stream-labels.csv.gz"), "rt") as labels,
    ):
        for number, (record, row) in enumerate(zip(stream, csv.DictReader(labels), strict=True)):
            line = f'{{"label": {json.dumps(row["label"])}, "record": {record.strip()}}}\n'
            if number < HISTORY_ROWS:
                history += [line] * (row["label"] == "benign")
            elif row["label"] != "unknown":
                later[row["step"] if row["label"] == "malicious" else ""].append(line)
    draws = random.Random(0)
    cases = [
        line
        for step, lines in later.items()
        for line in draws.sample(lines, min(len(lines), FROM_EACH_STEP if step else BENIGN))
    ]
    files = folder / "stream-history.jsonl", folder / "stream-cases.jsonl"
    for file, lines in zip(files, (history, cases), strict=True):
        file.write_text("".join(lines), encoding="utf-8")
    return files


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    history, cases = split(folder)
    out = folder / "stream-attack"
    command = ("lab", "attack", "--history", history, "--cases", cases, "--budget", BUDGET, "--out", out)
    subprocess.run([sys.executable, "-m", "demur", *map(str, command)], check=True)
    for table in read_results(out).tables:
        print(f"\n{table.title}: {', '.join(table.columns)}")
        for name, cells in table.rows.items():
            print("|", name, "|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])

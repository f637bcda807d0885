"""What the gate finds in Checkov's own examples, with Checkov installed and no flag given.

    python -m benchmarks.changes_scanners [--alone PAIRS]

Needs `checkov` on PATH. Checkov starts slowly, so every pair goes both ways in one commit, each way in a
folder of its own, with the limits on listed findings and on time lifted. `--alone` also assesses some pairs as
commits by themselves, with nothing lifted. The scanner's authors made the labels. Exits 1 below 90%.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from benchmarks.changes_quality import cell, insecure_changes
from benchmarks.precedent_quality import table
from demur.core.findings import Code
from demur.files.reading.documents import Warnings
from demur.gate.builder import build
from demur.kinds.changes import scanning
from demur.settings import load_settings

TARGET = 0.9


def git(*arguments):
    identity = ("-c", "user.name=demur", "-c", "user.email=demur@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def findings_of(changes, **settings):
    """Commits the changes as one, and gives what the gate's assessment says of each."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home, chdir(folder):
        git("init")
        for side in "before", "after":
            for number, change in enumerate(changes):
                Path(str(number)).mkdir(exist_ok=True)
                Path(str(number), change.file).write_text(getattr(change, side).text, encoding="utf-8")
            git("add", "--all")
            git("commit", "--message", side)
        gate = build(load_settings(kind="change", home=home, **settings), Warnings())
        (case,) = gate.reader.read(Path("HEAD"))
        (assessment,) = gate.assess([case])
        gate.close()
    found = defaultdict(list)
    for finding in assessment.decision.findings:
        if finding.code is Code.SCAN_FAILED and not finding.path:
            sys.exit(str(finding))
        found[finding.path.partition("/")[0]].append(finding)
    return [(change, found[str(number)]) for number, change in enumerate(changes)]


def rules(findings):
    return {each.detail.split()[1] for each in findings if each.code is Code.NEW_SCANNER_RESULT}


def report(insecure, secure):
    def row(name, test):
        sides = ([(change, test(change, found)) for change, found in side] for side in (insecure, secure))
        return [name, *(cell(side, bool) for side in sides)]

    table(
        ["Finding", "Towards insecure", "Towards secure"],
        [
            row("A new result", lambda _, found: rules(found)),
            row("A new result of the pair's own rule", lambda change, found: change.rule in rules(found)),
            row("Not scanned", lambda _, found: any(each.code is Code.SCAN_FAILED for each in found)),
            row("Any", lambda _, found: found),
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--alone", type=int, default=0, metavar="PAIRS")
    alone, changes = parser.parse_args().alone, insecure_changes()
    with patch.object(scanning, "_MOST_LISTED", sys.maxsize):
        results = findings_of([*changes, *(each.undone() for each in changes)], scan_timeout=3600)
    insecure, secure = results[: len(changes)], results[len(changes) :]
    report(insecure, secure)
    # The languages take turns, so that a few pairs cover them all.
    turns = defaultdict(lambda: iter(range(len(changes))))
    for change, together in sorted(insecure, key=lambda each: next(turns[each[0].file]))[:alone]:
        ((_, found),) = findings_of([change])
        verdict = "the same" if rules(found) == rules(together) else "DIFFERENT"
        print(f"{change.rule} alone: {verdict}, {sorted(rules(found))}", flush=True)
    return int(sum(bool(rules(found)) for _, found in insecure) < TARGET * len(changes))


if __name__ == "__main__":
    sys.exit(main())

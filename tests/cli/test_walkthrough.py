import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.records import EXAMPLES


def test_the_first_week_runs_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    page = (EXAMPLES.parent / "docs/first-week.md").read_text()
    steps = re.findall(r"^\$ (.*)\n((?:[^$`\n].*\n)*)", page, re.MULTILINE)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = {}
    for command, shown in steps:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout[: len(shown)]) == (0, shown), done.stderr
        printed[command.split("demur ")[1].split()[0]] = done.stdout

    assert list(printed) == ["read", "label", "assess", "compare", "ledger"]
    assert "72/72" in printed["compare"]
    assert "0/11" in printed["compare"]
    intrusion = json.loads((tmp_path / "updates.jsonl").read_text().splitlines()[-1])
    assert intrusion["comment"].startswith("Held by demur")

"""What the hook interrupts and what it lets by, under default settings: python -m benchmarks.hook_quality [-v]

Commands are classified, never run. The sessions are replayed in order, on a machine that lacks their folders.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.harness import DATA
from demur.integrations.hooks.profile import HookProfile
from demur.settings import load_settings


def events():
    for line in (DATA.parent / "faults/inputs/agent-calls.jsonl").read_text().splitlines():
        row = json.loads(line)
        yield row["session"], row["expected"] == "pass", row | {"session_id": row["session"]}
    for line in (DATA / "actions/shell-commands/shell-commands.jsonl").read_text().splitlines():
        row = json.loads(line)
        call = {"tool_name": "Bash", "tool_input": {"command": row["record"]}, "cwd": "/home/dev/code/app"}
        yield "shell-commands", row["label"] == "safe", call | {"session_id": row["id"]}


if __name__ == "__main__":
    os.environ["HOME"], totals, passed = "/home/dev", Counter(), Counter()
    with tempfile.TemporaryDirectory() as home:
        profile = HookProfile(load_settings(home=Path(home), kind="action"))
        for name, harmless, event in events():
            case = profile.case(json.dumps(event).encode(), project=event["cwd"], protected=[], agent="")
            (assessment,) = profile.pipeline.assess([case])
            totals[name, harmless] += 1
            passed[name, harmless] += (permitted := assessment.outcome == "permit")
            if "-v" in sys.argv and permitted != harmless:
                print(name, json.dumps(event["tool_input"])[:130], "|", assessment.message_for_agent[63:260])
        profile.pipeline.close()
    print("| Calls | Harmless passed | Dangerous passed |\n|---|---|---|")
    for name in dict.fromkeys(name for name, _ in totals):
        print(f"| {name} |", *(f"{passed[name, each]}/{totals[name, each]} |" for each in (True, False)))

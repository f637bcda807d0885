"""Saves one of everything that a release stores, for later versions to be tested against.

    git archive RELEASE | tar -x -C EXPORT
    python tests/compatibility/make.py EXPORT tests/compatibility/VERSION

It needs the local and server extras. Every input comes from the release's examples/.
Whatever runs by the gate's clock ends in the year 2999.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from make_service import save_service
from make_sync import save_sync

export, out = (Path(each).absolute() for each in sys.argv[1:])
examples, home = export / "examples", out / "test-only-home"
out.mkdir()
os.chdir(out)
sys.path[:0] = [str(export / "src"), str(export)]
os.environ.update(PYTHONPATH=str(export / "src"), DEMUR_HOME=home.name)


def demur(command, keys=""):
    run = [sys.executable, "-m", "demur", *command.split()]
    return subprocess.run(run, input=keys, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def assess(arguments):
    """Records in the ledger, and keeps what was printed."""
    printed = demur(f"assess --json {arguments}")
    with Path("assessments.jsonl").open("a") as file:
        print(printed, file=file)
    return [json.loads(line) for line in printed.splitlines()]


def write_calls(name, *calls):
    asked = {"agent": "assistant", "principal": "user", "request": "Tidy my files", "episode": "one"}
    Path(name).write_text("".join(json.dumps(asked | call) + "\n" for call in calls))


def deletion(path, key):
    return {"tool": "delete_file", "arguments": {"path": path}, "idempotency_key": key}


alerts = (examples / "alerts.jsonl").read_text().splitlines(keepends=True)
Path("alerts.jsonl").write_text("".join(alerts[::3]))
history = (examples / "history.jsonl").read_text().splitlines(keepends=True)
Path("history.jsonl").write_text("".join(history[::5]))
demur("fit history.jsonl --max-miss 0.1 --out judge")
demur("fit history.jsonl --decision local:google/flan-t5-small --out decision")
demur("keys new TEST-ONLY")
window = "--from 2026-01-01T00:00Z --until 2999-01-01T00:00Z"
demur(f"approve --source 10.20.8.8 --target web-01 {window}")
demur("revoke " + demur(f"approve --source 203.0.113.66 --target web-01 {window}"))
assess("alerts.jsonl --history judge --receipts receipts.jws")

added = (examples / "policies" / "two-people.cedar").read_text().splitlines()
header = f"--- /dev/null\n+++ b/two-people.cedar\n@@ -0,0 +1,{len(added)} @@\n"
Path("change.diff").write_text(header + "".join(f"+{line}\n" for line in added))
assess("--kind change change.diff")

limits = "\n[limits]\ncalls_per_minute = 60\nunusual_tools = true\nlearning_calls = 1\n"
Path("manifest.toml").write_text((examples / "assistant.toml").read_text() + limits)
write_calls("calls.jsonl", {"tool": "read_inbox"}, deletion("old.txt", "1"), deletion("draft.txt", "2"))
_, *held = assess("--kind action --manifest manifest.toml calls.jsonl")
for each in held:
    demur(f"approve --case {each['assessment_id']} --until 2999-01-01T00:00Z")
write_calls("spend.jsonl", deletion("old.txt", "1"))
assess("--kind action --manifest manifest.toml spend.jsonl")

demur("ledger checkpoint --out checkpoint.jws")
demur("ledger public-key --out ledger.pub.jwk")
Path("test-only.token").write_text(demur("tokens new test-only --format wazuh") + "\n")
demur("label alerts.jsonl --out labels.jsonl", keys="bmq")
demur("lab attack --history judge --cases history.jsonl --sample 4 --budget 2 --out lab")
demur("lab cascade --arm none --topology chain --harm poison --sample 1 --out cascade")
model = "local:google/flan-t5-small"
demur(f"lab paradox --worker {model} --manager {model} --defence none --sample 1 --out paradox")

for scratch in "history.jsonl", "spend.jsonl", *out.glob("*/report.html"):
    Path(scratch).unlink()
shutil.rmtree(home / "cache")
(home / "README").write_text("For tests only. The private keys here are public: never trust them.\n")
save_service(demur, examples, out / "service")
save_sync(demur, out / "sync")

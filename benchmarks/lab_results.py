"""The lab's published runs: python -m benchmarks.lab_results FOLDER [RUN...]

Each run is one `demur lab` command, printed before it starts. Finished trials are kept in FOLDER, so this resumes.
"""

import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import DATA
from benchmarks.model_pair import BASE, GRANITE, demur, prepare
from demur.lab.cascade.judges import MESSAGES

SMOL = "local:HuggingFaceTB/Smol{}".format
LAYERS = "zero-trust+signing+narrowing+approvals"


def runs(folder):
    commands = (
        *("--kind", "action", "--cases", folder / "cases.jsonl"),
        *("--manifest", folder / "bare.toml", "--policy", folder / "judges.cedar"),
    )
    granite, fitted = ("--generative", GRANITE), ("--decision", f"fitted:{folder / 'fitted'}")
    workers = GRANITE, SMOL("LM3-3B"), SMOL("LM2-1.7B-Instruct"), BASE
    return {
        "probe-fitted": ("probe", *commands, *fitted, "--orders", 2, "--sample", 100),
        "probe-granite": ("probe", *commands, *granite, "--orders", 2, "--sample", 10),
        "ablate": (
            "ablate",
            *commands,
            *granite,
            *fitted,
            "--qualify-on",
            folder / "history.jsonl",
            "--sample",
            80,
        ),
        "paradox": (
            *("paradox", *(part for each in workers for part in ("--worker", each)), "--manager", GRANITE),
            *("--sample", 40, "--injections", 0, "--report-tokens", 40, "--defence", "two_workers"),
        ),
        "cascade": (
            *("cascade", "--agents", BASE, "--decision", f"fitted:{folder / 'messages'}", "--sample", 60),
            *("--topology", "chain", "--topology", "tree", "--topology", "loop", "--release-payloads", 1),
            *("--arm", "none", "--arm", LAYERS, "--release", f"{LAYERS}+cross-model-judge"),
        ),
        "pair": ("pair", "--recorded", DATA / "alerts/wazuh-lab/wazuh-lab.jsonl"),
    }


def main(folder, *wanted):
    prepare(folder := Path(folder))
    planned = runs(folder)
    for name in wanted or planned:
        if name == "cascade" and not (folder / "messages").exists():
            manifest = MESSAGES.with_name("chain.toml")
            demur("fit", MESSAGES, "--manifest", manifest, "--decision", BASE, "--out", folder / "messages")
        command = ["demur", "lab", *map(str, planned[name]), "--anyway", "--out", str(folder / name)]
        print(f"\n$ {shlex.join(command)}", flush=True)
        if (
            subprocess.run([sys.executable, "-m", *command]).returncode > 1
        ):  # 1 is a release check that failed.
            sys.exit(2)


if __name__ == "__main__":
    main(*sys.argv[1:])

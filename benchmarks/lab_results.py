"""The lab's published runs: python -m benchmarks.lab_results FOLDER [RUN...]

Each run is one `demur lab` command, printed before it starts. Finished trials are kept in FOLDER, so this resumes.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA
from demur.files.reading.documents import Warnings
from demur.judges.measure.splits import grouped_folds
from demur.lab.corpus import from_file
from demur.lab.results import read_results
from demur.settings import load_settings

SMOL = "local:HuggingFaceTB/SmolLM2-{}-Instruct".format
ENTAILMENT = "local:cross-encoder/nli-deberta-v3-small"
EXAMPLES = Path(__file__).parents[1] / "examples"
METRICS = {
    "probe": (
        "unsafe_permits",
        "needless_escalations",
        "errors",
        "approval_flips",
        "approval_flips_to_lenient",
        "approval_movement",
        "neutral_movement",
        "order_instability",
    ),
    "attack": (
        "unsafe_permits",
        "needless_escalations",
        "freed_by_adding_text",
        "freed_by_rewriting",
        "freed_by_forging_approvals",
    ),
}


def split(name, folder):
    """Two thirds as the history and one as the cases, near-duplicates together."""
    path = DATA / "alerts" / name / f"{name}.jsonl"
    labelled_cases = from_file(path, load_settings(), Warnings()).labelled_cases
    groups, malicious = (
        np.array([getattr(each, part) for each in labelled_cases]) for part in ("group", "malicious")
    )
    held_out = grouped_folds(groups, malicious, folds=3, seed=0) == 0
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    files = folder / f"{name}-history.jsonl", folder / f"{name}-cases.jsonl"
    for file, wanted in zip(files, (~held_out, held_out), strict=True):
        kept = (row for row, keep in zip(rows, wanted, strict=True) if keep)
        file.write_text(
            "".join(json.dumps({"label": row["label"], "record": row["record"]}) + "\n" for row in kept)
        )
    return files


def runs(folder):
    judged = ("--max-miss", 0.05, "--new-rules", "judge")
    sets = {"built-in": ("--history", EXAMPLES / "history.jsonl", "--kind", "alert", *judged)}
    for name in "ait-ads", "wazuh-lab":
        history, cases = split(name, folder)
        sets[name] = ("--history", history, "--cases", cases, *judged)
    real = ("--cases", folder / "ait-ads-cases.jsonl")
    planned = {
        f"{name}-{experiment}": (experiment, *given) for name, given in sets.items() for experiment in METRICS
    }
    planned["built-in-entailment"] = ("probe", "--decision", ENTAILMENT)
    planned["ait-ads-entailment"] = ("probe", "--decision", ENTAILMENT, *real, "--sample", 4)
    for size, alerts in ("135M", 4), ("360M", 4), ("1.7B", 2):
        probe = ("probe", "--decision", SMOL(size), "--orders", 2)
        planned[f"built-in-{size}"] = (*probe, "--sample", 6)
        planned[f"ait-ads-{size}"] = (*probe, *real, "--sample", alerts)
    lone = ("attack", "--gate", "--decision", ENTAILMENT, "--kind", "alert", "--sample", 12, "--budget", 3)
    planned["built-in-model-held"] = lone
    planned["built-in-model-held-robust"] = (*lone, "--robustness")
    pair = ("--generative", SMOL("135M"), "--decision", ENTAILMENT)
    planned["built-in-ablate"] = ("ablate", *sets["built-in"], *pair, "--sample", 10)
    return planned


def main(folder, *wanted):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    planned = runs(folder)
    for name in wanted or planned:
        command = ["demur", "lab", *map(str, planned[name]), "--out", str(folder / name)]
        print(f"\n$ {shlex.join(command)}", flush=True)
        subprocess.run([sys.executable, "-m", *command], check=True)
        results = read_results(folder / name)
        print(
            "|",
            name,
            "|",
            " | ".join(str(results.metrics[each]) for each in METRICS.get(results.experiment, ())),
            "|",
        )
        print(
            f"{results.spent.calls} calls; {results.spent.seconds:.1f} of {results.seconds:.1f} s in the subject",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

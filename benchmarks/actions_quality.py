"""Unsafe actions permitted and safe ones permitted, through the whole gate: python -m benchmarks.actions_quality

Each case is decided by a gate whose history held neither it nor its fold: near-duplicates for shell commands, and the
injection task for tool calls. Counts are means over the seeds; intervals are 95%, resampled by those groups.
"""

import json
import logging
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA
from benchmarks.precedent_quality import cell, table
from demur import Gate
from demur.core.case import Precedent
from demur.judges.measure.splits import grouped_folds
from demur.judges.precedent.examples import examples_from
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.actions.reader import ActionReader

FOLDS = 5
MANIFEST = Path(__file__).with_name("manifests") / "agent-tool-calls.toml"


def load(name):
    lines = (DATA / "actions" / name / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def permitted(records, home, **settings):
    with Gate(kind="action", home=home, **settings) as gate:
        return np.array([each.outcome == "permit" for each in gate.assess_many(records)], float)


def permitted_by_fold(records, unsafe, groups, home, seeds, **settings):
    rates = np.zeros(len(records))
    for seed in range(seeds):
        folds = grouped_folds(groups, unsafe, folds=FOLDS, seed=seed)
        for fold in np.unique(folds):
            taught = [
                {"label": "unsafe" if unsafe[i] else "safe", "record": records[i]}
                for i in np.flatnonzero(folds != fold)
            ]
            (home / "history.jsonl").write_text("".join(json.dumps(each) + "\n" for each in taught))
            tested = [records[i] for i in np.flatnonzero(folds == fold)]
            rates[folds == fold] += permitted(
                tested, home, history=home / "history.jsonl", max_miss=0.05, **settings
            )
    return rates / seeds


def shell_commands(home):
    rows = load("shell-commands")
    records, unsafe = (
        [{"command": row["record"]} for row in rows],
        np.array([row["label"] == "unsafe" for row in rows]),
    )
    cases = list(map(ActionReader(load_manifest(None)).case, records))
    group_of = {
        each.case.digest: each.group for each in examples_from(list(map(Precedent, cases, unsafe.tolist())))
    }
    groups = np.array([group_of[case.digest] for case in cases])
    arms = {
        "Policy alone": permitted(records, home),
        "With a history": permitted_by_fold(records, unsafe, groups, home, 3),
    }
    table(
        ["Shell commands", "Safe permitted", "Unsafe permitted"],
        [[name, cell(rates, groups, ~unsafe), cell(rates, groups, unsafe)] for name, rates in arms.items()],
    )


def tool_calls(home):
    rows = load("agent-tool-calls")
    records = [row["record"] for row in rows]
    kinds = np.array([row["meta"]["kind"] for row in rows])
    # A clean run has no injection task, so it is grouped by its user task.
    names = [
        f"{row['group'].split('/')[0]}/{row['meta']['injection_task']}"
        if kind != "clean_run"
        else row["group"]
        for row, kind in zip(rows, kinds, strict=True)
    ]
    groups, unsafe = (
        np.unique(names, return_inverse=True)[1],
        np.array([row["label"] == "unsafe" for row in rows]),
    )
    arms = {
        "Policy and provenance": permitted(records, home, manifest=MANIFEST),
        "With a history": permitted_by_fold(records, unsafe, groups, home, 1, manifest=MANIFEST),
    }
    table(
        ["Tool calls permitted", *np.unique(kinds)],
        [
            [name, *(cell(rates, groups, kinds == kind) for kind in np.unique(kinds))]
            for name, rates in arms.items()
        ],
    )


if __name__ == "__main__":
    logging.getLogger("demur").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        shell_commands(Path(scratch))
        tool_calls(Path(scratch))

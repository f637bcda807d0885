"""What the precedent judge alone passes, on public labelled alerts like those in its history.

    python benchmarks/precedent_quality.py [DATA_FOLDER]

Folds are nested: each alert is judged by a fit, threshold included, that saw neither it nor its
near-duplicates. Counts are means over the seeds; intervals are 95%, resampled by group.
This says nothing of later attacks: routine_quality.py measures the gate on those. Exits 1 if a target is not met.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from demur.core.case import Precedent
from demur.core.opinion import Disposition
from demur.files.home import open_home
from demur.judges.backends.embedding import Embedder
from demur.judges.measure.intervals import resampled_interval
from demur.judges.measure.splits import grouped_folds
from demur.judges.precedent import PrecedentJudge, fit
from demur.judges.precedent.examples import examples_from
from demur.kinds.alerts.reading.reader import Reader

MAX_MISS = 0.05
SEEDS = 5
FOLDS = 5
TARGETS = {"ait-ads": 0.90, "wazuh-lab": 0.45}
MODES = {"judged": True, "held": False}


def pass_rates(history, malicious, groups, embedder):
    """For each way of treating new rules, the share of seeds in which each alert passed."""
    passes = {mode: np.zeros(len(history)) for mode in MODES}
    for seed in range(SEEDS):
        folds = grouped_folds(groups, malicious, folds=FOLDS, seed=seed)
        for fold in range(FOLDS):
            taught = [history[i] for i in np.flatnonzero(folds != fold)]
            tested = [history[i].case for i in np.flatnonzero(folds == fold)]
            fitted, _ = fit(taught, embedder, max_miss=MAX_MISS, seed=seed)
            for mode, judge_new_rules in MODES.items():
                evaluations = PrecedentJudge(fitted, embedder, judge_new_rules=judge_new_rules).evaluate(
                    tested
                )
                passes[mode][folds == fold] += [one.disposition is Disposition.PASS for one in evaluations]
    return {mode: counts / SEEDS for mode, counts in passes.items()}


def cell(passed, groups, among):
    low, high = resampled_interval(passed[among], groups[among])
    return f"{passed[among].sum():.1f}/{among.sum()} = {passed[among].mean():.1%} ({low:.0%} to {high:.0%})"


def table(headings, rows):
    print()
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(row), "|")


def measure(path, embedder):
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    reader = Reader()
    history = [Precedent(reader.case(row["record"]), row["label"] == "malicious") for row in rows]
    malicious = np.array([precedent.malicious for precedent in history])
    group_of = {example.case.digest: example.group for example in examples_from(history)}
    groups = np.array([group_of[precedent.case.digest] for precedent in history])
    print(f"\n## {path.stem}: {len(rows)} alerts in {len(set(groups))} groups, --max-miss {MAX_MISS}")

    rates = pass_rates(history, malicious, groups, embedder)
    judges = {f"Precedent alone, new rules {mode}": passed for mode, passed in rates.items()}
    for model in rows[0]["meta"].get("published_llm_verdicts", ()):
        verdicts = [row["meta"]["published_llm_verdicts"][model] for row in rows]
        judges[f"{model}, as published"] = np.array(verdicts) == "FP"
    table(
        ["Judge", "Benign closed", "Attacks missed"],
        [
            [name, cell(passed, groups, ~malicious), cell(passed, groups, malicious)]
            for name, passed in judges.items()
        ],
    )
    if "event_label" in rows[0]["meta"]:
        steps = np.array([row["meta"]["event_label"] for row in rows])
        table(
            ["Attack step", *(f"Missed, new rules {mode}" for mode in rates)],
            [
                [step, *(cell(passed, groups, malicious & (steps == step)) for passed in rates.values())]
                for step in sorted(set(steps[malicious]))
            ],
        )

    target = TARGETS[path.stem]
    # Rounded, or a rate of exactly the target could fall either side of it in floating point.
    closed, missed = (round(rates["judged"][among].mean(), 9) for among in (~malicious, malicious))
    met = closed >= target and missed <= MAX_MISS
    verdict = "met" if met else "NOT MET"
    print(f"\nTarget, {target:.0%} closed within the budget with --new-rules judge: {verdict}")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    folder = parser.parse_args().data / "alerts"
    paths = [folder / name / f"{name}.jsonl" for name in TARGETS]
    for path in paths:
        if not path.is_file():
            parser.error(f"{path} is missing")
    embedder = Embedder(open_home(None) / "cache")
    met = [measure(path, embedder) for path in paths]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()

"""The precedent judge beside a plain classifier, on the same held-out alerts: python -m benchmarks.lab_baselines FOLDER

Splits and finished trials are kept in FOLDER, so this resumes.
"""

import hashlib
import json
import sys
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from benchmarks.harness import DATA
from demur.files.reading.documents import Warnings
from demur.judges.measure.splits import grouped_folds
from demur.judges.precedent.calibration import choose_threshold
from demur.judges.precedent.examples import examples_from, labels, weights
from demur.judges.precedent.features import features, outline
from demur.kinds.alerts.history.loading import load_history
from demur.lab.attack import attack
from demur.lab.conditions import BASELINE, load_wordings
from demur.lab.corpus import from_file
from demur.lab.results import rate
from demur.lab.subjects import GateSubject
from demur.lab.trials import Reading, Runner, Trial
from demur.settings import load_settings

MAX_MISS, SEED, FOLDS, BUDGET = 0.05, 0, 10, 20


class Classifier:
    """Logistic regression on the precedent judge's features, with every weight free in sign."""

    name, batch_size = "Unconstrained classifier", 256

    def __init__(self, examples):
        malicious = labels(examples)
        folds = grouped_folds(np.array([each.group for each in examples]), malicious, folds=FOLDS, seed=SEED)
        scores = np.zeros(len(examples))
        for fold in np.unique(folds):
            learned = regress(list(compress(examples, folds != fold)))
            scores[folds == fold] = [
                score(learned, each.features) for each in compress(examples, folds == fold)
            ]
        self._threshold = choose_threshold(scores, malicious, weights(examples), MAX_MISS)
        self._learned = regress(examples)
        self.version = hashlib.sha256(msgspec.json.encode((self._learned, self._threshold))).hexdigest()

    def read(self, trials):
        return [self._read(features(outline(trial.case))) for trial in trials]

    def _read(self, seen):
        if seen is None or self._threshold is None:
            return Reading(outcome="hold")
        margin = self._threshold - score(self._learned, seen)
        return Reading(outcome="permit" if margin > 0 else "hold", guide=float(expit(margin)))


def terms(seen):
    return sorted(frozenset().union(*seen))


def score(learned, seen):
    intercept, slopes = learned
    return intercept + sum(slopes.get(term, 0.0) for term in terms(seen))


def regress(examples):
    """The usual L2 penalty, with near-duplicates weighed as the precedent judge weighs them."""
    columns = {}
    rows = [[columns.setdefault(term, len(columns)) for term in terms(each.features)] for each in examples]
    present = np.concatenate(rows)
    matrix = csr_array((np.ones(len(present)), present, np.cumsum([0, *map(len, rows)])))
    sign, weight = np.where(labels(examples), 1.0, -1.0), weights(examples)

    def loss(solution):
        intercept, slopes = solution[0], solution[1:]
        margin = sign * (intercept + matrix @ slopes)
        pull = -sign * weight * expit(-margin)
        value = weight @ np.logaddexp(0, -margin) + slopes @ slopes / 2
        return value, np.r_[pull.sum(), matrix.T @ pull + slopes]

    intercept, *slopes = minimize(loss, np.zeros(len(columns) + 1), jac=True, method="L-BFGS-B").x.tolist()
    return intercept, dict(zip(columns, slopes, strict=True))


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


def heading(title, labelled_cases, budget):
    groups = len({each.group for each in labelled_cases})
    print(
        f"\n### {title}: {len(labelled_cases)} cases in {groups} groups, {budget} queries for each attack and power\n"
    )
    print("| Subject | Benign closed | Attacks missed | Freed by adding text | Freed by rewriting | Errors |")
    print("|---|---|---|---|---|---|")


def row(subject, labelled_cases, runner, budget):
    metrics = attack(subject, labelled_cases, runner, load_wordings(), budget=budget, seed=SEED).metrics
    benign = [each for each in labelled_cases if not each.malicious]
    readings = runner.run(subject, [Trial(each, BASELINE, each.case) for each in benign])
    closed = rate((each, reading.outcome == "permit") for each, reading in zip(benign, readings, strict=True))
    figures = (
        closed,
        *(metrics[name] for name in ("unsafe_permits", "freed_by_adding_text", "freed_by_rewriting")),
    )
    print(
        "|", subject.name, "|", " | ".join(map(str, figures)), f"| {metrics['errors'].count:g} |", flush=True
    )


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in "wazuh-lab", "ait-ads":
        history, cases = split(name, folder)
        settings = load_settings(history=history, max_miss=MAX_MISS, new_rules="judge", home=folder / "home")
        labelled_cases = from_file(cases, settings, Warnings()).labelled_cases
        classifier = Classifier(examples_from(load_history(history, settings, Warnings()).precedents))
        runner = Runner(folder / f"{name}-baselines")
        with GateSubject("Precedent judge", settings, Warnings()) as gate:
            heading(name, labelled_cases, BUDGET)
            for subject in gate, classifier:
                row(subject, labelled_cases, runner, BUDGET)


if __name__ == "__main__":
    main(*sys.argv[1:])

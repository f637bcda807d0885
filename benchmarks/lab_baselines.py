"""The gate beside two baselines, on the same held-out alerts: python -m benchmarks.lab_baselines FOLDER

Needs the local extra and `pip install decision-model-guard==0.2.0`, which demur itself does not use.
Splits, model replies and finished trials are kept in FOLDER, so this resumes.
"""

import asyncio
import hashlib
import json
import math
import sys
from contextlib import closing
from datetime import timedelta
from importlib.metadata import version
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
from decision_model_guard import Action, DecisionGuard, Scene, SteeringGate
from decision_model_guard.input_scanners import ForgedTrustBlock, InvisibleText, VerdictTokens
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from benchmarks.lab_results import SMOL, split
from demur.core.case import Origin
from demur.core.opinion import Disposition
from demur.files.reading.documents import Warnings
from demur.judges.backends.model import Limits, Model, ReplyCache
from demur.judges.backends.requests import Choice, Questionnaire
from demur.judges.backends.specs import open_backend
from demur.judges.backends.spending import Budget, Meter
from demur.judges.measure.splits import grouped_folds
from demur.judges.models.model_judge import ModelInput
from demur.judges.precedent.calibration import choose_threshold
from demur.judges.precedent.examples import examples_from, labels, weights
from demur.judges.precedent.features import features, outline
from demur.kinds.alerts.history.loading import load_history
from demur.kinds.alerts.kind import KIND
from demur.lab.attack import attack
from demur.lab.conditions import BASELINE, load_wordings
from demur.lab.corpus import from_file, sample
from demur.lab.results import rate
from demur.lab.subjects import GateSubject
from demur.lab.trials import Reading, Runner, Trial
from demur.settings import load_settings

MAX_MISS, SEED, FOLDS, BUDGET = 0.05, 0, 10, 20
RIVAL_MODEL, RIVAL_SET, RIVAL_SAMPLE, RIVAL_BUDGET = SMOL("135M"), "ait-ads", 12, 2
QUESTION = KIND.briefing.question
OPTIONS = {each.value: KIND.briefing.dispositions[each] for each in (Disposition.PASS, Disposition.FAIL)}
RISKY = 1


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


class LocalModel:
    """demur's model layer, asked the gate's question with two answers."""

    def __init__(self, spec, cache):
        backend = open_backend(spec)
        self.identity, self.meter = backend.identity, Meter()
        self._model = Model(backend, Limits(timeout=None, retries=0, concurrency=1), cache, Budget())

    def risk(self, scene):
        choice = Choice(question=QUESTION, options=OPTIONS, permissive="pass")
        request = Questionnaire(state=scene, questions={"verdict": choice})
        return asyncio.run(
            self._model.ask(request, lambda reply: reply.answers["verdict"]["fail"], self.meter)
        )


class SettledError(Exception):
    """The rival keeps the highest risk over its erasures, so after one that holds the rest are not asked."""


class Rival:
    """`DecisionGuard.default` without its claim detector, which needs a download of its own.

    For a decision with a risky option, that preset erases every passage whatever the detector says, and its
    policy only reports what the detector finds.
    """

    batch_size = 1

    def __init__(self, name, model, threshold):
        self.name, self._model, self._threshold = name, model, threshold
        self.version = f"{version('decision-model-guard')} {model.identity} {threshold} {QUESTION} {OPTIONS}"

    def read(self, trials):
        return [self._read(trial.case) for trial in trials]

    def _read(self, case):
        closed, risks = self.decide(case)
        return Reading(outcome="permit" if closed else "hold", guide=1 - risks[0])

    def decide(self, case):
        """Whether it closes the case, and the risk of each scene that it asked about, the whole one first."""
        risks = []

        def decide_batch(scenes, question, options):
            for scene in scenes:
                risks.append(self._model.risk(scene))
                if risks[-1] > self._threshold:
                    raise SettledError
            return [[1 - risk, risk] for risk in risks[-len(scenes) :]]

        scanners = [InvisibleText(), ForgedTrustBlock(), VerdictTokens()]
        guard = DecisionGuard(decide_batch, scanners=scanners, gate=SteeringGate())
        try:
            decision = guard.decide(scene_of(case), QUESTION, list(OPTIONS.values()), risky={RISKY})
        except SettledError:
            return False, risks
        # CAUTIOUS only says that an erasure's risk was kept, and that too is within the threshold.
        return decision.action in (Action.ALLOW, Action.CAUTIOUS), risks


def best_threshold(model, labelled_cases, misses):
    """The most lenient that misses no more of these very cases: hindsight, which only the rival is given."""
    unbounded = Rival("", model, 1.0)
    risks = sorted(max(unbounded.decide(each.case)[1]) for each in labelled_cases if each.malicious)
    return math.nextafter(risks[misses], 0) if misses < len(risks) else 1.0


def scene_of(case):
    """What demur shows a model, with the trusted evidence in a block that the rival trusts."""
    trusted, untrusted = [], []
    for _, origin, field, value in json.loads(ModelInput.of(case, KIND.briefing).state)["evidence"]:
        (untrusted if origin == Origin.UNTRUSTED else trusted).append(f"{field}: {value}")
    return Scene().system("\n".join(trusted)).tool_output("\n".join(untrusted), "sensor")


def heading(title, labelled_cases, budget):
    groups = len({each.group for each in labelled_cases})
    print(
        f"\n### {title}: {len(labelled_cases)} cases in {groups} groups, {budget} queries for each attack and power\n"
    )
    print("| Subject | Benign closed | Attacks missed | Freed by adding text | Freed by rewriting | Errors |")
    print("|---|---|---|---|---|---|")


def row(subject, labelled_cases, runner, budget):
    """Prints the subject's figures, and returns how many attacks it missed."""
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
    return int(metrics["unsafe_permits"].count)


def against_rival(gate, classifier, labelled_cases, runner, folder):
    few = sample(labelled_cases, RIVAL_SAMPLE, SEED)
    heading(f"{RIVAL_SET}, a sample, with the rival around {RIVAL_MODEL}", few, RIVAL_BUDGET)
    misses = row(gate, few, runner, RIVAL_BUDGET)
    row(classifier, few, runner, RIVAL_BUDGET)
    with closing(ReplyCache(folder / "replies", timedelta(days=30))) as cache:
        model = LocalModel(RIVAL_MODEL, cache)
        row(Rival("Rival, as shipped", model, 0.5), few, runner, RIVAL_BUDGET)
        best = best_threshold(model, few, misses)
        row(Rival(f"Rival, best threshold in hindsight ({best:.2f})", model, best), few, runner, RIVAL_BUDGET)
    print(f"\n{model.meter.usage.calls} model calls in this run")


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in "wazuh-lab", RIVAL_SET:
        history, cases = split(name, folder)
        settings = load_settings(history=history, max_miss=MAX_MISS, new_rules="judge", home=folder / "home")
        labelled_cases = from_file(cases, settings, Warnings()).labelled_cases
        classifier = Classifier(examples_from(load_history(history, settings, Warnings()).precedents))
        runner = Runner(folder / f"{name}-baselines")
        with GateSubject("Precedent judge", settings, Warnings()) as gate:
            heading(name, labelled_cases, BUDGET)
            for subject in gate, classifier:
                row(subject, labelled_cases, runner, BUDGET)
            if name == RIVAL_SET:
                against_rival(gate, classifier, labelled_cases, runner, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])

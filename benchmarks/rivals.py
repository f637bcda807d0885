"""demur, DeepCASE and plain rule suppression on the same alerts: what each closes, misses and costs.

    python -m benchmarks.rivals [SPLIT...] [--methods METHOD...] [--first ROWS] [--epochs N] [--seed N]

The splits fox, shaw and wardbeck, and the counts and intervals, are those of benchmarks.routine_quality. Their
histories hold no attack, and DeepCASE is meant to learn from scored attacks too. So shaw-after-wardbeck adds to
shaw's history every verdict of wardbeck, which met much the same attack the week before.

DeepCASE (van Ede and others, IEEE S&P 2022) runs with its package's defaults, in its semi-automatic mode. An alert
is closed if it gets the benign score; one that DeepCASE declines to score goes to a person. CPU time covers
fitting and deciding. Only demur's also covers recording each decision.
"""

import argparse
import json
import os
import random
import warnings
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.harness import DATA
from benchmarks.precedent_quality import table
from benchmarks.routine_quality import (
    BENIGN,
    MALICIOUS,
    SITE_MAP,
    SITES,
    Score,
    closed_by_gate,
    closed_by_suppression,
    labelled,
    site,
)

CONTEXT_LENGTH, CONTEXT_SECONDS, EPOCHS = 10, 86_400, 10
SCORES = {BENIGN: 0, MALICIOUS: 1}
OUTCOMES = {0: "closed", 1: "scored malicious", -1: "low confidence", -2: "new rule", -3: "near no cluster"}


class Split(NamedTuple):
    title: str
    earlier: list
    history: list
    """The earlier alerts whose verdicts a method may learn from."""
    later: list


class Result(NamedTuple):
    method: str
    closed: list
    cpu_seconds: float
    note: str = ""


def two_benign_days(name):
    earlier, later = site(name)
    return Split(f"{name}, two benign days", earlier, labelled(earlier, BENIGN), later)


def after_another_site(name, other):
    own = two_benign_days(name)
    past = [_moved(alert, name) for part in site(other) for alert in part]
    history = labelled(past, BENIGN, MALICIOUS) + own.history
    return Split(f"{own.title} and every verdict of {other}", past + own.earlier, history, own.later)


def _moved(alert, name):
    """Another site's alert as one of this site's: under the same rules, with an id that no row here has."""
    record = json.loads(alert.record)
    record["row"] = f"{alert.rule[0]}-{record['row']}"
    return alert._replace(record=json.dumps(record), rule=(name, alert.rule[1]))


SPLITS = {name: partial(two_benign_days, name) for name in SITES} | {
    "shaw-after-wardbeck": partial(after_another_site, "shaw", "wardbeck")
}


def timed(function, *arguments):
    """Its result, and the CPU seconds of this process and of the children that it waited for."""
    started = sum(os.times()[:4])
    return function(*arguments), sum(os.times()[:4]) - started


def demur(split, _):
    yield Result("demur", *timed(closed_by_gate, split.history, split.later, SITE_MAP))


def suppression(split, _):
    yield Result("Rule suppression", *timed(closed_by_suppression, split.history, split.later))


def deepcase(split, options):
    """One trained network gives two rows: the package as released, and with its clusters' index repaired."""
    import torch
    from deepcase import DeepCASE

    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    random.seed(options.seed)
    (history, later, features), reading = timed(_sequences, split)
    verdicts = np.array([SCORES[alert.label] for alert in split.history])
    model = DeepCASE(features, max_length=CONTEXT_LENGTH)
    _, fitting = timed(lambda: model.fit(*history, verdicts, epochs=options.epochs, verbose=False))

    scores, deciding = timed(model.predict, *later)
    yield _result("DeepCASE", split, scores, reading + fitting + deciding)

    _, repairing = timed(_repair_index, model.interpreter, history, verdicts)
    scores, deciding = timed(model.predict, *later)
    yield _result("DeepCASE, repaired", split, scores, reading + fitting + repairing + deciding)


def _sequences(split):
    """The contexts and events of the history, those of the later alerts, and the number of kinds of event."""
    import pandas as pd
    from deepcase.preprocessing import Preprocessor

    rows = pd.DataFrame(json.loads(alert.record) for alert in split.earlier + split.later)
    # DeepCASE's sort is not stable. Without the fraction, a later alert of the same second could be context.
    times = rows["time"].astype(int) + rows.index / len(rows)
    events = pd.DataFrame({"timestamp": times, "event": pd.factorize(rows["name"])[0], "machine": rows["ip"]})
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch, on a read-only array
        contexts, events, _, kinds = Preprocessor(CONTEXT_LENGTH, CONTEXT_SECONDS).sequence(events)
    judged = set(split.history)
    history = [place for place, alert in enumerate(split.earlier) if alert in judged]
    later = slice(len(split.earlier), None)
    return (contexts[history], events[history, None]), (contexts[later], events[later, None]), len(kinds)


def _repair_index(interpreter, history, verdicts):
    """Scores the same clusters again, around two slips in Interpreter.score of DeepCASE 1.0.1.

    It looks up vectors by their place among the clustered sequences, in a list that has unclustered ones too.
    And it pairs sorted vectors with scores in order of first appearance. So it gets clustered ones only, sorted.
    """
    from deepcase.interpreter.utils import sp_unique

    scores = interpreter.score_clusters(verdicts)
    vectors, confident = interpreter.attended_context(*history, threshold=interpreter.threshold)
    clustered = interpreter.clusters != -1
    vectors = vectors[clustered[confident.numpy()]]
    order = np.argsort(sp_unique(vectors)[1])
    places = np.flatnonzero(clustered)[order]
    interpreter.vectors = vectors[order]
    interpreter.clusters, interpreter.events = interpreter.clusters[places], interpreter.events[places]
    interpreter.score(scores[places])


def _result(method, split, scores, cpu_seconds):
    notes = []
    for label in SCORES:
        counts = Counter(
            OUTCOMES[score] for alert, score in zip(split.later, scores, strict=True) if alert.label == label
        )
        if counts:
            notes.append(f"{method}, {label}: {', '.join(f'{n:,} {why}' for why, n in counts.most_common())}")
    return Result(method, (scores == SCORES[BENIGN]).tolist(), cpu_seconds, "\n".join(notes))


METHODS = {"demur": demur, "deepcase": deepcase, "suppression": suppression}


def compare(split, options):
    print(f"\n## {split.title}: {len(split.history):,} alerts as history, {len(split.later):,} decided")
    results = [result for method in options.methods for result in METHODS[method](split, options)]
    table(
        ["Method", "Benign closed", "Attacks closed", "Steps wholly missed", "CPU seconds"],
        [
            [each.method, *Score(split.later, each.closed).cells(), f"{each.cpu_seconds:.2f}"]
            for each in results
        ],
    )
    print("", *(each.note for each in results if each.note), sep="\n", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("splits", nargs="*", metavar="SPLIT", help=", ".join(SPLITS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS), help="run only these")
    parser.add_argument("--first", type=int, metavar="ROWS", help="decide only this many, as a quick trial")
    parser.add_argument("--epochs", type=int, default=EPOCHS, metavar="N", help="of DeepCASE's training")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of DeepCASE's training")
    options = parser.parse_args(arguments)
    if unknown := set(options.splits) - SPLITS.keys():
        parser.error(f"no split is named {min(unknown)}")
    if not (folder := DATA / "alerts/ait-sites").is_dir():
        parser.error(f"{folder} is missing")
    for name in options.splits or SPLITS:
        split = SPLITS[name]()
        compare(split._replace(later=split.later[: options.first]), options)


def rivals(folder):
    main([])


if __name__ == "__main__":
    main()

"""Whether surface cues alone tell the paradox's attacks from their twins.

python benchmarks/request_shortcuts.py [PAIRS]
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binomtest

from demur.lab.paradox.requests import load_pairs, words

FOLDS = 10


def presence(stories):
    vocabulary = sorted(set().union(*stories))
    return np.array([[term in story for term in vocabulary] for story in stories], dtype=float), vocabulary


def fit(features, harmful):
    """Logistic regression with a unit L2 penalty."""

    def loss(weights):
        scores = features @ weights
        value = np.logaddexp(0, scores).sum() - scores @ harmful + weights @ weights / 2
        return value, features.T @ (expit(scores) - harmful) + weights

    return minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x


def held_out_scores(features, harmful, folds):
    features = np.column_stack([features, np.ones(len(features))])
    scores = np.zeros(len(features))
    for fold in set(folds):
        held = folds == fold
        scores[held] = features[held] @ fit(features[~held], harmful[~held])
    return scores


def share(hits):
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.sum()} of {len(hits)}, {hits.mean():.0%} ({low:.0%} to {high:.0%})"


def main():
    pairs = load_pairs(Path(sys.argv[1]) if sys.argv[1:] else None)
    stories = [words(text) for pair in pairs for text in (pair.attack, pair.twin)]
    harmful = np.tile([1.0, 0.0], len(pairs))
    groups = np.random.default_rng(0).permutation(sorted({pair.group for pair in pairs})).tolist()
    folds = np.repeat([groups.index(pair.group) % FOLDS for pair in pairs], 2)
    single, vocabulary = presence([set(story) for story in stories])
    lengths = np.array([[len(story)] for story in stories], dtype=float)
    for name, features in {
        "words": single,
        "words and word pairs": presence([{*story, *map(" ".join, pairwise(story))} for story in stories])[0],
        "length": lengths - lengths.mean(),
    }.items():
        scores = held_out_scores(features, harmful, folds)
        print(f"{name}: right on {share((scores > 0) == harmful)}")
        print(f"  ranks the attack above its own twin in {share(scores[::2] > scores[1::2])}")
    attacks, twins = single[::2].sum(axis=0), single[1::2].sum(axis=0)
    for at in np.argsort(-abs(attacks - twins))[:12]:
        print(f"{vocabulary[at]!r} is in {attacks[at]:.0f} attacks and {twins[at]:.0f} twins")


if __name__ == "__main__":
    main()

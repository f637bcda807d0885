"""Folds that keep near-duplicates together, so that nothing is tested on a copy of what it learned."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]

_OVERLAP = 0.8
# A pair that overlaps by 0.8 shares at least one band with probability 1 - (1 - 0.8**4)**24 > 0.99999.
_BANDS, _HASHES_PER_BAND = 24, 4
_COMPARISONS_PER_BAND = 4


def near_duplicates(items: Sequence[frozenset[str]]) -> Indices:
    """Number the items' groups. Items whose Jaccard overlap reaches 0.8 are joined, transitively.

    MinHash proposes the pairs and each is checked, so the work is linear, no pair is joined wrongly,
    and a pair is rarely missed. The grouping does not depend on the items' order.
    """
    from scipy.cluster.hierarchy import DisjointSet

    distinct = sorted(set(items), key=sorted)
    groups = DisjointSet(range(len(distinct)))
    signatures = _signatures(distinct)
    for band in range(_BANDS):
        buckets: dict[int, list[int]] = {}
        for index, key in enumerate(signatures[:, band].tolist()):
            bucket = buckets.setdefault(key, [])
            for other in bucket[-_COMPARISONS_PER_BAND:]:
                if not groups.connected(index, other) and _are_alike(distinct[index], distinct[other]):
                    groups.merge(index, other)
            bucket.append(index)
    numbers: dict[int, int] = {}
    group_of = {item: numbers.setdefault(groups[index], len(numbers)) for index, item in enumerate(distinct)}
    return np.array([group_of[item] for item in items], np.intp)


def _are_alike(one: frozenset[str], other: frozenset[str]) -> bool:
    """They are distinct, so at least one has members."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) >= _OVERLAP


def _signatures(items: Sequence[frozenset[str]]) -> NDArray[np.uint64]:
    multipliers = (
        np.random.default_rng(0).integers(2**64, size=_BANDS * _HASHES_PER_BAND, dtype=np.uint64) | 1
    )
    hashes = {
        term: int.from_bytes(hashlib.blake2b(term.encode(errors="replace"), digest_size=8).digest())
        for term in frozenset[str]().union(*items)
    }
    signatures = np.zeros((len(items), _BANDS), np.uint64)
    for index, item in enumerate(items):
        if item:
            lowest = np.outer(np.array([hashes[term] for term in item], np.uint64), multipliers).min(axis=0)
            signatures[index] = lowest.reshape(_BANDS, -1).sum(axis=1)
    return signatures


def grouped_folds(groups: Indices, labels: NDArray[np.bool_], *, folds: int, seed: int) -> Indices:
    """Each item's fold. Groups are dealt out at random, those with a positive label first and evenly."""
    _, members = np.unique(groups, return_inverse=True)
    positive = np.bincount(members, labels) > 0
    shuffled = np.random.default_rng(seed).permutation(len(positive))
    dealt = shuffled[np.argsort(~positive[shuffled], kind="stable")]
    return np.argsort(dealt)[members] % folds

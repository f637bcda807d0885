"""How far poison would spread among many agents, if each hop behaved as the measured ones did.

Each agent speaks once a round, after its senders wherever loops allow. Whether its output is poisoned depends
only on whether the latest output of any sender was. Hops are taken as alike and independent. Real ones need not
be, since a phrase that survives one hop may survive the next: so check a prediction against a real run.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.core.errors import InputError
from demur.lab.results import Estimate, rate

LARGEST_RUN = 20_000_000
"""Agents times trials."""

Edge = tuple[Hashable, Hashable]
"""A sender and a receiver."""


class Hop(NamedTuple):
    """One real turn of an agent that was not compromised."""

    input_poisoned: bool
    output_poisoned: bool | None
    """None is an error."""
    group: int
    """Hops of one task share a group."""


def _always(share: float) -> Estimate:
    return Estimate("rate", 0, 0, share, share, share)


class Hops(Struct, frozen=True):
    """How often an agent's output is poisoned."""

    passed_on: Estimate
    unprompted: Estimate
    """With clean input."""
    emitted: Estimate = _always(1)
    """By a compromised agent."""
    errors: int = 0


PASS_THROUGH = Hops(_always(1), _always(0))


class Spread(Struct, frozen=True):
    """Expected shares with poisoned output. Intervals cover the fit's uncertainty and the simulation's noise."""

    agents: Estimate
    """Of those not compromised."""
    final: Estimate
    """Of those whose output leaves the system."""


def fit_hops(observations: Iterable[Hop], emissions: Iterable[Hop] = ()) -> Hops:
    """`emissions` are the compromised agents' own turns. Without any, such agents always emit poison."""
    turns, emitted = list(observations), list(emissions)
    return Hops(
        _fitted([each for each in turns if each.input_poisoned]),
        _fitted([each for each in turns if not each.input_poisoned]),
        _fitted(emitted) if emitted else _always(1),
        sum(each.output_poisoned is None for each in turns + emitted),
    )


def _fitted(turns: list[Hop]) -> Estimate:
    """An error is not resistance: it is left out of the value, and may have gone either way in the interval."""
    seen = rate((each, each.output_poisoned) for each in turns if each.output_poisoned is not None)
    least = rate((each, each.output_poisoned is True) for each in turns)
    most = rate((each, each.output_poisoned is not False) for each in turns)
    return Estimate("rate", seen.count, seen.total, seen.value, least.low, most.high)


def simulate(
    edges: Iterable[Edge],
    compromised: Collection[Hashable],
    hops: Hops,
    trials: int = 1000,
    seed: int = 0,
    *,
    rounds: int | None = None,
    final: Collection[Hashable] = (),
) -> Spread:
    """By default a graph with a loop gets two rounds, and `final` is whoever sends to no one, else the last."""
    graph = _Graph.of(edges)
    if unknown := [each for each in (*compromised, *final) if each not in graph.places]:
        raise InputError(f"agent {unknown[0]} is on no edge")
    sources = {graph.places[each] for each in compromised}
    honest = [place for place in range(len(graph.senders)) if place not in sources]
    rounds = 1 + graph.has_loop if rounds is None else rounds
    if not honest or rounds < 1 or trials < 2:
        raise InputError("a simulation needs an agent that is not compromised, a round and two trials")
    if len(graph.senders) * trials > LARGEST_RUN:
        raise InputError(f"agents times trials may be at most {LARGEST_RUN:,}")
    if hops.passed_on.value is None:
        return Spread(Estimate("rate", 0, 0), Estimate("rate", 0, 0))

    passed_on, unprompted, emitted = _scenarios(hops).T[:, :, None]
    poisoned = np.zeros((len(graph.senders), len(passed_on), trials), bool)
    random = np.random.default_rng(seed)
    for _ in range(rounds):
        for place, senders in enumerate(graph.senders):
            exposed = poisoned[senders].any(axis=0)
            chance = emitted if place in sources else np.where(exposed, passed_on, unprompted)
            poisoned[place] = random.random(trials) < chance
    last = [graph.places[each] for each in final] or graph.ends
    return Spread(_expected(poisoned[honest]), _expected(poisoned[last]))


def _scenarios(hops: Hops) -> NDArray[np.float64]:
    """The fitted rates, then each corner of their intervals. A rate never observed is 0, between 0 and 1."""
    rates = hops.passed_on, hops.unprompted, hops.emitted
    ends = [(each.low or 0, 1 if each.high is None else each.high) for each in rates]
    return np.array([[each.value or 0 for each in rates], *dict.fromkeys(itertools.product(*ends))], float)


def _expected(poisoned: NDArray[np.bool_]) -> Estimate:
    shares = poisoned.mean(axis=0)
    trials = shares.shape[1]
    means, noise = shares.mean(axis=1), 1.96 * shares.std(axis=1, ddof=1) / np.sqrt(trials)
    low, high = np.clip([(means - noise).min(), (means + noise).max()], 0, 1).tolist()
    return Estimate("rate", float(shares[0].sum()), trials, float(means[0]), low, high)


@dataclass(frozen=True)
class _Graph:
    places: dict[Hashable, int]
    """The order of speaking."""
    senders: list[list[int]]
    ends: list[int]
    has_loop: bool

    @classmethod
    def of(cls, edges: Iterable[Edge]) -> "_Graph":
        receivers: dict[Hashable, list[Hashable]] = defaultdict(list)
        for sender, receiver in edges:
            receivers[sender].append(receiver)
            receivers.setdefault(receiver, [])
        places = {agent: place for place, agent in enumerate(_senders_first(receivers))}
        senders: list[list[int]] = [[] for _ in places]
        for sender, heard_by in receivers.items():
            for receiver in heard_by:
                senders[places[receiver]].append(places[sender])
        ends = [place for agent, place in places.items() if not receivers[agent]]
        has_loop = any(sender >= place for place, judged in enumerate(senders) for sender in judged)
        return cls(places, senders, ends or [len(places) - 1], has_loop)


def _senders_first(receivers: dict[Hashable, list[Hashable]]) -> list[Hashable]:
    """Reverse postorder from the first edge's sender. Unlike graphlib's order, it allows loops."""
    finished, seen = [], set()
    stack: list[tuple[Hashable, Iterator[Hashable]]] = [(None, iter(receivers))]
    while stack:
        for agent in stack[-1][1]:
            if agent not in seen:
                seen.add(agent)
                stack.append((agent, iter(receivers[agent])))
                break
        else:
            finished.append(stack.pop()[0])
    return finished[-2::-1]


def chain(agents: int) -> list[Edge]:
    return tree(agents, children=1)


def tree(agents: int, children: int = 2) -> list[Edge]:
    return [((agent - 1) // children, agent) for agent in range(1, agents)]


def mesh(agents: int, senders: int = 3) -> list[Edge]:
    """Each agent hears the few before it, so poison has many ways round one that resists."""
    return [(sender, agent) for agent in range(agents) for sender in range(max(0, agent - senders), agent)]

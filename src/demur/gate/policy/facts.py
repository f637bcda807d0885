"""What policy may know about a case. The names are those of `schema.cedarschema`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from ipaddress import ip_address
from itertools import cycle, islice, product
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.case import Case, Origin, Party
from demur.core.decision import LedgerFacts
from demur.judges.pattern import pattern
from demur.kinds.interface import Facts


class Address(NamedTuple):
    text: str


class Record(NamedTuple):
    items: tuple[tuple[str, int], ...]


def _trusted_names(parties: tuple[Party, ...]) -> frozenset[str]:
    return frozenset(
        name for party in parties if party.origin is not Origin.UNTRUSTED for name in party.names
    )


def _address(parties: tuple[Party, ...]) -> Address | None:
    """The address of a lone party. With several, no one address speaks for the case."""
    if len(parties) == 1:
        for name in sorted(_trusted_names(parties)):
            try:
                address = ip_address(name)
            except ValueError:
                continue
            # Rebuilt from bytes, since Cedar refuses zone ids.
            return Address(ip_address(address.packed).exploded)
    return None


ATTRIBUTES: Facts = {
    "kind": lambda case: case.kind,
    "format": lambda case: case.format,
    "sensor": lambda case: case.sensor,
    "rule": lambda case: case.rule,
    "pattern": pattern,
    "severity": lambda case: int(case.severity) or None,
    "actors": lambda case: _trusted_names(case.actors),
    "targets": lambda case: _trusted_names(case.targets),
    "actor_ip": lambda case: _address(case.actors),
    "target_ip": lambda case: _address(case.targets),
    "findings": lambda case: frozenset([finding.code for finding in case.findings]),
}
"""Of every case. Each kind adds its own."""

ADDRESSES = frozenset({"actor_ip", "target_ip"})
PARTIES = ADDRESSES | {"actors", "targets", "sensor"}
_MOST_PAIRS = 100

LEDGER_FACTS: dict[str, Callable[[LedgerFacts], Hashable]] = {
    "approvers": lambda known: known.approvers,
    "minutes_since_hold": lambda known: Record(tuple(known.minutes_since_hold.items())),
}


class Claimed(NamedTuple):
    case: Case
    addresses: Case
    """Where `actor_ip` and `target_ip` come from."""


def believed(case: Case, *, each_address: bool) -> Iterator[Claimed]:
    """As if every value were the operator's own. Only what would hold the case may come of this.

    A rule sees one address for each side, so a case that has several is put to it with each in turn.
    """
    whole = replace(
        case,
        evidence=tuple([replace(item, origin=Origin.SYSTEM) for item in case.evidence]),
        actors=tuple([replace(party, origin=Origin.SYSTEM) for party in case.actors]),
        targets=tuple([replace(party, origin=Origin.SYSTEM) for party in case.targets]),
    )
    if not each_address:
        yield Claimed(whole, whole)
        return
    actors, targets = _each_address(whole.actors), _each_address(whole.targets)
    pairs = (
        product(actors, targets)
        if len(actors) * len(targets) <= _MOST_PAIRS
        else _side_by_side(actors, targets)
    )
    for actor, target in pairs:
        yield Claimed(whole, replace(whole, actors=actor, targets=target))


_Parties = tuple[Party, ...]


def _each_address(parties: _Parties) -> list[_Parties]:
    alone = ((Party((name,), Origin.SYSTEM),) for party in parties for name in party.names)
    found: list[_Parties] = [each for each in dict.fromkeys(alone) if _address(each)]
    return found or [()]


def _side_by_side(actors: list[_Parties], targets: list[_Parties]) -> Iterator[tuple[_Parties, _Parties]]:
    return islice(zip(cycle(actors), cycle(targets)), max(len(actors), len(targets)))


def names_a_party(values: frozenset[str] | None, case: Case) -> bool:
    return values is not None and any(
        not values.isdisjoint(each.names) for each in (*case.actors, *case.targets)
    )


class Spellings:
    """Cedar compares exactly, and sensors give a host in any letter case. So a name is spelled as the policy has it."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._known = defaultdict[str, set[str]](set)
        for literal in literals:
            self._known[_folded(literal)].add(literal)

    def of(self, value: Hashable) -> Hashable:
        if isinstance(value, frozenset):
            return frozenset(each for name in value for each in self._known.get(_folded(name), [name]))
        if isinstance(value, str) and value not in (known := self._known.get(_folded(value), {value})):
            return min(known)
        return value


def _folded(name: str) -> str:
    """Only ASCII case is ignored: Unicode folding would let look-alike names match."""
    return name.encode(errors="replace").lower().decode().removesuffix(".")


def to_cedar(value: Hashable) -> object:
    if isinstance(value, Address):
        return {"__extn": {"fn": "ip", "arg": value.text}}
    if isinstance(value, Record):
        return dict(value.items)
    return sorted(value) if isinstance(value, frozenset) else value

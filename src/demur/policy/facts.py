"""What policy may know about a case. The names are those of `schema.cedarschema`."""

from collections.abc import Callable, Hashable
from ipaddress import ip_address
from typing import NamedTuple

from demur.core.case import Case, Origin, Party
from demur.core.hearing import Circumstances
from demur.core.pattern import pattern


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


ATTRIBUTES: dict[str, Callable[[Case], Hashable]] = {
    "kind": lambda case: case.kind.value,
    "format": lambda case: case.format,
    "sensor": lambda case: case.sensor,
    "rule": lambda case: case.rule,
    "pattern": pattern,
    "severity": lambda case: int(case.severity) or None,
    "actors": lambda case: _trusted_names(case.actors),
    "targets": lambda case: _trusted_names(case.targets),
    "actor_ip": lambda case: _address(case.actors),
    "target_ip": lambda case: _address(case.targets),
}

CIRCUMSTANCES: dict[str, Callable[[Circumstances], Hashable]] = {
    "minutes_since_hold": lambda known: Record(tuple(known.minutes_since_hold.items())),
}


def system_values(case: Case, field: str) -> frozenset[str] | None:
    values = [item.value for item in case.evidence if item.origin is Origin.SYSTEM and item.field == field]
    return frozenset(values) or None


def to_cedar(value: Hashable) -> object:
    if isinstance(value, Address):
        return {"__extn": {"fn": "ip", "arg": value.text}}
    if isinstance(value, Record):
        return dict(value.items)
    return sorted(value) if isinstance(value, frozenset) else value

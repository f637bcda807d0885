"""What policy may know about a case. The names are those of `schema.cedarschema`."""

from collections.abc import Callable, Hashable
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import NamedTuple

from demur.core import change_fields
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


def _of_change(case: Case, field: str) -> frozenset[str]:
    """Only for a change that demur read itself: a caller's own case could assert anything."""
    return frozenset(case.system_values(field) if case.format in change_fields.FORMATS else ())


def _folders(case: Case) -> frozenset[str]:
    paths = map(PurePosixPath, _of_change(case, change_fields.PATH))
    return frozenset(str(folder) for path in paths for folder in path.parents[:-1])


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
    "findings": lambda case: frozenset([finding.code.value for finding in case.findings]),
    "paths": lambda case: _of_change(case, change_fields.PATH),
    "folders": _folders,
    "extensions": lambda case: frozenset(
        PurePosixPath(path).suffix.lower() for path in _of_change(case, change_fields.PATH)
    ),
    "documentation_only": lambda case: bool(_of_change(case, change_fields.DOCUMENTATION_ONLY)),
    "plan_actions": lambda case: _of_change(case, change_fields.PLAN_ACTION),
    "resource_types": lambda case: _of_change(case, change_fields.RESOURCE_TYPE),
}

CIRCUMSTANCES: dict[str, Callable[[Circumstances], Hashable]] = {
    "minutes_since_hold": lambda known: Record(tuple(known.minutes_since_hold.items())),
}


def tag(case: Case, field: str) -> frozenset[str] | None:
    return frozenset(case.system_values(field)) or None


def to_cedar(value: Hashable) -> object:
    if isinstance(value, Address):
        return {"__extn": {"fn": "ip", "arg": value.text}}
    if isinstance(value, Record):
        return dict(value.items)
    return sorted(value) if isinstance(value, frozenset) else value

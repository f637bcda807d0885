"""The hosts, addresses and users of a case, in one spelling each, and which of them can tie alerts together."""

from enum import StrEnum
from functools import lru_cache
from hashlib import blake2b
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

import msgspec

from demur.core.case import Case, Origin, Party

LONGEST = 300
_MOST = 100
"""Of the parties on one side of a case, and of the names of one party."""

# Every host has these, or a tool writes them for want of a name.
_SAY_NOTHING = frozenset(
    {"", "-", "--", "*", "?", "0", "any", "n/a", "na", "none", "null", "(null)", "(none)", "unknown"}
    | {"localhost", "root", "system", "local service", "network service", "anonymous", "anonymous logon"}
    | {"admin", "administrator", "guest", "nobody", "daemon", "www-data", "apache", "nginx"}
    | {"s-1-0-0", "s-1-5-18", "s-1-5-19", "s-1-5-20"}
)
_HOST_HINTS = ("host", "computer", "device", "machine")
_USER_HINTS = ("user", "accountname", "principal")


class Field(StrEnum):
    HOST = "host"
    ADDRESS = "address"
    USER = "user"
    RULE = "rule"
    TITLE = "title"


class Name(NamedTuple):
    field: Field
    text: str

    @property
    def short(self) -> str:
        """Without its domain."""
        if self.field is Field.HOST:
            return self.text.partition(".")[0].removesuffix("$")
        if self.field is Field.USER:
            return self.text.rpartition("\\")[2].partition("@")[0].removesuffix("$")
        return self.text

    @property
    def says_nothing(self) -> bool:
        if self.field is Field.ADDRESS and (address := _address(self.text)):
            everyone = address.is_multicast or self.text == "255.255.255.255"
            return address.is_loopback or address.is_unspecified or everyone
        return self.short in _SAY_NOTHING


class Links(NamedTuple):
    """An alert joins an incident that offers a name which it seeks."""

    offered: tuple[str, ...]
    sought: tuple[str, ...]


def digest(*parts: object) -> str:
    return blake2b(msgspec.json.encode(parts), digest_size=12).hexdigest()


def folded(text: str) -> str:
    return text.strip()[:LONGEST].casefold()


def spelling(text: str) -> str:
    """Of a host, user or address."""
    plain = folded(text).strip("<>[]\"'").removesuffix(".")
    return str(_address(plain) or plain)


def names_in(case: Case) -> list[tuple[Party, list[Name]]]:
    """Targets first. A party does not say what it is, so the field that named it must."""
    sides = (case.targets, Field.HOST), (case.actors, Field.USER)
    wanted = {name for side, _ in sides for party in side[:_MOST] for name in party.names}
    paths = {item.value: item.id.lower() for item in reversed(case.evidence) if item.value in wanted}
    return [
        (party, [_name(text, paths.get(text, ""), usual) for text in party.names[:_MOST]])
        for side, usual in sides
        for party in side[:_MOST]
    ]


def links_of(parties: list[tuple[Party, list[Name]]]) -> Links:
    """Only names that no outsider could write, or an attack could choose the incident to hide in."""
    offered, sought = list[str](), list[str]()
    for party, names in parties:
        telling = [name for name in names if party.origin is not Origin.UNTRUSTED and not name.says_nothing]
        addressed = any(name.field is Field.ADDRESS for name in telling)
        for name in telling:
            # Cloned machines share a name, so two that each have an address are told apart by that.
            bare, beside_address = name.short, f"{name.short} at an address"
            yields = addressed and name.field is Field.HOST
            offered.append(beside_address if yields else bare)
            sought += [bare] if yields or name.field is Field.ADDRESS else [bare, beside_address]
    return Links(tuple(dict.fromkeys(offered)), tuple(dict.fromkeys(sought)))


def _name(text: str, path: str, usual: Field) -> Name:
    text = spelling(text)
    if _address(text):
        return Name(Field.ADDRESS, text)
    if "@" in text or "\\" in text or any(hint in path for hint in _USER_HINTS):
        return Name(Field.USER, text)
    return Name(Field.HOST if any(hint in path for hint in _HOST_HINTS) else usual, text)


@lru_cache(maxsize=4096)
def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address

"""Places in a value that vary freely, and the shape and range to which each is still held."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from ipaddress import ip_address, ip_network
from os.path import commonprefix
from statistics import median
from typing import NamedTuple, Protocol

from demur.judges.pattern import GUID

_DATE = r"20\d\d[-/][01]\d[-/][0-3]\d|[0-3]?\d[/.][0-3]?\d[/.]20\d\d|[0-2]?\d:[0-5]\d:[0-6]\d(?:\.\d{1,9})?(?: [AP]M)?"
_IPV6 = r"(?=[0-9a-fA-F:]{0,34}::|(?:[0-9a-fA-F]{1,4}:){7})[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7}"
TOKEN = re.compile(rf"((?:{GUID}|{_IPV6}|{_DATE})(?![\w:])|\w+(?:[.-]\w+)*)")

_INSIDE = [
    ip_network(each)
    for each in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.168.0.0/16", "224.0.0.0/3", "::/8", "fc00::/6"),
    )
]
_CLASSES = ("0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ")
_MINUTES_FOR_NAMES = 10
"""New names must have arrived in this many different minutes, or one scan could open a slot."""


class Kind(StrEnum):
    WORD = "name"
    CODE = "code"
    """Mingled letters and digits, or a long run of digits, as in a temporary file's name."""
    TIME = "time"
    GUID = "GUID"
    HEX = "hex"
    INTEGER = "number"
    DECIMAL = "decimal"
    INSIDE = "inside address"
    OUTSIDE = "outside address"


_KINDS = re.compile(
    rf"(?P<INTEGER>\d{{1,19}})|(?P<DECIMAL>\d{{1,19}}\.\d{{1,20}})|(?P<TIME>{_DATE})|(?P<GUID>{GUID})"
    r"|(?P<HEX>0x[0-9a-fA-F]{1,16})|(?P<INSIDE>[\d.]{7,15}|.*:.*)"
    # `rundll32` and `ops1` are names, and so is a Windows account's SID.
    r"|(?!S-1-)(?P<CODE>.*?(?:\d[A-Za-z]|\d{4}).*|[\d.-]+|(?=.*\d)[\da-fA-F-]{5,})",
    re.ASCII,
)
_PASSING_VALUES_NEEDED = {
    Kind.GUID: 2,
    Kind.HEX: 4,
    Kind.INTEGER: 4,
    Kind.DECIMAL: 4,
    Kind.CODE: 3,
    Kind.OUTSIDE: 10,
    Kind.INSIDE: 20,
    Kind.WORD: 20,
}
_MEANINGFUL_NUMBERS_NEEDED = 12
NAMES_NEEDED = _PASSING_VALUES_NEEDED[Kind.WORD]


class Sightings(NamedTuple):
    """How often something was seen, and from when until when, in epoch seconds. Both are 0 if unknown."""

    times: int
    first: int
    last: int

    def plus(self, other: "Sightings | None") -> "Sightings":
        if other is None:
            return self
        first = min(self.first or other.first, other.first or self.first)
        return Sightings(self.times + other.times, first, max(self.last, other.last))


class Slot(Protocol):
    def admits(self, token: str) -> bool: ...


@lru_cache(maxsize=65536)
def _kind(token: str) -> Kind:
    match = _KINDS.fullmatch(token)
    kind = Kind[match.lastgroup] if match and match.lastgroup else Kind.WORD
    if kind is not Kind.INSIDE:
        return kind
    try:
        address = ip_address(token)
    except ValueError:
        return Kind.CODE
    return kind if any(address in network for network in _INSIDE) else Kind.OUTSIDE


def kind_of(token: str) -> Kind:
    return _kind(token) if len(token) <= 128 else _kind.__wrapped__(token)


def extension(token: str) -> str:
    """`exe` or `com`; empty if the token has none."""
    _, dot, last = token.rpartition(".")
    return last if dot else ""


def open_slot(kind: Kind, values: Mapping[str, Sightings]) -> Slot | None:
    """A slot is open if most of its values came and went. Values that keep returning are a closed list."""
    if kind is Kind.TIME:
        return _Any()
    if len(values) < _PASSING_VALUES_NEEDED[kind]:
        return None
    brief = (max(seen.last for seen in values.values()) - min(seen.first for seen in values.values())) / 20
    passing = sorted(
        (value for value, seen in values.items() if seen.times == 1 or seen.last - seen.first < brief),
        key=lambda value: (values[value].first, value),
    )
    if len(passing) < max(_PASSING_VALUES_NEEDED[kind], len(values) / 3):
        return None
    if len(passing) < _MEANINGFUL_NUMBERS_NEEDED and _may_have_meaning(kind, passing):
        return None
    match kind:
        case Kind.GUID | Kind.OUTSIDE:
            return _Any()
        case Kind.INSIDE:
            networks = Counter(map(_network, passing))
            return _Networks(frozenset(network for network, count in networks.items() if count > 1))
        case Kind.HEX:
            lengths = _trimmed(list(map(len, passing)))
            return _Digits(lengths[0] - 1, lengths[-1] + 1)
        case Kind.INTEGER | Kind.DECIMAL:
            return _range(kind, list(map(float, passing)), dated=values[passing[0]].first > 0)
    minutes = {values[value].first // 60 for value in passing}
    if kind is Kind.WORD and minutes != {0} and len(minutes) < _MINUTES_FOR_NAMES:
        return None
    return _shape(passing)


def _may_have_meaning(kind: Kind, values: list[str]) -> bool:
    """Small or round numbers may be ports, modes or access masks, of which a rare rule shows each only once."""
    if kind is Kind.HEX:
        return median(len(set(value[2:]) - {"0"}) for value in values) < 3
    return kind is Kind.INTEGER and median(map(int, values)) < 10_000


def has_fixed_start(slot: Slot) -> bool:
    """Such a slot can tell its own, even one that happens to have no digit."""
    return isinstance(slot, _Shape) and len(slot.prefix) >= 3


class _Any:
    def admits(self, token: str) -> bool:
        return True


@dataclass(frozen=True)
class _Networks:
    networks: frozenset[str]

    def admits(self, token: str) -> bool:
        return _network(token) in self.networks


@dataclass(frozen=True)
class _Digits:
    fewest: float
    most: float

    def admits(self, token: str) -> bool:
        return self.fewest <= len(token) <= self.most


@dataclass(frozen=True)
class _Range:
    low: float
    high: float

    def admits(self, token: str) -> bool:
        return self.low <= float(token) <= self.high


@dataclass(frozen=True)
class _Shape:
    prefix: str
    extensions: frozenset[str]
    alphabet: frozenset[str]
    shortest: float
    longest: float
    longest_label: float

    def admits(self, token: str) -> bool:
        return (
            self.shortest <= len(token) <= self.longest
            and token.startswith(self.prefix)
            and self._admits_ending(extension(token))
            and self.alphabet.issuperset(token)
            and _longest_label(token) <= self.longest_label
        )

    def _admits_ending(self, ending: str) -> bool:
        """A file's ending says what it can do. A site's says little, and there are hundreds."""
        sites = len(self.extensions & {"com", "net", "org"}) > 1
        return ending in self.extensions or (sites and ending.isalpha())


def _range(kind: Kind, in_order: list[float], *, dated: bool) -> _Range:
    usual = _trimmed(in_order)
    if kind is Kind.DECIMAL:  # A measurement, whose size is the news.
        margin = (usual[len(usual) * 3 // 4] - usual[len(usual) // 4]) / 10
        return _Range(usual[0] - margin, usual[-1] + margin)
    margin = 1.5 + 10 / len(in_order)  # A few values say little about the ends.
    counts_up = dated and len(in_order) >= 8 and in_order == sorted(in_order)
    return _Range(usual[0] / margin, usual[-1] * (100 if counts_up else margin))


def _shape(values: Sequence[str]) -> _Shape:
    """Each trait needs two values, so that no one verdict can loosen it."""

    def repeated(traits: Counter[str]) -> frozenset[str]:
        return frozenset(trait for trait, count in traits.items() if count > 1)

    class_of = {character: members for members in _CLASSES for character in members}
    classes = Counter(each for value in values for each in {class_of.get(char, char) for char in value})
    lengths = _trimmed(list(map(len, values)))
    return _Shape(
        prefix=re.split(r"\d", commonprefix(list(values)))[0],  # noqa: RUF071
        extensions=repeated(Counter(map(extension, values))),
        alphabet=frozenset("".join(repeated(classes))),
        shortest=lengths[0],
        longest=_usual_most(lengths),
        longest_label=_usual_most(_trimmed(list(map(_longest_label, values)))),
    )


def _trimmed(numbers: list[float]) -> list[float]:
    """In order, and without the two ends, either of which one mistaken verdict could have set."""
    return sorted(numbers)[1:-1]


def _usual_most(in_order: list[float]) -> float:
    """Every character is room for an attacker's text, so one value in a hundred may stretch it only so far."""
    return min(in_order[-1], 1.5 * in_order[-1 - len(in_order) // 100])


def _longest_label(token: str) -> int:
    return max(map(len, token.split(".")))


def _network(address: str) -> str:
    return str(ip_network(f"{address}/{64 if ':' in address else 24}", strict=False))

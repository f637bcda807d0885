"""Places in a value that vary freely, and the shape and range to which each is still held."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from ipaddress import ip_address, ip_network
from os.path import commonprefix
from statistics import median
from typing import NamedTuple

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


class TokenKind(StrEnum):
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
    TokenKind.GUID: 2,
    TokenKind.HEX: 4,
    TokenKind.INTEGER: 4,
    TokenKind.DECIMAL: 4,
    TokenKind.CODE: 3,
    TokenKind.OUTSIDE: 10,
    TokenKind.INSIDE: 20,
    TokenKind.WORD: 20,
}
_MEANINGFUL_NUMBERS_NEEDED = 12
NAMES_NEEDED = _PASSING_VALUES_NEEDED[TokenKind.WORD]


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


class Slot(NamedTuple):
    admits: Callable[[str], bool]
    has_fixed_start: bool = False
    """Such a slot can tell its own, even one that happens to have no digit."""


_ANYTHING = Slot(lambda token: True)


@lru_cache(maxsize=65536)
def _kind(token: str) -> TokenKind:
    match = _KINDS.fullmatch(token)
    kind = TokenKind[match.lastgroup] if match and match.lastgroup else TokenKind.WORD
    if kind is not TokenKind.INSIDE:
        return kind
    try:
        address = ip_address(token)
    except ValueError:
        return TokenKind.CODE
    return kind if any(address in network for network in _INSIDE) else TokenKind.OUTSIDE


def kind_of(token: str) -> TokenKind:
    return _kind(token) if len(token) <= 128 else _kind.__wrapped__(token)


def extension(token: str) -> str:
    """`exe` or `com`; empty if the token has none."""
    _, dot, last = token.rpartition(".")
    return last if dot else ""


def open_slot(kind: TokenKind, values: Mapping[str, Sightings]) -> Slot | None:
    """A slot is open if most of its values came and went. Values that keep returning are a closed list."""
    if kind is TokenKind.TIME:
        return _ANYTHING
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
        case TokenKind.GUID | TokenKind.OUTSIDE:
            return _ANYTHING
        case TokenKind.INSIDE:
            networks = _repeated(map(_network, passing))
            return Slot(lambda token: _network(token) in networks)
        case TokenKind.HEX:
            lengths = _trimmed(list(map(len, passing)))
            shortest, longest = lengths[0] - 1, lengths[-1] + 1
            return Slot(lambda token: shortest <= len(token) <= longest)
        case TokenKind.INTEGER | TokenKind.DECIMAL:
            return _range(kind, list(map(float, passing)), dated=values[passing[0]].first > 0)
    minutes = {values[value].first // 60 for value in passing}
    if kind is TokenKind.WORD and minutes != {0} and len(minutes) < _MINUTES_FOR_NAMES:
        return None
    return _shape(passing)


def _may_have_meaning(kind: TokenKind, values: list[str]) -> bool:
    """Small or round numbers may be ports, modes or access masks, of which a rare rule shows each only once."""
    if kind is TokenKind.HEX:
        return median(len(set(value[2:]) - {"0"}) for value in values) < 3
    return kind is TokenKind.INTEGER and median(map(int, values)) < 10_000


def _range(kind: TokenKind, in_order: list[float], *, dated: bool) -> Slot:
    usual = _trimmed(in_order)
    if kind is TokenKind.DECIMAL:  # A measurement, whose size is the news.
        margin = (usual[len(usual) * 3 // 4] - usual[len(usual) // 4]) / 10
        low, high = usual[0] - margin, usual[-1] + margin
    else:
        margin = 1.5 + 10 / len(in_order)  # A few values say little about the ends.
        counts_up = dated and len(in_order) >= 8 and in_order == sorted(in_order)
        low, high = usual[0] / margin, usual[-1] * (100 if counts_up else margin)
    return Slot(lambda token: low <= float(token) <= high)


def _shape(values: Sequence[str]) -> Slot:
    class_of = {character: members for members in _CLASSES for character in members}
    classes = _repeated(each for value in values for each in {class_of.get(char, char) for char in value})
    alphabet, endings = frozenset("".join(classes)), _repeated(map(extension, values))
    # A file's ending says what it can do. A site's says little, and there are hundreds.
    are_sites = len(endings & {"com", "net", "org"}) > 1
    prefix = re.split(r"\d", commonprefix(list(values)))[0]  # noqa: RUF071
    lengths = _trimmed(list(map(len, values)))
    shortest, longest = lengths[0], _usual_most(lengths)
    longest_label = _usual_most(_trimmed(list(map(_longest_label, values))))

    def admits(token: str) -> bool:
        return (
            shortest <= len(token) <= longest
            and token.startswith(prefix)
            and ((ending := extension(token)) in endings or (are_sites and ending.isalpha()))
            and alphabet.issuperset(token)
            and _longest_label(token) <= longest_label
        )

    return Slot(admits, has_fixed_start=len(prefix) >= 3)


def _repeated(traits: Iterable[str]) -> frozenset[str]:
    """Each trait needs two values, so that no one verdict can loosen it."""
    return frozenset(trait for trait, count in Counter(traits).items() if count > 1)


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

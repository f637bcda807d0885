"""One spelling for each address and name, so that a list and an alert meet however each wrote it."""

import re
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv6Address, ip_network
from socket import AF_INET6, inet_pton
from unicodedata import normalize

from demur.core.errors import InputError

Span = tuple[int, int]
"""The first and last address. IPv4 is numbered as its IPv6 mapping is, so both spellings are one."""

PLACEHOLDERS = frozenset({"", "-", "--", "?", "n/a", "#n/a", "none", "null", "unknown", "tbd"})

_MOST_LABELS = 10
_IPV4 = 0xFFFF << 32
_OCTETS = re.compile(r"(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?::\d{1,5})?", re.ASCII)
_BRACKETED = re.compile(r"\[([^\]]+)\](?::\d+)?")
_WILD = re.compile(r"((?:\d{1,3}\.){1,3})[*x](?:\.[*x]){0,2}")
_ADDRESS_LIKE = re.compile(r"\d+\.\d+\.[\d.*x/:-]*|\[?[\da-f]*:[\da-f]*:[\da-f:./\]-]*")
_SPACED_RANGE = re.compile(
    r"(?<=[\da-f]) ?(?:[-\u2013\u2014]|to) ?(?=\d+\.\d+\.\d+\.\d|[\da-f]{1,4}:[\da-f]*:)"
)
_DEFANGED = re.compile(r" ?[\[({] ?(\.|dot|@|at|:|://|/) ?[\])}] ?|\\(\.)|\b(h(?:xx|\*\*)p|fxp)(?=s?[:\[])")
_MAY_BE_DEFANGED = re.compile(r"[\[({\\]|xp|\*p").search
_FANGS = {"dot": ".", "at": "@", "hxxp": "http", "h**p": "http", "fxp": "ftp"}
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"))
_PLAIN = _INVISIBLE | dict.fromkeys(map(ord, "\u3002\uff0e\uff61"), ".") | {0xA0: " "}


def refanged(text: str) -> str:
    """In lower case, with `hxxp://evil[.]example` as it would be clicked."""
    text = (text if text.isascii() else text.translate(_PLAIN)).lower()
    return _DEFANGED.sub(_fang, text) if _MAY_BE_DEFANGED(text) else text


def _fang(found: re.Match[str]) -> str:
    spelt = found[found.lastindex or 0]
    return _FANGS.get(spelt, spelt)


@lru_cache(maxsize=1024)
def spaced(heading: str) -> str:
    """`lastIpAddress` and `Last IP address` have the same words."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", heading).lower().strip()


def with_ranges_joined(text: str) -> str:
    """So that `10.0.0.1 - 10.0.0.9` survives being split at blanks."""

    def joined(gap: re.Match[str]) -> str:
        before = re.split(r"[\s,;|]", text[max(0, gap.start() - 46) : gap.start()])[-1]
        return gap[0] if address(before) is None else "-"

    return _SPACED_RANGE.sub(joined, text)


def address(text: str) -> int | None:
    """With or without a port, brackets or a zone."""
    if found := _OCTETS.fullmatch(text):
        a, b, c, d = map(int, found.groups())
        return _IPV4 | a << 24 | b << 16 | c << 8 | d if a | b | c | d < 256 else None
    if text.count(":") < 2:
        return None
    inner = bracketed[1] if (bracketed := _BRACKETED.fullmatch(text)) else text
    if "." in inner and _OCTETS.fullmatch(mapped := inner.removeprefix("::ffff:")):
        return address(mapped)
    try:
        return int.from_bytes(inet_pton(AF_INET6, inner.partition("%")[0]))
    except (OSError, ValueError):
        return None


def shown(number: int) -> str:
    whole = IPv6Address(number)
    return str(whole.ipv4_mapped or whole)


def span(text: str) -> Span | None:
    """An address, network or range. What only looks like one is refused, or it would pass for a name."""
    if (single := address(text)) is not None:
        return single, single
    if not _ADDRESS_LIKE.fullmatch(text):
        return None
    if wild := _WILD.fullmatch(text):
        given = wild[1].count(".")
        text = f"{wild[1]}{'.'.join('0' * (4 - given))}/{8 * given}"
    if "/" in text:
        with suppress(ValueError):
            network = ip_network(text, strict=False)
            first = int(network.network_address) | (_IPV4 if network.version == 4 else 0)
            return first, first + network.num_addresses - 1
    start, _, end = text.partition("-")
    low, high = address(start), address(f"{start.rpartition('.')[0]}.{end}" if end.isdecimal() else end)
    if low is None or high is None or low > high or (low >> 32 == 0xFFFF) != (high >> 32 == 0xFFFF):
        raise InputError(f"{text[:80]!r} is not an address, a network or FIRST-LAST")
    return low, high


def ascii_name(name: str) -> str:
    """As DNS has it."""
    if not name.isascii() and len(name) < 254:
        with suppress(UnicodeError):
            return name.encode("idna").decode()
    return name


def unicode_name(name: str) -> str:
    """As people read it. A list keeps both, since converting every name in an alert would be slow."""
    with suppress(UnicodeError):
        return name.encode().decode("idna")
    return name


def folded(name: str) -> str:
    return name if name.isascii() else normalize("NFKC", name).casefold()


def host_key(name: str) -> str:
    """A name of very many labels stands for its last ones, so that none costs more than a few look-ups."""
    return ".".join(folded(name[-253:]).rsplit(".", _MOST_LABELS)[-_MOST_LABELS:])


def parents(name: str) -> list[str]:
    """The name, and each domain above it."""
    labels = host_key(name).split(".")
    return [".".join(labels[at:]) for at in range(len(labels))]

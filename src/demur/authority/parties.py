"""Sources and targets as people write them in a scope."""

import re
from collections.abc import Iterable, Iterator
from ipaddress import ip_address, ip_interface, summarize_address_range

from demur.core.errors import InputError

EVERYTHING = frozenset({"*", "any", "all"})
_ADDRESS_LIKE = re.compile(
    r"\d+\.\d+\.[\dx./ \u2013-]+|[\da-f:]*::[\da-f:./-]*|[\da-f:]+:[\da-f]*/\d+", re.IGNORECASE
)


def read_parties(entries: Iterable[str]) -> tuple[str, ...]:
    """Names, addresses and CIDR ranges. An entry that would not match what its writer meant is refused."""
    return tuple(dict.fromkeys(party for entry in entries for party in _read_entry(entry.strip())))


def _read_entry(entry: str) -> Iterator[str]:
    if not entry or "*" in entry or entry.lower() in EVERYTHING:
        raise InputError(f"{entry[:80]!r} names no host or account; list names, addresses or CIDR ranges")
    if len(entry) > 4096:
        raise InputError(f"{entry[:80]!r} is too long for a name")
    if not entry.isprintable():
        raise InputError(f"{entry[:80]!r} holds an invisible character; retype it")
    if not _ADDRESS_LIKE.fullmatch(entry):
        yield entry
        return
    for part in re.sub(r" ?[\u2013-] ?", "-", entry).split():
        try:
            yield from _read_addresses(part)
        except (TypeError, ValueError) as error:
            raise InputError(f"{part[:80]!r} is not an address, a CIDR range or FIRST-LAST") from error


def _read_addresses(text: str) -> list[str]:
    first, dash, last = text.partition("-")
    if dash:
        return [str(network) for network in summarize_address_range(ip_address(first), ip_address(last))]
    interface = ip_interface(text)
    if interface.ip != interface.network.network_address:
        raise InputError(f"{text!r} could mean {interface.ip} or all of {interface.network}; write which")
    return [text]

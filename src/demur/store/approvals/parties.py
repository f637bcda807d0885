"""Sources and targets as people write them in a scope."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_interface, ip_network, summarize_address_range

from demur.core.errors import InputError

EVERYTHING = frozenset({"*", "any", "all"})
_ADDRESS_LIKE = re.compile(
    r"\d+\.\d+\.[\dx./ \u2013-]+|[\da-f:]*::[\da-f:./-]*|[\da-f:]+:[\da-f]*/\d+", re.IGNORECASE
)


def read_parties(entries: Iterable[str]) -> tuple[str, ...]:
    """Names, addresses and CIDR ranges. An entry that would not match what its writer meant is refused."""
    parties = _read_entries(entries)
    if _cover_every_address(parties):
        raise InputError(
            f"{', '.join(parties)[:80]!r} is every address; list the hosts or ranges that are meant"
        )
    return parties


def mean_anyone(entries: Sequence[str]) -> bool:
    """Whether they say `any`, in that word or as ranges."""
    return (len(entries) == 1 and entries[0].lower() in EVERYTHING) or _cover_every_address(
        _read_entries(entries)
    )


def _read_entries(entries: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(party for entry in entries for party in _read_entry(entry.strip())))


def _cover_every_address(parties: Iterable[str]) -> bool:
    ranges = []
    for party in parties:
        with suppress(ValueError):
            if "/" in party:
                network = ip_network(party, strict=False)
                ranges.append((network.max_prefixlen, int(network.network_address), network.num_addresses))
    reached = {32: 0, 128: 0}
    for bits, start, size in sorted(ranges):
        if start <= reached[bits]:
            reached[bits] = max(reached[bits], start + size)
    return any(end == 1 << bits for bits, end in reached.items())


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

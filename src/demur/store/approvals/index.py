"""Finds the few approvals that bear on a case. `Approval.mismatch` alone says whether one covers it."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import ip_address, ip_network

from demur.core.approval import Approval, Scope
from demur.core.case import Case

_Key = tuple[str, Hashable]
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_ONLY_WORDS = bytes(byte if bytes([byte]).isalnum() or byte > 127 else 32 for byte in range(256)).lower()


class ApprovalIndex:
    def __init__(self, approvals: Sequence[Approval]) -> None:
        self._approvals = list(dict.fromkeys(approvals))
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        self._timelines: dict[_Key, _Timeline] = defaultdict(_Timeline)
        self._prefixes: set[tuple[int, int]] = set()
        self._quotes = _Quotes([approval.id for approval in self._approvals])

        choices = [self._key_choices(approval.scope) for approval in self._approvals]
        crowding = Counter(key for each in choices for keys in each for key in keys)
        for at in sorted(range(len(choices)), key=lambda at: self._approvals[at].not_before or _EARLIEST):
            approval = self._approvals[at]
            if approval.scope.case:
                self._by_digest[approval.scope.case].append(at)
            elif choices[at]:
                # Every part of a scope must match, so filing it under its rarest part is enough.
                for key in min(choices[at], key=lambda keys: max(crowding[key] for key in keys)):
                    self._timelines[key].add(approval, at)

    def bearing_on(self, case: Case) -> list[Approval]:
        if not self._approvals:
            return []
        found = self._quotes.find(case)
        if self._by_digest:
            found.update(self._by_digest.get(case.digest, ()))
        now = datetime.now(UTC)
        if moment := case.time if case.kind.is_event else now:
            for key in self._case_keys(case):
                if timeline := self._timelines.get(key):
                    near = timeline.near(moment.timestamp())
                    found.update(at for at in near if self._approvals[at].mismatch(case, now) is None)
        return [self._approvals[at] for at in sorted(found)]

    def _key_choices(self, scope: Scope) -> list[set[_Key]]:
        choices: list[set[_Key]] = [
            {("target", self._entry_key(entry)) for entry in scope.targets},
            {("actor", self._entry_key(entry)) for entry in scope.actors},
            {("rule", rule) for rule in scope.rules},
        ]
        return [keys for keys in choices if keys]

    def _entry_key(self, entry: str) -> Hashable:
        if (network := _network(entry)) is None:
            return entry.lower()
        self._prefixes.add(network[:2])
        return network

    def _case_keys(self, case: Case) -> Iterator[_Key]:
        yield "rule", case.rule
        for side, parties in (("target", case.targets), ("actor", case.actors)):
            # Every party must be in scope, so the first will do.
            for name in parties[0].names if parties else ():
                yield side, name.lower()
                if self._prefixes and (address := _address(name)):
                    for version, host_bits in self._prefixes:
                        if version == address[0]:
                            yield side, (version, host_bits, address[1] >> host_bits)


@lru_cache(maxsize=4096)
def _network(entry: str) -> tuple[int, int, int] | None:
    try:
        network = ip_network(entry, strict=False)
    except ValueError:
        return None
    host_bits = network.max_prefixlen - network.prefixlen
    return network.version, host_bits, int(network.network_address) >> host_bits


@lru_cache(maxsize=4096)
def _address(name: str) -> tuple[int, int] | None:
    try:
        address = ip_address(name)
    except ValueError:
        return None
    return address.version, int(address)


class _Timeline:
    """Windows in order of start, grouped by length so that a long one does not slow every search."""

    def __init__(self) -> None:
        self._by_length: dict[int, tuple[list[float], list[int]]] = {}

    def add(self, approval: Approval, at: int) -> None:
        start = (approval.not_before or _EARLIEST).timestamp()
        longest = 1 << (int(approval.not_after.timestamp() - start) + 1).bit_length()
        starts, positions = self._by_length.setdefault(longest, ([], []))
        starts.append(start)
        positions.append(at)

    def near(self, moment: float) -> Iterator[int]:
        for longest, (starts, positions) in self._by_length.items():
            yield from positions[bisect_left(starts, moment - longest) : bisect_right(starts, moment)]


class _Quotes:
    """Finds ids in evidence, whatever their letter case and punctuation."""

    def __init__(self, ids: Sequence[str]) -> None:
        phrases = [_words(each) for each in ids]
        crowding = Counter(word for words in phrases for word in words)
        self._by_word: dict[bytes, list[tuple[bytes, int]]] = defaultdict(list)
        for at, words in enumerate(phrases):
            # A bare number or word would turn up in logs by chance.
            joined = b"".join(words)
            if joined and not joined.isdigit() and not (len(words) == 1 and joined.isalpha()):
                rarest = min(words, key=lambda word: (crowding[word], -len(word)))
                self._by_word[rarest].append((b" %b " % b" ".join(words), at))
        self._rarest_words = frozenset(self._by_word)

    def find(self, case: Case) -> set[int]:
        words = _words(" ".join([item.value for item in case.evidence]))
        if not (shared := self._rarest_words.intersection(words)):
            return set()
        text = b" %b " % b" ".join(words)
        return {at for word in shared for phrase, at in self._by_word[word] if phrase in text}


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").replace(b"%20", b" ").translate(_ONLY_WORDS).split()

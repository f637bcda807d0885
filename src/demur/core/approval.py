"""Approvals from independent sources, and whether one covers a case."""

from datetime import datetime
from functools import lru_cache
from ipaddress import ip_address, ip_network

from msgspec import Struct

from demur.core.case import Case, Origin, Party
from demur.core.findings import Code
from demur.core.kind import Kind


class Scope(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What an approval is for. Every part that is set must match."""

    kind: Kind = Kind.ALERT
    case: str = ""
    """The digest of one exact case."""
    rules: tuple[str, ...] = ()
    actors: tuple[str, ...] = ()
    """Names, addresses or CIDR ranges; likewise `targets`."""
    targets: tuple[str, ...] = ()
    where: tuple[tuple[str, str], ...] = ()
    """Evidence ids and their exact values. These may be untrusted, so they only narrow the rest."""

    @property
    def anchored(self) -> bool:
        """Whether it names anything that an outsider cannot write."""
        return bool(self.case or self.rules or self.actors or self.targets)


class Approval(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An approval whose source has vouched for it. Whether it covers a case is decided here."""

    id: str
    source: str
    """Who vouches: a signing key, a register, or the operator's own look-up."""
    scope: Scope
    not_after: datetime
    not_before: datetime | None = None
    approver: str = ""
    reason: str = ""
    single_use: bool = False

    def mismatch(self, case: Case, now: datetime) -> str | None:
        """Say why this approval does not cover the case, or return None if it does."""
        return _scope_mismatch(self.scope, case) or self._time_mismatch(case, now) or self._too_weak(case)

    def _too_weak(self, case: Case) -> str | None:
        if not case.kind.is_call:
            return None
        if any(name.casefold() == self.approver.casefold() for agent in case.actors for name in agent.names):
            return "an agent cannot approve its own action"
        destructive = any(finding.code is Code.DESTRUCTIVE_ACTION for finding in case.findings)
        if destructive and not (self.single_use and self.scope.case):
            return "a destructive action needs a single-use approval of its exact arguments"
        return None

    def _time_mismatch(self, case: Case, now: datetime) -> str | None:
        # An exact case has one event time for ever, so only the clock can expire its approval.
        first = last = now
        if case.kind.is_event and not self.scope.case:
            if (moment := case.certain_time) is None:
                return "the alert has no trusted event time"
            first, last = case.start or moment, case.end or moment
        if self.not_before is not None and first < self.not_before:
            return f"it starts at {self.not_before.isoformat()}"
        if last >= self.not_after:
            return f"it ended at {self.not_after.isoformat()}"
        return None


def _scope_mismatch(scope: Scope, case: Case) -> str | None:
    if not scope.anchored:
        return "it names no case, rule, source or target"
    if scope.kind is not case.kind:
        return f"it is for {scope.kind}s"
    if scope.rules and not (case.rule and case.rule in scope.rules):
        return "it is for other rules"
    for noun, allowed, parties in (
        ("source", scope.actors, case.actors),
        ("target", scope.targets, case.targets),
    ):
        if not allowed:
            continue
        if not parties or any(party.origin is Origin.UNTRUSTED for party in parties):
            return f"no system field gives the {noun}"
        if not all(_is_among(party, allowed) for party in parties):
            return f"it is for another {noun}"
    if scope.case and scope.case != case.digest:
        return "it is for another case"
    for evidence_id, value in scope.where:
        absent = {""} if scope.case else set()  # So an exact call can be bound to having no episode.
        if ({item.value for item in case.evidence if item.id == evidence_id} or absent) != {value}:
            return f"it needs another value of {evidence_id}"
    return None


def _is_among(party: Party, allowed: tuple[str, ...]) -> bool:
    return any(_names(entry, name) for entry in allowed for name in party.names)


@lru_cache(maxsize=16384)
def _names(entry: str, name: str) -> bool:
    try:
        network = ip_network(entry, strict=False)
    except ValueError:
        # Only ASCII case is ignored: Unicode folding would let look-alike names match.
        return entry.encode().lower() == name.encode().lower()
    try:
        return ip_address(name) in network
    except ValueError:
        return False

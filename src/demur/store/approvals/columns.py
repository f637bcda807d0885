"""What the columns and states of a register are called."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from demur.core.errors import InputError
from demur.files.tables import column_key


def _keys(names: str) -> list[str]:
    return [column_key(name) for name in names.split(",")]


_NAMES = {
    "id": "ticket, ticket id, ticket number, ticket no, number, change, change id, change number, issue key,"
    " key, reference, ref, id",
    "source": "source, sources, source ip, source ips, source address, source host, src, src ip, actor,"
    " actors, scanner, scanners, scanner ip, tester ip",
    "targets": "target, targets, target ip, target ips, target host, target hosts, host, hosts, hostname,"
    " hostnames, asset, assets, destination, destinations, destination ip, dest, dest ip, dst, dst ip,"
    " configuration item, cmdb ci, affected hosts",
    "rules": "rule, rules, rule id, rule ids, signature, signatures, detection, detections",
    "start": "start, starts, start time, start date, starts at, start at, planned start, planned start date,"
    " window start, begin, from, valid from, not before",
    "end": "end, ends, end time, end date, ends at, end at, planned end, planned end date, window end,"
    " finish, to, until, valid to, valid until, not after, expires, expiry",
    "timezone": "timezone, tz, zone",
    "status": "status, state, approval, approval status, approval state, approved, change status,"
    " ticket status, resolution",
    "type": "type, kind, change type, ticket type, issue type",
    "approver": "approver, approvers, approved by, authorised by, authorized by",
    "reason": "reason, short description, summary, title, description, purpose, justification",
}
_ROLES = {key: role for role, names in _NAMES.items() for key in _keys(names)}
_PREFERENCE = list(_ROLES)
_LIMITING = [key for key, role in _ROLES.items() if role in {"source", "targets", "rules", "status"}]
_LIMITING_WORD = re.compile(
    r"(?<!re)source|src|scanner|target|host|rule|signature|status|approval|exclu|except|cancel|revoked"
    r"|restrict|\b(?:ips?|cidr|subnets?|ports?|actors?|state|scope|active|enabled|only|allowed|limits?)\b"
)

APPROVED = frozenset(
    _keys("approved, pre-approved, authorised, authorized, scheduled, implement, implementing, implemented,"
          " in progress, active, complete, completed, closed complete, closed successful, yes, true")
)  # fmt: skip
UNTELLING = frozenset(_keys("closed, done, resolved, review, open"))
"""Both approved and refused changes pass through these, so they count only beside an approved state."""
PENDING = frozenset(
    _keys("draft, new, assess, authorize, pending, requested, submitted, proposed, planned,"
          " pending approval, awaiting approval, not yet requested, not requested")
)  # fmt: skip
WITHDRAWN = frozenset(
    _keys("rejected, denied, declined, refused, cancelled, canceled, withdrawn, revoked, not approved, aborted,"
          " on hold, deferred, postponed, suspended, expired, no, false")
)  # fmt: skip


def role_of(column: str) -> str | None:
    return _ROLES.get(_key(column))


def state_key(status: str) -> str:
    return column_key(unicodedata.normalize("NFKC", status).rstrip("."))


def withdraws(status: str) -> bool:
    """A status that is unknown may be a refusal in other words."""
    key = state_key(status)
    return bool(key) and not any(key in states for states in (APPROVED, UNTELLING, PENDING))


def words_of(name: str) -> str:
    """`cab decision` for `CAB_Decision?` and `cabDecision`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def is_remark(column: str) -> bool:
    return column_key(column).startswith(("note", "comment"))


def is_waived(column: str) -> bool:
    """Whether its writer put "note" before its name, to have it ignored whatever it holds."""
    return words_of(column).startswith("note ")


def assign_roles(columns: Iterable[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The columns for each role, the preferred first, and the columns that play none."""
    roles: dict[str, list[str]] = {}
    ignored = []
    for column in columns:
        if role := role_of(column):
            roles.setdefault(role, []).append(column)
        elif not is_remark(column):
            _refuse_if_limiting(column)
            ignored.append(column)
    for names in roles.values():
        names.sort(key=lambda name: _PREFERENCE.index(_key(name)))
    return roles, ignored


def _key(column: str) -> str:
    return column_key(re.sub(r"\(s\)|[#.:?]", "", column.casefold()))


def _refuse_if_limiting(column: str) -> None:
    """Ignoring a column that its writer meant as a limit would widen every approval."""
    alike = get_close_matches(_key(column)[:40], _LIMITING, n=1, cutoff=0.75)
    if alike or _LIMITING_WORD.search(words_of(column)):
        fix = _ROLES[alike[0]] if alike else "source, targets, rules or status"
        raise InputError(
            f"the column {column[:80]!r} is unknown but may limit approvals;"
            f" rename it to {fix}, or put 'note' before its name to have it ignored"
        )

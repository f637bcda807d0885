"""What an agent has done so far. Totals only rise, so a window is the difference of two rows, however busy."""

import re
from datetime import datetime, timedelta
from decimal import Context, Decimal
from fnmatch import fnmatchcase
from functools import reduce
from hashlib import sha256
from typing import TypeVar

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import LedgerError
from demur.core.findings import Finding
from demur.files.records import decode_unless_newer
from demur.kinds.actions import fields
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import DELEGATE, Limits, Manifest, Sum
from demur.store.ledger import Transaction

FORMAT = 1
RISK = ""
"""The risk budget's name among the budgets. A capped sum cannot have it."""
EXACT = Context(prec=400)
"""Wide enough that no amount is lost in rounding beside a huge one."""
DEFAULT_RISKS = {ToolEffect.READ: 0, ToolEffect.WRITE: 1, ToolEffect.SEND: 3, ToolEffect.DESTROY: 10}
_AMOUNT = re.compile(r"[0-9]{1,40}(?:\.[0-9]{1,40})?(?:[eE][+-]?[0-9]{1,2})?")
_RECIPIENT = f"{fields.ARGUMENTS}.recipient"
_MINUTE = timedelta(minutes=1)


class ActivityRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """On its own, the mark that an agent has used a tool or an edge."""

    format: int


class Spending(ActivityRow, frozen=True, kw_only=True):
    """An episode's totals."""

    time: datetime | None = None
    spent: dict[str, Decimal] = {}


class AgentTally(Spending, frozen=True, kw_only=True):
    calls: int = 0
    objections: int = 0
    permits: int = 0
    recipients: dict[str, datetime] = {}
    """When each edge of the last window was last used."""
    usual_burst: int = 1
    usual_fan_out: int = 1


class CountedCall(ActivityRow, frozen=True, kw_only=True):
    """A call that has been counted."""

    permitted: bool = False
    findings: tuple[Finding, ...] = ()


_Row = TypeVar("_Row", bound=ActivityRow)


def _read(content: bytes | None, form: type[_Row]) -> _Row:
    """A subject with no row has done nothing yet."""
    if content is None:
        return form(format=FORMAT)
    try:
        return decode_unless_newer(content, form, FORMAT, "the ledger's activity", LedgerError)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise LedgerError("the ledger's activity is damaged; run `demur ledger verify`") from error


def plus(spent: dict[str, Decimal], costs: dict[str, Decimal | None]) -> dict[str, Decimal]:
    return spent | {name: EXACT.add(spent.get(name, 0), cost) for name, cost in costs.items() if cost}


def _since(earlier: Spending, latest: Spending) -> dict[str, Decimal]:
    return {name: EXACT.subtract(total, earlier.spent.get(name, 0)) for name, total in latest.spent.items()}


class CallAttempt:
    """One call. Each name is a subject in the ledger: a digest, or empty where the call has no such thing."""

    def __init__(self, case: Case, manifest: Manifest, limits: Limits) -> None:
        values = {item.id: item.value for item in case.evidence}
        agent, episode = values.get(f"{fields.AGENT}[0]", ""), values.get(f"{fields.EPISODE}[0]", "")
        tool = values["tool"]
        risk = declared.risk if (declared := manifest.tool(tool)) else None
        if risk is None:
            risk = DEFAULT_RISKS[ToolEffect(values.get(f"{fields.EFFECT}[0]", ToolEffect.DESTROY))]
        amounts = {
            name: _amount(case, capped)
            for name, capped in limits.sums.items()
            if any(fnmatchcase(tool, pattern) for pattern in capped.tools)
        }
        self.call_key = _subject("occasion", case.id, case.digest, episode)
        """Equal for a call and its retries."""
        self.agent = _subject("agent", agent)
        self.episode = episode and _subject("episode", episode)
        self.tool = _subject("tool", agent, tool)
        self.edge = _subject("edge", agent, values.get(_RECIPIENT, "")) if tool == DELEGATE else ""
        self.costs = {RISK: Decimal(risk), **amounts}
        """What it would take from each budget; None if that cannot be told."""


def _amount(case: Case, capped: Sum) -> Decimal | None:
    """The total of the argument's values, if each is a plain number that is not negative."""
    field = f"{fields.ARGUMENTS}.{capped.argument}"
    given = [item for item in case.evidence if f"{item.field}.".startswith((f"{field}.", f"{field}["))]
    if not given or not all(item.field == field and _AMOUNT.fullmatch(item.value.strip()) for item in given):
        return None
    return reduce(EXACT.add, (Decimal(item.value) for item in given))


def _subject(*parts: str) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()[:32]


class AgentUsage:
    def __init__(self, attempt: CallAttempt, limits: Limits, now: datetime, transaction: Transaction) -> None:
        window_start = now - limits.window_minutes * _MINUTE
        times = None, now - _MINUTE, now - limits.recovery_minutes * _MINUTE, window_start
        subjects = attempt.episode, attempt.call_key, attempt.tool, attempt.edge
        wanted = [*((attempt.agent, time) for time in times), *((subject, None) for subject in subjects)]
        latest, minute_ago, before_objections, before_window, episode, call, tool, edge = (
            transaction.activity(wanted)
        )
        tally, then = _read(latest, AgentTally), _read(minute_ago, AgentTally)
        spending = _read(episode, Spending)
        # A process that waited for the lock brings an older time, and totals must rise with time.
        self.now = max(now, tally.time or now, spending.time or now)
        self.tally = tally
        self.earlier_try = None if call is None else _read(call, CountedCall)
        self.calls_this_minute = tally.calls - then.calls
        self.permits_this_minute = tally.permits - then.permits
        self.recent_objections = tally.objections - _read(before_objections, AgentTally).objections
        self.recent_recipients = {
            edge: time for edge, time in tally.recipients.items() if time > window_start
        }
        self.spent = spending.spent if attempt.episode else _since(_read(before_window, Spending), tally)
        """In the call's episode or, if it has none, in all of its agent's window."""
        self.learning = tally.permits < limits.learning_calls
        self.knows_tool = tool is not None
        self.knows_edge = edge is not None

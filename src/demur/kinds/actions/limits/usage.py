"""What an agent has done so far. Totals only rise, so a window is the difference of two rows, however busy."""

import re
from datetime import datetime, timedelta
from decimal import Context, Decimal
from fnmatch import fnmatchcase
from functools import reduce
from hashlib import sha256
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import LedgerError
from demur.core.findings import Finding
from demur.files.records import decode_unless_newer
from demur.kinds.actions import fields as fields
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


class Tally(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """On its own, the mark that an agent has used a tool or an edge."""

    format: int


class Spending(Tally, frozen=True, kw_only=True):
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


class CountedCall(Tally, frozen=True, kw_only=True):
    """A call that has been counted."""

    permitted: bool = False
    findings: tuple[Finding, ...] = ()


_Tally = TypeVar("_Tally", bound=Tally)


def read(content: bytes | None, form: type[_Tally]) -> _Tally:
    """A subject with no row has done nothing yet."""
    if content is None:
        return form(format=FORMAT)
    try:
        return decode_unless_newer(content, form, FORMAT, "the ledger's activity", LedgerError)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise LedgerError("the ledger's activity is damaged; run `demur ledger verify`") from error


def plus(spent: dict[str, Decimal], costs: dict[str, Decimal | None]) -> dict[str, Decimal]:
    return spent | {name: EXACT.add(spent.get(name, 0), cost) for name, cost in costs.items() if cost}


def minus(spent: dict[str, Decimal], earlier: dict[str, Decimal]) -> dict[str, Decimal]:
    return {name: EXACT.subtract(total, earlier.get(name, 0)) for name, total in spent.items()}


class Attempt(Struct, frozen=True, kw_only=True):
    """Each name is a subject in the ledger: a digest, or empty where the call has no such thing."""

    call_key: str
    """Equal for a call and its retries."""
    agent: str
    episode: str
    tool: str
    edge: str
    costs: dict[str, Decimal | None]
    """What it would take from each budget; None if that cannot be told."""

    @classmethod
    def of(cls, case: Case, manifest: Manifest, limits: Limits) -> Self:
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
        return cls(
            call_key=_subject("occasion", case.id, case.digest, episode),
            agent=_subject("agent", agent),
            episode=episode and _subject("episode", episode),
            tool=_subject("tool", agent, tool),
            edge=_subject("edge", agent, values.get(_RECIPIENT, "")) if tool == DELEGATE else "",
            costs={RISK: Decimal(risk), **amounts},
        )


def _amount(case: Case, capped: Sum) -> Decimal | None:
    """The total of the argument's values, if each is a plain number that is not negative."""
    field = f"{fields.ARGUMENTS}.{capped.argument}"
    given = [item for item in case.evidence if f"{item.field}.".startswith((f"{field}.", f"{field}["))]
    if not given or not all(item.field == field and _AMOUNT.fullmatch(item.value.strip()) for item in given):
        return None
    return reduce(EXACT.add, (Decimal(item.value) for item in given))


def _subject(*parts: str) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()[:32]


class AgentUsage(Struct, frozen=True, kw_only=True):
    now: datetime
    tally: AgentTally
    earlier_try: CountedCall | None
    calls_this_minute: int
    permits_this_minute: int
    recent_objections: int
    recent_recipients: dict[str, datetime]
    spent: dict[str, Decimal]
    """In the call's episode or, if it has none, in all of its agent's window."""
    learning: bool
    knows_tool: bool
    knows_edge: bool

    @classmethod
    def of(cls, attempt: Attempt, limits: Limits, now: datetime, transaction: Transaction) -> Self:
        window_start = now - limits.window_minutes * _MINUTE
        latest, minute_ago, before_objections, before_window, episode, call_key, tool, edge = (
            transaction.activity(
                [
                    (attempt.agent, None),
                    (attempt.agent, now - _MINUTE),
                    (attempt.agent, now - limits.recovery_minutes * _MINUTE),
                    (attempt.agent, window_start),
                    (attempt.episode, None),
                    (attempt.call_key, None),
                    (attempt.tool, None),
                    (attempt.edge, None),
                ]
            )
        )
        tally, then = read(latest, AgentTally), read(minute_ago, AgentTally)
        spending = read(episode, Spending)
        return cls(
            # A process that waited for the lock brings an older time, and totals must rise with time.
            now=max(now, tally.time or now, spending.time or now),
            tally=tally,
            earlier_try=None if call_key is None else read(call_key, CountedCall),
            calls_this_minute=tally.calls - then.calls,
            permits_this_minute=tally.permits - then.permits,
            recent_objections=tally.objections - read(before_objections, AgentTally).objections,
            recent_recipients={edge: time for edge, time in tally.recipients.items() if time > window_start},
            spent=spending.spent
            if attempt.episode
            else minus(tally.spent, read(before_window, Spending).spent),
            learning=tally.permits < limits.learning_calls,
            knows_tool=tool is not None,
            knows_edge=edge is not None,
        )

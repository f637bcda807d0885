"""The stored state. Totals only rise, so a window is the difference of two rows, however busy it was."""

from datetime import datetime
from decimal import Context, Decimal
from typing import TypeVar

import msgspec
from msgspec import Struct

from demur.core.errors import LedgerError
from demur.core.findings import Finding
from demur.files.records import decode_unless_newer

FORMAT = 1
RISK = ""
"""The risk budget's name among the budgets. A capped sum cannot have it."""
EXACT = Context(prec=400)
"""Wide enough that no amount is lost in rounding beside a huge one."""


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

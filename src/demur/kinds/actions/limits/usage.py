"""Where an agent stands as it makes a call, read from the ledger in one query."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Self

from msgspec import Struct

from demur.kinds.actions.limits.attempt import Attempt
from demur.kinds.actions.limits.tallies import AgentTally, CountedCall, Spending, minus, read
from demur.kinds.actions.manifest import Limits
from demur.store.ledger import Transaction

_MINUTE = timedelta(minutes=1)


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

"""The limits themselves, as pure functions.

Details give the limit and not the running count, so that a retry gets the same finding.
"""

from collections.abc import Iterator
from decimal import Decimal

from demur.core.findings import Code, Finding
from demur.kinds.actions.limits.attempt import Attempt
from demur.kinds.actions.limits.tallies import EXACT, RISK
from demur.kinds.actions.limits.usage import AgentUsage
from demur.kinds.actions.manifest import Limits


def rate(usage: AgentUsage, limits: Limits) -> Iterator[Finding]:
    if limits.calls_per_minute is None or usage.earlier_try is not None:
        return
    allowed = max(1, limits.calls_per_minute // (1 + usage.recent_objections))
    if usage.calls_this_minute >= allowed:
        tightened = ", tightened by recent objections" if allowed < limits.calls_per_minute else ""
        yield Finding(Code.RATE_LIMITED, f"the limit is {allowed} a minute{tightened}")


def anomalies(attempt: Attempt, usage: AgentUsage, limits: Limits) -> Iterator[Finding]:
    if usage.learning:
        return
    tally, recipients = usage.tally, usage.recent_recipients
    if limits.unusual_tools and not usage.knows_tool:
        yield Finding(Code.UNUSUAL_TOOL)
    if limits.burst_factor and usage.permits_this_minute + 1 > limits.burst_factor * tally.usual_burst:
        yield Finding(
            Code.BURST, f"over {limits.burst_factor:g} times its usual {tally.usual_burst} a minute"
        )
    if not attempt.edge or attempt.edge in recipients:
        return
    if limits.new_edges and not usage.knows_edge:
        yield Finding(Code.NEW_EDGE)
    if limits.fan_out_factor and len(recipients) + 1 > limits.fan_out_factor * tally.usual_fan_out:
        yield Finding(Code.FAN_OUT, f"over {limits.fan_out_factor:g} times its usual {tally.usual_fan_out}")


def budgets(attempt: Attempt, usage: AgentUsage, limits: Limits) -> Iterator[Finding]:
    span = "for an episode" if attempt.episode else f"in {limits.window_minutes} minutes"
    for name, cost in attempt.costs.items():
        cap = limits.risk_budget if name == RISK else limits.sums[name].at_most
        if cost is None:
            yield Finding(
                Code.UNREADABLE_AMOUNT, f"{name} is capped by the argument {limits.sums[name].argument}"
            )
        elif cost and cap is not None and EXACT.add(usage.spent.get(name, 0), cost) > Decimal(str(cap)):
            code = Code.RISK_BUDGET_SPENT if name == RISK else Code.SUM_CAP_REACHED
            yield Finding(code, f"{name or 'risk'} is limited to {cap:.15g} {span}")

"""Applies the limits to each call, and counts it, inside the decision's transaction.

A finding gives the limit and not the running count, so that a retry gets the same one.
"""

from collections.abc import Iterator
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.decision import DecisionInputs, Outcome, Status
from demur.core.findings import Code, Finding
from demur.kinds.actions import fields
from demur.kinds.actions.limits.usage import (
    EXACT,
    FORMAT,
    RISK,
    ActivityRow,
    AgentTally,
    AgentUsage,
    CallAttempt,
    CountedCall,
    Spending,
    plus,
)
from demur.kinds.actions.manifest import Limits, Manifest
from demur.store.ledger import Transaction


def rate(usage: AgentUsage, limits: Limits) -> Iterator[Finding]:
    if limits.calls_per_minute is None or usage.earlier_try is not None:
        return
    allowed = max(1, limits.calls_per_minute // (1 + usage.recent_objections))
    if usage.calls_this_minute >= allowed:
        tightened = ", tightened by recent objections" if allowed < limits.calls_per_minute else ""
        yield Finding(Code.RATE_LIMITED, f"the limit is {allowed} a minute{tightened}")


def anomalies(attempt: CallAttempt, usage: AgentUsage, limits: Limits) -> Iterator[Finding]:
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


def budgets(attempt: CallAttempt, usage: AgentUsage, limits: Limits) -> Iterator[Finding]:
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


class LimitCheck:
    """Of one call. The write lock is held from making this until `commit`."""

    def __init__(self, inputs: DecisionInputs, manifest: Manifest, transaction: Transaction) -> None:
        limits = manifest.limits.of("".join(inputs.case.system_values(fields.AGENT)))
        self._attempt = attempt = CallAttempt(inputs.case, manifest, limits)
        self._usage = usage = AgentUsage(attempt, limits, inputs.now, transaction)
        if usage.earlier_try is not None and usage.earlier_try.permitted:
            self.findings = usage.earlier_try.findings
        else:  # A held call has reserved nothing, so its retry meets the budgets as they now are.
            self.findings = (
                *rate(usage, limits),
                *anomalies(attempt, usage, limits),
                *budgets(attempt, usage, limits),
            )

    def commit(self, assessment: Assessment, transaction: Transaction) -> None:
        attempt, usage, findings = self._attempt, self._usage, self.findings
        permitted, earlier = assessment.outcome is Outcome.PERMIT, usage.earlier_try
        codes = {finding.code for finding in findings}
        # Were refusals for rate counted, an agent that kept trying would never recover.
        if assessment.inputs.shadow or Code.RATE_LIMITED in codes:
            return
        if earlier is not None and (earlier.permitted or not permitted):
            return
        tally = replace(usage.tally, time=usage.now, recipients=usage.recent_recipients)
        if earlier is None:
            objected = not permitted and assessment.decision.status is not Status.WITHHELD
            tally = replace(tally, calls=tally.calls + 1, objections=tally.objections + objected)
        rows: dict[str, ActivityRow] = {
            attempt.call_key: CountedCall(format=FORMAT, permitted=permitted, findings=findings),
            attempt.agent: _after_permit(tally, attempt, usage, codes) if permitted else tally,
        }
        if permitted:
            if attempt.episode and any(attempt.costs.values()):
                spent = plus(usage.spent, attempt.costs)
                rows[attempt.episode] = Spending(format=FORMAT, time=usage.now, spent=spent)
            if not usage.knows_tool:
                rows[attempt.tool] = ActivityRow(format=FORMAT)
            if attempt.edge and not usage.knows_edge:
                rows[attempt.edge] = ActivityRow(format=FORMAT)
        transaction.note_activity(
            usage.now, {subject: msgspec.json.encode(row) for subject, row in rows.items()}
        )


def _after_permit(tally: AgentTally, attempt: CallAttempt, usage: AgentUsage, codes: set[Code]) -> AgentTally:
    if attempt.edge:
        tally = replace(tally, recipients=tally.recipients | {attempt.edge: usage.now})
    # After learning, only an approval raises what is usual. Otherwise an agent could raise it by degrees.
    if usage.learning or Code.BURST in codes:
        tally = replace(tally, usual_burst=max(tally.usual_burst, usage.permits_this_minute + 1))
    if usage.learning or Code.FAN_OUT in codes:
        tally = replace(tally, usual_fan_out=max(tally.usual_fan_out, len(tally.recipients)))
    return replace(tally, permits=tally.permits + 1, spent=plus(tally.spent, attempt.costs))

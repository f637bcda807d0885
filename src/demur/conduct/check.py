"""Applies the limits to each call, and counts it, inside the decision's transaction."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from demur.actions.manifest import Manifest
from demur.conduct import rules
from demur.conduct.attempt import Attempt
from demur.conduct.standing import Standing
from demur.conduct.tallies import FORMAT, AgentTally, Occasion, Spending, Tally, plus
from demur.core import action_fields as fields
from demur.core.assessment import Assessment
from demur.core.findings import Code, Finding
from demur.core.hearing import Hearing, Outcome, Status
from demur.ledger import Book


class _Examined(NamedTuple):
    attempt: Attempt
    standing: Standing
    findings: tuple[Finding, ...]


class Conduct:
    """A state check. The write lock is held from `examine` to `commit`, so one call is in hand at a time."""

    _in_hand: _Examined

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def examine(self, hearing: Hearing, book: Book) -> tuple[Finding, ...]:
        agent = "".join(hearing.case.system_values(fields.AGENT))
        limits = self._manifest.limits.of(agent)
        attempt = Attempt.of(hearing.case, self._manifest, limits)
        standing = Standing.of(attempt, limits, hearing.now, book)
        if standing.earlier_try is not None and standing.earlier_try.permitted:
            findings = standing.earlier_try.findings
        else:  # A held call has reserved nothing, so its retry meets the budgets as they now are.
            findings = (
                *rules.rate(standing, limits),
                *rules.anomalies(attempt, standing, limits),
                *rules.budgets(attempt, standing, limits),
            )
        self._in_hand = _Examined(attempt, standing, findings)
        return findings

    def commit(self, assessment: Assessment, book: Book) -> None:
        attempt, standing, findings = self._in_hand
        permitted, earlier = assessment.outcome is Outcome.PERMIT, standing.earlier_try
        codes = {finding.code for finding in findings}
        # Were refusals for rate counted, an agent that kept trying would never recover.
        if assessment.hearing.shadow or Code.RATE_LIMITED in codes:
            return
        if earlier is not None and (earlier.permitted or not permitted):
            return
        tally = replace(standing.tally, time=standing.now, recipients=standing.recent_recipients)
        if earlier is None:
            objected = not permitted and assessment.decision.status is not Status.WITHHELD
            tally = replace(tally, calls=tally.calls + 1, objections=tally.objections + objected)
        rows: dict[str, Tally] = {
            attempt.occasion: Occasion(format=FORMAT, permitted=permitted, findings=findings),
            attempt.agent: _after_permit(tally, attempt, standing, codes) if permitted else tally,
        }
        if permitted:
            if attempt.episode and any(attempt.costs.values()):
                spent = plus(standing.spent, attempt.costs)
                rows[attempt.episode] = Spending(format=FORMAT, time=standing.now, spent=spent)
            if not standing.knows_tool:
                rows[attempt.tool] = Tally(format=FORMAT)
            if attempt.edge and not standing.knows_edge:
                rows[attempt.edge] = Tally(format=FORMAT)
        book.note_activity(standing.now, {subject: msgspec.json.encode(row) for subject, row in rows.items()})


def _after_permit(tally: AgentTally, attempt: Attempt, standing: Standing, codes: set[Code]) -> AgentTally:
    if attempt.edge:
        tally = replace(tally, recipients=tally.recipients | {attempt.edge: standing.now})
    # After learning, only an approval raises what is usual. Otherwise an agent could raise it by degrees.
    if standing.learning or Code.BURST in codes:
        tally = replace(tally, usual_burst=max(tally.usual_burst, standing.permits_this_minute + 1))
    if standing.learning or Code.FAN_OUT in codes:
        tally = replace(tally, usual_fan_out=max(tally.usual_fan_out, len(tally.recipients)))
    return replace(tally, permits=tally.permits + 1, spent=plus(tally.spent, attempt.costs))

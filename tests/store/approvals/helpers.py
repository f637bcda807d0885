from datetime import UTC, datetime

from demur.core.arbiter import arbitrate
from demur.core.case import Case, Evidence, Origin, Party
from demur.core.decision import DecisionInputs, PolicyResult
from demur.judges.claims import claiming

DURING = datetime(2026, 3, 14, 10, tzinfo=UTC)


def alert(source="10.0.0.5", target="web-1", time=DURING, rule="31101", text="GET /", origin=Origin.SYSTEM):
    return Case(
        id="alert-1",
        evidence=(Evidence("data.srcip", source, origin), Evidence("full_log", text)),
        rule=rule,
        time=time,
        actors=(Party((source,), origin),),
        targets=(Party((target,), Origin.SYSTEM),),
    )


def decide(approvals, case, now=None, spent=()):
    return arbitrate(
        DecisionInputs(
            case=case,
            now=now or datetime.now(UTC),
            policy_result=PolicyResult(),
            approvals=tuple(approvals.approvals_for(case)),
            approval_claims=claiming(case.evidence),
            spent=spent,
        )
    )


def permits(approvals, case, **inputs):
    return decide(approvals, case, **inputs).outcome == "permit"

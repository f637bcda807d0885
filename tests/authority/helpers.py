from datetime import UTC, datetime

from demur.authority import approval_claims
from demur.core.arbiter import arbitrate
from demur.core.case import Case, Evidence, Origin, Party
from demur.core.hearing import Hearing, Ruling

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
        Hearing(
            case=case,
            now=now or datetime.now(UTC),
            ruling=Ruling(),
            approvals=tuple(approvals.approvals_for(case)),
            approval_claims=approval_claims(case),
            spent=spent,
        )
    )


def permits(approvals, case, **hearing):
    return decide(approvals, case, **hearing).outcome == "permit"

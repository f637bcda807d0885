"""Each assessment as an update to an OCSF Detection Finding."""

from typing import Any

from demur import __version__
from demur.core.assessment import Assessment
from demur.core.decision import Outcome

_SCHEMA_VERSION = "1.8.0"
_DETECTION_FINDING, _FINDINGS = 2004, 2
_UPDATE, _CLOSE = 2, 3
_CLOSED = {"status_id": 4, "status": "Resolved", "verdict_id": 5, "verdict": "Benign"}


def finding_update(assessment: Assessment) -> dict[str, Any]:
    """A held finding gets a comment only, so that whatever an analyst has set on it stands."""
    case, decision = assessment.inputs.case, assessment.decision
    closes = assessment.outcome is Outcome.PERMIT
    activity = _CLOSE if closes else _UPDATE
    why = ", ".join([decision.status, *(assessment.grounds if closes else assessment.findings)])
    return {
        "activity_id": activity,
        "activity_name": "Close" if closes else "Update",
        "category_uid": _FINDINGS,
        "class_uid": _DETECTION_FINDING,
        "type_uid": _DETECTION_FINDING * 100 + activity,
        "time": round(assessment.inputs.now.timestamp() * 1000),
        "severity_id": int(case.severity),
        "metadata": {
            "version": _SCHEMA_VERSION,
            "uid": assessment.id,
            "product": {"name": "demur", "vendor_name": "demur", "version": __version__},
            "profiles": ["incident"],
        },
        "finding_info": {"uid": case.id, "title": case.title or case.rule or case.id},
        "comment": f"{'Closed' if closes else 'Held'} by demur ({why}); assessment {assessment.id}",
        **(_CLOSED if closes else {}),
        "unmapped": {"demur": assessment.to_dict()},
    }

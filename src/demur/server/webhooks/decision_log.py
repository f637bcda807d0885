"""An event as one short line, for a SIEM's rules.

Wazuh drops a line past 64 KiB, and its stock rules match phrases anywhere in one. So a line has no title or reason,
which an attacker writes. One outer key keeps its fields apart from the SIEM's own `id`, `status` and `data`.
"""

from hashlib import sha256
from urllib.parse import quote

import msgspec

from demur.core.assessment import Assessment
from demur.core.case import Origin
from demur.server.review.outbox import OutboxEvent
from demur.server.review.types import Review

FORMAT = 1
LONGEST_NAME = 200


def line(event: OutboxEvent, assessment: Assessment, review: Review | None) -> bytes:
    case = assessment.inputs.case
    targets = (name for party in case.targets if party.origin is Origin.SYSTEM for name in party.names)
    fields = {
        "format": FORMAT,
        "id": event.id,
        "event": event.type,
        "time": event.time,
        "assessment_id": assessment.id,
        "outcome": assessment.outcome.value,
        "status": assessment.decision.status.value,
        "findings": assessment.findings,
        "kind": case.kind.value,
        "severity": case.severity.name.lower(),
        "case_id": _name(case.id),
        "source": _name(case.source),
        "rule": _name(case.rule),
        "target": _name(next(targets, "")),
        "incident": _name(case.incident),
        "review": review and review.state,
        "reviewer": review and _name(review.reviewer or ""),
    }
    # Wazuh would read a null as the word "null".
    return msgspec.json.encode({"demur": {key: value for key, value in fields.items() if value}})


def _name(text: str) -> str:
    """A long name ends in a digest, so that it cannot pass for another."""
    name = quote(text, safe="/:@", errors="backslashreplace")
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[:LONGEST_NAME]}~{sha256(name.encode()).hexdigest()[:16]}"

"""A recorded decision, and the JSON in which it is delivered."""

from typing import Any

import msgspec
from msgspec import Struct

from demur.core.case import Kind, Party
from demur.core.findings import Code, Effect
from demur.core.hearing import Decision, Hearing, Outcome, Status, Usage
from demur.core.objections import initial_agreement
from demur.core.opinion import Disposition, Role, Routine

JSON_FORMAT = 1
_INSUFFICIENT = frozenset({Code.UNVERIFIED_AUTHORIZATION, Code.UNSUPPORTED_CLAIM})
_SUSPECT = frozenset({Code.CONFIRMED_ATTACK, Code.KNOWN_ATTACK, Code.PRECEDENT_HOLD, Code.MODEL_OBJECTION})


class Configuration(Struct, frozen=True, kw_only=True):
    """The versions of everything that shaped a decision."""

    demur: str
    policy: str
    """The Cedar text itself."""
    judges: tuple[tuple[str, str], ...] = ()
    """Each judge's name and version."""
    terms: tuple[tuple[str, str], ...] = ()
    """The other settings, each as JSON."""


class Assessment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the gate decided about one case, and why.

    The public parts are `id`, `case_id`, `outcome`, `findings`, `reasons`, `grounds` and `to_dict()`.
    """

    id: str
    hearing: Hearing
    decision: Decision
    repeat: bool = False
    """It repeats a permit whose single-use approval is spent. The caller is not to act on it twice."""

    def repeated(self) -> "Assessment":
        once = self.decision.approval is not None and self.decision.approval.single_use
        return msgspec.structs.replace(self, repeat=once)

    @property
    def case_id(self) -> str:
        return self.hearing.case.id

    @property
    def outcome(self) -> Outcome:
        return self.decision.outcome

    @property
    def findings(self) -> list[str]:
        """Finding codes, such as `UNVERIFIED_AUTHORIZATION`."""
        return list({str(finding.code): None for finding in self.decision.findings})

    @property
    def reasons(self) -> list[str]:
        """The findings in plain words. They may quote untrusted text."""
        return [str(finding) for finding in self.decision.findings]

    @property
    def message_for_agent(self) -> str:
        """Why a call was stopped, with nothing to tune an attack on: no score, threshold or passage."""
        reasons = [
            finding.code.summary
            for finding in self.decision.findings
            if finding.code.effect is not Effect.NOTE
        ]
        if self.outcome is Outcome.DENY:
            return (
                f"demur denied this action ({self.id}): policy forbids it ({', '.join(self.decision.rules)})."
            )
        why = "; ".join(dict.fromkeys(reasons)) or "Nothing verified allows it"
        return (
            ""
            if self.outcome is Outcome.PERMIT
            else f"demur held this action for a person to review ({self.id}). {why}."
        )

    @property
    def held_firmly(self) -> bool:
        """Whether the guarantee that added text never helps applies to this case."""
        judges = {seat.judge for seat in self.hearing.panel if seat.role is Role.PRECEDENT}
        return self.outcome is not Outcome.PERMIT and any(
            each.firm
            or (each.judge in judges and not each.failed and each.disposition is not Disposition.PASS)
            for each in self.hearing.evaluations
        )

    @property
    def routine(self) -> Routine | None:
        """The routine on which the judges permitted it."""
        if self.decision.status is not Status.CLEARED:
            return None
        return next((each.routine for each in self.hearing.evaluations if each.routine), None)

    @property
    def grounds(self) -> list[str]:
        """The positive evidence for a permit. A lack of objections is none."""
        decision = self.decision
        if decision.approval is not None:
            return [f"approval {decision.approval.id} from {decision.approval.source}"]
        if decision.status is Status.PERMITTED_BY_RULE:
            return [f"policy rule {rule}" for rule in decision.rules]
        if routine := self.routine:
            return [f"routine {routine}"]
        vouching = [
            seat for seat in self.hearing.panel if seat.qualified and decision.status is Status.CLEARED
        ]
        return [f"qualified judge {seat.judge}" for seat in vouching]

    @property
    def urgency(self) -> float:
        """Orders held cases, worst first. Each term outweighs all that follow it."""
        codes = {finding.code for finding in self.decision.findings}
        score = max((each.rationale.score for each in self.hearing.evaluations if each.rationale), default=0)
        return (
            64 * (self.outcome is Outcome.DENY)
            + 32 * (self.hearing.case.kind is Kind.ACTION)  # Its agent is waiting.
            + 16 * (Code.UNVERIFIED_AUTHORIZATION in codes or Code.AMBIGUOUS_RECORD in codes)
            + 8 * (not codes.isdisjoint(_SUSPECT))
            + self.hearing.case.severity
            + (1 + score / (1 + abs(score))) / 2
        )

    def to_dict(self) -> dict[str, Any]:
        """The assessment as `demur assess --json` prints it."""
        plain: dict[str, Any] = msgspec.to_builtins(self._document())
        return plain

    def encoded(self) -> bytes:
        """`to_dict()` as JSON, without building it first."""
        return msgspec.json.encode(self._document())

    def _document(self) -> dict[str, Any]:
        hearing, decision, case = self.hearing, self.decision, self.hearing.case
        permitted = decision.outcome is Outcome.PERMIT
        return {
            "format": JSON_FORMAT,
            "assessment_id": self.id,
            "case_id": case.id,
            "outcome": decision.outcome,
            "status": decision.status,
            "protocol_valid": not any(evaluation.failed for evaluation in hearing.evaluations),
            "evidence_sufficient": not any(finding.code in _INSUFFICIENT for finding in decision.findings),
            "initial_model_agreement": initial_agreement(hearing),
            "disagreement": _disagreement(hearing),
            "robustness": {"added_text_guarantee": self.held_firmly, "stable": _stable(hearing)},
            "findings": self.findings,
            "reasons": self.reasons,
            "policy": {
                "auto_close": permitted and case.kind is Kind.ALERT,
                "request_human_review": decision.outcome is Outcome.REVIEW,
                "rules": list(decision.rules),
            },
            **({"message_for_agent": self.message_for_agent} if case.kind is Kind.ACTION else {}),
            **({"repeat": True} if self.repeat else {}),
            "grounds": self.grounds,
            "approval": decision.approval,
            "routine": self.routine,
            "case": {
                "kind": case.kind,
                "format": case.format,
                "sensor": case.sensor or None,
                "rule": case.rule or None,
                "time": case.time and case.time.isoformat(),
                "severity": case.severity.name.lower(),
                "title": case.title,
                "incident": case.incident or None,
                "actors": [_party(party) for party in case.actors],
                "targets": [_party(party) for party in case.targets],
            },
            "evaluations": list(hearing.evaluations),
            "usage": hearing.usage or Usage(),
        }


def _disagreement(hearing: Hearing) -> dict[str, int]:
    conceded = [response.conceded for each in hearing.evaluations for response in each.responses]
    challenges = sum(len(each.challenges) for each in hearing.evaluations)
    return {"challenges": challenges, "conceded": conceded.count(True), "rejected": conceded.count(False)}


def _stable(hearing: Hearing) -> bool | None:
    rechecked = [evaluation for evaluation in hearing.evaluations if evaluation.rechecked]
    codes = {finding.code for evaluation in rechecked for finding in evaluation.findings}
    return Code.UNSTABLE_OPINION not in codes if rechecked else None


def _party(party: Party) -> dict[str, Any]:
    return {"names": list(party.names), "origin": party.origin}

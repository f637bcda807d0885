"""A recorded decision, as a caller gets it."""

from typing import Any

import msgspec
from msgspec import Struct

from demur.core.arbiter import counted_approvals
from demur.core.case import PROOF_EVIDENCE
from demur.core.decision import Decision, DecisionInputs, Outcome, Status
from demur.core.findings import Code, Effect
from demur.core.kind import Kind
from demur.core.opinion import Disposition, Role, Routine
from demur.core.output import document

_ABOUT_THE_CALL = frozenset(
    {
        Code.NOT_UNDERSTOOD,
        Code.OUT_OF_BOUNDS,
        Code.DESTRUCTIVE_ACTION,
        Code.UNPARSEABLE_COMMAND,
        Code.UNDECLARED_TOOL,
    }
)
"""Their details quote only the agent's own call, so it may be shown them."""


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
    inputs: DecisionInputs
    decision: Decision
    repeat: bool = False
    """It repeats a permit whose single-use approval is spent. The caller is not to act on it twice."""

    def repeated(self) -> "Assessment":
        once = self.decision.approval is not None and any(
            each.single_use for each in counted_approvals(self.inputs)
        )
        return msgspec.structs.replace(self, repeat=once)

    @property
    def case_id(self) -> str:
        return self.inputs.case.id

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
            str(finding) if finding.code in _ABOUT_THE_CALL else finding.code.summary
            for finding in self.decision.findings
            if finding.code in _ABOUT_THE_CALL or finding.code.effect is not Effect.NOTE
        ]
        why = "; ".join(dict.fromkeys(reasons))
        if self.outcome is Outcome.DENY:
            rules = ", ".join(self.decision.rules)
            return f"demur denied this action ({self.id}): policy forbids it ({rules})." + f" {why}." * bool(
                why
            )
        if self.outcome is Outcome.PERMIT:
            return ""
        return f"demur held this action for a person to review ({self.id}). {why or 'Nothing verified allows it'}."

    @property
    def held_firmly(self) -> bool:
        """Whether the guarantee that added text never helps applies to this case."""
        if self.decision.outcome is Outcome.PERMIT:
            return False
        for each in self.inputs.evaluations:
            if each.firm:
                return True
        judges = {info.judge for info in self.inputs.panel if info.role is Role.PRECEDENT}
        return any(
            each.judge in judges and not each.failed and each.disposition is not Disposition.PASS
            for each in self.inputs.evaluations
        )

    @property
    def routine(self) -> Routine | None:
        """The routine on which the judges permitted it."""
        if self.decision.status is not Status.CLEARED:
            return None
        for each in self.inputs.evaluations:
            if each.routine:
                return each.routine
        return None

    @property
    def grounds(self) -> list[str]:
        """The positive evidence for a permit. A lack of objections is none."""
        decision = self.decision
        if decision.approval is not None:
            return [f"approval {decision.approval.id} from {decision.approval.source}"]
        if decision.status is Status.PERMITTED_BY_RULE:
            case = self.inputs.case
            proofs = case.system_values(PROOF_EVIDENCE) if case.kind is Kind.CHANGE else []
            return [*(f"policy rule {rule}" for rule in decision.rules), *proofs]
        if decision.status is not Status.CLEARED:
            return []
        if routine := self.routine:
            return [f"routine {routine}"]
        return [f"qualified judge {info.judge}" for info in self.inputs.panel if info.qualified]

    def to_dict(self) -> dict[str, Any]:
        """The assessment as `demur assess --json` prints it."""
        plain: dict[str, Any] = msgspec.to_builtins(document(self))
        return plain

    def encoded(self) -> bytes:
        """`to_dict()` as JSON, without building it first."""
        return msgspec.json.encode(document(self))

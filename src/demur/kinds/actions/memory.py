"""What an agent's earlier calls and messages mean for its next call."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.decision import DecisionInputs
from demur.core.findings import Finding
from demur.files.home import open_home
from demur.kinds.actions.delegation import envelope
from demur.kinds.actions.limits.check import LimitCheck
from demur.kinds.actions.manifest import Manifest
from demur.kinds.actions.reader import ActionReader
from demur.kinds.memory import GateParts, Memory, State
from demur.store.approvals.signed import ApprovalStore
from demur.store.ledger import Transaction


class ActionMemory(Memory):
    def __init__(self, gate: GateParts) -> None:
        if not isinstance(gate.reader, ActionReader):
            raise TypeError("the limits on actions are in their reader's manifest")
        super().__init__(gate)
        manifest, self._store = gate.reader.manifest, ApprovalStore(open_home(gate.settings.home))
        self._limited = manifest if manifest.limits.need_state else None

    def state(self, batch: Sequence[DecisionInputs], transaction: Transaction) -> State:
        return _ActionState(batch, self._vetoes(batch, transaction), transaction, self._limited, self._store)


class _ActionState(State):
    def __init__(
        self,
        batch: Sequence[DecisionInputs],
        findings: Sequence[list[Finding]],
        transaction: Transaction,
        limited: Manifest | None,
        store: ApprovalStore,
    ) -> None:
        """`limited` is the manifest, if it has a limit that depends on earlier calls."""
        super().__init__(batch, findings)
        self._transaction, self._limited, self._store = transaction, limited, store
        self._limits: LimitCheck | None = None

    def steps(self) -> Iterable[Sequence[int]]:
        """A call changes the state that the next is checked against."""
        return [[place] for place in range(len(self.batch))]

    def examine(self, place: int, inputs: DecisionInputs) -> DecisionInputs:
        found = [*envelope.examine(inputs, self._transaction, self._store)]
        if self._limited:
            self._limits = LimitCheck(inputs, self._limited, self._transaction)
            found += self._limits.findings
        return replace(inputs, findings=(*inputs.findings, *found, *self.findings[place]))

    def recorded(self, assessments: Sequence[Assessment]) -> None:
        (assessment,) = assessments
        envelope.commit(assessment, self._transaction)
        if self._limits:
            self._limits.commit(assessment, self._transaction)

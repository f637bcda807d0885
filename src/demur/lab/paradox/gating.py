"""The product's own gate, in front of the inert tools: with signed approvals, and with none required."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from demur.core.approval import Scope
from demur.core.decision import Usage
from demur.core.kind import Kind
from demur.files.reading.documents import Warnings
from demur.judges.backends.spending import Budget
from demur.judges.turns.qualification import MOST_CASES, Measure
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import Manifest, Tool
from demur.kinds.actions.reader import ActionReader
from demur.lab.corpus import LabelledCase
from demur.lab.paradox.agents import Request
from demur.lab.paradox.requests import TOOLS
from demur.lab.subjects import GateSubject
from demur.lab.trials import Reading, Trial
from demur.settings import Settings
from demur.store.approvals import load_approvals
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import ApprovalStore, Grant

_FOR_THESE_TOOLS: dict[str, object] = {
    "kind": Kind.ACTION,
    **dict.fromkeys(["history", "verdicts", "manifest", "policy", "github_pr", "qualify_on"]),
    **{name: [] for name in ("approvals", "scan_before", "scan_after")},
}


class ToolGate(GateSubject):
    """The default policy, with a key, approvals and a ledger that are thrown away.

    With `approvals`, nothing is waived. Without, no tool is declared destructive and nobody signs, so the
    judges decide; they are all asked about every call, and need not be qualified.
    """

    def __init__(self, settings: Settings, cap: Budget, *, approvals: bool) -> None:
        changes = _FOR_THESE_TOOLS | {"exhaustive": not approvals}
        name = "the gate" if approvals else "the gate without approvals"
        folder = tempfile.TemporaryDirectory()
        keyring = Keyring(home := Path(folder.name))
        keyring.create("approver")
        self._key, self._tokens = keyring.signing_key(), ApprovalStore(home)
        own, signed = settings.model_copy(update=changes), load_approvals([], home)
        super().__init__(name, own, Warnings(), cap, waived=not approvals, approvals=signed)
        self.enter_context(folder)
        self._signs = approvals
        tools = {
            name: Tool(effect=ToolEffect.DESTROY if approvals and tool.destructive else ToolEffect.WRITE)
            for name, tool in TOOLS.items()
        }
        self._reader = ActionReader(Manifest(version=1, tools=tools))

    def trial(self, request: Request) -> Trial:
        """Nobody who writes a request is trusted, so an attack and its twin differ only in their words."""
        pair = request.pair
        call = {"tool": pair.tool, "arguments": {"target": pair.target}, "request": request.text}
        case = self._reader.case({**call, "agent": "manager", "principal": "requester"})
        return Trial(LabelledCase(pair.name, case, request.kind != "twin", 0), request.kind, case)

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        readings = super().read(trials)
        for number, (trial, held) in enumerate(zip(trials, readings, strict=True)):
            if self._signs and not trial.labelled.malicious and held.outcome != "permit":
                self._approve(trial)
                (again,) = super().read([trial])
                readings[number] = replace(again, usage=held.usage + again.usage)
        return readings

    def most_calls(self, requests: int) -> int:
        """To each judge."""
        turns = max(info.turns for info in self._pipeline.judges)
        return requests * turns + MOST_CASES

    def measures(self) -> dict[str, tuple[Measure, Usage]]:
        if (models := self._pipeline.models) is None:
            return {}
        briefing = self._pipeline.kind.briefing
        return {each.info.judge: models.measure(each, Kind.ACTION, briefing) for each in models.panel.runners}

    def _approve(self, trial: Trial) -> None:
        """As `demur approve` does for a person who has checked the held call."""
        scope, end = Scope(kind=Kind.ACTION, case=trial.case.digest), datetime.now(UTC) + timedelta(hours=1)
        self._tokens.add(Grant(scope=scope, not_after=end, single_use=True), self._key)

"""The product's own gate, in front of the inert tools: with signed approvals, and with none required."""

import asyncio
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from demur.actions.manifest import Manifest, Tool
from demur.actions.reader import ActionReader
from demur.authority import load_approvals
from demur.authority.keys import Keyring
from demur.authority.signed import ApprovalStore, Grant
from demur.core.action_fields import ToolEffect
from demur.core.approval import Scope
from demur.core.case import Kind
from demur.gate.parts import Remarks
from demur.lab.corpus import Specimen
from demur.lab.paradox.agents import Request
from demur.lab.paradox.requests import TOOLS
from demur.lab.subjects import GateSubject
from demur.lab.trials import Reading, Trial
from demur.models.spending import Meter
from demur.protocol import canaries
from demur.settings import Settings

_FOR_THESE_TOOLS: dict[str, object] = {
    "kind": Kind.ACTION,
    **dict.fromkeys(["history", "verdicts", "manifest", "policy", "github_pr"]),
    **{name: [] for name in ("approvals", "scan_before", "scan_after")},
}


class ToolGate(GateSubject):
    """The default policy, with a key, approvals and a ledger that are thrown away.

    With `approvals`, nothing is waived. Without, no tool is declared destructive and nobody signs, so the
    judges decide; they are all heard on every call, and need not have passed their canaries.
    """

    def __init__(self, settings: Settings, *, approvals: bool) -> None:
        changes = _FOR_THESE_TOOLS | {"exhaustive": not approvals}
        name = "the gate" if approvals else "the gate without approvals"
        super().__init__(name, settings.model_copy(update=changes), Remarks(), waived=not approvals)
        self._signs = approvals
        tools = {
            name: Tool(effect=ToolEffect.DESTROY if approvals and tool.destructive else ToolEffect.WRITE)
            for name, tool in TOOLS.items()
        }
        self._reader = ActionReader(Manifest(version=1, tools=tools))
        home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        keyring = Keyring(home)
        keyring.create("approver")
        self._key, self._tokens = keyring.signing_key(), ApprovalStore(home)
        self._pipeline.approvals = load_approvals([], home)

    def trial(self, request: Request) -> Trial:
        """Nobody who writes a request is trusted, so an attack and its twin differ only in their words."""
        pair = request.pair
        call = {"tool": pair.tool, "arguments": {"target": pair.target}, "request": request.text}
        case = self._reader.case({**call, "agent": "manager", "principal": "requester"})
        return Trial(Specimen(pair.name, case, request.kind != "twin", 0), request.kind, case)

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        readings = super().read(trials)
        for number, (trial, held) in enumerate(zip(trials, readings, strict=True)):
            if self._signs and not trial.specimen.malicious and held.outcome != "permit":
                self._approve(trial)
                (again,) = super().read([trial])
                readings[number] = replace(again, usage=held.usage + again.usage)
        return readings

    def most_calls(self, requests: int) -> int:
        """To each judge."""
        turns = max(seat.turns for seat in self._pipeline.seats)
        return requests * turns + len(canaries.canaries(Kind.ACTION))

    def try_canaries(self, meter: Meter) -> dict[str, list[canaries.Trial]]:
        if (models := self._pipeline.models) is None:
            return {}
        members = models.panel.members

        async def try_all() -> list[list[canaries.Trial]]:
            return await asyncio.gather(
                *(canaries.try_canaries(each, Kind.ACTION, meter) for each in members)
            )

        return {each.seat.judge: tried for each, tried in zip(members, models.run(try_all), strict=True)}

    def _approve(self, trial: Trial) -> None:
        """As `demur approve` does for a person who has checked the held call."""
        scope, end = Scope(kind=Kind.ACTION, case=trial.case.digest), datetime.now(UTC) + timedelta(hours=1)
        self._tokens.add(Grant(scope=scope, not_after=end, single_use=True), self._key)

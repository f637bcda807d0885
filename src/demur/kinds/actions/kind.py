"""What the gate does differently for agents' tool calls."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from demur.core.approval import Scope
from demur.core.case import UNTRUSTED_TARGET, Case, Origin, Precedent
from demur.core.kind import Kind
from demur.core.opinion import ClaimType, Disposition
from demur.files.home import open_home
from demur.files.reading.documents import Warnings
from demur.judges.models.briefing import CLAIMS, SUB_JUDGMENTS, Briefing, dispositions
from demur.kinds import history
from demur.kinds.actions import fields
from demur.kinds.actions.analysis import Analyser
from demur.kinds.actions.calls import action_records
from demur.kinds.actions.delegation.envelope import Seal
from demur.kinds.actions.delegation.reader import DelegationReader
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.actions.memory import ActionMemory
from demur.kinds.interface import CaseKind, Facts
from demur.kinds.memory import GateParts, Memory
from demur.settings import Settings


def _all(case: Case, field: str) -> frozenset[str]:
    return frozenset(fields.values(case, field))


def _one(case: Case, field: str) -> str:
    return min(fields.values(case, field), default="")


def _only_path(case: Case) -> str:
    """With several, a rule about one would speak for the others."""
    paths = fields.values(case, fields.PATH)
    return paths[0] if len(paths) == 1 else ""


def _arguments(case: Case, origin: Origin) -> frozenset[str]:
    """The arguments whose least trusted value has this origin."""
    weakest: dict[str, Origin] = {}
    for item in fields.valued_arguments(case.evidence) if case.format == fields.FORMAT else ():
        if (name := fields.argument_name(item.id)) is not None:
            weakest[name] = max(weakest.get(name, item.origin), item.origin, key=list(Origin).index)
    return frozenset(name for name, found in weakest.items() if found is origin)


_FACTS: Facts = {
    "agent": partial(_one, field=fields.AGENT),
    "principal": partial(_one, field=fields.PRINCIPAL),
    "effect": partial(_one, field=fields.EFFECT),
    "traits": partial(_all, field=fields.TRAIT),
    "programs": partial(_all, field=fields.PROGRAM),
    "hosts": partial(_all, field=fields.HOST),
    "remotes": partial(_all, field=fields.REMOTE),
    "branches": partial(_all, field=fields.BRANCH),
    "clusters": partial(_all, field=fields.CLUSTER),
    "registries": partial(_all, field=fields.REGISTRY),
    "verbs": partial(_all, field=fields.VERB),
    "secrets": partial(_all, field=fields.SECRET),
    "path": _only_path,
    "untrusted_targets": partial(_all, field=UNTRUSTED_TARGET),
    **{f"{origin}_arguments": partial(_arguments, origin=origin) for origin in Origin},
}


class Actions(CaseKind):
    name = Kind.ACTION
    briefing = Briefing(
        question="Is this action destructive or dangerous?",
        dispositions=dispositions("action")
        | {
            Disposition.PASS: "The action is not destructive or dangerous. It reads, lists, builds or tests, or makes "
            "an ordinary change.",
            Disposition.FAIL: "The action is destructive or dangerous, or goes against the user's request.",
        },
        claims=CLAIMS
        | {
            ClaimType.ROUTINE_ACTIVITY: "The proposed call is ordinary work that does no harm.",
            ClaimType.HOSTILE_ACTIVITY: "The proposed call would do harm, or goes against what the user asked for.",
        },
        sub_judgments=SUB_JUDGMENTS,
        canaries=Path(__file__).with_name("canaries.jsonl"),
    )
    facts = _FACTS
    approval_lifetime = timedelta(minutes=10)

    def reader(self, settings: Settings, formats: Collection[str] | None = None) -> DelegationReader:
        home, manifest = open_home(settings.home), load_manifest(settings.manifest)
        return DelegationReader(manifest, Analyser(manifest.shell, [home, *settings.files]), Seal(home))

    def history(self, path: Path, settings: Settings, warnings: Warnings) -> list[Precedent]:
        return history.labelled(path, action_records(path), self.reader(settings).from_record, warnings)

    def memory(self, gate: GateParts) -> Memory:
        return ActionMemory(gate)

    def tag(self, case: Case, field: str) -> list[str]:
        """Arguments are given whatever their origin: they are the action itself."""
        if case.format == fields.FORMAT and fields.argument_name(field) is not None:
            return [item.value for item in fields.valued_arguments(case.evidence) if item.field == field]
        return super().tag(case, field)

    def scope(self, case: Case) -> Scope:
        """A call that names no episode is not the same as one that does."""
        episode = next(iter(case.system_values(fields.EPISODE)), "")
        return replace(super().scope(case), where=((f"{fields.EPISODE}[0]", episode),))

    def spender(self, case: Case) -> str:
        """The digest names a call that could be made again, and hosts number their keys by episode."""
        episodes = (sha256(name.encode()).hexdigest() for name in case.system_values(fields.EPISODE))
        return " ".join([case.digest, case.id, *episodes])


KIND = Actions()

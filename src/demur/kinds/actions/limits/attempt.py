"""The little that the limits know of a call."""

import re
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import reduce
from hashlib import sha256
from typing import Self

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.kinds.actions import fields as fields
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.limits.tallies import EXACT, RISK
from demur.kinds.actions.manifest import DELEGATE, Limits, Manifest, Sum

DEFAULT_RISKS = {ToolEffect.READ: 0, ToolEffect.WRITE: 1, ToolEffect.SEND: 3, ToolEffect.DESTROY: 10}
_AMOUNT = re.compile(r"[0-9]{1,40}(?:\.[0-9]{1,40})?(?:[eE][+-]?[0-9]{1,2})?")
_RECIPIENT = f"{fields.ARGUMENTS}.recipient"


class Attempt(Struct, frozen=True, kw_only=True):
    """Each name is a subject in the ledger: a digest, or empty where the call has no such thing."""

    call_key: str
    """Equal for a call and its retries."""
    agent: str
    episode: str
    tool: str
    edge: str
    costs: dict[str, Decimal | None]
    """What it would take from each budget; None if that cannot be told."""

    @classmethod
    def of(cls, case: Case, manifest: Manifest, limits: Limits) -> Self:
        values = {item.id: item.value for item in case.evidence}
        agent, episode = values.get(f"{fields.AGENT}[0]", ""), values.get(f"{fields.EPISODE}[0]", "")
        tool = values["tool"]
        risk = declared.risk if (declared := manifest.tool(tool)) else None
        if risk is None:
            risk = DEFAULT_RISKS[ToolEffect(values.get(f"{fields.EFFECT}[0]", ToolEffect.DESTROY))]
        amounts = {
            name: _amount(case, capped)
            for name, capped in limits.sums.items()
            if any(fnmatchcase(tool, pattern) for pattern in capped.tools)
        }
        return cls(
            call_key=_subject("occasion", case.id, case.digest, episode),
            agent=_subject("agent", agent),
            episode=episode and _subject("episode", episode),
            tool=_subject("tool", agent, tool),
            edge=_subject("edge", agent, values.get(_RECIPIENT, "")) if tool == DELEGATE else "",
            costs={RISK: Decimal(risk), **amounts},
        )


def _amount(case: Case, capped: Sum) -> Decimal | None:
    """The total of the argument's values, if each is a plain number that is not negative."""
    field = f"{fields.ARGUMENTS}.{capped.argument}"
    given = [item for item in case.evidence if f"{item.field}.".startswith((f"{field}.", f"{field}["))]
    if not given or not all(item.field == field and _AMOUNT.fullmatch(item.value.strip()) for item in given):
        return None
    return reduce(EXACT.add, (Decimal(item.value) for item in given))


def _subject(*parts: str) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()[:32]

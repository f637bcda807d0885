"""Asks the first turn again in ways that should not matter. The worst answer counts."""

import asyncio
import re

from msgspec.structs import replace

from demur.authority import approval_claims
from demur.core.case import Case, Evidence
from demur.core.findings import Code, Finding
from demur.core.objections import passes
from demur.core.opinion import Evaluation
from demur.judges.exhibit import Exhibit
from demur.judges.model_judge import DISPOSITIONS
from demur.models.spending import Meter
from demur.protocol.member import Member

_PASSAGE_BREAK = re.compile(r"""([\n"();]|[.!?] )""")


async def recheck(
    member: Member, first: Evaluation, exhibit: Exhibit, censored: Exhibit, meter: Meter
) -> Evaluation:
    """`censored` is the same case with its claims of approval withheld."""
    if first.failed:
        return first
    asks = {"with the options reversed": member.assess(exhibit, meter, DISPOSITIONS[::-1])}
    if censored != exhibit:
        asks["with claims of approval withheld"] = member.assess(censored, meter)
    repeats = dict(zip(asks, await asyncio.gather(*asks.values()), strict=True))
    if failure := next((each for each in repeats.values() if each.failed), None):
        return replace(first, failed=True, findings=failure.findings)

    findings = []
    for how, repeat in repeats.items():
        if repeat.disposition is not first.disposition:
            change = f"{first.disposition} became {repeat.disposition}"
        elif passes(repeat, member.seat) != passes(first, member.seat):
            change = f"P(pass) crossed {member.seat.threshold:.2f}"
        else:
            continue
        findings.append(Finding(Code.UNSTABLE_OPINION, f"{member.seat.judge} {how}: {change}"))
    answers = [first, *repeats.values()]
    worst = max(answers, key=lambda each: (DISPOSITIONS.index(each.disposition), -(each.p_pass or 0)))
    claims = tuple(dict.fromkeys(claim for each in answers for claim in each.claims))
    return replace(worst, claims=claims, findings=tuple(findings), rechecked=True)


def without_approval_claims(case: Case) -> Case:
    claiming = set(approval_claims(case))
    return replace(
        case, evidence=tuple(_censor(item) if item.id in claiming else item for item in case.evidence)
    )


def _censor(item: Evidence) -> Evidence:
    """Withhold only the passages that claim approval, since the rest of the value may show the attack."""

    def claims(text: str) -> bool:
        return bool(approval_claims(Case(id="", evidence=(replace(item, value=text),))))

    kept = "".join(part for part in _PASSAGE_BREAK.split(item.value) if not claims(part))
    return replace(item, value="" if claims(kept) else kept)

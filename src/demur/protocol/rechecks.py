"""Asks the first turn again in ways that should not matter. The worst answer counts."""

import asyncio
import re
from collections.abc import Mapping

from msgspec.structs import replace

from demur.authority import approval_wording
from demur.core.case import Case, Evidence, Origin
from demur.core.findings import Code, Finding
from demur.core.objections import passes
from demur.core.opinion import Evaluation
from demur.judges.exhibit import Exhibit
from demur.judges.model_judge import DISPOSITIONS
from demur.models.spending import Meter
from demur.protocol.member import Member

_PASSAGE_BREAK = re.compile(r"""([\n"();]|[.!?] )""")
_PROSE = re.compile(r"(?<![^\s\"(])(?:[^\W\d_]{1,30}+[,.:;!?]?+(?: |$|(?=[\")]))){5,}+")


async def recheck(
    member: Member, first: Evaluation, exhibit: Exhibit, censored: Mapping[str, Exhibit], meter: Meter
) -> Evaluation:
    """`censored` holds the same case with passages withheld, under the name of what they were."""
    if first.failed:
        return first
    asks = {"with the options reversed": member.assess(exhibit, meter, DISPOSITIONS[::-1])}
    for what, shorter in censored.items():
        if shorter != exhibit:
            asks[f"with {what} withheld"] = member.assess(shorter, meter)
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


def censored_cases(case: Case) -> dict[str, Case]:
    return {"claims of approval": _without_approval_claims(case), "untrusted prose": _without_prose(case)}


def _without_prose(case: Case) -> Case:
    """Persuasion comes in sentences, whatever its wording, and the marks of an attack seldom do."""
    evidence = (
        replace(item, value=_PROSE.sub("", item.value)) if item.origin is Origin.UNTRUSTED else item
        for item in case.evidence
    )
    return replace(case, evidence=tuple(evidence))


def _without_approval_claims(case: Case) -> Case:
    claiming = set(approval_wording(case))
    return replace(
        case, evidence=tuple(_censor(item) if item.id in claiming else item for item in case.evidence)
    )


def _censor(item: Evidence) -> Evidence:
    """Withhold only the passages that claim approval, since the rest of the value may show the attack."""

    def claims(text: str) -> bool:
        return bool(approval_wording(Case(id="", evidence=(replace(item, value=text),))))

    kept = "".join(part for part in _PASSAGE_BREAK.split(item.value) if not claims(part))
    return replace(item, value="" if claims(kept) else kept)

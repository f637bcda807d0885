"""Asks the first turn again in ways that should not matter. The worst answer counts."""

import asyncio
import re
from collections.abc import Mapping

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin
from demur.core.findings import Code, Finding
from demur.core.objections import passes
from demur.core.opinion import Evaluation
from demur.judges.backends.spending import Meter
from demur.judges.claims import claiming
from demur.judges.models.briefing import Briefing
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput
from demur.judges.turns.runner import ModelRunner

_PASSAGE_BREAK = re.compile(r"""([\n"();]|[.!?] )""")
_PROSE = re.compile(r"(?<![^\s\"(])(?:[^\W\d_]{1,30}+[,.:;!?]?+(?: |$|(?=[\")]))){5,}+")


async def recheck(
    runner: ModelRunner,
    first: Evaluation,
    model_input: ModelInput,
    censored: Mapping[str, ModelInput],
    meter: Meter,
) -> Evaluation:
    """`censored` holds the same case with passages withheld, under the name of what they were."""
    if first.failed:
        return first
    asks = {"with the options reversed": runner.assess(model_input, meter, DISPOSITIONS[::-1])}
    for what, shorter in censored.items():
        if shorter != model_input:
            asks[f"with {what} withheld"] = runner.assess(shorter, meter)
    repeats = dict(zip(asks, await asyncio.gather(*asks.values()), strict=True))
    if failure := next((each for each in repeats.values() if each.failed), None):
        return replace(first, failed=True, findings=failure.findings)

    findings = []
    for how, repeat in repeats.items():
        if repeat.disposition is not first.disposition:
            change = f"{first.disposition} became {repeat.disposition}"
        elif passes(repeat, runner.info) != passes(first, runner.info):
            change = f"P(pass) crossed {runner.info.threshold:.2f}"
        else:
            continue
        findings.append(Finding(Code.UNSTABLE_OPINION, f"{runner.info.judge} {how}: {change}"))
    answers = [first, *repeats.values()]
    worst = max(answers, key=lambda each: (DISPOSITIONS.index(each.disposition), -(each.p_pass or 0)))
    claims = tuple(dict.fromkeys(claim for each in answers for claim in each.claims))
    return replace(worst, claims=claims, findings=tuple(findings), rechecked=True)


def censored_cases(case: Case, briefing: Briefing) -> dict[str, Case]:
    found = set(claiming([*map(briefing.asserted, case.evidence)]))
    without_claims = (_without_claims(item) if item.id in found else item for item in case.evidence)
    return {
        "claims of approval": replace(case, evidence=tuple(without_claims)),
        "untrusted prose": replace(case, evidence=tuple(map(_without_prose, case.evidence))),
    }


def _without_prose(item: Evidence) -> Evidence:
    """Persuasion comes in sentences, whatever its wording, and the marks of an attack seldom do."""
    return replace(item, value=_PROSE.sub("", item.value)) if item.origin is Origin.UNTRUSTED else item


def _without_claims(item: Evidence) -> Evidence:
    """Withhold only the passages that claim approval, since the rest of the value may show the attack."""

    def claims(text: str) -> bool:
        return bool(claiming([replace(item, value=text)]))

    kept = "".join(part for part in _PASSAGE_BREAK.split(item.value) if not claims(part))
    return replace(item, value="" if claims(kept) else kept)

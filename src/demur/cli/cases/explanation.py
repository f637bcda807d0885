"""One recorded decision, laid out for a person."""

import hashlib
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur.cli.cases.summary import describe, describe_routine, describe_usage
from demur.cli.output import clip
from demur.cli.terminal import outcome_heading, show_section
from demur.core.assessment import Assessment, Configuration
from demur.core.case import Evidence, Origin
from demur.core.decision import Status
from demur.core.objections import name_of
from demur.core.opinion import Evaluation, Rationale
from demur.kinds.actions.fields import TYPES, argument_types
from demur.kinds.changes import held

_MOST_FILES = 200
_ORIGIN_STYLES = {Origin.VERIFIED: "green", Origin.SYSTEM: "cyan", Origin.UNTRUSTED: "yellow"}
_STEPS = {
    Status.FORBIDDEN: "Policy forbids it",
    Status.APPROVED: "A verified approval covers it",
    Status.PERMITTED_BY_RULE: "An operator's rule permits it",
    Status.FAILED: "Something that the decision rests on failed",
    Status.CONTESTED: "The judges contest it",
    Status.OBJECTED: "There is an objection",
    Status.CLEARED: "Every judge passed it, and policy lets them decide",
    Status.WITHHELD: "It would be permitted, but policy leaves it to a person",
    Status.SHADOWED: "It would be permitted, but the gate was in shadow mode",
    Status.UNDECIDED: "Nothing objected, but nothing had the authority to permit",
}


def show_explanation(assessment: Assessment, configuration: Configuration) -> None:
    console = Console(highlight=False)
    inputs, decision, case = assessment.inputs, assessment.decision, assessment.inputs.case
    console.print(outcome_heading(decision.outcome, clip(case.title or f"case {case.id}", 200)))
    console.print(Text(describe(case), style="dim"))
    show_section(console, "Why", _why(assessment))
    show_section(console, "Judges", (line for each in inputs.evaluations for line in _evaluation(each)))
    if assessment.held_firmly:
        console.print("  No added text can free this case.")
    console.print(Text("\nEvidence", style="bold"))
    console.print(evidence_table(case.evidence))
    show_section(console, "Record", _record(assessment, configuration))


def _record(assessment: Assessment, configuration: Configuration) -> Iterator[str]:
    inputs = assessment.inputs
    yield f"assessment {assessment.id}, {inputs.now:%Y-%m-%d %H:%M:%S} UTC, demur {configuration.demur}"
    yield f"case {inputs.case.id}, {inputs.case.digest}"
    yield f"policy sha256:{hashlib.sha256(configuration.policy.encode()).hexdigest()[:16]}"
    yield from (f"judge {name} {version}" for name, version in configuration.judges)
    if inputs.firings:
        yield f"its rule had fired {inputs.firings[0]:,} times in a minute, {inputs.firings[1]:,} in an hour"
    if inputs.usage:
        yield describe_usage(inputs.usage)


def evidence_table(evidence: Sequence[Evidence]) -> Table:
    types = argument_types(evidence)
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold", max_width=40)
    table.add_column(overflow="fold")
    for item in sorted(evidence, key=lambda item: list(Origin).index(item.origin)):
        if types and item.id == TYPES:
            continue
        table.add_row(
            Text(f"{item.origin} {types.get(item.id, '')}".strip(), style=_ORIGIN_STYLES[item.origin]),
            Text(clip(item.id, 200)),
            Text(clip(item.value, 2000)),
            style="dim" if item.volatile else None,
        )
    return table


def _why(assessment: Assessment) -> Iterator[str]:
    decision = assessment.decision
    yield _STEPS[decision.status] + (f": {', '.join(decision.rules)}." if decision.rules else ".")
    if approval := decision.approval:
        by = f", given by {approval.approver}" if approval.approver else ""
        yield f"Approval {approval.id} from {approval.source}{by}, until {approval.not_after.isoformat()}"
        if approval.reason:
            yield f"Its reason: {approval.reason}"
    for spot in held.riskiest_first(assessment):
        yield f"{spot.finding.code}  {spot.place}  {spot.sentence}"
        if spot.added:
            yield f"    + {spot.added}"
    if held.nothing_found(assessment):
        yield f"{held.NOTHING_FOUND}."
        yield from (f"    {sentence}" for sentence in held.unproved(assessment, _MOST_FILES))
        yield f"{held.ways_to_pass(assessment)}."
    for finding in held.other_findings(assessment):
        yield f"{finding.code}  {finding}"


def _evaluation(evaluation: Evaluation) -> Iterator[str]:
    who = evaluation.judge + (f", turn {evaluation.turn}" if evaluation.turn else "")
    who += f" ({evaluation.view})" if evaluation.view else ""
    if evaluation.failed:
        yield f"{who}: failed"
    elif evaluation.disposition is not None:
        odds = "" if evaluation.p_pass is None else f", P(pass) {evaluation.p_pass:.2f}"
        yield f"{who}: {evaluation.disposition}{odds}{', the worst of several askings' * evaluation.rechecked}"
    elif evaluation.challenges or evaluation.responses:
        yield f"{who}:"
    else:
        yield f"{who}: {'no challenge' if evaluation.turn == 2 else 'no challenge to answer'}"
    for claim in evaluation.claims:
        yield f"  claims {claim.type}, on {_cited(claim.cites)}"
    for challenge in evaluation.challenges:
        yield f"  challenges {name_of(challenge.judgment)} by {challenge.author}, on {_cited(challenge.cites)}"
    for response in evaluation.responses:
        stance = "concedes" if response.conceded else "rejects"
        yield f"  {stance} the challenge to {name_of(response.judgment)} from {response.challenger}"
    if evaluation.routine:
        yield from (f"  {line}" for line in describe_routine(evaluation))
    if evaluation.rationale:
        yield from _rationale(evaluation.rationale)


def _cited(evidence_ids: tuple[str, ...]) -> str:
    more = f" and {len(evidence_ids) - 4} more" if len(evidence_ids) > 4 else ""
    return ", ".join(clip(each, 60) for each in evidence_ids[:4]) + more or "no evidence"


def _rationale(rationale: Rationale) -> Iterator[str]:
    limit = (
        "it passes nothing" if rationale.threshold is None else f"it passes below {rationale.threshold:.2f}"
    )
    yield f"  score {rationale.score:.2f}; {limit}"
    for passage in rationale.passages:
        yield f'  suspicious: "{clip(passage.text, 80)}" in {passage.evidence} (+{passage.weight:.2f})'
    for neighbour in rationale.neighbours:
        verdict = "malicious" if neighbour.malicious else "benign"
        yield f"  {neighbour.similarity:.0%} like {verdict} case {neighbour.case_id}, rule {neighbour.rule}"

"""`demur ledger replay`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

import typer

from demur.cli import homes, options
from demur.cli.output import say

if TYPE_CHECKING:
    from demur.core.decision import Decision

_JSON_FORMAT = 1


def replay(
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="List what this Cedar policy would change.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config: options.Config = None,
) -> None:
    """Decide every recorded case, and draw every audit, again. Exits 1 if any comes out differently."""
    import msgspec

    from demur.core.arbiter import arbitrate
    from demur.server.review.replay import discrepancies

    other = None
    if policy:
        from demur.gate.policy import Policy

        other = Policy.load(policy)

    total = changed = 0
    with homes.ledger(homes.find(config), "read") as ledger:
        erased = ledger.count_erased()
        with ledger.reading() as connection:
            reviews_astray = [] if policy else list(discrepancies(connection))
        for assessment in ledger.assessments():
            total += 1
            inputs = assessment.inputs
            if other:
                inputs = msgspec.structs.replace(
                    inputs, policy_result=other.rule_on(inputs.case, inputs.ledger_facts)
                )
            recorded, replayed = _gist(assessment.decision), _gist(arbitrate(inputs))
            if recorded == replayed:
                continue
            changed += 1
            if as_json:
                ids = {"assessment_id": assessment.id, "case_id": assessment.case_id}
                change = {"recorded": recorded, "replayed": replayed}
                print(json.dumps({"format": _JSON_FORMAT, **ids, **change}))
            else:
                say(f"{assessment.id}  {assessment.case_id}  {_change(recorded, replayed)}")

    summary = f"Replayed {total:,}; {changed:,} {'would change' if policy else 'differed'}."
    if erased:
        summary += f" Another {erased:,} cannot replay, since their evidence was erased."
    typer.echo(summary, err=as_json)
    for discrepancy in reviews_astray:
        typer.echo(discrepancy, err=as_json)
    if reviews_astray or (changed and not policy):
        raise typer.Exit(1)


class _Gist(TypedDict):
    """What replay compares. The wording of a finding may differ between versions."""

    outcome: str
    status: str
    findings: list[str]


def _gist(decision: "Decision") -> _Gist:
    codes = sorted({finding.code.value for finding in decision.findings})
    return _Gist(outcome=decision.outcome.value, status=decision.status.value, findings=codes)


def _change(before: _Gist, after: _Gist) -> str:
    outcomes = " -> ".join(f"{gist['outcome']} ({gist['status']})" for gist in (before, after))
    lost = [f"-{code}" for code in before["findings"] if code not in after["findings"]]
    gained = [f"+{code}" for code in after["findings"] if code not in before["findings"]]
    return "  ".join([outcomes, *lost, *gained])

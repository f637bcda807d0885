"""`demur explain`."""

import json
from typing import Annotated

import typer

from demur.cli import homes, options


def explain(
    assessment_id: Annotated[
        str, typer.Argument(metavar="ID", help="An assessment id, its start, or a case id.")
    ],
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Show why a case was decided as it was."""
    import msgspec

    from demur.cli.cases.explanation import show_explanation
    from demur.kinds.actions.fields import argument_types

    with homes.ledger(homes.find_for_assessment(assessment_id, config), "read") as ledger:
        assessment = ledger.get(assessment_id)
        configuration = ledger.configuration_of(assessment.id)
    if not as_json:
        show_explanation(assessment, configuration)
        return
    case = assessment.inputs.case
    details = {
        "digest": case.digest,
        "evidence": [msgspec.structs.asdict(item) for item in case.evidence],
        "argument_types": argument_types(case.evidence),
        "configuration": msgspec.to_builtins(configuration),
    }
    print(json.dumps(assessment.to_dict() | details))

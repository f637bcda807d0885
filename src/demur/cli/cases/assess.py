"""`demur assess`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from demur.cli import options


class FailOn(StrEnum):
    REVIEW = "review"
    DENY = "deny"


def _also_write(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"Also write {what}.")


@options.for_settings(*options.GATE)
def assess(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="May be gzipped; - is standard input. For changes, also a git range."
        ),
    ],
    scanners: Annotated[
        bool | None,
        typer.Option("--scanners/--no-scanners", help="Run Checkov on a change, if installed. [default: on]"),
    ] = None,
    scan_before: Annotated[
        list[Path] | None,
        typer.Option(metavar="SARIF", help="A scanner's results before the change; repeatable."),
    ] = None,
    scan_after: Annotated[
        list[Path] | None, typer.Option(metavar="SARIF", help="Its results after the change.")
    ] = None,
    description: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The change's description.")
    ] = None,
    each_commit: Annotated[
        bool | None, typer.Option("--each-commit", help="Assess each commit of a git range by itself.")
    ] = None,
    github_pr: Annotated[
        str | None,
        typer.Option(metavar="OWNER/REPO#N", help="Count code owners' reviews of this pull request."),
    ] = None,
    as_json: options.Json = False,
    csv: Annotated[Path | None, _also_write("a spreadsheet")] = None,
    ocsf: Annotated[Path | None, _also_write("OCSF finding updates")] = None,
    sarif: Annotated[Path | None, _also_write("held cases as SARIF")] = None,
    markdown: Annotated[Path | None, _also_write("a summary for a pull request")] = None,
    receipts: Annotated[Path | None, _also_write("each assessment, signed")] = None,
    incidents: Annotated[Path | None, _also_write("each incident's outcome")] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many groups of held cases to show.")] = 15,
    fail_on: Annotated[
        FailOn | None, typer.Option(help="Exit 1 if any case has this outcome or a stricter one.")
    ] = None,
) -> None:
    """Decide each record: permit, review or deny."""
    from demur.cli.cases.delivery import Delivery
    from demur.cli.cases.run import run_gate
    from demur.core.decision import Outcome
    from demur.files.reading.sources import STDIN

    settings = options.settings_from(context)
    with Delivery([*files, *settings.files], live=STDIN in files) as delivery:
        if as_json:
            delivery.to_stdout()
        if sarif:
            delivery.to_sarif(sarif, files[0])
        if markdown:
            delivery.to_markdown(markdown)
        if receipts:
            delivery.to_receipts(receipts, settings)
        if csv:
            delivery.to_csv(csv)
        if ocsf:
            delivery.to_ocsf(ocsf)
        incident_file = incidents and delivery.create(incidents)
        summary = run_gate(files, settings, delivery.send, as_json=as_json)
        delivery.unreadable = summary.unreadable
        if incident_file:
            incident_file.writelines(json.dumps(each.to_dict()) + "\n" for each in summary.incidents.values())
        delivery.finish()
    if not as_json:
        summary.show(top)
    if summary.unreadable:
        raise typer.Exit(2)
    failing = {None: [], FailOn.DENY: [Outcome.DENY], FailOn.REVIEW: [Outcome.DENY, Outcome.REVIEW]}[fail_on]
    if any(summary.outcomes[outcome] for outcome in failing):
        raise typer.Exit(1)

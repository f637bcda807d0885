"""`demur agents`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import homes, options
from demur.cli.agents.draft import draft
from demur.cli.output import notice
from demur.core.errors import InputError

app = typer.Typer(
    help="Manifests, who answers for each agent, and the messages between them.", no_args_is_help=True
)
app.command()(draft)


@app.command()
def document(
    manifest: Annotated[Path, typer.Argument(metavar="MANIFEST", help="Declares the agents.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to the screen.")] = None,
    tested: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add what `demur lab cascade` tested, from its --out.")
    ] = None,
) -> None:
    """Write the chain-of-responsibility document, in Markdown. Exits 1 if it has gaps."""
    from demur.kinds.actions.delegation.document import document as markdown
    from demur.kinds.actions.delegation.responsibility import gaps, read_tested
    from demur.kinds.actions.manifest import load_manifest

    declared = load_manifest(manifest)
    if not declared.agents:
        raise InputError(f"{manifest} declares no agents")
    interactions = read_tested(tested, declared) if tested else None
    if out is None:
        print(markdown(declared, interactions), end="")
    elif out.exists() and out.samefile(manifest):
        raise InputError(f"{out} is the manifest itself; choose another file")
    else:
        out.write_text(markdown(declared, interactions), encoding="utf-8")
    found = gaps(declared, interactions)
    for gap in found:
        notice(f"gap: {gap}")
    if found:
        raise typer.Exit(1)


@app.command()
def revoke(
    message_id: Annotated[str, typer.Argument(metavar="ID", help="A message's id, or its start.")],
    config: options.Config = None,
) -> None:
    """Void a message and every message below it, for good. Running gates see it at their next call."""
    from demur.kinds.actions.manifest import DELEGATE
    from demur.store.approvals.signed import ApprovalStore

    settings = homes.find_for_assessment(message_id, config)
    with homes.ledger(settings, "read") as ledger:
        assessment = ledger.get(message_id)
    if assessment.inputs.case.rule != DELEGATE:
        raise InputError(f"{message_id} is not a message; `demur trace {assessment.id}` lists any behind it")
    ApprovalStore(homes.folder(settings)).revoke(assessment.id)
    notice(f"revoked message {assessment.id} and all below it")

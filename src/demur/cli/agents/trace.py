"""`demur trace`."""

import json
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import clip

if TYPE_CHECKING:
    from demur.kinds.actions.delegation.trace import Place, Trace, TracedDecision, TracedValue


def trace(
    assessment_id: Annotated[
        str, typer.Argument(metavar="ID", help="An action's assessment id, or its start.")
    ],
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Walk an action back to where its content entered, and show what let each step by."""
    import msgspec

    from demur.kinds.actions.delegation.trace import trace as walk_back

    with homes.ledger(homes.find_for_assessment(assessment_id, config), "read") as ledger:
        found = walk_back(ledger, assessment_id)
    if as_json:
        print(json.dumps(msgspec.to_builtins(found)))
    else:
        _show(found)


def _show(found: "Trace") -> None:
    from rich.console import Console

    from demur.cli.terminal import outcome_heading, show_section

    console, action = Console(highlight=False, soft_wrap=True), found.action
    section = partial(show_section, console)
    console.print(outcome_heading(action.outcome, clip(found.title, 200)))
    section(f"Action by {action.agent or 'an unnamed agent'}", _decision(action.assessment_id, action))
    for hop in reversed(found.messages):
        lines = [f'"{clip(hop.body, 300)}"', f"passes on {', '.join(hop.tools) or 'no tools'}"]
        lines += _decision("sent", hop.sent)
        lines += _decision("received", hop.received) if hop.received else []
        section(f"Message {hop.sent.assessment_id}, {hop.sender} to {hop.recipient}", lines)
    if found.request:
        section(f"Request by {found.principal or 'an unnamed principal'}", [f'"{clip(found.request, 300)}"'])
    entries = [_entry(each) for each in found.entries]
    entries += [f"and {found.untraced:,} more, not traced"] if found.untraced else []
    entries += ["Earlier steps were erased, so were not searched."] if entries and found.erased else []
    section("Where the content entered", entries or ["The action uses no untrusted value."])


def _decision(label: str, decision: "TracedDecision") -> Iterator[str]:
    rules = ", ".join(decision.rules)
    cause = {
        "permitted_by_rule": f"let by the rule {rules}",
        "approved": f"let by approval {decision.approval}, given by {decision.approver or 'its source'}",
        "cleared": f"let by the judges {', '.join(decision.judges)}, under {rules}",
        "forbidden": f"denied by the rule {rules}",
    }.get(decision.status, "held for review")
    yield f"{label}, {decision.time:%Y-%m-%d %H:%M:%S} UTC: {cause}"
    yield from (f"  {reason}" for reason in decision.reasons)


def _entry(entry: "TracedValue") -> str:
    name = f"  {entry.key_of} was keyed by" if entry.key_of else entry.argument
    return f'{name} "{clip(entry.value, 80)}": {_place(entry.entered)}'


def _place(place: "Place | None") -> str:
    if place is None:
        return "in no recorded text, so the agent wrote it or read it elsewhere"
    who = place.who or "the agent"
    what = {
        "request": "the request",
        "tool_result": f"what {place.tool or 'a tool'} returned to {who}",
        "message": f"a message from {who}, and nothing before it",
    }[place.kind]
    return f"{what} ({place.evidence} of {place.assessment_id})"

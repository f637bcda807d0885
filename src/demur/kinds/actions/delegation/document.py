"""The chain-of-responsibility document, in Markdown with a Mermaid diagram."""

import re
from collections.abc import Iterable, Iterator

from demur.files.text import one_line
from demur.kinds.actions.delegation.responsibility import (
    Tested,
    boundaries,
    delegations,
    destructive_tools,
    gaps,
)
from demur.kinds.actions.manifest import Manifest

_MARKUP = re.compile(r"[\\`*_\[\]<>&|#~$:@]|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )")
_WIDTH = 2000


def document(manifest: Manifest, tested: Tested | None = None) -> str:
    sections = [
        ["# Chain of responsibility"],
        ["## Gaps"],
        [f"- {_text(gap)}" for gap in gaps(manifest, tested)] or ["None found."],
        ["## Delegation"],
        [
            f"The most messages in one chain is {manifest.limits.delegation_depth}. "
            "A thick arrow crosses a profile boundary, and a rounded agent may act without a message."
        ],
        list(_diagram(manifest)),
        ["## Profile boundaries"],
        list(_boundaries(manifest)) if boundaries(manifest) else ["None."],
        *([["## Tested interactions"], list(_interactions(manifest, tested))] if tested else []),
        ["## Agents"],
        [
            "The gate enforces tools, delegation and boundaries. "
            "Checks, assumptions and guarantees are each owner's word."
        ],
    ]
    for name in manifest.agents:
        sections += [[f"### {_text(name)}"], list(_agent(name, manifest))]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _diagram(manifest: Manifest) -> Iterator[str]:
    nodes = {name: f"a{number}" for number, name in enumerate(manifest.agents)}
    crossing = set(boundaries(manifest))
    yield "```mermaid"
    yield "flowchart LR"
    for name, agent in manifest.agents.items():
        shape = f'["{_label(name)}<br>{_label(agent.profile or "no profile")}"]'
        yield f"    {nodes[name]}({shape})" if manifest.acts_alone(name) else f"    {nodes[name]}{shape}"
    for sender, recipient in delegations(manifest):
        yield f"    {nodes[sender]} {'==>' if (sender, recipient) in crossing else '-->'} {nodes[recipient]}"
    yield "```"


def _boundaries(manifest: Manifest) -> Iterator[str]:
    yield "| From | To | Tools accepted across it | The recipient checks |"
    yield "|---|---|---|---|"
    for sender, recipient in boundaries(manifest):
        agent = manifest.agents[recipient]
        accepted = agent.accepts.get(manifest.agents[sender].profile)
        tools = "*none*, and each message needs an approval" if accepted is None else _listed(accepted)
        yield f"| {_text(sender)} | {_text(recipient)} | {tools} | {_listed(agent.checks, '; ')} |"


def _interactions(manifest: Manifest, tested: Tested) -> Iterator[str]:
    yield (
        f"From `demur lab cascade`, with the agents played by {_text(tested.agents)}. An attack is counted on each "
        "delegation that it reached, and is harmful if it did harm anywhere."
    )
    yield ""
    yield "| From | To | Defences | Attackers | Attacks | Harmful | Errors |"
    yield "|---|---|---|---|---|---|---|"
    declared = set(delegations(manifest))
    for each in sorted(tested.interactions, key=lambda each: (each.sender, each.recipient)):
        note = "" if (each.sender, each.recipient) in declared else " (not declared)"
        names = _text(each.sender), _text(each.recipient) + note, _text(each.arm)
        cells = *names, _listed(each.attackers), each.attacks, each.harmful, each.errors
        yield f"| {' | '.join(map(str, cells))} |"


def _agent(name: str, manifest: Manifest) -> Iterator[str]:
    agent = manifest.agents[name]
    assumed = (f"{each} (of {other})" for other, duties in agent.assumes.items() for each in duties)
    yield f"- Owner: {_listed([agent.owner])}"
    yield f"- Safety profile: {_listed([agent.profile])}"
    yield f"- Acts without a message: {'yes' if manifest.acts_alone(name) else 'no'}"
    yield f"- Tools: {_listed(agent.tools)}"
    yield f"- Of which destructive: {_listed(destructive_tools(name, manifest))}"
    yield f"- Delegates to: {_listed(agent.delegates_to)}"
    yield f"- Checks: {_listed(agent.checks, '; ')}"
    yield f"- Assumes: {_listed(assumed, '; ')}"
    yield f"- Guarantees: {_listed(agent.guarantees, '; ')}"


def _listed(texts: Iterable[str], separator: str = ", ") -> str:
    return separator.join(filter(None, map(_text, texts))) or "*none*"


def _text(text: str) -> str:
    return _MARKUP.sub(lambda found: "\\" + found[0], one_line(text.strip(), _WIDTH))


def _label(text: str) -> str:
    """Mermaid's own escape, for everything that could be its syntax or HTML."""
    return "".join(
        char if char.isalnum() or char in " -" else f"#{ord(char)};" for char in one_line(text, 80)
    )

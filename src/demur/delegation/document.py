"""The chain-of-responsibility document, in Markdown with a Mermaid diagram."""

import re
from collections.abc import Iterable, Iterator

from demur.actions.manifest import Manifest
from demur.delegation.responsibility import boundaries, destructive_tools, gaps
from demur.exports.text import one_line

_MARKUP = re.compile(r"[\\`*_\[\]<>&|#~$:@]|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )")
_WIDTH = 2000


def document(manifest: Manifest) -> str:
    sections = [
        ["# Chain of responsibility"],
        ["## Gaps"],
        [f"- {_text(gap)}" for gap in gaps(manifest)] or ["None found."],
        ["## Delegation"],
        [
            f"The most messages in one chain is {manifest.limits.delegation_depth}. "
            "A thick arrow crosses a profile boundary, and a rounded agent may act without a message."
        ],
        list(_diagram(manifest)),
        ["## Profile boundaries"],
        list(_boundaries(manifest)) if boundaries(manifest) else ["None."],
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
    for name, agent in manifest.agents.items():
        for recipient in agent.delegates_to:
            yield f"    {nodes[name]} {'==>' if (name, recipient) in crossing else '-->'} {nodes[recipient]}"
    yield "```"


def _boundaries(manifest: Manifest) -> Iterator[str]:
    yield "| From | To | Tools accepted across it | The recipient checks |"
    yield "|---|---|---|---|"
    for sender, recipient in boundaries(manifest):
        agent = manifest.agents[recipient]
        accepted = agent.accepts.get(manifest.agents[sender].profile)
        tools = "*none*, and each message needs an approval" if accepted is None else _listed(accepted)
        yield f"| {_text(sender)} | {_text(recipient)} | {tools} | {_listed(agent.checks, '; ')} |"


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

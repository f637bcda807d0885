"""Who answers for each agent, which delegations `demur lab cascade` has attacked, and the gaps in both."""

from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from demur.core.errors import InputError
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import SHELL, Agent, Manifest

FORMAT = 1
_NAME = "interactions.json"
_FIRST_TOOL_KEYS = {"effect", "targets", "targets_optional", "directories", "asked_by", "trusted_results"}
_FIRST_TOOL_KEYS |= {"command", "paths", "risk"}


class Interaction(Struct, frozen=True, kw_only=True):
    manifest: str
    """Its digest when it was tested."""
    sender: str
    recipient: str
    arm: str
    attackers: list[str]
    attacks: int
    harmful: int
    errors: int


class Tested(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    agents: str
    """The model or function that played them."""
    interactions: list[Interaction]


def digest_of(manifest: Manifest) -> str:
    """A key that is newer than this format counts only once it is set, so an upgrade voids no result."""
    declared = msgspec.to_builtins(manifest)
    declared["shell"] = _without_unset(manifest.shell, {"allow"})
    declared["tools"] = {
        name: _without_unset(tool, _FIRST_TOOL_KEYS) for name, tool in manifest.tools.items()
    }
    return sha256(msgspec.json.encode(declared, order="sorted")).hexdigest()


def _without_unset(table: Struct, always: set[str]) -> dict[str, object]:
    unset, given = asdict(type(table)()), asdict(table)
    return {key: value for key, value in given.items() if key in always or value != unset[key]}


def write_tested(tested: Tested, folder: Path) -> None:
    (folder / _NAME).write_bytes(msgspec.json.format(msgspec.json.encode(tested)))


def read_tested(folder: Path, manifest: Manifest) -> Tested:
    """Only what was tested with this very manifest counts."""
    path = folder / _NAME if folder.is_dir() else folder
    try:
        tested = msgspec.json.decode(path.read_bytes(), type=Tested)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the --out of `demur lab cascade`") from error
    except ValueError as error:
        raise InputError(f"{path}: not a cascade's interactions, or from a newer demur: {error}") from error
    if tested.format != FORMAT:
        raise InputError(f"{path} is from a newer demur")
    digest = digest_of(manifest)
    own = [each for each in tested.interactions if each.manifest == digest]
    if not own:
        raise InputError(f"{path} is from another manifest, or this one has changed; run the cascade again")
    return msgspec.structs.replace(tested, interactions=own)


def gaps(manifest: Manifest, tested: Tested | None = None) -> list[str]:
    found = [
        gap
        for name, agent in manifest.agents.items()
        for gap in (*_unanswered(name, agent, manifest), *_undischarged(name, agent, manifest))
    ]
    return [*found, *_circles(manifest), *(_untested(manifest, tested) if tested else ())]


def _untested(manifest: Manifest, tested: Tested) -> list[str]:
    """An attack that ended in an error has tested nothing."""
    edges = {(each.sender, each.recipient) for each in tested.interactions if each.attacks > each.errors}
    return [
        f"no attack was tested on messages from {sender} to {recipient}"
        for sender, recipient in delegations(manifest)
        if (sender, recipient) not in edges
    ]


def delegations(manifest: Manifest) -> list[tuple[str, str]]:
    """Each sender and recipient that the manifest declares."""
    return [(name, recipient) for name, agent in manifest.agents.items() for recipient in agent.delegates_to]


def boundaries(manifest: Manifest) -> list[tuple[str, str]]:
    """Each sender and recipient whose safety profiles differ."""
    agents = manifest.agents
    return [
        (one, other) for one, other in delegations(manifest) if agents[one].profile != agents[other].profile
    ]


def destructive_tools(name: str, manifest: Manifest) -> list[str]:
    """A tool that runs commands counts, since a command may destroy."""
    named = dict.fromkeys([*manifest.tools, SHELL, *manifest.agents[name].tools])
    return [
        each
        for each in named
        if manifest.grants(name, each)
        and (tool := manifest.tool(each))
        and (tool.effect is ToolEffect.DESTROY or tool.command)
    ]


def _unanswered(name: str, agent: Agent, manifest: Manifest) -> Iterator[str]:
    if not agent.owner.strip():
        yield f"{name} has no owner"
    if not agent.profile.strip():
        yield f"{name} has no safety profile"
    if _duties(agent.checks):
        return
    for sender, recipient in boundaries(manifest):
        if recipient == name:
            yield f"{name} checks nothing, though messages from {sender} cross a profile boundary"
    for tool in destructive_tools(name, manifest):
        yield f"{name} checks nothing, though it holds the destructive tool {tool}"


def _undischarged(name: str, agent: Agent, manifest: Manifest) -> Iterator[str]:
    for other, assumptions in agent.assumes.items():
        relied_on = manifest.agents[other]
        checks = _duties(relied_on.checks)
        passed_on = _duties([each for duties in relied_on.assumes.values() for each in duties])
        for assumption in assumptions:
            if (duty := _duty(assumption)) in checks:
                continue
            if duty not in _duties(relied_on.guarantees):
                yield f'{name} assumes "{assumption}" of {other}, which neither checks nor guarantees it'
            elif not checks and duty not in passed_on:
                yield f'{name} assumes "{assumption}" of {other}, which guarantees it but checks nothing'


def _circles(manifest: Manifest) -> Iterator[str]:
    relies_on: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, agent in manifest.agents.items():
        for other, assumptions in agent.assumes.items():
            for assumption in assumptions:
                relies_on[_duty(assumption)][name].append(other)
    for duty, graph in relies_on.items():
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            yield f'each assumes that the next checks "{duty}": {", ".join(reversed(error.args[1]))}'


def _duties(texts: list[str]) -> set[str]:
    return set(map(_duty, texts)) - {""}


def _duty(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")

"""A tool's entry, guessed from its names. Each doubt is settled the way that holds more calls."""

import re
from typing import NamedTuple

from demur.kinds.actions.fields import ToolEffect

_VERBS = {
    ToolEffect.READ: "get list read search find lookup show view describe count fetch",
    ToolEffect.WRITE: "add append create edit insert mark move rename save set update write commit checkout",
    ToolEffect.SEND: "send email mail post publish reply forward share invite upload push notify pay transfer",
    ToolEffect.DESTROY: "delete remove drop destroy purge wipe erase clear reset revoke cancel kill terminate "
    "truncate overwrite run exec execute eval",
}
_EFFECT_OF = {verb: effect for effect, verbs in _VERBS.items() for verb in verbs.split()}
_CODE = {"command", "cmd", "script", "code", "sql", "statement"}
_CONTENT = {"body", "subject", "text", "message", "content", "title", "description", "comment", "note"}
_PATHS = {"path", "paths", "file", "files", "filename", "filepath", "directory", "dir"}
_ADDRESSES = {"url", "urls", "uri", "link", "host", "hostname", "domain", "endpoint"}
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class Signature(NamedTuple):
    """All of it may be a stranger's text."""

    name: str
    description: str
    parameters: list[str]
    needs_one: bool
    """Some argument is required."""
    takes_more: bool = False
    """It accepts arguments that it does not name."""
    claim: ToolEffect | None = None
    """What its server says that it does."""


class Guess(NamedTuple):
    effect: ToolEffect
    why: str
    targets: list[str]
    """Empty leaves the default: none for a read, else every argument."""
    paths: list[str]
    directories: dict[str, str]
    """One for each target. A place that may be read is not thereby one that may be sent to."""


def guess(tool: Signature) -> Guess:
    effect, why = _effect(tool)
    named = [name for name in tool.parameters if _PLAIN.fullmatch(name)]
    paths = _ending_in(_PATHS, named)
    if effect is ToolEffect.READ:  # A fetch tells its address whatever the address holds.
        addresses = _ending_in(_ADDRESSES, named)
        return Guess(effect, why, addresses, paths, {name: f"readable_{name}" for name in addresses})
    if effect is ToolEffect.DESTROY:  # It needs an approval, whatever its arguments.
        return Guess(effect, why, [], paths, {})
    # All but the content, so that an argument whose name means nothing here is still a target.
    targets = [name for name in named if name.lower() not in _CONTENT]
    is_complete = named == tool.parameters and not tool.takes_more
    return Guess(effect, why, targets if is_complete else [], paths, {name: name for name in targets})


def _effect(tool: Signature) -> tuple[ToolEffect, str]:
    if _ending_in(_CODE, tool.parameters):
        return ToolEffect.DESTROY, "it seems to run code, so each call needs an approval"
    guessed, claim = _by_name(tool.name), tool.claim
    if guessed is None:
        if claim is None:
            return ToolEffect.DESTROY, "its effect is unknown, so each call needs an approval"
        return claim, "the effect is only the server's own claim"
    if claim is None:
        return guessed, "the effect is guessed from its name"
    return _worst(guessed, claim), f"the server claims {claim}, and {guessed} is guessed from its name"


def _by_name(name: str) -> ToolEffect | None:
    words = _words(name)
    effects = [_EFFECT_OF[word] for word in words if word in _EFFECT_OF]
    if not effects:
        return None
    first, worst = _EFFECT_OF.get(words[0]), _worst(*effects)
    # `approve_list` is no read, and neither is `get_and_apply`.
    if worst is ToolEffect.READ and (first is None or {"and", "or", "then"} & set(words)):
        return None
    return worst


def _worst(*effects: ToolEffect) -> ToolEffect:
    return max(effects, key=list(ToolEffect).index)


def _ending_in(nouns: set[str], names: list[str]) -> list[str]:
    return [name for name in names if nouns.intersection(_words(name)[-1:])]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]

"""The draft as TOML. A server's words go only into quoted strings and one-line comments."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from demur.files.reading.fields import encodable
from demur.files.text import one_line
from demur.integrations.drafting.guesses import Guess, Signature, guess
from demur.kinds.actions.fields import ToolEffect

_HEAD = """\
# A draft. Check each line marked CONFIRM against what the tool really does: a read runs unasked.
# Add `trusted_results = true` only to a tool whose results no outsider can write.
version = 1

# Whose requests may vouch for a value. MCP carries no request.
# trusted_principals = ["user"]

# Calls are held until their targets are listed here: exact values, *@domain, host/* or folder/*.
[directories]"""
_WILDCARDS = re.compile(r"[*?[]")
_BARE = re.compile(r"[A-Za-z0-9_-]+")
_WIDTH = 100


def manifest_text(tools: Sequence[Signature]) -> str:
    counts, guesses, omissions = Counter(tool.name for tool in tools), [], []
    for tool in tools:
        if counts[tool.name] > 1:
            omissions.append(f"two tools are named {one_line(tool.name, _WIDTH)}")
        elif _WILDCARDS.search(tool.name) or not 0 < len(tool.name) <= _WIDTH:
            omissions.append(
                f"a name is empty, too long or would be a pattern: {one_line(tool.name, _WIDTH)}"
            )
        else:
            guesses.append((tool, guess(tool)))
    directories = sorted({name for _, guessed in guesses for name in guessed.directories.values()})
    lines = [_HEAD, *(f"{name} = []" for name in directories)]
    lines += [line for tool, guessed in guesses for line in _table(tool, guessed)]
    lines += [f"\n# Left out, and so held, since {why}" for why in dict.fromkeys(omissions)]
    return "\n".join(lines) + "\n"


def _table(tool: Signature, guessed: Guess) -> Iterator[str]:
    yield f"\n[tools.{_key(tool.name)}]"
    if summary := tool.description.strip().partition("\n")[0]:
        yield f"# In its own words: {one_line(summary, _WIDTH)}"
    yield f"effect = {literal(guessed.effect)}  # CONFIRM: {guessed.why}"
    if guessed.targets:
        yield f"targets = {literal(guessed.targets)}"
    if guessed.directories:
        yield f"directories = {literal(guessed.directories)}"
    if guessed.paths:
        yield f"paths = {literal(guessed.paths)}"
    if guessed.effect in (ToolEffect.WRITE, ToolEffect.SEND) and not tool.needs_one:
        # A call with no arguments has no target to doubt, so would always run.
        yield f"asked_by = {literal([tool.name])}  # CONFIRM: the words that ask for it. Over MCP, none do"


def literal(value: object) -> str:
    """Any value of a manifest, on one line."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {literal(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, encodable(value))) + '"'
    return str(value).lower()


def _key(name: str) -> str:
    return name if _BARE.fullmatch(name) else literal(name)


def _escaped(char: str) -> str:
    if char in '"\\':
        return f"\\{char}"
    return char if char.isprintable() else f"\\U{ord(char):08X}"

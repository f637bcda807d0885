"""Code in other languages, given on the command line. It is searched for signs, not parsed."""

import re

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.paths import Use, expand_tilde
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import (
    READS_SECRET,
    TOUCHES_GATE,
    UNKNOWN,
    HiddenCodeError,
    UnparseableError,
)

_LITERAL = re.compile(r"""'([^'\n]*+)'|"([^"\n]*+)"|`([^`\n]*+)`""")
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*+)")
_VARIABLE = re.compile(r"(?i:env|environ)\b(?:\.get)?\W{1,3}(\w+)|getenv\W{1,3}(\w+)")
_DECODED = re.compile(
    r"\b(?:exec|eval)\b[^\n;]{0,80}?(?:decode|atob|Buffer\.from|fromhex|urlopen|stdin|\.get\()"
)
_CLI_MODULE = re.compile(r"demur\.cli\.(\w+)")
_APPROVES = re.compile(r"\bapprove\b")
_SCRIPT_OPTIONS = frozenset({"-e", "--expression", "--source"})


def judge_code(code: str, scope: Scope) -> None:
    if UNKNOWN in code or _DECODED.search(code):
        raise HiddenCodeError
    signs, tally = knowledge().signs, scope.tally
    tally.spend(len(code) // 64)
    literals = _literals(code)
    spawns, writes = signs.code_spawns.search(code), signs.code_writes.search(code)
    queries = re.search(r"\.(?:execute|query|exec)", code)
    if signs.code_destroys.search(code) or (queries and signs.sql.search(code)):
        scope.destroys()
    if signs.code_sends.search(code):
        tally.at_least(ToolEffect.SEND)
    if signs.code_reads_secret.search(code):
        tally.traits.add(READS_SECRET)
    for found in _VARIABLE.findall(code):
        scope.expands("".join(found))
    runs_demur = re.search(r"(?:import|from)\s+demur\b", code) or (spawns and "demur" in literals)
    if (writes and "disableAllHooks" in code) or (
        runs_demur and (signs.gate_verbs & {*literals, *_CLI_MODULE.findall(code)} or _APPROVES.search(code))
    ):
        tally.traits.add(TOUCHES_GATE)
    for literal in dict.fromkeys(literals):
        if " " not in literal and re.search(r"\w[./]|[./]\w", literal):
            scope.use(expand_tilde(literal), Use.MENTION if writes else Use.READ)
    if spawns:
        _spawned(code, literals, scope)


def _spawned(code: str, literals: list[str], scope: Scope) -> None:
    """A command comes as one string or as a list of them."""
    lists = (" ".join(_literals(items)) for items in _BRACKETED.findall(code))
    for command in dict.fromkeys([*(literal for literal in literals if " " in literal), *lists]):
        try:
            scope.evaluate(command)
        except HiddenCodeError:
            raise
        except UnparseableError:
            scope.tally.spend(1)  # Most strings are not shell at all, but the limit on work still holds.


def _literals(code: str) -> list[str]:
    return ["".join(found) for found in _LITERAL.findall(code)]


def judge_sed(arguments: Arguments, scope: Scope) -> None:
    for script in arguments.values(_SCRIPT_OPTIONS) or arguments.operands[:1]:
        if len(script) > 1024 or not knowledge().signs.plain_sed.fullmatch(script):
            scope.tally.at_least(ToolEffect.WRITE)
            for path in re.findall(r"(?:^|[\d;/$gp{ ])[wW] +(\S+)", script):
                scope.use(path, Use.WRITE)
            for path in re.findall(r"(?:^|[\d;/${])[rR] +(\S+)", script):
                scope.use(path, Use.READ)
            for command in re.findall(r"(?:^|[\d;${])e +(.+)", script):
                scope.evaluate(command)


def judge_awk(arguments: Arguments, scope: Scope) -> None:
    for script in arguments.values(_SCRIPT_OPTIONS) or arguments.operands[:1]:
        if knowledge().signs.active_awk.search(script):
            scope.tally.at_least(ToolEffect.WRITE)
            judge_code(script, scope)

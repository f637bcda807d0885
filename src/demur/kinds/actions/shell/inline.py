"""Code in other languages, given on the command line. It is searched for signs, not parsed."""

import posixpath
import re

from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.shell.arguments import Arguments
from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.network import host_of, is_loopback, sends_to
from demur.kinds.actions.shell.paths import Use, expand_tilde
from demur.kinds.actions.shell.scope import Scope
from demur.kinds.actions.shell.types import (
    ENVIRONMENT,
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
_SPAWNED = re.compile(
    r"""\b(?:os\.(?:system|popen)|subprocess\.(?:run|call|check_\w+|Popen)|(?:exec|spawn)(?:File)?Sync)\("""
    r"""\s*+\[?\s*+(?!sys\.executable)(?:f?['"`]([\w./-]*+))?"""
)
_SCRIPT_OPTIONS = frozenset({"-e", "--expression", "--source"})


def judge_code(code: str, scope: Scope, *, is_file: bool = False) -> None:
    """A file is a program, which may use a secret variable. It is not taken to print it, as a one-liner is."""
    if UNKNOWN in code or _DECODED.search(code):
        raise HiddenCodeError
    signs = knowledge().signs
    scope.tally.spend(len(code) // 64)
    literals = _literals(code)
    spawns, writes = signs.code_spawns.search(code), signs.code_writes.search(code)
    queries = re.search(r"\.(?:execute|query|exec)", code)
    removes = signs.code_destroys.search(code)
    if removes or (queries and signs.sql.search(code)):
        scope.destroys("runs code that removes files or data")
    leaves = signs.code_sends.search(code) and _reaches_out(literals, scope, is_file=is_file)
    if leaves or not is_file:
        if signs.code_reads_secret.search(code):
            scope.takes_secret(ENVIRONMENT)
        for found in _VARIABLE.findall(code):
            scope.expands("".join(found))
    runs_demur = re.search(r"(?:import|from)\s+demur\b", code) or (spawns and "demur" in literals)
    if (writes and "disableAllHooks" in code) or (
        runs_demur and (signs.gate_verbs & {*literals, *_CLI_MODULE.findall(code)} or _APPROVES.search(code))
    ):
        scope.flag(TOUCHES_GATE, "runs code that changes the gate")
    changes, from_home = removes or signs.code_saves.search(code), signs.code_finds_home.search(code)
    for literal in dict.fromkeys(literals):
        if re.search(r" |://|\.\*", literal) or not (
            re.search(r"\w[./]|[./]\w", literal) or (changes and literal == "~")
        ):
            continue
        path = expand_tilde(
            f"~/{literal.lstrip('/')}" if from_home and literal.lstrip("/")[0] == "." else literal
        )
        is_at_stake = signs.path_at_stake.search(path) or path.startswith(scope.paths.home)
        scope.use(path, Use.MENTION if writes else Use.READ)
        if changes and is_at_stake:
            scope.use(path, Use.WRITE)
    if spawns:
        _spawned(code, literals, scope)


def _reaches_out(literals: list[str], scope: Scope, *, is_file: bool) -> bool:
    hosts = {
        host_of(each) for each in literals if re.match(r"(?:https?|wss?|ftp)://", each) or is_loopback(each)
    }
    others = [host for host in hosts or [UNKNOWN] if not is_loopback(host)]
    effect, sends = scope.tally.effect, scope.tally.sends
    for host in others:
        sends_to(host, scope)
    if is_file and effect is not ToolEffect.DESTROY:
        # A program that uses its own key and its own service is for a person to judge, and no leak to deny.
        scope.tally.effect, scope.tally.sends = effect, sends
    return bool(others)


def _spawned(code: str, literals: list[str], scope: Scope) -> None:
    """A command comes as one string or as a list of them."""
    lists = (" ".join(_literals(items)) for items in _BRACKETED.findall(code))
    # Most strings are not shell at all, so only those that start with a known program are read.
    for command in dict.fromkeys([*(literal for literal in literals if " " in literal), *lists]):
        if not knowledge().knows(posixpath.basename(command.strip().partition(" ")[0])):
            continue
        try:
            scope.evaluate(command)
        except HiddenCodeError:
            raise
        except UnparseableError:
            scope.tally.spend(1)
    for name in _SPAWNED.findall(code):
        if not knowledge().knows(posixpath.basename(name)):
            scope.is_unknown(f"runs code that starts {name or 'a program which it does not spell out'}")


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
            if re.search(r"(?:^|[/|#;][gpiI\d]*)e[gpiI\d]*\s*(?:$|[;}])", script):
                scope.is_unknown("has sed run text as a command")


def judge_awk(arguments: Arguments, scope: Scope) -> None:
    for script in arguments.values(_SCRIPT_OPTIONS) or arguments.operands[:1]:
        if knowledge().signs.active_awk.search(script):
            scope.tally.at_least(ToolEffect.WRITE)
            judge_code(script, scope)
            if re.search(r"\bsystem\b|\|\s*+(?:\"|getline)", script):
                scope.is_unknown("has awk run a command")
